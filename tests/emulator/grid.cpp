#include "emulator/grid.hpp"

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "emulator/fatal.hpp"
#include "emulator/fiber.hpp"
#include "emulator/runtime.hpp"
#include "emulator/sectors.hpp"

namespace dtpack::emulator {
namespace {

constexpr int shared_junk = 0xa5;
static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16, "shared memory comes from new");

struct ParkedThread {
  Fiber* fiber;
  std::uint32_t index;
  std::source_location barrier;
};

class Block;
Block* running_block = nullptr;

Block& current_block() {
  if (running_block == nullptr) fatal("device code was called outside a kernel");
  return *running_block;
}

std::uint32_t in_order(Order order, std::uint32_t turn, std::uint32_t count) {
  return order == Order::forward ? turn : count - 1 - turn;
}

/// Schedules the threads of one block at a time.
class Block {
 public:
  explicit Block(const Grid& grid)
      : grid_(grid), shared_(std::make_unique<std::byte[]>(grid.shape.shared_bytes)) {}

  const Grid& grid() const { return grid_; }
  std::uint32_t index() const { return index_; }
  std::uint32_t thread_index() const { return thread_index_; }
  void* shared() const { return shared_.get(); }

  void run(std::uint32_t index) {
    index_ = index;
    threads_started_ = 0;
    std::memset(shared_.get(), shared_junk, grid_.shape.shared_bytes);
    while (threads_started_ < grid_.shape.threads) resume(take_idle_fiber());
    end_warp();
    while (!parked_.empty()) pass_barrier();
  }

  /// Returns whether any thread voted.
  bool park(std::source_location barrier, bool vote) {
    has_vote_ = has_vote_ || vote;
    parked_.push_back({fiber_, thread_index_, barrier});
    fiber_->suspend();
    return had_vote_;
  }

 private:
  // A fiber keeps taking threads until one parks, so a kernel without barriers hardly switches.
  static void start_threads() {
    Block& block = current_block();
    const Grid& grid = block.grid_;
    while (block.threads_started_ < grid.shape.threads) {
      block.thread_index_ = in_order(grid.order, block.threads_started_++, grid.shape.threads);
      grid.thread_body();
    }
    block.idle_fibers_.push_back(block.fiber_);
  }

  Fiber* take_idle_fiber() {
    if (idle_fibers_.empty()) return new Fiber(start_threads);
    Fiber* fiber = idle_fibers_.back();
    idle_fibers_.pop_back();
    return fiber;
  }

  void resume(Fiber* fiber) {
    fiber_ = fiber;
    fiber->resume();
  }

  void pass_barrier() {
    check_convergence();
    had_vote_ = std::exchange(has_vote_, false);
    released_.swap(parked_);
    parked_.clear();
    for (const ParkedThread& thread : released_) {
      thread_index_ = thread.index;
      resume(thread.fiber);
    }
    end_warp();
  }

  void check_convergence() const {
    const ParkedThread& first = parked_.front();
    if (parked_.size() != grid_.shape.threads) {
      fatal("divergent barrier at ", first.barrier, ": ", parked_.size(), " of the ",
            grid_.shape.threads, " threads of block ", index_, " wait, and the others returned");
    }
    for (const ParkedThread& other : parked_) {
      if (other.barrier.line() == first.barrier.line()) continue;
      fatal("divergent barrier in block ", index_, ": thread ", first.index, " waits at ",
            first.barrier, " and thread ", other.index, " at ", other.barrier);
    }
  }

  const Grid& grid_;
  std::unique_ptr<std::byte[]> shared_;  // Of the exact size, so that ASan sees an overrun.
  std::uint32_t index_ = 0;
  std::uint32_t threads_started_ = 0;
  std::uint32_t thread_index_ = 0;
  bool has_vote_ = false;  ///< At the barrier that threads are coming to.
  bool had_vote_ = false;  ///< At the one that they are leaving.
  Fiber* fiber_ = nullptr;
  std::vector<ParkedThread> parked_;
  std::vector<ParkedThread> released_;
  std::vector<Fiber*>& idle_fibers_ = global<std::vector<Fiber*>>();
};

}  // namespace

void run_grid(const Grid& grid) {
  Block block(grid);
  running_block = &block;
  for (std::uint32_t turn = 0; turn < grid.shape.blocks; ++turn) {
    block.run(in_order(grid.order, turn, grid.shape.blocks));
  }
  running_block = nullptr;
}

const Grid& running_grid() { return current_block().grid(); }

void* shared_memory() { return current_block().shared(); }

}  // namespace dtpack::emulator

namespace dtpack::kernels {

std::uint32_t thread_index() { return emulator::current_block().thread_index(); }
std::uint32_t block_index() { return emulator::current_block().index(); }
std::uint32_t grid_blocks() { return emulator::running_grid().shape.blocks; }
bool barrier_any(bool condition, Site where) {
  return emulator::current_block().park(where, condition);
}

}  // namespace dtpack::kernels
