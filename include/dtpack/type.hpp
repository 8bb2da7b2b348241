#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "dtpack/basic.hpp"

namespace dtpack {

namespace detail {
struct Node;
struct TypeAccess;
}  // namespace detail

/// A typemap: an ordered list of basic types at byte displacements, with bounds.
/// It is an immutable value that is cheap to copy and safe to share between threads.
class Type {
 public:
  constexpr Type(Basic basic) noexcept : basic_(basic) {}

  constexpr Type(const Type& other) noexcept : node_(other.node_), basic_(other.basic_) {
    if (node_ != nullptr) retain();
  }
  constexpr Type(Type&& other) noexcept
      : node_(std::exchange(other.node_, nullptr)), basic_(other.basic_) {}
  constexpr Type& operator=(Type other) noexcept {
    std::swap(node_, other.node_);
    basic_ = other.basic_;
    return *this;
  }
  constexpr ~Type() {
    if (node_ != nullptr) release();
  }

  /// Reads the text form, such as "resized(vector(3,2,-4,int32), lb=-8, extent=16)".
  [[nodiscard]] static Type parse(std::string_view text);
  /// The text form, which `parse` reads back.
  [[nodiscard]] std::string to_string() const;

  /// Bytes of data, which is also the packed size.
  [[nodiscard]] std::int64_t size() const noexcept;
  [[nodiscard]] std::int64_t lb() const noexcept;
  /// Bytes from one repetition of the type to the next; may be zero or negative.
  [[nodiscard]] std::int64_t extent() const noexcept;
  /// The displacement of the lowest data byte; 0 for a type without data.
  [[nodiscard]] std::int64_t true_lb() const noexcept;
  /// Bytes from the lowest data byte to just past the highest.
  [[nodiscard]] std::int64_t true_extent() const noexcept;
  /// The number of basic elements. A value-index pair counts as two.
  [[nodiscard]] std::int64_t elements() const noexcept;
  /// The basic type of all the data; empty if the type mixes basic types or has no data.
  [[nodiscard]] std::optional<Basic> basic() const noexcept;

 private:
  friend struct detail::TypeAccess;

  void retain() const noexcept;
  void release() const noexcept;

  const detail::Node* node_ = nullptr;  ///< Null for a basic type, so that those are constants.
  Basic basic_;
};

std::ostream& operator<<(std::ostream& out, const Type& type);

inline constexpr Type boolean{Basic::boolean};
inline constexpr Type byte{Basic::byte};
inline constexpr Type character{Basic::character};
inline constexpr Type wchar{Basic::wchar};
inline constexpr Type int8{Basic::int8};
inline constexpr Type int16{Basic::int16};
inline constexpr Type int32{Basic::int32};
inline constexpr Type int64{Basic::int64};
inline constexpr Type uint8{Basic::uint8};
inline constexpr Type uint16{Basic::uint16};
inline constexpr Type uint32{Basic::uint32};
inline constexpr Type uint64{Basic::uint64};
inline constexpr Type c_long{Basic::c_long};
inline constexpr Type c_ulong{Basic::c_ulong};
inline constexpr Type float8_e4m3{Basic::float8_e4m3};
inline constexpr Type float8_e5m2{Basic::float8_e5m2};
inline constexpr Type float16{Basic::float16};
inline constexpr Type bfloat16{Basic::bfloat16};
inline constexpr Type float32{Basic::float32};
inline constexpr Type float64{Basic::float64};
inline constexpr Type long_double{Basic::long_double};
inline constexpr Type complex32{Basic::complex32};
inline constexpr Type complex64{Basic::complex64};
inline constexpr Type complex128{Basic::complex128};
inline constexpr Type complex_long_double{Basic::complex_long_double};
inline constexpr Type int128{Basic::int128};
inline constexpr Type float128{Basic::float128};
inline constexpr Type complex256{Basic::complex256};
inline constexpr Type logical16{Basic::logical16};
inline constexpr Type logical32{Basic::logical32};
inline constexpr Type logical64{Basic::logical64};
inline constexpr Type logical128{Basic::logical128};
inline constexpr Type short_int{Basic::short_int};
inline constexpr Type two_int{Basic::two_int};
inline constexpr Type long_int{Basic::long_int};
inline constexpr Type float_int{Basic::float_int};
inline constexpr Type double_int{Basic::double_int};
inline constexpr Type long_double_int{Basic::long_double_int};
inline constexpr Type two_float{Basic::two_float};
inline constexpr Type two_double{Basic::two_double};

}  // namespace dtpack
