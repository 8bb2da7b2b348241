#include "device/device_plan.hpp"

#include <bit>
#include <span>

#include "kernels/pieces_job.hpp"

namespace dtpack::device {
namespace {

using kernels::Address;
using StoredAxis = kernels::Axis<std::uint64_t>;

std::size_t padded(std::size_t bytes) {
  return (bytes + kernels::vector_bytes - 1) / kernels::vector_bytes * kernels::vector_bytes;
}

/// An entry of the directory covers between one and two mean lengths.
std::uint32_t directory_shift(const detail::Segments& segments) {
  const auto mean_length = static_cast<std::uint64_t>(segments.starts.back() / segments.count());
  return static_cast<std::uint32_t>(std::bit_width(mean_length));
}

std::size_t directory_size(const detail::Segments& segments) {
  return ((segments.starts.back() - 1) >> directory_shift(segments)) + 2;
}

std::vector<std::uint32_t> make_directory(const detail::Segments& segments) {
  const std::uint32_t shift = directory_shift(segments);
  std::vector<std::uint32_t> directory(directory_size(segments));
  std::uint32_t segment = 0;
  for (std::uint64_t k = 0; k < directory.size(); ++k) {
    while (segment + 1 < segments.count() &&
           static_cast<std::uint64_t>(segments.starts[segment + 1]) <= k << shift) {
      ++segment;
    }
    directory[k] = segment;
  }
  return directory;
}

std::size_t device_bytes(const detail::Plan& plan) {
  std::size_t bytes = 0;
  for (const auto& table : plan.gathers) bytes += padded(table->storage().size());
  for (const auto& segments : plan.segments) {
    bytes += padded(segments->offsets.storage().size()) +
             padded(segments->starts.storage().size()) +
             padded(directory_size(*segments) * sizeof(std::uint32_t));
  }
  if (const detail::Runs* runs = plan.root.leaf.runs) {
    std::size_t axes = 0;
    for (const detail::Run& run : runs->items) axes += run.axes.size();
    bytes +=
        padded(axes * sizeof(StoredAxis)) + padded(runs->items.size() * sizeof(kernels::StoredRun));
  }
  return bytes;
}

}  // namespace

/// Lays arrays out one after another, and copies them to the device together.
class DevicePlan::Uploader {
 public:
  explicit Uploader(const TableMemory& memory) : memory_(memory) {}

  /// Where the next array will lie on the device.
  [[nodiscard]] Address next() const { return memory_.address() + image_.size(); }

  template <class Array>
  Address add(const Array& array) {
    const Address address = next();
    const auto bytes = std::as_bytes(std::span(array));
    image_.insert(image_.end(), bytes.begin(), bytes.end());
    image_.resize(padded(image_.size()));
    return address;
  }

  void finish() const { memory_.fill(image_); }

 private:
  const TableMemory& memory_;
  std::vector<std::byte> image_;
};

DevicePlan::DevicePlan(const detail::Plan& plan) : memory_(device_bytes(plan)) {
  Uploader uploader(memory_);
  const auto upload_table = [&](const detail::Table& table) {
    tables_[&table] = uploader.add(table.storage());
  };
  for (const auto& table : plan.gathers) upload_table(*table);
  for (const auto& segments : plan.segments) {
    upload_table(segments->offsets);
    upload_table(segments->starts);
    directories_[segments.get()] = uploader.add(make_directory(*segments));
  }
  if (plan.root.leaf.runs != nullptr) upload(*plan.root.leaf.runs, uploader);
  uploader.finish();
}

void DevicePlan::upload(const detail::Runs& runs, Uploader& uploader) {
  std::vector<StoredAxis> axes;
  std::vector<kernels::StoredRun> stored;
  std::uint64_t packed_offset = 0;
  for (const detail::Run& run : runs.items) {
    stored.push_back({.leaf = translate<std::uint64_t>(run.leaf),
                      .axes = uploader.next() + axes.size() * sizeof(StoredAxis),
                      .rank = static_cast<std::uint32_t>(run.axes.size()),
                      .alignment_bits = static_cast<std::uint32_t>(alignment_bits(run.nest())),
                      .offset = run.offset,
                      .packed_offset = packed_offset,
                      .bytes = static_cast<std::uint64_t>(run.bytes)});
    for (const detail::Axis& axis : run.axes) axes.push_back(translate<std::uint64_t>(axis));
    packed_offset += run.bytes;
  }
  uploader.add(axes);
  runs_address_ = uploader.add(stored);
}

kernels::Table DevicePlan::translate(const detail::Table& table) const {
  return {tables_.at(&table), table.is_wide()};
}

kernels::Segments DevicePlan::translate(const detail::Segments& segments) const {
  return {translate(segments.offsets), translate(segments.starts), directories_.at(&segments),
          directory_shift(segments), kernels::make_divisor<std::uint32_t>(segments.count())};
}

}  // namespace dtpack::device
