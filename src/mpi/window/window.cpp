#include "dtpack/window.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <exception>
#include <list>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "comm/collectives/host_collectives.hpp"
#include "comm/collectives/shards.hpp"
#include "comm/moved_from.hpp"
#include "comm/operation.hpp"
#include "comm/placement.hpp"
#include "comm/unbound_view.hpp"
#include "move/check.hpp"
#include "move/typing.hpp"
#include "mpi/backend/backend.hpp"
#include "mpi/backend/private_communicator.hpp"
#include "mpi/errors.hpp"
#include "mpi/window/conflicts.hpp"
#include "mpi/window/deferred_accesses.hpp"
#include "mpi/window/descriptions.hpp"
#include "mpi/window/native_accesses.hpp"
#include "type/basic_info.hpp"
#include "view/indices.hpp"
#include "view/overlap.hpp"

namespace dtpack {
namespace detail {

/// One rank's window, as the others know it.
struct WindowExtent {
  std::uintptr_t base;
  std::int64_t bytes;
  std::int64_t is_on_gpu;
  std::uint64_t number;  ///< It counts the windows that this rank's process has made.
  std::int64_t basic;    ///< The `Basic` of its elements. `byte` stands for any.
};

/// The local view of an access, which other calls must leave alone until the fence.
class BorrowedView {
 public:
  BorrowedView(std::string_view call, const Access& access) : view_(access.local) {
    const Views own(&view_, 1);
    access.kind == Access::Kind::get ? use_.set(call, {}, own) : use_.set(call, own, {});
  }

  [[nodiscard]] ViewsInUse& use() { return use_; }

