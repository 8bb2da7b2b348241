// What one rank tells another of its data, so that they can compare it and report a difference.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "dtpack/move.hpp"

namespace dtpack::detail {

/// Folds `value` into `hash`, so that every bit of either changes about half of the result's.
[[nodiscard]] constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ (hash >> 31)) * 0x9e3779b97f4a7c15 + value + 1;
  hash = (hash ^ (hash >> 29)) * 0xbf58476d1ce4e5b9;
  return hash ^ (hash >> 32);
}

/// For a layer that moves dtypes of its own as bytes. If set, it names those in some views, on any
/// thread, and their hash and text then include the names.
extern std::atomic<std::string (*)(Views)> name_own_dtypes;

/// The same for lists of views whose signatures match, however they are cut. It is 0 for no data.
/// Unlike `Signature::hash`, it takes a few instructions for one basic type, and is never stored.
[[nodiscard]] std::uint64_t hash_signature(Views views);
/// The same for so many elements of a type that `matching_type` has given. A pair counts as one.
[[nodiscard]] constexpr std::uint64_t hash_signature(Basic type, std::int64_t count) {
  return count == 0 ? 0 : mix(static_cast<std::uint64_t>(type), count);
}

/// Text that fits in a record, cut short if need be.
template <std::size_t capacity>
struct ShortText {
  std::array<char, capacity> characters{};

  ShortText() = default;
  explicit ShortText(std::string_view text) {
    constexpr std::string_view ellipsis = "...";
    const std::size_t length = text.copy(characters.data(), capacity - 1);
    if (length < text.size()) ellipsis.copy(&characters[length - ellipsis.size()], ellipsis.size());
  }
  [[nodiscard]] const char* get() const { return characters.data(); }
};

/// That hash, with the words for a message.
struct SignatureHash {
  std::int64_t bytes = 0;
  std::uint64_t hash = 0;
  ShortText<64> text{};

  SignatureHash() = default;
  explicit SignatureHash(Views views);
  explicit SignatureHash(const View& view) : SignatureHash(Views(&view, 1)) {}

  bool operator==(const SignatureHash& other) const { return hash == other.hash; }
};

std::ostream& operator<<(std::ostream& out, const SignatureHash& signature);

}  // namespace dtpack::detail
