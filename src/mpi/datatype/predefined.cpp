#include "mpi/datatype/predefined.hpp"

#include <initializer_list>
#include <vector>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#include "dtpack/constructors.hpp"
#include "mpi/datatype/datatype.hpp"

#if defined(OPEN_MPI) && defined(MPIX_SHORT_FLOAT)
// Open MPI 4 lacks these. The interposer must load over it even so, to say that it is the wrong
// one.
#pragma weak ompi_mpi_short_float
#pragma weak ompi_mpi_c_short_float_complex
#pragma weak ompi_mpi_cxx_sfltcplex
#endif

namespace dtpack::mpi {
namespace {

/// Where several datatypes have the same basic type, the first is the one that is exported.
class NamedTypes {
 public:
  struct Entry {
    MPI_Datatype datatype;
    Type type;
  };

  NamedTypes() {
    add_c_types();
    add_extensions();
    add_fortran_types();
    add_optional_fortran_types();
    add_pairs();
  }

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  /// An MPI that was built without a type leaves its name null, or gives it no size.
  static std::int64_t size_of(MPI_Datatype datatype) {
    return datatype == MPI_DATATYPE_NULL ? -1 : Measures(datatype).size;
  }

  void add(const Type& type, std::initializer_list<MPI_Datatype> datatypes) {
    for (MPI_Datatype datatype : datatypes) {
      if (size_of(datatype) == type.size()) entries_.push_back({datatype, type});
    }
  }

  void add(Family family, std::initializer_list<MPI_Datatype> datatypes) {
    for (MPI_Datatype datatype : datatypes) {
      if (const auto basic = member_of(family, size_of(datatype))) add(*basic, {datatype});
    }
  }

  void add_c_types();
  void add_extensions();
  void add_fortran_types();
  void add_optional_fortran_types();
  void add_pairs();

