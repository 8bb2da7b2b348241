// Dispatch's transfers. Each is one pipeline between two sets of arrays: the *origins*, which have
// a row for each row of the bins, and the *binned* ones, which hold the rows that arrive.
#include "dtpack/dispatch.hpp"

#include <algorithm>
#include <numeric>
#include <string>

#include "comm/moved_from.hpp"
#include "comm/patterns/dispatch_routes.hpp"
#include "comm/unbound_view.hpp"
#include "device/transfer.hpp"
#include "move/typing.hpp"
#include "type/basic_info.hpp"

namespace dtpack {
namespace detail {
namespace {

/// The rows that one rank sends to one bin are a *run*. A view for each run costs up to a kernel's
/// launch, and an index for each row costs time to write. They should break even about here, which
/// is not measured on a GPU.
constexpr std::int64_t long_run_rows = 4096;
/// Past so many indices, which take 4 MiB, a call takes whichever of the two needs less memory.
constexpr std::int64_t most_row_indices = 1 << 19;

/// A row of `array`, which itself may have none, to compare with others.
View unbound_row(const View& array) {
  const auto own = ViewAccess::dimensions(array).subspan(1);
  return ViewAccess::make(reinterpret_cast<void*>(somewhere), ViewAccess::element(array), own,
                          {.memory = Memory::host});
}

/// Numbers of rows, or of entries, which are in range.
struct RowIndices {
  const std::int64_t* first = nullptr;
  std::int64_t count = 0;
  bool unique = false;
};

/// The plan of one `forward` or `backward`.
class RowTransfer {
 public:
  RowTransfer(Collective& call, const DispatchRoutes& routes, bool is_forward)
      : call_(call), routes_(routes), is_forward_(is_forward), arrays_(call.arena()) {}

  void plan(Views sources, Views destinations, const View* weights) {
    take_rows(sources, destinations);
    take_memory(sources, destinations, weights);
    if (!is_forward_) take_sums(weights);
    if (call_.placement().gpu) prepare_kernels();
    rows_ = reachable(routes_.sorted_rows());
    if (weights != nullptr) sort_weights(*weights);
    find_places();

    std::vector<PeerData> sends;
    std::vector<PeerData> receives;
    for (int step = 1; step < call_.ranks(); ++step) {
      const int peer = (call_.rank() + step) % call_.ranks();
      add_stream(sends, peer, sent_to(peer));
      if (!add_stream(receives, peer, received_from(peer))) continue;
      receives.back().operation = operation();
      receives.back().weights = weights_from(routes_.sent_starts[peer]);
    }
    plan_own_moves();
    call_.agree();
    add_pipeline(call_, std::move(sends), std::move(receives)).meanwhile = [this] { move_own(); };
  }

 private:
  struct Array {
    const View* origin;
    const View* binned;
    std::int64_t element_bytes = 1;  ///< What no chunk may split.
  };
  /// Where the rows that one rank sends lie in the binned arrays.
  struct Places {
    std::int64_t count = 0;
    std::optional<std::int64_t> first_index{};  ///< In `places_`, unless each run gets a view.
  };
  /// Rows that stay on this rank.
  struct OwnMove {
    View origin;
    View binned;
    Weights weights;
  };

  /// Checks the arrays' shapes, and claims their rows' types and shapes.
  void take_rows(Views sources, Views destinations) {
    if (sources.size() != destinations.size()) {
      fail(ErrorCode::invalid_argument, call_.call(), ": there are ", sources.size(),
           " sources, but ", destinations.size(), " destinations");
    }
    std::vector<View> rows;
    rows.reserve(sources.size());
    std::uint64_t hash = routes_.number;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      require_length("source", sources[i], is_forward_);
      require_length("destination", destinations[i], !is_forward_);
      const View& row = rows.emplace_back(unbound_row(sources[i]));
      require_alike(call_.call(), "a row of the source", row, "one of the destination",
                    unbound_row(destinations[i]));
      // The arrays follow one another in a message, so the ranks must also cut their lists alike.
      hash = mix(mix(hash, row.size()), ViewAccess::dimensions(row).size());
      for (const auto dimension : ViewAccess::dimensions(row)) hash = mix(hash, dimension.count);
    }
    call_.claim().data = call_.keep(std::move(rows));
    call_.claim().others = {hash, [this] { return describe(); }};
  }

