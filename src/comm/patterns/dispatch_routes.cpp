#include "comm/patterns/dispatch_routes.hpp"

#include <algorithm>
#include <numeric>
#include <string>

#include "device/bin_sort.hpp"
#include "device/runtime.hpp"
#include "device/transfer.hpp"
#include "type/basic_info.hpp"

namespace dtpack::detail {
namespace {

using kernels::BinSort;

constexpr std::string_view dispatch_call = "Dispatch";
constexpr std::int64_t word_bytes = sizeof(std::int64_t);

/// Each rank has a few words for every bin of every rank.
constexpr std::int64_t most_bins = std::int64_t{1} << 28;

/// Where the ranks do not agree first, a record has room for so many counts whatever their
/// arguments, so that each sends what the others expect.
constexpr std::int64_t counts_without_agreement = 1024;

std::int64_t table_bytes(const DispatchRoutes& routes) {
  return Checked{dispatch_call}.multiply(routes.entries(),
                                         (routes.columns == 1 ? 1 : 2) * word_bytes);
}

template <class Integer>
void counting_sort(const BinSort& job, std::pmr::memory_resource* memory) {
  const auto* const bins = static_cast<const Integer*>(job.bins);
  const std::int64_t total = job.bins_per_rank * job.ranks;
  // The entries of -1 are counted in front, which saves a branch.
  const auto place_of = [&](std::int64_t entry) {
    return static_cast<std::uint64_t>(std::int64_t{1} + bins[entry]);
  };
  std::pmr::vector<std::int64_t> next(total + 1, memory);
  std::int64_t entry = 0;
  for (; entry < job.entries; ++entry) {
    if (std::cmp_less(bins[entry], -1) || std::cmp_greater_equal(bins[entry], total)) break;
    ++next[place_of(entry)];
  }
  const bool is_bad = entry < job.entries;
  for (std::int64_t rank = 0; rank < job.ranks; ++rank) {
    std::int64_t* const record = job.records + rank * job.record_words;
    record[kernels::word_bins_per_rank] = job.bins_per_rank;
    record[kernels::word_bad_row] = is_bad ? entry / job.columns : -1;
    record[kernels::word_bad_bin] = is_bad ? static_cast<std::int64_t>(place_of(entry) - 1) : -1;
    record[kernels::word_is_signed] = job.is_signed ? 1 : 0;
    std::copy_n(&next[1 + rank * job.bins_per_rank], job.bins_per_rank,
                record + kernels::header_words);
  }
  if (is_bad) return;

  std::exclusive_scan(next.begin() + 1, next.end(), next.begin() + 1, std::int64_t{0});
  next[0] = job.entries - next[0];
  for (std::int64_t row = 0, first = 0; first < job.entries; ++row, first += job.columns) {
    for (entry = first; entry < first + job.columns; ++entry) {
      const std::int64_t place = next[place_of(entry)]++;
      job.sorted_entries[place] = entry;
      job.sorted_rows[place] = row;
    }
  }
}

struct BinType {
  Basic type;
  bool is_signed;
  void (*sort_on_host)(const BinSort&, std::pmr::memory_resource*);
};

template <class... Integer>
BinType bin_type_among(const Type& type) {
  const Node& element = node_of(type);
  const std::optional<Basic> basic = element.summary.basic;
  for (const BinType& each :
       {BinType{*basic_of<Integer>(), std::is_signed_v<Integer>, counting_sort<Integer>}...}) {
    if (basic && element.summary.elements == 1 && matching_type(*basic) == each.type) return each;
  }
  fail(ErrorCode::invalid_argument, dispatch_call, ": the bins are ",
       basic && element.summary.elements == 1 ? name(*basic) : "of a derived type",
       ", not integers of up to 64 bits");
}

/// The collective call that makes the routes.
///
/// Over a stream an agreement would be a second wait, so the ranks first try without one. A rank
/// that has refused its arguments, or has too many counts, then sends *blank* records, which are
/// zeros. All ranks see that, and make the call again with an agreement, which tells them why.
class CountExchange {
 public:
  CountExchange(DispatchRoutes& routes, const View& bins, const DispatchOptions& options)
      : routes_(routes), bins_(&bins), options_(options) {}
  CountExchange(DispatchRoutes& routes, std::exception_ptr refusal, bool checked)
      : routes_(routes), options_{.checked = checked}, refusal_(std::move(refusal)) {}

