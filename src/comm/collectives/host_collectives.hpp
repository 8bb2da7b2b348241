// Small collectives on records in pageable memory, for which the host waits. Set-up is made of
// them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "comm/collectives/agreement.hpp"
#include "comm/comm_state.hpp"

namespace dtpack::detail {

/// A Bootstrap whose ranks may give different numbers of bytes.
class UnevenBootstrap : public Bootstrap {
 public:
  /// `starts` says where each rank's bytes go, and none is without any. If it is empty, all have
  /// equally many.
  virtual void all_gather_uneven(std::span<const std::byte> own, std::span<std::byte> all,
                                 std::span<const std::int64_t> starts) = 0;
  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) final {
    all_gather_uneven(own, all, {});
  }
};

/// A Bootstrap over a Comm that exists already. It borrows the Comm, and `call` is a literal.
class CommBootstrap final : public UnevenBootstrap {
 public:
  CommBootstrap(CommState& comm, std::string_view call) : comm_(comm), call_(call) {}

  [[nodiscard]] int rank() const override { return comm_.rank(); }
  [[nodiscard]] int size() const override { return comm_.size(); }
  void all_gather_uneven(std::span<const std::byte> own, std::span<std::byte> all,
                         std::span<const std::int64_t> starts) override;

 private:
  CommState& comm_;
  std::string_view call_;
};

/// Every rank's record.
template <class Record>
  requires std::is_trivially_copyable_v<Record>
std::vector<Record> all_gather_records(Bootstrap& ranks, const Record& own) {
  std::vector<Record> all(ranks.size());
  ranks.all_gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  return all;
}

template <class Record>
std::vector<Record> all_gather_records(CommState& comm, std::string_view call, const Record& own) {
  CommBootstrap ranks(comm, call);
  return all_gather_records(ranks, own);
}

/// Refuses a Bootstrap whose rank is not one of its own.
void require_rank(std::string_view call, const Bootstrap& ranks);

/// Runs `work`. If that throws on any rank, all throw: their own error, or the lowest such rank's.
void throw_on_all_ranks(Bootstrap& ranks, const std::function<void()>& work);
void throw_on_all_ranks(CommState& comm, std::string_view call, const std::function<void()>& work);

/// The same, and returns the sum of what `work` has returned on each rank. The ranks must name
/// the same `window`.
std::uint64_t sum_over_ranks(CommState& comm, std::string_view call,
                             const std::function<std::uint64_t()>& work, WindowClaim window = {});

[[nodiscard]] inline bool on_any_rank(CommState& comm, std::string_view call, bool answer,
                                      WindowClaim window = {}) {
  return sum_over_ranks(comm, call, [answer] { return answer ? 1 : 0; }, window) > 0;
}

}  // namespace dtpack::detail