 private:
  View view_;
  ViewsInUse use_{ViewsInUse::Holder::epoch};
};

}  // namespace detail
namespace {

using detail::Access;
using detail::BorrowedView;
using detail::fail;
using detail::ViewAccess;
using detail::WindowExtent;

/// The target at its own rank's addresses, which are never touched here.
View remote_view(std::string_view call, const Target& target, const WindowExtent& window) {
  View layout = detail::unbound_view(target.layout, target.count);
  if (layout.size() == 0) return layout;
  const auto in_window = [&](std::uintptr_t address) {
    return detail::Checked{call}.add(target.offset_bytes,
                                     static_cast<std::int64_t>(address - detail::somewhere));
  };
  const std::int64_t first = in_window(ViewAccess::lowest_address(layout));
  const std::int64_t end = in_window(ViewAccess::end_address(layout));
  if (first < 0 || end > window.bytes) {
    fail(ErrorCode::out_of_range, call, ": the target reaches from byte ", first, " to byte ", end,
         " of rank ", target.peer, "'s window, which holds ", window.bytes);
  }
  return ViewAccess::rebase(layout, reinterpret_cast<void*>(window.base + target.offset_bytes));
}

/// The one basic type of a window's memory, or `byte`. Arrays of any type of one byte serve as raw
/// storage.
Basic basic_of(const View& memory) {
  const Basic basic = ViewAccess::element(memory).basic().value_or(Basic::byte);
  return Type(basic).size() > 1 ? detail::matching_type(basic) : Basic::byte;
}

/// Refuses a target that would compute with the window's elements as another type, or cut them.
void require_fitting_elements(std::string_view call, const Access& access, const View& remote,
                              const WindowExtent& window) {
  const auto held = static_cast<Basic>(window.basic);
  const std::optional<Basic> wanted = access.target.layout.basic();
  if (held == Basic::byte || !wanted) return;
  constexpr const char* remedy = "; if that is meant, make the Window on a view of bytes";
  if (detail::matching_type(*wanted) != held) {
    if (access.kind != Access::Kind::accumulate) return;
    fail(ErrorCode::invalid_argument, call, ": the target holds ", name(*wanted), ", but rank ",
         access.target.peer, "'s window holds ", name(held), remedy);
  }
  const auto element_bytes = static_cast<std::uint64_t>(Type(held).size());
  if (!std::has_single_bit(element_bytes)) return;
  const detail::ViewLayout layout(remote);
  const std::uint64_t first = ViewAccess::address(remote, layout.nest().offset) - window.base;
  if ((alignment_bits(layout.nest()) | first) % element_bytes == 0) return;
  fail(ErrorCode::invalid_argument, call, ": with offset_bytes ", access.target.offset_bytes,
       ", the target does not lie at whole elements of rank ", access.target.peer, "'s window of ",
       name(held), ", which take ", element_bytes, " bytes each", remedy);
}

std::uint64_t next_window_number() {
  static std::atomic<std::uint64_t> made = 0;
  return ++made;
}

/// The window as bytes. The CPU applies what reaches pinned memory, as MPI does.
View as_bytes(const View& memory) {
  device::Location location = ViewAccess::location(memory);
  if (location.memory == Memory::pinned) location = {};
  return bytes(ViewAccess::lowest_pointer(memory), memory.size(),
               {.memory = location.memory, .device = location.device});
}

}  // namespace

class Window::State {
 public:
  State(const Comm& comm, const View& memory, const WindowOptions& options)
      : comm_(comm),
        communicator_(mpi::begin_collective("Window", comm)),
        ranks_(detail::CommAccess::state(comm)),
        tags_(ranks_.begin_collective("Window")),
        stream_(options.stream),
        checked_(options.checked || detail::checked_by_environment()) {
    throw_on_all_ranks(ranks_, "Window", [&] {
      if (!detail::is_dense(memory)) {
        fail(ErrorCode::invalid_argument,
             "Window: its memory is not one contiguous block in order");
      }
      detail::require_destination("Window", memory);
      own_placement_ = placement_of("Window", "window", memory);
      own_placement_.wait_if_on_cpu();
      reader_.emplace(as_bytes(memory));
    });
    placement_ = own_placement_;
    extents_ = all_gather_records(
        ranks_, "Window",
        WindowExtent{ViewAccess::lowest_address(memory), memory.size(), placement_.gpu ? 1 : 0,
                     next_window_number(), static_cast<std::int64_t>(basic_of(memory))});
    if (std::ranges::count(extents_, 1, &WindowExtent::is_on_gpu) == 0) {
      native_ = mpi::NativeAccesses::make(communicator_, memory);
    }
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  /// A last fence, so that no access is lost. The next collective call throws its error.
  ~State() {
    if (!mpi::is_running() || std::uncaught_exceptions() > exceptions_) return;
    // The failure of other dropped work must not keep this from its fence.
    std::exception_ptr error;
    try {
      ranks_.raise_dropped_failure("Window");
    } catch (...) {
      error = std::current_exception();
    }
    // Such a rank has been told, and has made no access since.
    const bool had_failed = failure_ != nullptr;
    try {
      fence_if_needed();
    } catch (...) {
      if (!error && !had_failed) error = std::current_exception();
    }
    if (error) ranks_.note_dropped_failure(error);
    if (native_ && tags_.is_out_of_step()) native_->abandon();
  }

  void access(std::string_view call, Access access) {
    if (failure_) std::rethrow_exception(failure_);
    mpi::require_running(call);
    ranks_.require_usable(call);
    const int rank = access.target.peer;
    if (rank == no_peer) return;
    if (rank < 0 || rank >= ranks_.size()) {
      fail(ErrorCode::invalid_argument, call, ": peer ", rank, " is not one of ", ranks_.size(),
           " ranks");
    }
    const View remote = remote_view(call, access.target, extents_[rank]);
    detail::require_alike(call, "the view", access.local, "the target", remote);
    if (remote.size() == 0) return;
    require_remote(call, access, remote);
    const detail::Placement placement = require_local(call, access);
    if (access.op == Op::no_op) return;
    // The data may move as late as the fence, by when the caller may have changed its indices.
    if (!placement.gpu) access.local = detail::with_copied_indices(call, access.local);

    if (rank == ranks_.rank()) {
      // A rank that puts its part of a window to every rank need not leave itself out.
      if (access.op == Op::replace && is_own_target(access.local, remote)) return;
      if (detail::surely_overlap(access.local, remote)) {
        fail(ErrorCode::overlap, call, ": the view shares bytes with its own target");
      }
    }
    std::list<BorrowedView> borrowed;
    detail::ViewsInUse& use = borrowed.emplace_back(call, access).use();
    require_unused(ranks_, use);
    add(std::move(access), remote, placement);
    use.hold();
    borrowed_.splice(borrowed_.end(), borrowed);
  }

  void fence() {
    if (failure_) std::rethrow_exception(failure_);
    static_cast<void>(ranks_.begin_collective("fence"));
    placement_.require_no_capture("fence", "a graph cannot call MPI");
    try {
      complete_accesses();
    } catch (...) {
      // The ranks were not in the same call, so each keeps its epoch for the right one.
      if (is_error(ErrorCode::mismatch)) throw;
      static_cast<void>(take_accesses());
      if (native_) native_->clear();
      // The epoch is refused, and nothing of it has been written.
      if (is_error(ErrorCode::overlap)) throw;
      // The ranks may be out of step.
      failure_ = std::current_exception();
      throw;
    }
  }

 private:
  /// Whether the exception in flight has this code.
  static bool is_error(ErrorCode code) {
    try {
      throw;
    } catch (const Error& error) {
      return error.code() == code;
    } catch (...) {
      return false;
    }
  }

  static bool is_own_target(const View& local, const View& remote) {
    return ViewAccess::selection(local) == nullptr && detail::is_same_view(local, remote);
  }

  /// Chooses the route, and keeps the access for the fence. If that fails, nothing is kept.
  void add(Access access, const View& remote, const detail::Placement& placement) {
    const int rank = access.target.peer;
    const bool accumulates = access.kind == Access::Kind::accumulate;
    // MPI's accesses come first, and must not overtake an earlier accumulate.
    const bool may_use_mpi =
        native_ && !placement.gpu && !(accumulates && has_deferred_accumulate_.contains(rank));
    Access& kept = accesses_.emplace_back(std::move(access));
    try {
      kept.is_deferred = !may_use_mpi || !native_->try_add(kept, remote, extents_[rank].base);
      if (kept.is_deferred && accumulates) has_deferred_accumulate_.insert(rank);
    } catch (...) {
      accesses_.pop_back();
      throw;
    }
    if (!kept.is_deferred) return;
    if (placement.gpu) placement_.gpu = placement.gpu;
    if (placement.has_stream()) placement_.stream = placement.stream;
  }

  /// Rank 0's number names the window on all ranks.
  [[nodiscard]] detail::WindowClaim claim(bool is_dropped) const {
    return {extents_[0].number, is_dropped};
  }

  /// Begins the next epoch, and returns the accesses of this one.
  [[nodiscard]] std::vector<Access> take_accesses() noexcept {
    borrowed_.clear();
    placement_ = own_placement_;
    has_deferred_accumulate_.clear();
    return std::exchange(accesses_, {});
  }

  /// Every rank learns all that will touch its memory before any of it does.
  void complete_accesses() {
    const detail::Placement placement = placement_;
    const auto describe = [&] {
      placement.wait();
      return describe_accesses(accesses_);
    };
    const std::optional<mpi::BytesByRank> descriptions =
        mpi::sparse_all_to_all(ranks_, communicator_, "fence", describe, claim(false));
    const std::vector<Access> own = take_accesses();
    if (!descriptions) return;

    // One sum counts the ranks that take each route, in its two halves.
    constexpr std::uint64_t one_deferring = std::uint64_t{1} << 32;
    std::vector<detail::IncomingAccess> incoming;
    const std::uint64_t routes = sum_over_ranks(ranks_, "fence", [&] {
      incoming = reader_->read(*descriptions);
      require_no_conflict(ranks_, own, incoming);
      const auto deferred = std::ranges::count(own, true, &Access::is_deferred);
      return (deferred > 0 ? one_deferring : 0) + (deferred < std::ssize(own) ? 1 : 0);
    });
    if (routes % one_deferring > 0) {
      // This is outside the agreement, since the other ranks wait in MPI for it.
      std::exception_ptr failure;
      try {
        native_->run();
      } catch (...) {
        failure = std::current_exception();
      }
      throw_on_all_ranks(ranks_, "fence", [&] {
        if (failure) std::rethrow_exception(failure);
      });
    }
    if (routes >= one_deferring) apply_deferred(ranks_, placement, own, incoming);
  }

  void fence_if_needed() {
    if (!on_any_rank(ranks_, "dropping a Window", !accesses_.empty(), claim(true))) return;
    // A rank whose fence has failed cannot take part in another.
    if (mpi::on_any_rank(communicator_, failure_ != nullptr))
      fail(ErrorCode::aborted, "fence: an earlier one has failed on some rank");
    fence();
  }

  [[nodiscard]] detail::Placement placement_of(std::string_view call, const char* role,
                                               const View& view) const {
    return detail::BackendPlacementFinder(ranks_, call, stream_, checked_).add(role, view).find();
  }

  void require_remote(std::string_view call, const Access& access, const View& remote) const {
    static_cast<void>(plan_of(detail::node_of(access.target.layout)));
    if (access.kind != Access::Kind::get) detail::require_destination(call, remote);
    require_fitting_elements(call, access, remote, extents_[access.target.peer]);
    if (access.kind != Access::Kind::accumulate) return;
    const Basic type = detail::single_type(call, "target", remote);
    const Basic origin_type = detail::single_type(call, "origin", access.local);
    if (Type(origin_type).size() != Type(type).size()) {
      fail(ErrorCode::invalid_argument, call, ": the origin holds ", name(origin_type),
           " but the target ", name(type));
    }
    if (access.op == Op::no_op) return;
    detail::require_op(call, access.op, type, extents_[access.target.peer].is_on_gpu != 0);
    const detail::Selection* selection = ViewAccess::selection(access.local);
    if (selection != nullptr && selection->skip && access.op != Op::sum &&
        access.op != Op::replace) {
      fail(ErrorCode::unsupported, call,
           ": the origin's indices have skip, but padding travels as ", "zeros, which ",
           name(access.op), " would take for data");
    }
  }

  [[nodiscard]] detail::Placement require_local(std::string_view call, const Access& access) const {
    const View& view = access.local;
    const detail::Placement placement = placement_of(call, "view", view);
    if (placement.gpu && placement_.gpu && placement.gpu != placement_.gpu) {
      fail(ErrorCode::wrong_memory, call, ": the view is on GPU ", *placement.gpu,
           ", but the window or another access is on GPU ", *placement_.gpu);
    }
    const device::DeviceGuard guard = placement.enter();
    detail::require_whole_view(call, view);
    placement.wait_if_on_cpu();
    access.kind == Access::Kind::get ? check_destination(call, view, placement)
                                     : check_source(call, view, placement);
    return placement;
  }

  Comm comm_;
  MPI_Comm communicator_;
  detail::CommState& ranks_;
  const detail::Tags& tags_;
  Stream stream_;
  bool checked_;
  detail::Placement own_placement_;
  detail::Placement placement_;  ///< Of the window and of the accesses that wait for the fence.
  std::vector<WindowExtent> extents_;
  std::optional<detail::DescriptionReader> reader_;
  std::unique_ptr<mpi::NativeAccesses> native_;
  std::vector<Access> accesses_;           ///< Since the last fence.
  std::list<BorrowedView> borrowed_;       ///< Their local views.
  std::set<int> has_deferred_accumulate_;  ///< The targets of such accesses.
  std::exception_ptr failure_;
  int exceptions_ = std::uncaught_exceptions();
};

Window::Window(const Comm& comm, const View& memory, const WindowOptions& options)
    : state_(std::make_unique<State>(comm, memory, options)) {}
Window::Window(Window&& other) noexcept = default;
Window& Window::operator=(Window&& other) noexcept = default;
Window::~Window() = default;

void Window::put(const View& source, const Target& target) {
  detail::require_state("Window", state_)
      .access("put", {Access::Kind::put, Op::replace, source, target});
}

void Window::get(const Target& target, const View& destination) {
  detail::require_state("Window", state_)
      .access("get", {Access::Kind::get, Op::replace, destination, target});
}

void Window::accumulate(const View& origin, const Target& target, Op op) {
  detail::require_state("Window", state_)
      .access("accumulate", {Access::Kind::accumulate, op, origin, target});
}

void Window::fence() { detail::require_state("Window", state_).fence(); }

}  // namespace dtpack
