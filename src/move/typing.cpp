#include "move/typing.hpp"

#include <array>

#include "arithmetic/elements.hpp"
#include "dtpack/inspect.hpp"
#include "type/basic_info.hpp"
#include "view/view_access.hpp"

namespace dtpack {

std::string_view name(Op op) {
  static constexpr std::array names{"replace", "no_op", "sum",    "prod",   "min",
                                    "max",     "land",  "lor",    "lxor",   "band",
                                    "bor",     "bxor",  "minloc", "maxloc", "avg"};
  static_assert(names.size() == static_cast<std::size_t>(Op::avg) + 1);
  const auto index = static_cast<std::size_t>(op);
  return index < names.size() ? names[index] : "an unknown op";
}

namespace detail {

using arithmetic::Element;
using arithmetic::Group;

Basic single_type(std::string_view call, const char* role, const View& view) {
  const Type& element = ViewAccess::element(view);
  if (const std::optional<Basic>& type = node_of(element).summary.basic) return *type;
  constexpr const char* consequence = "; an op, a conversion or atomics need one basic type";
  const Signature signature(element);
  const Basic first = (*signature.begin()).basic;
  const Match difference = match(element, 1, first, element.elements());
  if (difference.sent) {
    fail(ErrorCode::invalid_argument, call, ": the ", role, " mixes ", name(first), " and ",
         name(*difference.sent), consequence);
  }
  fail(ErrorCode::invalid_argument, call, ": the ", role, " mixes ", name(first),
       " and pairs of it", consequence);
}

bool is_convertible(Basic type) {
  return arithmetic::visit_convertible(type, [](auto) {});
}

void require_convertible(std::string_view call, Basic type) {
  if (is_convertible(type)) return;
  fail(ErrorCode::invalid_argument, call, ": ", name(type),
       " does not convert; float64, float32, float16 and bfloat16 do");
}

Basic require_real(std::string_view call, const char* what, std::optional<Basic> type) {
  if (type && is_convertible(*type)) return *type;
  fail(ErrorCode::invalid_argument, call, ": ", what, type ? name(*type) : "of a derived type",
       ", but weights need float64, float32, float16 or bfloat16");
}

void require_op(std::string_view call, Op op, Basic type, bool on_device) {
  if (op == Op::replace) return;
  if (op == Op::avg)
    fail(ErrorCode::invalid_argument, call,
         ": avg is only for all_reduce, reduce and reduce_scatter");
  bool has_op = false;
  arithmetic::visit_any(type, [&]<class T, Group group>(Element<T, group>) {
    has_op = arithmetic::visit_op<group>(op, [](auto) {});
  });
  if (!has_op)
    fail(ErrorCode::invalid_argument, call, ": ", name(op), " is not defined for ", name(type));
  if (on_device && !arithmetic::visit_portable(type, [](auto) {})) {
    fail(ErrorCode::unsupported, call, ": ", name(op), " of ", name(type),
         " is host-only, since GPUs lack that type");
  }
}

void require_atomics(std::string_view call, const View& destination, Basic type, bool on_device) {
  bool has_atomics = false;
  arithmetic::visit_any(type, [&]<class T, Group group>(Element<T, group>) {
    has_atomics = arithmetic::has_atomics<T, group>;
  });
  if (!has_atomics) {
    fail(ErrorCode::unsupported, call, ": atomics take integers and reals of up to 64 bits, not ",
         name(type));
  }
  if (on_device && destination.memory() == Memory::pinned && info(type).size < 4) {
    fail(ErrorCode::unsupported, call, ": a GPU's atomics on ", name(type),
         " rewrite the bytes around it, which in pinned memory the CPU may own");
  }
  const ViewLayout layout(destination);
  const std::uint64_t bits =
      alignment_bits(layout.nest()) | ViewAccess::address(destination, layout.nest().offset);
  if (bits % info(type).size == 0) return;
  fail(ErrorCode::invalid_argument, call, ": atomics need each ", name(type), " aligned to ",
       info(type).size, " bytes, but some are aligned to only ", bits & (0 - bits));
}

void require_whole_elements(std::string_view call, std::int64_t position, Basic type) {
  const std::int64_t size = Type(type).size();
  if (position % size == 0) return;
  fail(ErrorCode::invalid_argument, call, ": the window ends ", position % size,
       " bytes into an element of ", name(type),
       "; with an op, a conversion or atomics it must hold whole elements");
}

}  // namespace detail
}  // namespace dtpack
