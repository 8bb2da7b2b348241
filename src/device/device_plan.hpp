#pragma once

#include <cstdint>
#include <unordered_map>

#include "device/table_memory.hpp"
#include "kernels/jobs.hpp"
#include "plan/plan.hpp"

namespace dtpack::device {

/// A plan's tables on one device. It translates the parts of that plan for the kernels.
class DevicePlan {
 public:
  /// For a plan without tables.
  DevicePlan() = default;
  /// Uploads to the current device and waits, so that the tables serve any stream.
  explicit DevicePlan(const detail::Plan& plan);

  template <class Index>
  [[nodiscard]] kernels::Axis<Index> translate(const detail::Axis& axis) const {
    return {kernels::make_divisor<Index>(axis.count), axis.stride_bytes,
            axis.table != nullptr ? translate(*axis.table) : kernels::Table{}};
  }

  /// A leaf of runs becomes one block of their size.
  template <class Index>
  [[nodiscard]] kernels::Leaf<Index> translate(const detail::Leaf& leaf) const {
    return {kernels::make_divisor<Index>(leaf.bytes),
            leaf.segments != nullptr ? translate(*leaf.segments) : kernels::Segments{}};
  }

  template <class Index, std::uint32_t capacity>
  void translate(const detail::Nest& nest, kernels::InlineNest<Index, capacity>& result) const {
    result.leaf = translate<Index>(nest.leaf);
    result.rank = static_cast<std::uint32_t>(nest.axes.size());
    for (std::uint32_t d = 0; d < result.rank; ++d) result.axes[d] = translate<Index>(nest.axes[d]);
  }

  [[nodiscard]] kernels::Address runs_address() const { return runs_address_; }
  [[nodiscard]] kernels::Segments translate(const detail::Segments& segments) const;

 private:
  class Uploader;

  [[nodiscard]] kernels::Table translate(const detail::Table& table) const;
  void upload(const detail::Runs& runs, Uploader& uploader);

  TableMemory memory_;

  std::unordered_map<const detail::Table*, kernels::Address> tables_;
  std::unordered_map<const detail::Segments*, kernels::Address> directories_;
  // A plan has at most one list of runs.
  kernels::Address runs_address_ = 0;
};

}  // namespace dtpack::device
