#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dtpack/comm.hpp"

namespace dtpack::detail {

/// A call's data for each rank: one view that is cut by `shards` or, without them, a list of views.
struct Sharded {
  Views views;
  const Shards* shards = nullptr;
};

/// Along one dimension, which run-time indices may select from.
[[nodiscard]] std::int64_t length_of(const View& view, std::size_t dimension);
/// Such as "(2, 3)".
[[nodiscard]] std::string describe_shape(const View& view);

/// `length` of the slices along `dimension`, from `first` on.
[[nodiscard]] View narrow(const View& view, std::size_t dimension, std::int64_t first,
                          std::int64_t length);

/// A view for each rank. `role` names `view` in messages.
[[nodiscard]] std::vector<View> cut_into_shards(std::string_view call, const char* role,
                                                const View& view, const Shards& shards, int ranks);

[[nodiscard]] bool have_equal_sizes(Views shards);

/// Refuses two views of one rank's data that differ in their signatures, or, if both are tensors
/// of equally many dimensions, in their shapes. The second catches a wrong dimension.
void require_alike(std::string_view call, const char* role, const View& view,
                   const char* other_role, const View& other);

}  // namespace dtpack::detail