  void run(CommState& comm) {
    for (const bool always_agrees : {false, true}) {
      static_cast<void>(Collective::run(
          comm, dispatch_call,
          {.stream = options_.stream, .checked = options_.checked, .always_agrees = always_agrees},
          [&](Collective& call) { plan(call); }));
      if (comm.stream_library() == nullptr) return;
      wait_for_stream(comm, dispatch_call, options_.stream);
      if (!has_blank_record()) return;
    }
  }

  /// Every rank has a record from every other, so all throw alike.
  void require_valid_records() const {
    for (int peer = 0; peer < ranks_; ++peer) {
      const std::int64_t first = received(0)[kernels::word_bins_per_rank];
      const std::int64_t other = received(peer)[kernels::word_bins_per_rank];
      if (other == first) continue;
      fail(ErrorCode::mismatch, dispatch_call, ": rank 0 has bins_per_rank ", first, ", but rank ",
           peer, " has bins_per_rank ", other);
    }
    for (int peer = 0; peer < ranks_; ++peer) {
      const std::int64_t* const record = received(peer);
      if (record[kernels::word_bad_row] < 0) continue;
      const std::int64_t bin = record[kernels::word_bad_bin];
      fail(ErrorCode::out_of_range, dispatch_call, ": row ", record[kernels::word_bad_row],
           " of rank ", peer, " has bin ",
           record[kernels::word_is_signed] != 0 ? std::to_string(bin)
                                                : std::to_string(static_cast<std::uint64_t>(bin)),
           ", but the bins are 0 to ", bins_per_rank_ * ranks_ - 1, ", and -1 for none");
    }
  }

  void add_up_counts() const {
    for (int peer = 0; peer < ranks_; ++peer) {
      const std::int64_t* const counts = sent(peer) + kernels::header_words;
      routes_.sent_starts[peer + 1] =
          std::accumulate(counts, counts + bins_per_rank_, routes_.sent_starts[peer]);
    }
    auto start = routes_.received_starts.begin();
    for (std::int64_t bin = 0; bin < bins_per_rank_; ++bin) {
      for (int peer = 0; peer < ranks_; ++peer, ++start) {
        const std::int64_t count = received(peer)[kernels::header_words + bin];
        start[1] = start[0] + count;
        routes_.counts[bin] += count;
      }
    }
  }

 private:
  void plan(Collective& call) {
    rank_ = call.rank();
    ranks_ = call.ranks();
    const bool is_queued = call.library() != nullptr;
    if (is_queued && !call.agrees_first()) {
      record_words_ = kernels::header_words + counts_without_agreement;
      if (!try_to_count(call)) make_blank_records(call);
    } else {
      call.claim().others = {static_cast<std::uint64_t>(bins_per_rank_), [count = bins_per_rank_] {
                               return "bins_per_rank " + std::to_string(count);
                             }};
      record_words_ = kernels::header_words + std::min(bins_per_rank_, most_bins);
      count(call);
    }
    if (!call.placement().gpu) return add_exchange(call, Contents::records, records_->data());

    const View pinned =
        bytes(records_->data(), (is_queued ? 2 : 1) * records_bytes(), {.memory = Memory::pinned});
    const auto fetch = [&call, on_gpu = on_gpu_, pinned] {
      call.unpack(on_gpu, Memory::device, pinned);
    };
    if (is_queued) {
      // Loading the kernel that fetches may wait for the device, where NCCL's waits for the peers.
      device::prepare(node_of(ViewAccess::element(pinned)), false);
      // The records travel between the GPUs, so that one wait brings the host both sets.
      call.make<device::QueuedScratch>(records_, pinned.size(), call.placement().stream);
      add_exchange(call, Contents::data, on_gpu_);
      return call.then(fetch);
    }
    fetch();
    wait_for_stream(call.comm(), dispatch_call, call.placement().stream);
    call.place({});
    add_exchange(call, Contents::records, records_->data());
  }

