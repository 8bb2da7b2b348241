// Checked mode's look at run-time indices that lie on a device.
#include "device/cuda_check.hpp"
#include "device/pieces.hpp"
#include "device/runtime.hpp"

namespace dtpack::device {

std::vector<std::int64_t> read_entries(const detail::Table& table, std::int64_t count,
                                       Stream stream) {
  const auto read = [&]<class Entry>(const Entry* entries) {
    std::vector<Entry> values(count);
    check(cudaMemcpyAsync(values.data(), entries, count * sizeof(Entry), cudaMemcpyDefault,
                          stream.handle()),
          "cudaMemcpyAsync");
    synchronize(stream);
    return values;
  };
  if (table.is_wide()) return read(table.entries<std::int64_t>());
  const std::vector<std::int32_t> narrow = read(table.entries<std::int32_t>());
  return {narrow.begin(), narrow.end()};
}

}  // namespace dtpack::device
