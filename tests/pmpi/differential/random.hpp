// Random choices that are the same with every compiler and standard library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace dtpack::differential {

/// SplitMix64's step, which serves both as a generator and as a hash.
[[nodiscard]] constexpr std::uint64_t mix(std::uint64_t state, std::uint64_t value) {
  std::uint64_t bits = state + (value + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

class Random {
 public:
  /// With an `altered_draw`, counted from 1, it repeats the choices of `Random(seed)` but that one.
  explicit Random(std::uint64_t seed, std::uint64_t altered_draw = 0)
      : seed_(seed), altered_draw_(altered_draw) {}

  std::uint64_t bits() {
    ++draws_;
    return mix(seed_, draws_) + (draws_ == altered_draw_ ? 1 : 0);
  }
  int below(int limit) { return static_cast<int>(bits() % static_cast<std::uint64_t>(limit)); }
  int between(int least, int most) { return least + below(most - least + 1); }
  bool one_in(int times) { return below(times) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }

  /// 1 for zero.
  int divisor_of(int number) {
    int divisor = 1;
    for (const int prime : {2, 3, 5, 7}) {
      int power = 0;
      for (; number > 0 && number % prime == 0; number /= prime) ++power;
      for (int taken = below(power + 1); taken > 0; --taken) divisor *= prime;
    }
    return divisor;
  }

  /// The numbers below `count`: in order, or shuffled.
  std::vector<int> order(int count) {
    const bool shuffled = one_in(2);
    std::vector<int> numbers(count);
    for (int i = 0; i < count; ++i) {
      numbers[i] = i;
      if (shuffled) std::swap(numbers[i], numbers[below(i + 1)]);
    }
    return numbers;
  }

 private:
  std::uint64_t seed_;
  std::uint64_t altered_draw_;
  std::uint64_t draws_ = 0;
};

}  // namespace dtpack::differential
