#include "inspect/fingerprint.hpp"

#include "type/basic_info.hpp"

namespace dtpack::detail {
namespace {

using Residue = Fingerprint::Residue;

constexpr Residue prime = (Residue{1} << 127) - 1;
/// The first primitive root from the digits of pi on: no two positions get the same power of it.
constexpr Residue point = Residue{0x243F6A8885A308D3} << 64 | 0x13198A2E03707348;

constexpr std::uint64_t low_half(Residue value) { return static_cast<std::uint64_t>(value); }
constexpr std::uint64_t high_half(Residue value) { return low_half(value >> 64); }

constexpr Residue reduce(Residue value) {
  value = (value & prime) + (value >> 127);
  return value >= prime ? value - prime : value;
}

constexpr Residue multiply(Residue a, Residue b) {
  const Residue bottom = Residue{low_half(a)} * low_half(b);
  const Residue middle =
      Residue{low_half(a)} * high_half(b) + Residue{high_half(a)} * low_half(b) + high_half(bottom);
  const Residue top = Residue{high_half(a)} * high_half(b) + high_half(middle);
  // The top half counts in units of 2^128, which is 2 modulo the prime.
  return reduce(reduce(middle << 64 | low_half(bottom)) + 2 * top);
}

static_assert(multiply(prime - 1, prime - 1) == 1);

/// SplitMix64's finaliser.
constexpr std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace

// No coefficient is zero, so sequences of different lengths are different polynomials.
Fingerprint::Fingerprint(Basic basic)
    : value_(static_cast<Residue>(matching_type(basic)) + 1), shift_(point) {}

Fingerprint Fingerprint::then(const Fingerprint& next) const {
  return {reduce(value_ + multiply(shift_, next.value_)), multiply(shift_, next.shift_)};
}

Fingerprint Fingerprint::repeated(std::int64_t count) const {
  Fingerprint result;
  for (Fingerprint doubled = *this; count > 0; count /= 2) {
    if (count % 2 != 0) result = result.then(doubled);
    if (count > 1) doubled = doubled.then(doubled);
  }
  return result;
}

std::uint64_t Fingerprint::hash() const { return mix(low_half(value_) ^ mix(high_half(value_))); }

}  // namespace dtpack::detail
