// A sum of strided data. MPI reduces no derived datatype, so its user packs, reduces and unpacks.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "bench/comm/layouts.hpp"
#include "bench/comm/races.hpp"
#include "bench/harness/native_datatype.hpp"

namespace dtpack::bench {
namespace {

constexpr auto reduced_layouts = std::to_array<std::string_view>(
    {"column_16", "face_32_x", "face_32_y", "rows_64KiB", "face_192_y", "rows_4MiB"});

void race_all_reduce(Races& races, benchmark::State& state, const Comms& comms,
                     const Layout& layout) {
  const Type type = layout.whole();
  const NativeDatatype native(type);
  std::vector<float> array((type.true_lb() + type.true_extent()) / sizeof(float));
  std::vector<float> packed(type.size() / sizeof(float));
  const View view(array.data(), type, 1, {.memory = Memory::host});
  const auto bytes = static_cast<int>(type.size());
  const auto sum_packed = [&] {
    MPI_Allreduce(MPI_IN_PLACE, packed.data(), static_cast<int>(packed.size()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  };
  const auto by_datatype = [&] {
    int position = 0;
    MPI_Pack(array.data(), 1, native.handle(), packed.data(), bytes, &position, MPI_COMM_WORLD);
    sum_packed();
    position = 0;
    MPI_Unpack(packed.data(), bytes, &position, array.data(), 1, native.handle(), MPI_COMM_WORLD);
  };
  const auto by_hand = [&] {
    layout.pack(array.data(), packed.data());
    sum_packed();
    layout.unpack(packed.data(), array.data());
  };
  const std::vector contenders{
      on_both_ranks("dtpack", [&] { comms.world.all_reduce(view, Op::sum); }),
      on_both_ranks("MPI", by_datatype), on_both_ranks("by_hand", by_hand),
      on_both_ranks("no_shared_memory", [&] { comms.no_shared_memory.all_reduce(view, Op::sum); })};

  fill_with_terms(array);
  by_datatype();
  const std::vector<float> expected = array;
  for (const Contender& contender : contenders) {
    fill_with_terms(array);
    contender.time(1);
    require_right_bytes(array == expected, contender.name);
  }
  // Repeated sums in place would otherwise grow without end.
  std::ranges::fill(array, 0);
  races.run(state, bytes, contenders);
}

}  // namespace

void add_all_reduce_races(Races& races, const Comms& comms) {
  for (const NamedLayout& layout : float_layouts()) {
    if (std::ranges::find(reduced_layouts, layout.name) == reduced_layouts.end()) continue;
    races.add("all_reduce/" + std::string(layout.name), [&](benchmark::State& state) {
      race_all_reduce(races, state, comms, layout.make());
    });
  }
}

}  // namespace dtpack::bench
