// Checked mode's look at run-time indices that lie on a device.
#include <exception>
#include <new>
#include <typeinfo>

#include "device/cuda_check.hpp"
#include "device/pieces.hpp"
#include "device/scratch.hpp"
#include "device/streams.hpp"
#include "kernels/launchers.hpp"

namespace dtpack::device {

std::int64_t read_entry(const detail::Table& table, std::int64_t index, Stream stream) {
  const auto read = [&]<class Entry>(const Entry* entries) -> std::int64_t {
    Entry value = 0;
    check(
        cudaMemcpyAsync(&value, entries + index, sizeof value, cudaMemcpyDefault, stream.handle()),
        "cudaMemcpyAsync");
    synchronize(stream);
    return value;
  };
  return table.is_wide() ? read(table.entries<std::int64_t>())
                         : read(table.entries<std::int32_t>());
}

detail::IndexSummary summarize_indices(const detail::Table& indices, std::int64_t count,
                                       Stream stream) {
  const Scratch scratch(count * sizeof(std::int64_t), Memory::device);
  const WaitOnFailure before_the_scratch_goes(stream);
  std::int64_t repeat = 0;
  try {
    repeat = kernels::sort_indices(
        {reinterpret_cast<kernels::Address>(indices.storage().data()), indices.is_wide()}, count,
        reinterpret_cast<std::int64_t*>(scratch.data()), stream.handle());
  } catch (const std::bad_alloc& error) {
    // Thrust derives its own kind, for when the GPU has no room for its temporaries.
    if (typeid(error) == typeid(std::bad_alloc)) throw;
    detail::fail(ErrorCode::out_of_memory, "checking the indices failed: ", error.what());
  } catch (const std::exception& error) {
    detail::fail(ErrorCode::cuda, "checking the indices failed: ", error.what());
  }
  const detail::Table sorted(scratch.data(), count, true, 1);
  detail::IndexSummary summary{read_entry(sorted, 0, stream),
                               read_entry(sorted, count - 1, stream)};
  if (repeat < count) summary.repeated = read_entry(sorted, repeat, stream);
  return summary;
}

}  // namespace dtpack::device
