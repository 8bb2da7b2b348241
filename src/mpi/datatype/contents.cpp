#include "mpi/datatype/contents.hpp"

#include <cstddef>

#include "base/quietly.hpp"
#include "mpi/datatype/predefined.hpp"

namespace dtpack::mpi {
namespace {

#if MPI_VERSION >= 4
using Length = MPI_Count;
#else
using Length = int;
#endif

struct TypeEnvelope {
  int combiner = MPI_COMBINER_NAMED;
  Length integers = 0;
  Length addresses = 0;
  Length large_counts = 0;
  Length datatypes = 0;
};

// Where MPI has large counts, only the calls that know them work on every datatype.
TypeEnvelope envelope_of(MPI_Datatype datatype) {
  TypeEnvelope e;
#if MPI_VERSION >= 4
  DTPACK_MPI_CALL(MPI_Type_get_envelope_c, datatype, &e.integers, &e.addresses, &e.large_counts,
                  &e.datatypes, &e.combiner);
#else
  DTPACK_MPI_CALL(MPI_Type_get_envelope, datatype, &e.integers, &e.addresses, &e.datatypes,
                  &e.combiner);
#endif
  return e;
}

bool is_predefined(int combiner) {
#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
  if (combiner == MPI_COMBINER_VALUE_INDEX) return true;
#endif
  return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
         combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

/// How many of the call's `int` arguments come before its large counts.
std::ptrdiff_t integers_before_counts(int combiner) {
  if (combiner == MPI_COMBINER_SUBARRAY) return 1;  // The number of dimensions.
  if (combiner == MPI_COMBINER_DARRAY) return 3;    // The processes and the rank too.
  return 0;
}

}  // namespace

bool is_derived(MPI_Datatype datatype) noexcept {
  bool answer = false;
  if (!detail::quietly([&] { answer = !is_predefined(envelope_of(datatype).combiner); })) {
    // This misses only the Fortran 90 types, which are predefined but have no name.
    detail::quietly([&] { answer = !from_named(datatype); });
  }
  return answer;
}

std::int64_t count_arguments(MPI_Datatype datatype) {
  const TypeEnvelope e = envelope_of(datatype);
  return std::int64_t{e.integers} + e.addresses + e.large_counts + e.datatypes;
}

std::int64_t count_members(MPI_Datatype datatype) { return envelope_of(datatype).datatypes; }

Contents contents_of(MPI_Datatype datatype) {
  const TypeEnvelope e = envelope_of(datatype);
  Contents contents;
  contents.combiner = e.combiner;
  if (e.combiner == MPI_COMBINER_NAMED) return contents;

  std::vector<int> integers(e.integers);
  std::vector<MPI_Aint> addresses(e.addresses);
  std::vector<MPI_Count> large_counts(e.large_counts);
  contents.datatypes.resize(e.datatypes);
  contents.owned.reserve(e.datatypes);
#if MPI_VERSION >= 4
  DTPACK_MPI_CALL(MPI_Type_get_contents_c, datatype, e.integers, e.addresses, e.large_counts,
                  e.datatypes, integers.data(), addresses.data(), large_counts.data(),
                  contents.datatypes.data());
#else
  DTPACK_MPI_CALL(MPI_Type_get_contents, datatype, e.integers, e.addresses, e.datatypes,
                  integers.data(), addresses.data(), contents.datatypes.data());
#endif
  for (MPI_Datatype member : contents.datatypes) {
    if (is_derived(member)) contents.owned.emplace_back(member);
  }

  std::vector<std::int64_t>& numbers = contents.numbers;
  numbers.assign(integers.begin(), integers.end());
  numbers.insert(numbers.end(), addresses.begin(), addresses.end());
  numbers.insert(numbers.begin() + integers_before_counts(e.combiner), large_counts.begin(),
                 large_counts.end());
  return contents;
}

}  // namespace dtpack::mpi
