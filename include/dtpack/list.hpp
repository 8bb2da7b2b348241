#pragma once

#include <initializer_list>
#include <span>

namespace dtpack {

/// A list argument: `{a, b}`, or a vector, array or span. It borrows the list, so do not keep it.
template <class Item>
class List : public std::span<const Item> {
 public:
  using std::span<const Item>::span;
  List(std::span<const Item> items) : std::span<const Item>(items) {}
  List(std::initializer_list<Item> items) : std::span<const Item>(items.begin(), items.size()) {}
};

}  // namespace dtpack