  /// Sorts the entries, and writes the records to send.
  void count(Collective& call) {
    if (refusal_) std::rethrow_exception(refusal_);
    take_arguments(call, *bins_);
    BinSort job = prepare_sort(call, *bins_);
    if (!call.placement().gpu) return type_.sort_on_host(job, call.arena());
    job.records = reinterpret_cast<std::int64_t*>(on_gpu_);
    device::sort_bins(job, call.placement().stream);
  }

  [[nodiscard]] bool try_to_count(Collective& call) {
    if (bins_per_rank_ > counts_without_agreement) return false;
    try {
      count(call);
    } catch (...) {
      refusal_ = std::current_exception();
    }
    return !refusal_;
  }

  void make_blank_records(Collective& call) {
    take_views(call, {});
    allocate_records(call);
    device::clear(on_gpu_, records_bytes(), call.placement().stream);
  }

  [[nodiscard]] bool has_blank_record() const {
    for (int peer = 0; peer < ranks_; ++peer) {
      if (received(peer)[kernels::word_bins_per_rank] == 0) return true;
    }
    return false;
  }

  void take_arguments(Collective& call, const View& bins) {
    if (bins_per_rank_ < 1 || bins_per_rank_ > most_bins / ranks_) {
      fail(bins_per_rank_ < 1 ? ErrorCode::invalid_argument : ErrorCode::limit, dispatch_call,
           ": bins_per_rank is ", bins_per_rank_, ", but must be from 1 to ", most_bins / ranks_);
    }
    require_rows(dispatch_call, "array of bins", bins);
    const auto dimensions = ViewAccess::dimensions(bins);
    if (dimensions.size() > 2) {
      fail(ErrorCode::invalid_argument, dispatch_call, ": the bins have shape ",
           describe_shape(bins), ", but must have one dimension or two");
    }
    routes_.rows = dimensions[0].count;
    routes_.columns = dimensions.size() == 2 ? dimensions[1].count : 1;
    // The type of an empty array is often only its framework's default.
    type_ = bin_type_among<std::int64_t, std::int32_t, std::int16_t, std::int8_t, std::uint64_t,
                           std::uint32_t, std::uint16_t, std::uint8_t>(
        routes_.entries() > 0 ? ViewAccess::element(bins) : Type(Basic::int64));
    take_views(call, {&bins, 1});
  }

  static void take_views(Collective& call, Views sources) {
    Views none;
    call.take_views(sources, none);
    if (call.placement().gpu)
      call.placement().require_no_capture(dispatch_call, "the host must wait for the counts");
  }

  void allocate_records(Collective& call) {
    const bool is_on_gpu = call.placement().gpu.has_value();
    // The schedule shares them, since an abandoned send may outlast the call.
    records_ = call.make<std::shared_ptr<const device::Scratch>>(std::make_shared<device::Scratch>(
        2 * records_bytes(), is_on_gpu ? Memory::pinned : Memory::host));
    if (is_on_gpu)
      on_gpu_ = call.scratch((call.library() != nullptr ? 2 : 1) * records_bytes(), Memory::device);
  }

