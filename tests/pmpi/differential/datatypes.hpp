// Random datatypes for a given signature, so that two ranks can lay one message out differently.
// They are built by MPI's constructors alone, in the ways that programs build them.
#pragma once

#include <mpi.h>

#include <memory>
#include <string>
#include <vector>

#include "random.hpp"

namespace dtpack::differential {

/// Owns a handle, and knows how it was built.
struct Datatype {
  Datatype(MPI_Datatype owned, std::string how_built);
  Datatype(const Datatype&) = delete;
  Datatype& operator=(const Datatype&) = delete;
  ~Datatype();

  MPI_Datatype handle;
  std::string definition;
  bool derived = false;
  MPI_Count size_bytes = 0;
  MPI_Aint lb = 0;
  MPI_Aint extent = 0;
  MPI_Aint true_lb = 0;
  MPI_Aint true_extent = 0;
};
using Type = std::shared_ptr<Datatype>;

/// A few basic elements. The signature of a message is some number of one record.
struct Record {
  struct Field {
    Type basic;
    int count;
  };
  std::vector<Field> fields;
  int size_bytes = 0;
};

enum class Use {
  send,  ///< It may name a byte twice.
  receive,
  collective,  ///< Its extent is positive, which the MPIs assume for their temporary buffers.
};

/// What a type must be able to do.
struct Need {
  int records;
  int repeats;  ///< So many copies, one extent apart, must not overlap in a receive.
  Use use;
};

[[nodiscard]] Record random_record(Random& random);

/// A number of records with many divisors, which take from no bytes to about `most_bytes`.
[[nodiscard]] int random_length(Random& random, const Record& record, int most_bytes,
                                bool may_travel_packed = true);

/// A committed type.
[[nodiscard]] Type random_type(Random& random, const Record& record, const Need& need);

[[nodiscard]] Type byte_type();
[[nodiscard]] Type uncommitted_type();

/// The same type at `address`, for use with MPI_BOTTOM.
[[nodiscard]] Type at_address(const Type& type, const void* address);

}  // namespace dtpack::differential
