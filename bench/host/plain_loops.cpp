// Each workload is a loop that calls `move(first, count)` for its blocks in packed order, and each
// operation is a `move`. The two are inlined into one function, in which sizes are constants.
#include "bench/host/plain_loops.hpp"

#include <algorithm>
#include <array>
#include <complex>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "bench/host/plain_moves.hpp"
#include "workloads/catalogue.hpp"

namespace dtpack::bench {
namespace {

struct Add {
  const std::byte* packed;

  template <class T>
  void operator()(T* __restrict block, Index count) {
    const T* __restrict const addends = reinterpret_cast<const T*>(packed);
    for (Index i = 0; i < count; ++i) block[i] += addends[i];
    packed += count * sizeof(T);
  }
};

template <class T, Index Count, Index Length, Index Stride>
constexpr auto strided = [](std::byte* data, auto& move) {
  for (Index i = 0; i < Count; ++i) move(as<T>(data) + i * Stride, Length);
};

template <class T, Index Matrices, Index Rows, Index Columns>
constexpr auto by_columns = [](std::byte* data, auto& move) {
  for (Index matrix = 0; matrix < Matrices; ++matrix) {
    for (Index column = 0; column < Columns; ++column) {
      for (Index row = 0; row < Rows; ++row) {
        move(as<T>(data) + (matrix * Rows + row) * Columns + column, 1);
      }
    }
  }
};

template <Index Rows, Index Columns>
constexpr auto halo = [](std::byte* data, auto& move) {
  for (Index z = 3; z < 3 + 192; ++z) {
    for (Index y = 3; y < 3 + Rows; ++y) move(as<double>(data) + (z * 198 + y) * 198 + 3, Columns);
  }
};

constexpr auto milc = [](std::byte* data, auto& move) {
  for (Index half = 0; half < 2; ++half) {
    for (Index slice = 0; slice < 16; ++slice) {
      move(as<float>(data) + (half * 16 + slice) * 2048 * 6, Index{128} * 6);
    }
  }
};

const std::vector<std::int32_t> atom_list = workloads::chosen_atoms();
const std::vector<std::int32_t> node_list = workloads::chosen_mesh_nodes();
const std::vector<std::int32_t> page_list = workloads::chosen_pages();
const workloads::Runs run_list = workloads::ragged_runs();

template <class T, Index Length, const std::vector<std::int32_t>& List>
constexpr auto gather = [](std::byte* data, auto& move) {
  for (const Index i : List) move(as<T>(data) + i * Length, Length);
};

constexpr auto atoms = [](std::byte* data, auto& move) {
  constexpr Index total = 200'000;
  gather<double, 3, atom_list>(data, move);
  gather<double, 1, atom_list>(data + 24 * total, move);
  gather<std::int32_t, 1, atom_list>(data + 32 * total, move);
  gather<std::int32_t, 1, atom_list>(data + 36 * total, move);
};

constexpr auto weather = [](std::byte* data, auto& move) {
  for (Index field = 0; field < 8; ++field) {
    for (Index z = 0; z < 64; ++z) {
      for (Index y = 0; y < 96; ++y) move(as<float>(data) + ((field * 64 + z) * 96 + y) * 96, 3);
    }
  }
};

constexpr auto particles = [](std::byte* data, auto& move) {
  for (Index i = 0; i < 32'768; ++i) {
    std::byte* const particle = data + i * 64;
    move(as<double>(particle), 3);
    move(as<std::int32_t>(particle + 48), 1);
    move(as<std::uint8_t>(particle + 56), 1);
  }
};

constexpr auto triangle = [](std::byte* data, auto& move) {
  for (Index row = 0; row < 1024; ++row) move(as<double>(data) + row * 1024 + row, 1024 - row);
};

constexpr auto ragged_short = [](std::byte* data, auto& move) {
  const std::int32_t* length = run_list.lengths.data();
  for (const Index start : run_list.starts) move(as<float>(data) + start, *length++);
};

constexpr auto block_cyclic = [](std::byte* data, auto& move) {
  for (Index top = 0; top < 1024; top += 8) {
    for (Index row = top; row < top + 4; ++row) {
      for (Index left = 0; left < 1024; left += 8) move(as<double>(data) + row * 1024 + left, 4);
    }
  }
};

template <class Blocks, class Operation>
[[gnu::flatten]] void run(std::byte* data, std::byte* packed) {
  Operation move{packed};
  Blocks{}(data, move);
}

template <class Blocks>
constexpr PlainLoop loop(std::string_view workload, Blocks /*blocks*/) {
  return {workload, run<Blocks, Pack>, run<Blocks, Unpack>, run<Blocks, Add>};
}

constexpr std::array loops{
    loop("halo_x1", halo<192, 1>),
    loop("halo_x3", halo<192, 3>),
    loop("halo_y3", halo<3, 192>),
    loop("lu_face", strided<double, 4096, 5, Index{66} * 5>),
    loop("milc", milc),
    loop("atoms", atoms),
    loop("mesh_scalar", gather<float, 1, node_list>),
    loop("mesh_vec3", gather<float, 3, node_list>),
    loop("weather", weather),
    loop("fft_transpose", by_columns<std::complex<double>, 1, 512, 512>),
    loop("transpose_f32", by_columns<float, 1, 1024, 1024>),
    loop("nchw_to_nhwc", by_columns<std::uint16_t, 8, 64, Index{56} * 56>),
    loop("step_f32", strided<float, 262'144, 1, 2>),
    loop("image_channel", strided<std::uint8_t, Index{1920} * 1080, 1, 3>),
    loop("tiny_column", strided<double, 16, 1, 16>),
    loop("reverse_f32", strided<float, 262'144, 1, -1>),
    loop("head_shard", strided<std::uint16_t, 4096, 512, 4096>),
    loop("paged_kv", gather<std::uint16_t, 2048, page_list>),
    loop("particles", particles),
    loop("triangle", triangle),
    loop("ragged_short", ragged_short),
    loop("block_cyclic", block_cyclic),
};

}  // namespace

const PlainLoop& plain_loop(std::string_view workload) {
  const auto* const found = std::ranges::find(loops, workload, &PlainLoop::workload);
  if (found == loops.end()) throw std::out_of_range("no plain loop for " + std::string(workload));
  return *found;
}

}  // namespace dtpack::bench
