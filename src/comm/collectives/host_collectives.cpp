#include "comm/collectives/host_collectives.hpp"

#include <algorithm>
#include <exception>

#include "comm/collectives/collective.hpp"
#include "comm/refusal.hpp"

namespace dtpack::detail {

// The schedule owns the records that travel, since an abandoned send may outlast the caller's.
void CommBootstrap::all_gather_uneven(std::span<const std::byte> own, std::span<std::byte> all,
                                      std::span<const std::int64_t> starts) {
  Collective::run_with_agreement(comm_, call_, [&](Collective& call) {
    auto& gathered = call.make<std::vector<std::byte>>(all.size());
    call.agree();
    add_all_gather_of_records(call, own, gathered, starts);
    call.then([&] { std::ranges::copy(gathered, all.begin()); });
  });
}

void require_rank(std::string_view call, const Bootstrap& ranks) {
  if (ranks.rank() >= 0 && ranks.rank() < ranks.size()) return;
  fail(ErrorCode::invalid_argument, call, ": the bootstrap's rank ", ranks.rank(),
       " is not one of its ", ranks.size(), " ranks");
}

void refuse_bootstrap(std::string_view call, Bootstrap& ranks, const std::exception_ptr& cause) {
  require_rank(call, ranks);
  throw_on_all_ranks(ranks, [&] { std::rethrow_exception(cause); });
  std::rethrow_exception(cause);
}

void throw_on_all_ranks(Bootstrap& ranks, const std::function<void()>& work) {
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  const Refusal own = failure ? Refusal(failure) : Refusal();
  const std::vector<int> codes = all_gather_records(ranks, own.code);
  const auto first = std::ranges::find_if(codes, [](int code) { return code != 0; });
  if (first == codes.end()) return;
  const std::vector<Refusal> refusals = all_gather_records(ranks, own);
  if (failure) std::rethrow_exception(failure);
  refusals[first - codes.begin()].throw_as_found_by(first - codes.begin());
}

void throw_on_all_ranks(CommState& comm, std::string_view call, const std::function<void()>& work) {
  sum_over_ranks(comm, call, [&] { return work(), 0; });
}

std::uint64_t sum_over_ranks(CommState& comm, std::string_view call,
                             const std::function<std::uint64_t()>& work, WindowClaim window) {
  std::uint64_t sum = 0;
  Collective::run_with_agreement(comm, call, [&](Collective& collective) {
    collective.claim().window = window;
    collective.claim().tally = work();
    collective.agree();
    collective.then([&] { sum = collective.tallies(); });
  });
  return sum;
}

}  // namespace dtpack::detail