  void require_length(const char* role, const View& array, bool is_origin) const {
    require_rows(call_.call(), role, array);
    const std::int64_t length = length_of(array, 0);
    if (is_origin && length != routes_.rows) {
      fail(ErrorCode::invalid_argument, call_.call(), ": the ", role, " has ", length,
           " rows, but the bins have ", routes_.rows);
    }
    if (!is_origin && length < binned_rows()) {
      fail(ErrorCode::out_of_range, call_.call(), ": the ", role, " has ", length,
           " rows, but this rank's bins hold ", binned_rows());
    }
  }

  [[nodiscard]] std::string describe() const {
    // The numbers of calls wrap around.
    const int age = call_.tag() / 2 - routes_.number;
    std::string text = "a Dispatch made " + (age > 0 ? std::to_string(age) : "many") +
                       (age == 1 ? " collective call" : " collective calls") +
                       " ago, rows of shape";
    for (const View& row : call_.claim().data) text += ' ' + describe_shape(row);
    return text;
  }

  /// Finds the placement, and checks all that is read or written. Spare rows are neither.
  void take_memory(Views sources, Views destinations, const View* weights) {
    const auto in_use = [&](Views arrays, bool are_origins) {
      std::vector<View> views;
      views.reserve(arrays.size() + 1);
      for (const View& array : arrays) {
        const bool is_whole = are_origins || length_of(array, 0) == binned_rows();
        views.push_back(is_whole ? array : narrow(array, 0, 0, binned_rows()));
      }
      return views;
    };
    std::vector<View> read = in_use(sources, is_forward_);
    if (weights != nullptr) read.push_back(*weights);
    sources = call_.keep(std::move(read));
    destinations = call_.keep(in_use(destinations, !is_forward_));
    call_.take_views(sources, destinations);
    require_sources_unwritten(call_.call(), sources, destinations);
    for (std::size_t i = 0; i < destinations.size(); ++i) {
      if (call_.claim().data[i].size() == 0) continue;
      arrays_.push_back(is_forward_ ? Array{&sources[i], &destinations[i]}
                                    : Array{&destinations[i], &sources[i]});
    }
    routes_.keep_tables_for(call_);
  }

  void take_sums(const View* weights) {
    for (Array& array : arrays_) {
      const Basic type = single_type(call_.call(), "destination", unbound_row(*array.origin));
      require_op(call_.call(), Op::sum, type, call_.placement().gpu.has_value());
      if (weights != nullptr) require_real(call_.call(), "the destination is ", type);
      array.element_bytes = info(type).size;
    }
    // With the widest first, each element is aligned in the stream, and so lies within one chunk.
    if (arrays_.size() > 1)
      std::ranges::stable_sort(arrays_, std::greater(), &Array::element_bytes);
    if (weights == nullptr || (weights->size() == 0 && routes_.entries() == 0)) return;

    require_rows(call_.call(), "array of weights", *weights);
    const Summary& element = node_of(ViewAccess::element(*weights)).summary;
    weights_.type = require_real(call_.call(), "the weights are ",
                                 element.elements == 1 ? element.basic : std::optional<Basic>());
    const auto shape = ViewAccess::dimensions(*weights);
    if (shape.size() <= 2 && shape[0].count == routes_.rows &&
        (shape.size() == 2 ? shape[1].count : 1) == routes_.columns)
      return;
    fail(ErrorCode::invalid_argument, call_.call(), ": the weights have shape ",
         describe_shape(*weights), ", but the bins are ", routes_.rows, " rows of ",
         routes_.columns);
  }

