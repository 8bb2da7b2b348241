// Types far too large to unroll: a test that tried would never end.
#pragma once

#include <cstdint>
#include <vector>

#include "dtpack/constructors.hpp"
#include "type/node.hpp"

namespace dtpack::test {

inline constexpr std::int64_t billion = 1'000'000'000;
inline constexpr std::int64_t trillion = 1000 * billion;

/// A struct with one of each member, end to end.
inline Type in_a_row(const std::vector<Type>& members) {
  std::vector<std::int64_t> displacements;
  std::int64_t next = 0;
  for (const Type& member : members) {
    displacements.push_back(next);
    next += member.extent();
  }
  return structure(std::vector<std::int64_t>(members.size(), 1), displacements, members);
}

inline Type doubled(Type type, int times) {
  for (int i = 0; i < times; ++i) type = in_a_row({type, type});
  return type;
}

/// An int8, then int16 and int32 in turn, each added by a struct of its own.
inline Type nested(int levels = detail::max_nesting_depth) {
  Type type = int8;
  for (int i = 0; i < levels; ++i) type = in_a_row({type, i % 2 == 0 ? int16 : int32});
  return type;
}

}  // namespace dtpack::test
