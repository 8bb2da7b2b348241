#include "bench/host/transfer.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstring>

#include "host/cuts.hpp"
#include "host/thread_pool.hpp"

namespace dtpack::bench {
namespace {

constexpr ViewOptions on_host{.memory = Memory::host};

void copy_in_pieces(std::byte* to, const std::byte* from, std::int64_t size, std::int64_t piece) {
  for (std::int64_t at = 0; at < size; at += piece) {
    std::memcpy(to + at, from + at, std::min(piece, size - at));
  }
}

}  // namespace

void add_both_ways(Races& races, const std::string& name,
                   const std::function<void(benchmark::State&, Way)>& body) {
  races.add(name + "/pack", [body](benchmark::State& state) { body(state, Way::pack); });
  races.add(name + "/unpack", [body](benchmark::State& state) { body(state, Way::unpack); });
}

Outcome Transfer::outcome_of_mpi() {
  source().fill_with_pattern();
  return {destination(), [this] { destination().blank(); }, by_mpi()};
}

Contender Transfer::by_dtpack(const char* name, const MoveOptions& options) {
  const View data = data_.view();
  const View packed = bytes(packed_.base(), size(), on_host);
  return outcome_.verified(packs_ ? on_cpu(name, [=] { pack(data, packed, options); })
                                  : on_cpu(name, [=] { unpack(packed, data, options); }));
}

Contender Transfer::by_new_views() {
  return outcome_.verified(
      on_cpu("new_views", [this, base = data_.base(), to = packed_.base(), n = size()] {
        const View data(base, type_, 1, on_host);
        const View packed = bytes(to, n, on_host);
        packs_ ? pack(data, packed) : unpack(packed, data);
      }));
}

Contender Transfer::by_windows(std::int64_t step) {
  return outcome_.verified(on_cpu("dtpack", [this, step, data = data_.view(), total = size()] {
    for (std::int64_t at = 0; at < total; at += step) {
      const MoveOptions options{.window = {at, std::min(step, total - at)}};
      const View packed = bytes(packed_.base() + at, options.window.length, on_host);
      packs_ ? pack(data, packed, options) : unpack(packed, data, options);
    }
  }));
}

Contender Transfer::by_mpi() {
  MPI_Datatype datatype = datatype_.handle();
  std::byte* const data = data_.base();
  std::byte* const packed = packed_.base();
  const auto n = static_cast<int>(size());
  const auto mpi_pack = [=] {
    int position = 0;
    MPI_Pack(data, 1, datatype, packed, n, &position, MPI_COMM_SELF);
  };
  const auto mpi_unpack = [=] {
    int position = 0;
    MPI_Unpack(packed, n, &position, data, 1, datatype, MPI_COMM_SELF);
  };
  return packs_ ? on_cpu("MPI", mpi_pack) : on_cpu("MPI", mpi_unpack);
}

Contender Transfer::by_memcpy(const char* name, int threads) {
  std::byte* const to = destination().storage().data();
  const std::byte* const from = source().storage().data();
  const auto copy = [&, n = size()](std::int64_t shift, std::int64_t piece) {
    if (threads == 1) return on_cpu(name, [=] { copy_in_pieces(to + shift, from, n, piece); });
    return on_cpu(name, [=, cuts = host::even_cuts(0, n, threads)] {
      host::run_on_pool(threads, [&](int i) {
        copy_in_pieces(to + shift + cuts[i], from + cuts[i], cuts[i + 1] - cuts[i], piece);
      });
    });
  };
  // A slow floor would flatter dtpack. glibc's memcpy can stall where both buffers start at one
  // place in a page, and takes to streaming stores on long copies whether they gain or not.
  constexpr std::int64_t half_page = 2048;
  constexpr std::int64_t short_copy = 256 << 10;
  return {name, [whole = copy(0, size()), shifted = copy(half_page, size()),
                 pieces = copy(0, short_copy)](std::int64_t calls) {
            return std::min({whole.time(calls), shifted.time(calls), pieces.time(calls)});
          }};
}

}  // namespace dtpack::bench
