// From the words on a command line to layouts.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dtpack/view.hpp"

namespace dtpack::cli {

struct Layout {
  std::string name;
  std::string description;
  Type type;
  /// Makes the view that dtpack is given, where that is not simply one of `type`.
  std::function<View(Pointer, const ViewOptions&)> make_view{};
};

[[nodiscard]] std::vector<Layout> named_layouts();

/// Each word is a layout's name, a type in the text form, or "all" for every named layout.
/// @throws Failure for any other word.
[[nodiscard]] std::vector<Layout> find_layouts(const std::vector<std::string>& words);

/// @throws Failure unless two ranks on this machine can send the layout to each other.
void require_sendable(const Layout& layout, Memory memory);

}  // namespace dtpack::cli