  std::vector<Entry> entries_;
};

void NamedTypes::add_c_types() {
  add(boolean, {MPI_C_BOOL, MPI_CXX_BOOL});
  add(byte, {MPI_BYTE, MPI_PACKED});
  add(character, {MPI_CHAR, MPI_CHARACTER});
  add(wchar, {MPI_WCHAR});
  add(int8, {MPI_INT8_T, MPI_SIGNED_CHAR});
  add(int16, {MPI_INT16_T, MPI_SHORT});
  add(int32, {MPI_INT32_T, MPI_INT});
  add(int64, {MPI_INT64_T, MPI_LONG_LONG, MPI_AINT, MPI_OFFSET, MPI_COUNT});
  add(uint8, {MPI_UINT8_T, MPI_UNSIGNED_CHAR});
  add(uint16, {MPI_UINT16_T, MPI_UNSIGNED_SHORT});
  add(uint32, {MPI_UINT32_T, MPI_UNSIGNED});
  add(uint64, {MPI_UINT64_T, MPI_UNSIGNED_LONG_LONG});
  add(c_long, {MPI_LONG});
  add(c_ulong, {MPI_UNSIGNED_LONG});
  add(float32, {MPI_FLOAT});
  add(float64, {MPI_DOUBLE});
  add(long_double, {MPI_LONG_DOUBLE});
  add(complex64, {MPI_C_FLOAT_COMPLEX, MPI_C_COMPLEX, MPI_CXX_FLOAT_COMPLEX});
  add(complex128, {MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX});
  add(complex_long_double, {MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX});
}

void NamedTypes::add_extensions() {
#ifdef MPIX_C_FLOAT16
  add(float16, {MPIX_C_FLOAT16});
#endif
#ifdef MPIX_SHORT_FLOAT
  add(float16, {MPIX_SHORT_FLOAT});
#endif
#ifdef MPIX_C_SHORT_FLOAT_COMPLEX
  add(complex32, {MPIX_C_SHORT_FLOAT_COMPLEX, MPIX_CXX_SHORT_FLOAT_COMPLEX});
#endif
#ifdef MPIX_BFLOAT16
  add(bfloat16, {MPIX_BFLOAT16});
#endif
#ifdef MPICH
  // MPI 1's markers hold no data. The bounds that they set are asked of MPI, like all others.
  add(contiguous(0, byte), {MPI_LB, MPI_UB});
#endif
}

void NamedTypes::add_fortran_types() {
  add(Family::integer, {MPI_INTEGER});
  add(Family::real, {MPI_REAL, MPI_DOUBLE_PRECISION});
  add(Family::complex, {MPI_COMPLEX, MPI_DOUBLE_COMPLEX});
  add(Family::logical, {MPI_LOGICAL});
}

void NamedTypes::add_optional_fortran_types() {
#ifdef MPI_INTEGER1
  add(Family::integer, {MPI_INTEGER1});
#endif
#ifdef MPI_INTEGER2
  add(Family::integer, {MPI_INTEGER2});
#endif
#ifdef MPI_INTEGER4
  add(Family::integer, {MPI_INTEGER4});
#endif
#ifdef MPI_INTEGER8
  add(Family::integer, {MPI_INTEGER8});
#endif
#ifdef MPI_INTEGER16
  add(Family::integer, {MPI_INTEGER16});
#endif
#ifdef MPI_REAL2
  add(Family::real, {MPI_REAL2});
#endif
#ifdef MPI_REAL4
  add(Family::real, {MPI_REAL4});
#endif
#ifdef MPI_REAL8
  add(Family::real, {MPI_REAL8});
#endif
#ifdef MPI_REAL16
  add(Family::real, {MPI_REAL16});
#endif
#ifdef MPI_COMPLEX4
  add(Family::complex, {MPI_COMPLEX4});
#endif
#ifdef MPI_COMPLEX8
  add(Family::complex, {MPI_COMPLEX8});
#endif
#ifdef MPI_COMPLEX16
  add(Family::complex, {MPI_COMPLEX16});
#endif
#ifdef MPI_COMPLEX32
  add(Family::complex, {MPI_COMPLEX32});
#endif
#ifdef MPI_LOGICAL1
  add(Family::logical, {MPI_LOGICAL1});
#endif
#ifdef MPI_LOGICAL2
  add(Family::logical, {MPI_LOGICAL2});
#endif
#ifdef MPI_LOGICAL4
  add(Family::logical, {MPI_LOGICAL4});
#endif
#ifdef MPI_LOGICAL8
  add(Family::logical, {MPI_LOGICAL8});
#endif
#ifdef MPI_LOGICAL16
  add(Family::logical, {MPI_LOGICAL16});
#endif
}

void NamedTypes::add_pairs() {
  add(short_int, {MPI_SHORT_INT});
  add(two_int, {MPI_2INT, MPI_2INTEGER});
  add(long_int, {MPI_LONG_INT});
  add(float_int, {MPI_FLOAT_INT});
  add(double_int, {MPI_DOUBLE_INT});
  add(long_double_int, {MPI_LONG_DOUBLE_INT});
  add(two_float, {MPI_2REAL});
  add(two_double, {MPI_2DOUBLE_PRECISION, MPI_2REAL});
  // What Fortran's pairs are where its default types are twice as wide.
  add(contiguous(2, int64), {MPI_2INTEGER});
  add(contiguous(2, float128), {MPI_2DOUBLE_PRECISION});
#ifdef MPI_2COMPLEX
  add(contiguous(2, complex64), {MPI_2COMPLEX});
  add(contiguous(2, complex128), {MPI_2DOUBLE_COMPLEX});
#endif
}

const std::vector<NamedTypes::Entry>& named_types() {
  // Never freed, like the basic types themselves.
  static const auto* const types = [] {
    const DatatypeErrorsReturn errors_return;
    return new NamedTypes;
  }();
  return types->entries();
}

std::optional<Basic> with_size(std::int64_t size, std::initializer_list<Basic> candidates) {
  for (const Basic basic : candidates) {
    if (Type(basic).size() == size) return basic;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Basic> member_of(Family family, std::int64_t size) {
  using B = Basic;
  switch (family) {
    case Family::integer:
      return with_size(size, {B::int8, B::int16, B::int32, B::int64, B::int128});
    case Family::real:
      return with_size(size, {B::float16, B::float32, B::float64, B::float128});
    case Family::complex:
      return with_size(size, {B::complex32, B::complex64, B::complex128, B::complex256});
    case Family::logical:
      return with_size(size, {B::boolean, B::logical16, B::logical32, B::logical64, B::logical128});
  }
  return std::nullopt;
}

std::optional<Type> from_named(MPI_Datatype datatype) {
  for (const auto& entry : named_types()) {
    if (entry.datatype == datatype) return entry.type;
  }
  return std::nullopt;
}

MPI_Datatype to_named(Basic basic) {
  // MPICH moves Fortran's 16-byte numbers as long doubles, which drops 6 of their bytes.
  if (basic == Basic::int128 || basic == Basic::logical128 || basic == Basic::float128 ||
      basic == Basic::complex256) {
    return MPI_DATATYPE_NULL;
  }
  for (const auto& [datatype, type] : named_types()) {
    if (type.basic() == basic && type.size() == Type(basic).size()) return datatype;
  }
  return MPI_DATATYPE_NULL;
}

}  // namespace dtpack::mpi
