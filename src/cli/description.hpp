// What `dtpack describe` prints.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "dtpack/type.hpp"

namespace dtpack::cli {

struct DescribeOptions {
  bool typemap = false;
  std::optional<std::int64_t> limit{};  ///< The most entries of any list.
};

[[nodiscard]] std::string describe_as_text(const Type& type, const DescribeOptions& options);
[[nodiscard]] std::string describe_as_json(const Type& type, const DescribeOptions& options);

}  // namespace dtpack::cli