  /// Takes all the memory, since a failure after the agreement would be this rank's alone.
  [[nodiscard]] BinSort prepare_sort(Collective& call, const View& bins) {
    const Placement& placement = call.placement();
    routes_.sent_starts.resize(ranks_ + 1);
    routes_.received_starts.resize(bins_per_rank_ * ranks_ + 1);
    routes_.counts.resize(bins_per_rank_);
    if (routes_.entries() > 0) {
      routes_.tables =
          std::make_shared<device::Scratch>(table_bytes(routes_), placement.own_memory());
    }
    routes_.keep_tables_for(call);
    allocate_records(call);

    const std::int64_t bin_bytes = info(type_.type).size;
    const StagedView& dense =
        call.stage({&bins, 1}, {.memory = placement.own_memory(), .alignment = bin_bytes});
    dense.pack();
    return {.bins = dense.data(),
            .bin_bytes = bin_bytes,
            .is_signed = type_.is_signed,
            .entries = routes_.entries(),
            .columns = routes_.columns,
            .bins_per_rank = bins_per_rank_,
            .ranks = ranks_,
            .record_words = record_words_,
            .records = sent(0),
            .sorted_entries = routes_.sorted_entries(),
            .sorted_rows = routes_.sorted_rows()};
  }

  /// `records` has those to send, and then room for those that come.
  void add_exchange(Collective& call, Contents contents, std::byte* records) const {
    call.agree();
    call.then([&call, &number = routes_.number] { number = call.tag() / 2; });
    const std::int64_t each = record_words_ * word_bytes;
    Round& round = add_round(call, contents);
    for (int step = 1; step < ranks_; ++step) {
      const int peer = (rank_ + step) % ranks_;
      round.send(peer, records + peer * each, each);
      round.receive(peer, records + (ranks_ + peer) * each, each);
    }
  }

  [[nodiscard]] std::int64_t records_bytes() const { return ranks_ * record_words_ * word_bytes; }
  [[nodiscard]] std::int64_t* sent(int peer) const {
    return reinterpret_cast<std::int64_t*>(records_->data()) + peer * record_words_;
  }
  [[nodiscard]] const std::int64_t* received(int peer) const {
    return sent(peer == rank_ ? peer : ranks_ + peer);
  }

  DispatchRoutes& routes_;
  const View* bins_ = nullptr;  ///< Null only with a refusal.
  DispatchOptions options_;
  std::int64_t bins_per_rank_ = options_.bins_per_rank;
  std::exception_ptr refusal_;
  BinType type_{};
  int rank_ = 0;
  int ranks_ = 0;
  std::int64_t record_words_ = 0;
  std::shared_ptr<const device::Scratch> records_;  ///< Those sent, and then those received.
  std::byte* on_gpu_ = nullptr;                     ///< Where a GPU writes them.
};

}  // namespace

DispatchRoutes make_routes(CommState& comm, const View& bins, const DispatchOptions& options) {
  DispatchRoutes routes;
  CountExchange exchange(routes, bins, options);
  exchange.run(comm);
  exchange.require_valid_records();
  exchange.add_up_counts();
  return routes;
}

void refuse_dispatch(const Comm& comm, const std::exception_ptr& cause, bool checked) {
  DispatchRoutes unused;
  CountExchange(unused, cause, checked).run(CommAccess::state(comm));
  std::rethrow_exception(cause);
}

std::int64_t* DispatchRoutes::sorted_entries() const {
  return tables ? reinterpret_cast<std::int64_t*>(tables->data()) : nullptr;
}

std::int64_t* DispatchRoutes::sorted_rows() const {
  return sorted_entries() + (columns == 1 ? 0 : entries());
}

// Otherwise the host waits for the call's kernels.
void DispatchRoutes::keep_tables_for(Collective& call) const {
  if (tables && call.library() != nullptr)
    call.make<device::QueuedScratch>(tables, table_bytes(*this), call.placement().stream);
}

void require_rows(std::string_view call, const char* role, const View& view) {
  if (ViewAccess::dimensions(view).empty())
    fail(ErrorCode::invalid_argument, call, ": the ", role, " has no dimensions, and so no rows");
  if (ViewAccess::selection(view) != nullptr)
    fail(ErrorCode::unsupported, call, ": the ", role, " may have no run-time indices");
}

}  // namespace dtpack::detail