  /// What indices need must be there before the agreement, and before a kernel waits for a peer.
  void prepare_kernels() const {
    for (const Array& array : arrays_) {
      device::prepare(node_of(ViewAccess::element(*array.origin)), true);
      device::prepare(node_of(ViewAccess::element(*array.binned)), true);
    }
  }

  /// One of the routes' tables, where this call's moves can read it.
  [[nodiscard]] const std::int64_t* reachable(const std::int64_t* table) {
    if (sent_rows() == 0 || arrays_.empty()) return nullptr;
    const device::Location location = routes_.tables->location();
    const std::optional<int> gpu = call_.placement().gpu;
    if (location.memory == Memory::host) {
      if (!gpu) return table;
      return make_table(sent_rows(),
                        [&](std::int64_t* copy) { std::copy_n(table, sent_rows(), copy); });
    }
    if (gpu == location.device) return table;
    fail(ErrorCode::wrong_memory, call_.call(), ": the bins were on GPU ", location.device,
         ", so the rows must be there too");
  }

  /// `count` indices, which `fill` writes on the host.
  template <class Fill>
  [[nodiscard]] const std::int64_t* make_table(std::int64_t count, const Fill& fill) {
    const bool is_for_gpu = call_.placement().gpu.has_value();
    const std::int64_t length = count * std::int64_t{sizeof count};
    std::byte* table = call_.scratch(length, is_for_gpu ? Memory::pinned : Memory::host);
    fill(reinterpret_cast<std::int64_t*>(table));
    if (is_for_gpu) {
      std::byte* const pinned = std::exchange(table, call_.scratch(length, Memory::device));
      call_.unpack(pinned, Memory::pinned, bytes(table, length, {.memory = Memory::device}));
    }
    return reinterpret_cast<const std::int64_t*>(table);
  }

  /// Gathers the weights in the order of the sorted entries, in which the rows come back.
  void sort_weights(const View& weights) {
    if (sent_rows() == 0 || arrays_.empty()) return;
    const Memory memory = call_.placement().own_memory();
    weights_.stride_bytes = info(weights_.type).size;
    const StagedView& dense = call_.stage({&weights, 1}, {.memory = memory});
    dense.pack();
    const Views sorted = call_.keep({select(
        View(dense.data(), weights_.type, routes_.entries(), {.memory = memory}),
        {routes_.columns == 1 ? rows_ : reachable(routes_.sorted_entries()), sent_rows()})});
    const StagedView& gathered = call_.stage(sorted, {.memory = memory, .must_stage = true});
    gathered.pack();
    weights_.first = reinterpret_cast<std::uintptr_t>(gathered.data());
  }

  /// Calls `visit(first, end)` for the binned rows of each of `peer`'s runs. Those that touch are
  /// one.
  template <class Visit>
  void for_each_run(int peer, const Visit& visit) const {
    const std::vector<std::int64_t>& starts = routes_.received_starts;
    std::int64_t first = 0;
    std::int64_t end = 0;
    for (std::size_t part = peer; part + 1 < starts.size(); part += call_.ranks()) {
      if (starts[part] == starts[part + 1]) continue;
      if (starts[part] != end) {
        if (first < end) visit(first, end);
        first = starts[part];
      }
      end = starts[part + 1];
    }
    if (first < end) visit(first, end);
  }

  void find_places() {
    const std::int64_t indices_like_views =
        std::ssize(arrays_) * std::int64_t{sizeof(View) / sizeof *places_};
    std::int64_t scattered = 0;
    peers_.resize(call_.ranks());
    for (int peer = 0; peer < call_.ranks(); ++peer) {
      Places& places = peers_[peer];
      std::int64_t runs = 0;
      for_each_run(peer, [&](std::int64_t first, std::int64_t end) {
        ++runs;
        places.count += end - first;
      });
      const bool has_room = scattered + places.count <= most_row_indices;
      if (runs < 2 || places.count / runs >= (has_room ? long_run_rows : indices_like_views))
        continue;
      places.first_index = scattered;
      scattered += places.count;
    }
    if (scattered == 0 || arrays_.empty()) return;
    places_ = make_table(scattered, [&](std::int64_t* next) {
      for (int peer = 0; peer < call_.ranks(); ++peer) {
        if (!peers_[peer].first_index) continue;
        for_each_run(peer, [&](std::int64_t first, std::int64_t end) {
          std::iota(next, next + (end - first), first);
          next += end - first;
        });
      }
    });
  }

