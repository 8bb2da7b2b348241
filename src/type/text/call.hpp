// A constructor as the text form sees it: named parameters, and arguments still being collected.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "type/node.hpp"

namespace dtpack::detail {

struct Parameter {
  enum class Kind : std::uint8_t {
    integer,
    integers,
    block_sizes,  ///< Integers, or "default".
    distributions,
    order,
    type,
    types,
  };

  Kind kind;
  std::string_view name;
  std::string_view mpi_name{};  ///< What the MPI standard calls it, if that differs.
  std::string_view api_name{};  ///< Likewise in C++, C and Python.
};

/// One argument, in the field that its parameter's kind selects.
struct Argument {
  bool given = false;
  std::int64_t integer = 0;
  std::vector<std::int64_t> integers{};
  std::vector<Distribution> distributions{};
  Order order = Order::c;
  std::vector<Type> types{};
};

[[nodiscard]] std::span<const Parameter> parameters(Constructor constructor);

/// Such as "vector(count, blocklength, stride, type)".
[[nodiscard]] std::string usage(Constructor constructor);

/// Calls the constructor with one argument for each of its parameters.
[[nodiscard]] Type construct(Constructor constructor, std::span<const Argument> arguments);

}  // namespace dtpack::detail
