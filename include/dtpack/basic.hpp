#pragma once

#include <cstdint>
#include <string_view>

namespace dtpack {

/// The types at the bottom of every typemap. The numbers never change; new types are appended.
enum class Basic : std::uint8_t {
  boolean,
  byte,
  character,
  wchar,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  c_long,   ///< Matches int64, but takes four bytes in external32.
  c_ulong,  ///< Matches uint64, but takes four bytes in external32.
  float8_e4m3,
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  long_double,
  complex32,  ///< Two float16.
  complex64,
  complex128,
  complex_long_double,

  // Fortran's types that have no C counterpart.
  int128,
  float128,
  complex256,
  logical16,
  logical32,
  logical64,
  logical128,

  // MPI's value-index pairs, laid out as the C struct of their two members.
  short_int,
  two_int,
  long_int,
  float_int,
  double_int,
  long_double_int,
  two_float,
  two_double,
};

/// The type's name in the text form, such as "float32".
[[nodiscard]] std::string_view name(Basic basic);

}  // namespace dtpack
