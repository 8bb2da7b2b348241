// Transposes, 3-D permutes and changes of channel order, of 1- to 16-byte elements, beside memcpy.
#include "bench/host/shapes.hpp"
#include "bench/host/transfer.hpp"

namespace dtpack::bench {
namespace {

struct Permutation {
  const char* name;
  std::vector<int> order;
};

struct Tier {
  const char* name;
  std::int64_t bytes;
  /// To unpack a permutation is to pack another, and "ikj" is a batch of transposes that each fit
  /// in the cache, so the slowest tier does without those.
  bool is_complete;
};

/// Powers of two, as equal as can be, whose product is `elements`; or odd numbers near those.
std::vector<std::int64_t> sizes_of(std::int64_t elements, std::size_t rank, bool is_odd) {
  std::vector<std::int64_t> sizes(rank, 1);
  for (std::size_t i = 0; elements > 1; elements /= 2, ++i) sizes[i % rank] *= 2;
  if (!is_odd) return sizes;
  for (std::size_t i = 0; i < rank; ++i) sizes[i] = (sizes[i] * (i % 2 == 0 ? 7 : 9) / 8) | 1;
  return sizes;
}

void add_permutation(Races& races, const Tier& tier, const Permutation& permutation,
                     const Type& element, bool is_odd) {
  const std::vector<std::int64_t> sizes =
      sizes_of(tier.bytes / element.size(), permutation.order.size(), is_odd);
  std::string name = std::string("transpose/") + tier.name + "/" + std::to_string(element.size()) +
                     "B/" + permutation.name;
  for (const std::int64_t& size : sizes) {
    name.append(&size == sizes.data() ? "/" : "x").append(std::to_string(size));
  }
  const auto measure = [&races, type = permuted(sizes, permutation.order, element)](
                           benchmark::State& state, Way way) {
    Transfer transfer(type, way);
    races.run(state, transfer.size(), {transfer.by_dtpack(), transfer.by_memcpy()});
  };
  if (tier.is_complete) return add_both_ways(races, name, measure);
  races.add(name + "/pack", [measure](benchmark::State& state) { measure(state, Way::pack); });
}

/// About 2 MiB of 56 x 56 images, which are packed from NCHW as NHWC and unpacked the other way.
void add_channels(Races& races, const Type& element, std::int64_t channels) {
  constexpr std::int64_t pixels = 56 * 56;
  const std::int64_t images = (2 << 20) / (channels * pixels * element.size());
  const Type type = permuted(std::vector{images, channels, pixels}, std::vector{0, 2, 1}, element);
  const std::string name =
      "transpose/channels/" + std::to_string(element.size()) + "B/nhwc/" + std::to_string(channels);
  add_both_ways(races, name, [&races, type](benchmark::State& state, Way way) {
    Transfer transfer(type, way);
    races.run(state, transfer.size(), {transfer.by_dtpack(), transfer.by_memcpy()});
  });
}

}  // namespace

void add_transpose_races(Races& races) {
  const std::vector<Permutation> permutations{
      {"ji", {1, 0}}, {"kji", {2, 1, 0}}, {"ikj", {0, 2, 1}}};
  for (const Tier& tier : {Tier{"cached", 32 << 10, true}, Tier{"medium", 2 << 20, true},
                           Tier{"large", 64 << 20, false}}) {
    for (const Type& element : {uint8, uint16, float32, float64, complex128}) {
      for (const Permutation& permutation :
           std::span(permutations).first(tier.is_complete ? 3 : 2)) {
        add_permutation(races, tier, permutation, element, /*is_odd=*/false);
        add_permutation(races, tier, permutation, element, /*is_odd=*/true);
      }
    }
  }
  for (const Type& element : {uint8, uint16, float32}) {
    for (const std::int64_t channels : {2, 3, 4, 6, 12, 24}) add_channels(races, element, channels);
  }
}

}  // namespace dtpack::bench
