// The real MPI as a second reference.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <vector>

#include "model/model.hpp"

namespace dtpack::test {

/// Derived datatypes, which are freed at the end of the scope.
class Datatypes {
 public:
  Datatypes() = default;
  Datatypes(const Datatypes&) = delete;
  Datatypes& operator=(const Datatypes&) = delete;
  ~Datatypes();

  MPI_Datatype keep(MPI_Datatype datatype) { return kept_.emplace_back(datatype); }

  /// Calls one of MPI's constructors with all of its arguments but the last.
  template <class Constructor, class... Arguments>
  MPI_Datatype make(Constructor constructor, Arguments... arguments) {
    MPI_Datatype datatype = MPI_DATATYPE_NULL;
    constructor(arguments..., &datatype);
    return keep(datatype);
  }

  /// What a program gets from the calls that made `type`, with none of `to_mpi`'s care. Committed.
  MPI_Datatype replay(const Type& type);

 private:
  MPI_Datatype replay_level(const Type& type);
  MPI_Datatype replay_array(const Type& type);

  std::vector<MPI_Datatype> kept_;
};

/// Size, lb, extent, true lb and true extent. The last two are 0 without data.
using Bounds = std::array<std::int64_t, 5>;
[[nodiscard]] Bounds bounds_of(MPI_Datatype datatype);
template <class Typemap>
[[nodiscard]] Bounds bounds_of(const Typemap& type)
  requires requires { type.true_lb(); }
{
  return {type.size(), type.lb(), type.extent(), type.true_lb(), type.true_extent()};
}

/// Expects MPI_Pack and MPI_Unpack of a committed datatype to move the bytes that `model` names.
void expect_mpi_moves_like(const Model& model, MPI_Datatype datatype, int count);
/// The same for dtpack's own pack.
void expect_packs_like(const Model& model, const Type& type, int count);

}  // namespace dtpack::test