  /// As `indexed`, without its checks. Kernels may read pinned rows through indices on the GPU.
  [[nodiscard]] View select(const View& array, const RowIndices& indices) const {
    const auto [bound, stride_bytes] = ViewAccess::dimensions(array)[0];
    const Placement& placement = call_.placement();
    return ViewAccess::select(
        array,
        {Table(indices.first, indices.count, true, stride_bytes), std::nullopt, nullptr, 0, bound,
         placement.own_memory(), placement.gpu.value_or(-1), Basic::int64, sizeof(std::int64_t),
         std::nullopt, indices.unique},
        Checked{call_.call()}.multiply(array.size() / bound, indices.count));
  }

  /// The origins of `count` sorted entries.
  [[nodiscard]] View origins(const Array& array, std::int64_t first, std::int64_t count) const {
    return select(*array.origin, {rows_ + first, count, routes_.columns == 1});
  }

  /// Calls `visit(view, rows)` for each part of `peer`'s rows in a binned array.
  template <class Visit>
  void for_each_part(const Array& array, int peer, const Visit& visit) const {
    const auto& [count, first_index] = peers_[peer];
    if (first_index)
      return visit(select(*array.binned, {places_ + *first_index, count, true}), count);
    for_each_run(peer, [&](std::int64_t first, std::int64_t end) {
      visit(narrow(*array.binned, 0, first, end - first), end - first);
    });
  }

  // The rows of each array that go between this rank and `peer`. If there are none, no views.

  [[nodiscard]] std::vector<View> origins_for(int peer) const {
    std::vector<View> views;
    const std::int64_t first = routes_.sent_starts[peer];
    const std::int64_t count = routes_.sent_starts[peer + 1] - first;
    if (count == 0) return views;
    views.reserve(arrays_.size());
    for (const Array& array : arrays_) views.push_back(origins(array, first, count));
    return views;
  }

  [[nodiscard]] std::vector<View> binned_for(int peer) const {
    std::vector<View> views;
    for (const Array& array : arrays_) {
      for_each_part(array, peer,
                    [&](View part, std::int64_t) { views.push_back(std::move(part)); });
    }
    return views;
  }

  [[nodiscard]] std::vector<View> sent_to(int peer) const {
    return is_forward_ ? origins_for(peer) : binned_for(peer);
  }
  [[nodiscard]] std::vector<View> received_from(int peer) const {
    return is_forward_ ? binned_for(peer) : origins_for(peer);
  }

  /// Says whether there was anything to add.
  bool add_stream(std::vector<PeerData>& streams, int peer, std::vector<View> views) const {
    if (views.empty()) return false;
    const std::int64_t length = ViewList(views).bytes(call_.call());
    streams.push_back(
        {peer, std::move(views),
         standard_chunking(call_.comm(), call_.ranks(), length, arrays_[0].element_bytes)});
    return true;
  }

  [[nodiscard]] arithmetic::Operation operation() const {
    return {.op = is_forward_ ? Op::replace : Op::sum};
  }

  [[nodiscard]] Weights weights_from(std::int64_t sorted_entry) const {
    Weights weights = weights_;
    if (weights.first != 0) weights.first += sorted_entry * weights.stride_bytes;
    return weights;
  }

  void plan_own_moves() {
    for (const Array& array : arrays_) {
      std::int64_t first = routes_.sent_starts[call_.rank()];
      for_each_part(array, call_.rank(), [&](View part, std::int64_t count) {
        own_moves_.push_back({origins(array, first, count), std::move(part), weights_from(first)});
        first += count;
      });
    }
  }

