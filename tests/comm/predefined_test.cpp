// Basic types in both directions.
#include <gtest/gtest.h>
#include <mpi.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#include <initializer_list>

#include "dtpack/mpi.hpp"
#include "oracle.hpp"
#include "support/expect.hpp"
#include "type/basic_info.hpp"

namespace dtpack::test {
namespace {

void expect_import(const Type& expected, std::initializer_list<MPI_Datatype> datatypes) {
  for (MPI_Datatype datatype : datatypes) {
    if (datatype == MPI_DATATYPE_NULL) continue;
    if (bounds_of(datatype)[0] == 0) {
      expect_error([&] { return from_mpi(datatype); }, ErrorCode::unsupported, {"left out"});
      continue;
    }
    const Type type = from_mpi(datatype);
    EXPECT_EQ(type.to_string(), expected.to_string());
    EXPECT_EQ(bounds_of(type), bounds_of(datatype)) << expected;
  }
}

TEST(Predefined, C) {
  expect_import(boolean, {MPI_C_BOOL, MPI_CXX_BOOL});
  expect_import(byte, {MPI_BYTE, MPI_PACKED});
  expect_import(character, {MPI_CHAR});
  expect_import(wchar, {MPI_WCHAR});
  expect_import(int8, {MPI_SIGNED_CHAR, MPI_INT8_T});
  expect_import(int16, {MPI_SHORT, MPI_INT16_T});
  expect_import(int32, {MPI_INT, MPI_INT32_T});
  expect_import(int64, {MPI_LONG_LONG_INT, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT});
  expect_import(uint8, {MPI_UNSIGNED_CHAR, MPI_UINT8_T});
  expect_import(uint16, {MPI_UNSIGNED_SHORT, MPI_UINT16_T});
  expect_import(uint32, {MPI_UNSIGNED, MPI_UINT32_T});
  expect_import(uint64, {MPI_UNSIGNED_LONG_LONG, MPI_UINT64_T});
  expect_import(c_long, {MPI_LONG});
  expect_import(c_ulong, {MPI_UNSIGNED_LONG});
  expect_import(float32, {MPI_FLOAT});
  expect_import(float64, {MPI_DOUBLE});
  expect_import(long_double, {MPI_LONG_DOUBLE});
  expect_import(complex64, {MPI_C_COMPLEX, MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX});
  expect_import(complex128, {MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX});
  expect_import(complex_long_double, {MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX});
}

TEST(Predefined, Pairs) {
  expect_import(short_int, {MPI_SHORT_INT});
  expect_import(two_int, {MPI_2INT, MPI_2INTEGER});
  expect_import(long_int, {MPI_LONG_INT});
  expect_import(float_int, {MPI_FLOAT_INT});
  expect_import(double_int, {MPI_DOUBLE_INT});
  expect_import(long_double_int, {MPI_LONG_DOUBLE_INT});
  expect_import(two_float, {MPI_2REAL});
  expect_import(two_double, {MPI_2DOUBLE_PRECISION});
#ifdef MPI_2COMPLEX
  expect_import(contiguous(2, complex64), {MPI_2COMPLEX});
  expect_import(contiguous(2, complex128), {MPI_2DOUBLE_COMPLEX});
#endif
}

TEST(Predefined, Fortran) {
  expect_import(character, {MPI_CHARACTER});
  expect_import(boolean, {MPI_LOGICAL1});
  expect_import(logical16, {MPI_LOGICAL2});
  expect_import(logical32, {MPI_LOGICAL, MPI_LOGICAL4});
  expect_import(logical64, {MPI_LOGICAL8});
  expect_import(int8, {MPI_INTEGER1});
  expect_import(int16, {MPI_INTEGER2});
  expect_import(int32, {MPI_INTEGER, MPI_INTEGER4});
  expect_import(int64, {MPI_INTEGER8});
  expect_import(float32, {MPI_REAL, MPI_REAL4});
  expect_import(float64, {MPI_DOUBLE_PRECISION, MPI_REAL8});
  expect_import(float128, {MPI_REAL16});
  expect_import(complex64, {MPI_COMPLEX, MPI_COMPLEX8});
  expect_import(complex128, {MPI_DOUBLE_COMPLEX, MPI_COMPLEX16});
  expect_import(complex256, {MPI_COMPLEX32});
}

TEST(Predefined, OnlyInSomeLibraries) {
#ifdef MPI_INTEGER16
  expect_import(int128, {MPI_INTEGER16});
#endif
#ifdef MPI_LOGICAL16
  expect_import(logical128, {MPI_LOGICAL16});
#endif
#ifdef MPI_REAL2
  expect_import(float16, {MPI_REAL2});
  expect_import(complex32, {MPI_COMPLEX4});
#endif
#ifdef MPIX_BFLOAT16
  expect_import(bfloat16, {MPIX_BFLOAT16});
#endif
#ifdef MPIX_C_FLOAT16
  expect_import(float16, {MPIX_C_FLOAT16});
#else
  GTEST_SKIP() << "this MPI has no 16-bit floats";
#endif
}

TEST(Predefined, Fortran90) {
  const auto integer = [](int range) {
    MPI_Datatype datatype = MPI_DATATYPE_NULL;
    MPI_Type_create_f90_integer(range, &datatype);
    return datatype;
  };
  const auto floating = [](auto create, int precision) {
    MPI_Datatype datatype = MPI_DATATYPE_NULL;
    create(precision, MPI_UNDEFINED, &datatype);
    return datatype;
  };
  expect_import(int8, {integer(2)});
  expect_import(int32, {integer(9)});
  expect_import(int64, {integer(15)});
  expect_import(float32, {floating(MPI_Type_create_f90_real, 6)});
  expect_import(float64, {floating(MPI_Type_create_f90_real, 15)});
  expect_import(complex64, {floating(MPI_Type_create_f90_complex, 6)});
  expect_import(complex128, {floating(MPI_Type_create_f90_complex, 15)});
#ifdef OPEN_MPI
  expect_import(long_double, {floating(MPI_Type_create_f90_real, 18)});
  expect_import(complex_long_double, {floating(MPI_Type_create_f90_complex, 18)});
#endif

  // As members, they must not be freed like the derived types that MPI hands out.
  for (int i = 0; i < 3; ++i) {
    Datatypes made;
    expect_import(vector(2, 1, 3, int32), {made.make(MPI_Type_vector, 2, 1, 3, integer(9))});
  }
}

TEST(Predefined, EveryBasicTypeExportsWithAllItsBytes) {
  for (std::size_t i = 0; i < detail::basic_count; ++i) {
    const Sample element = twin::basic(static_cast<Basic>(i));
    for (const Sample& sample : {element, twin::vector(3, 1, 2, element)}) {
      SCOPED_TRACE(sample.type.to_string());
      Datatypes made;
      MPI_Datatype datatype = made.keep(to_mpi(sample.type));
      EXPECT_EQ(bounds_of(datatype), bounds_of(sample.model));
      expect_mpi_moves_like(sample.model, datatype, 3);
    }
  }
}

TEST(Predefined, ExportKeepsTheBasicTypeOrUsesUnsignedIntegers) {
  const auto round_trip = [](const Type& type) {
    Datatypes made;
    return from_mpi(made.keep(to_mpi(vector(2, 1, 2, type)))).basic();
  };
  for (const Type& type : {boolean, byte, int8, uint64, c_long, float32, complex128, double_int}) {
    EXPECT_EQ(round_trip(type), type.basic());
  }
  EXPECT_EQ(round_trip(float8_e4m3), Basic::uint8);
  EXPECT_EQ(round_trip(float8_e5m2), Basic::uint8);
  EXPECT_EQ(round_trip(float128), Basic::uint64);
}

}  // namespace
}  // namespace dtpack::test
