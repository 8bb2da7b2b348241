#pragma once

#include <string>

#include "bench/harness/native_datatype.hpp"
#include "bench/harness/outcome.hpp"
#include "bench/host/plain_loops.hpp"
#include "bench/host/races.hpp"
#include "dtpack/constructors.hpp"
#include "dtpack/move.hpp"
#include "workloads/sample.hpp"

namespace dtpack::bench {

enum class Way { pack, unpack };

/// Registers `name`/pack and `name`/unpack.
void add_both_ways(Races& races, const std::string& name,
                   const std::function<void(benchmark::State&, Way)>& body);

/// One layout's buffers, and the contenders that pack or unpack between them. Each has been run
/// once when it is returned, and has left the same bytes as MPI.
class Transfer {
 public:
  Transfer(const Type& type, Way way) : type_(type), packs_(way == Way::pack) {}

  [[nodiscard]] std::int64_t size() const { return type_.size(); }

  /// With views that are made once, like a committed datatype.
  [[nodiscard]] Contender by_dtpack(const char* name = "dtpack", const MoveOptions& options = {});
  [[nodiscard]] Contender by_new_views();
  /// Each window has its own place in the packed buffer, so it moves what packing whole does.
  [[nodiscard]] Contender by_windows(std::int64_t step);
  /// `loop` has the functions `pack` and `unpack`, as a `PlainLoop` does.
  template <class Loop>
  [[nodiscard]] Contender by_loop(const Loop& loop) {
    return outcome_.verified(
        on_cpu("loop", [move = packs_ ? loop.pack : loop.unpack, data = data_.base(),
                        packed = packed_.base()] { move(data, packed); }));
  }
  [[nodiscard]] Contender by_mpi();
  /// As many bytes as the payload, in whichever way `memcpy` is fastest. It spoils the destination.
  [[nodiscard]] Contender by_memcpy(const char* name = "memcpy", int threads = 1);

 private:
  [[nodiscard]] workloads::Sample& source() { return packs_ ? data_ : packed_; }
  [[nodiscard]] workloads::Sample& destination() { return packs_ ? packed_ : data_; }
  [[nodiscard]] Outcome outcome_of_mpi();

  Type type_;
  bool packs_;
  workloads::Sample data_{type_, Memory::host};
  workloads::Sample packed_{contiguous(size(), byte), Memory::host};
  NativeDatatype datatype_{type_};
  Outcome outcome_ = outcome_of_mpi();
};

}  // namespace dtpack::bench
