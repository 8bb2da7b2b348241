#include "python/csrc/opaque_dtypes.hpp"

#include <unordered_map>

#include "view/view_access.hpp"

namespace dtpack::python {
namespace {

struct Registry {
  std::unordered_map<std::string, OpaqueDtype> by_text;
  std::unordered_map<const detail::Node*, const OpaqueDtype*> by_node;
};

/// Null until the first opaque dtype, and never destroyed, since views may outlive static objects.
constinit Registry* registry = nullptr;

}  // namespace

Type intern_opaque(OpaqueDtype dtype) {
  if (registry == nullptr) registry = new Registry;
  std::string text = dtype.name + ' ' + dtype.element.to_string();
  const OpaqueDtype& kept =
      registry->by_text.try_emplace(std::move(text), std::move(dtype)).first->second;
  registry->by_node.emplace(&detail::node_of(kept.element), &kept);
  return kept.element;
}

const OpaqueDtype* opaque_dtype(const Type& element) {
  if (registry == nullptr) return nullptr;
  const auto found = registry->by_node.find(&detail::node_of(element));
  return found != registry->by_node.end() ? found->second : nullptr;
}

const OpaqueDtype* packed_opaque_dtype(const Type& element) {
  const OpaqueDtype* const opaque = opaque_dtype(element);
  return opaque != nullptr && opaque->packs_as_itself ? opaque : nullptr;
}

std::string element_name(const Type& element) {
  const OpaqueDtype* const opaque = opaque_dtype(element);
  return opaque != nullptr ? opaque->name : element.to_string();
}

}  // namespace dtpack::python
