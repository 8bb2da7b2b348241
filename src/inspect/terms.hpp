// A signature as repetitions of basic types and of sequences. A sequence belongs to the struct that
// it comes from, and is shared wherever that struct is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "dtpack/type.hpp"
#include "inspect/fingerprint.hpp"

namespace dtpack::detail {

struct Sequence;

struct Term {
  std::int64_t count = 0;
  Basic basic = Basic::byte;           ///< Of the first element; never a pair.
  const Sequence* sequence = nullptr;  ///< What is repeated, or null if that is just `basic`.

  [[nodiscard]] std::int64_t elements() const;
  /// Of the first `length` elements.
  [[nodiscard]] Fingerprint fingerprint(std::int64_t length) const;
};

/// Terms that hold data, one after another. Neighbours repeat different things.
struct Sequence {
  std::vector<Term> terms;
  // For each term and for the end: the number of elements before it, and their fingerprint.
  std::vector<std::int64_t> starts;
  std::vector<Fingerprint> prefixes;

  [[nodiscard]] std::int64_t elements() const { return starts.back(); }
  [[nodiscard]] std::size_t term_at(std::int64_t element) const;
};

/// The signature of `count` repetitions of `type`, valid for as long as the type lives.
/// Their size must fit in 64 bits.
[[nodiscard]] Term term_of(const Type& type, std::int64_t count);

}  // namespace dtpack::detail