  void move_own() const {
    for (const auto& [origin, binned, weights] : own_moves_) {
      run({.direction = Direction::pack,
           .views = ViewList(is_forward_ ? origin : binned),
           .operation = operation(),
           .placement = call_.placement(),
           .destination = is_forward_ ? &binned : &origin,
           .window = {0, origin.size()},
           .weights = weights});
    }
  }

  [[nodiscard]] std::int64_t sent_rows() const { return routes_.sent_starts.back(); }
  [[nodiscard]] std::int64_t binned_rows() const { return routes_.received_starts.back(); }

  Collective& call_;
  const DispatchRoutes& routes_;
  bool is_forward_;
  std::pmr::vector<Array> arrays_;  ///< Those whose rows hold data, in the order of the stream.
  std::pmr::vector<Places> peers_{call_.arena()};
  const std::int64_t* rows_ = nullptr;  ///< The routes' sorted rows.
  const std::int64_t* places_ = nullptr;
  Weights weights_;  ///< One for each of the sorted rows.
  std::vector<OwnMove> own_moves_;
};

}  // namespace
}  // namespace detail

class Dispatch::State {
 public:
  State(const Comm& comm, const View& bins, const DispatchOptions& options)
      : comm_(comm), routes_(detail::make_routes(detail::CommAccess::state(comm), bins, options)) {}

  [[nodiscard]] const detail::DispatchRoutes& routes() const { return routes_; }

  void flatten() {
    routes_.rows = routes_.entries();
    routes_.columns = 1;
  }

  void transfer(bool is_forward, Views sources, Views destinations,
                const BackwardOptions& options) const {
    static_cast<void>(detail::Collective::run(
        detail::CommAccess::state(comm_), is_forward ? "Dispatch.forward" : "Dispatch.backward",
        {options.stream, options.checked}, [&](detail::Collective& call) {
          call.make<detail::RowTransfer>(call, routes_, is_forward)
              .plan(sources, destinations, options.weights);
        }));
  }

 private:
  Comm comm_;
  detail::DispatchRoutes routes_;
};

Dispatch::Dispatch(const Comm& comm, const View& bins, const DispatchOptions& options)
    : state_(std::make_unique<State>(comm, bins, options)) {}
Dispatch::Dispatch(std::unique_ptr<State> state) : state_(std::move(state)) {}
Dispatch::Dispatch(Dispatch&& other) noexcept = default;
Dispatch& Dispatch::operator=(Dispatch&& other) noexcept = default;
Dispatch::~Dispatch() = default;

std::span<const std::int64_t> Dispatch::counts() const {
  return detail::require_state("Dispatch", state_).routes().counts;
}

std::int64_t Dispatch::rows() const {
  return detail::require_state("Dispatch", state_).routes().received_starts.back();
}

void Dispatch::forward(const View& source, const View& destination,
                       const CollectiveOptions& options) const {
  forward(Views(&source, 1), Views(&destination, 1), options);
}

void Dispatch::forward(Views sources, Views destinations, const CollectiveOptions& options) const {
  detail::require_state("Dispatch", state_)
      .transfer(true, sources, destinations,
                {.stream = options.stream, .checked = options.checked});
}

void Dispatch::backward(const View& source, const View& destination,
                        const BackwardOptions& options) const {
  backward(Views(&source, 1), Views(&destination, 1), options);
}

void Dispatch::backward(Views sources, Views destinations, const BackwardOptions& options) const {
  detail::require_state("Dispatch", state_).transfer(false, sources, destinations, options);
}

const detail::DispatchRoutes& detail::DispatchAccess::routes(const Dispatch& dispatch) {
  return require_state("Dispatch", dispatch.state_).routes();
}

Dispatch detail::DispatchAccess::flattened(const Dispatch& dispatch) {
  auto state = std::make_unique<Dispatch::State>(require_state("Dispatch", dispatch.state_));
  state->flatten();
  return Dispatch(std::move(state));
}

}  // namespace dtpack
