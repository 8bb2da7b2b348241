#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>
#include <memory>

#include "pmpi/buffer.hpp"
#include "pmpi/import.hpp"

namespace dtpack::pmpi {

/// A datatype that the program has committed, and when to import it.
///
/// Many programs commit a type for one message, which would never repay an import. So a type is
/// left to MPI until that has done enough work with it, or with others of its recipe. Threads may
/// lose each other's counts, which only delays the import.
class Enrolment {
 public:
  [[gnu::always_inline]] void begin(std::int64_t size) {
    size_ = size;
    work_.store(0, std::memory_order_relaxed);
    uses_.store(0, std::memory_order_relaxed);
    references.store(1, std::memory_order_relaxed);
  }
  /// Gives up the import, whose end may call CUDA and so must come outside any lock.
  void end();

  [[nodiscard]] std::int64_t size() const { return size_; }
  /// Null until it has been imported.
  [[nodiscard]] const Import* known() const { return import_.load(std::memory_order_acquire); }
  /// Counts a use of a type that is not known, if that takes no further step, and says so.
  [[gnu::always_inline]] bool try_to_count(std::int64_t count) {
    const std::int64_t before = work_.load(std::memory_order_relaxed);
    const std::int64_t step = before < work_to_read_recipe ? work_to_read_recipe : work_to_import;
    if (!may_skip_checks_.load(std::memory_order_relaxed) || count < 0 || count > step ||
        size_ > step || before + work_of(count) >= step)
      return false;
    add(count);
    return true;
  }
  /// Counts any use of a type that is not known, and imports it if that is worth it by now.
  void use(const Buffer& buffer);
  const Import& import_now(MPI_Datatype datatype);

  /// The handles that the program has yet to free. MPICH's MPI_Type_get_contents gives it more.
  std::atomic<int> references = 0;

 private:
  // MPI's work is counted in bytes. Each step is taken once it adds only a few percent to that.
  static constexpr std::int64_t work_of_a_call = 2 << 10;
#ifdef OPEN_MPI
  static constexpr std::int64_t work_to_read_recipe = 80 << 10;
  static constexpr std::int64_t work_to_import_unkept = 1 << 20;
#else  // MPICH takes longer for as many bytes.
  static constexpr std::int64_t work_to_read_recipe = 24 << 10;
  static constexpr std::int64_t work_to_import_unkept = 256 << 10;
#endif
  static constexpr std::int64_t work_to_import = 256 << 10;
  /// One exchange uses a type twice, so a third use is the first sign that it will be kept. A long
  /// list waits for that whatever its size, since its import grows with it.
  static constexpr int uses_of_a_kept_type = 3;

  [[nodiscard, gnu::always_inline]] std::int64_t work_of(std::int64_t count) const {
    return count * size_ + work_of_a_call;
  }
  // Without an atomic addition, which would wait for the last message's stores.
  [[gnu::always_inline]] void add(std::int64_t count) {
    work_.store(work_.load(std::memory_order_relaxed) + work_of(count), std::memory_order_relaxed);
    uses_.store(uses_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  bool is_worth_importing(MPI_Datatype datatype, std::int64_t work_before);
  const Import& keep(std::shared_ptr<const Import> import);

  /// Set once it is known that no buffer is on a device, and that nothing is forced.
  static inline std::atomic<bool> may_skip_checks_ = false;

  std::atomic<int> uses_ = 0;
  std::atomic<const Import*> import_ = nullptr;
  std::shared_ptr<const Import> owner_;
  std::int64_t size_ = 0;
  std::atomic<std::int64_t> work_ = 0;
};

}  // namespace dtpack::pmpi
