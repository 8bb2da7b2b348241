#pragma once

#include <cstdint>

#include "dtpack/basic.hpp"

namespace dtpack::detail {

/// A sequence of basic types, as a polynomial evaluated at a fixed point modulo 2^127 - 1.
/// That of a concatenation follows from those of its parts, so it does not depend on how the
/// sequence was built. Two different sequences of n elements agree at fewer than n of the points.
class Fingerprint {
 public:
  __extension__ using Residue = unsigned __int128;

  /// Of the empty sequence.
  Fingerprint() = default;
  /// Of one element; the same for basic types that match.
  explicit Fingerprint(Basic basic);

  [[nodiscard]] Fingerprint then(const Fingerprint& next) const;
  [[nodiscard]] Fingerprint repeated(std::int64_t count) const;
  /// Stored and sent between processes, so the result must never change.
  [[nodiscard]] std::uint64_t hash() const;

  bool operator==(const Fingerprint&) const = default;

 private:
  Fingerprint(Residue value, Residue shift) : value_(value), shift_(shift) {}

  Residue value_ = 0;
  Residue shift_ = 1;  ///< The point, to the power of the sequence's length.
};

}  // namespace dtpack::detail
