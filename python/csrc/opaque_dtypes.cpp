#include "python/csrc/opaque_dtypes.hpp"

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "comm/signature_hash.hpp"
#include "dtpack/config.h"
#include "view/view_access.hpp"

namespace dtpack::python {
namespace {

struct Registry {
  std::unordered_map<std::string, OpaqueDtype> by_text;
  std::unordered_map<const detail::Node*, const OpaqueDtype*> by_node;
  std::mutex mutex;  ///< For changes, and for the one reader that lacks the GIL.
};

/// Null until the first opaque dtype, and never destroyed, since views may outlive static objects.
constinit Registry* registry = nullptr;

/// An Exchange's regions reach the library as one Type, so this looks inside.
void add_names(const Type& type, std::unordered_set<const detail::Node*>& seen,
               std::string& names) {
  const detail::Node* const node = detail::TypeAccess::derived_node(type);
  if (node == nullptr || type.size() == 0 || !seen.insert(node).second) return;
  if (const OpaqueDtype* const opaque = packed_opaque_dtype(type))
    names += (names.empty() ? "" : ", ") + opaque->name;
  for (const Type& member : node->members) add_names(member, seen, names);
}

/// Each once, in the order of the data.
[[maybe_unused]] std::string names_in(Views views) {
  std::unordered_set<const detail::Node*> seen;
  std::string names;
  const std::lock_guard lock(registry->mutex);
  for (const View& view : views)
    if (view.size() > 0) add_names(detail::ViewAccess::element(view), seen, names);
  return names;
}

}  // namespace

Type intern_opaque(const OpaqueDtype& dtype) {
  if (registry == nullptr) registry = new Registry;
  const std::lock_guard lock(registry->mutex);
#if DTPACK_WITH_MPI || DTPACK_WITH_NCCL
  if (dtype.packs_as_itself) detail::name_own_dtypes = names_in;
#endif
  std::string text = dtype.name + ' ' + dtype.element.to_string();
  const OpaqueDtype& kept = registry->by_text.try_emplace(std::move(text), dtype).first->second;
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
