#include "python/csrc/exchange_arrays.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <map>
#include <utility>

#include "comm/exchange/pattern.hpp"
#include "view/view_access.hpp"

namespace dtpack::python {
namespace {

std::optional<std::int64_t> to_integer(nb::handle value, bool takes_flags) {
  // NumPy's flags and a framework's arrays of one element become Python's own numbers.
  const bool is_foreign = !PyLong_Check(value.ptr()) && nb::hasattr(value, "tolist");
  const nb::object number = is_foreign ? value.attr("tolist")() : nb::borrow(value);
  std::int64_t result = 0;
  if (PyBool_Check(number.ptr())) {
    if (!takes_flags) return std::nullopt;
    return number.is(Py_True) ? 1 : 0;
  }
  if (PyIndex_Check(number.ptr()) == 0 || !nb::try_cast(number, result)) return std::nullopt;
  return result;
}

/// The library's name for the global array of a dict's key, or of no key.
std::string name_of(nb::handle key) {
  return key.is_valid() ? nb::cast<std::string>(nb::str(key)) : std::string();
}

/// Calls `visit` with each key and value of a dict, or else once without a key.
template <class Visit>
void for_each_global_array(nb::handle boxes, const Visit& visit) {
  if (!PyDict_Check(boxes.ptr())) return visit(nb::handle(), boxes);
  for (const nb::handle item : nb::list(boxes.attr("items")()))
    visit(nb::object(item[0]), nb::object(item[1]));
}

std::string integers_text(const std::vector<std::int64_t>& integers) {
  nb::list items;
  for (const std::int64_t integer : integers) items.append(integer);
  return nb::repr(nb::tuple(items)).c_str();
}

/// A view does not keep the stride of a dimension of length 1, which makes no difference.
std::string layout_text(const View& view) {
  std::vector<std::int64_t> shape;
  std::string strides;
  for (const auto& [count, stride_bytes] : detail::ViewAccess::dimensions(view)) {
    if (!shape.empty()) strides += ", ";
    strides += count == 1 ? "any" : std::to_string(stride_bytes);
    shape.push_back(count);
  }
  return dtype_name(view) + ", shape " + integers_text(shape) + " and strides (" + strides +
         (shape.size() == 1 ? ",)" : ")") + " in bytes";
}

}  // namespace

std::optional<std::vector<std::int64_t>> to_integers(nb::handle value, bool takes_flags) {
  const bool is_array = !is_list(value) && nb::hasattr(value, "tolist");
  const nb::object plain = is_array ? value.attr("tolist")() : nb::borrow(value);
  const nb::tuple items = is_list(plain) ? nb::tuple(plain) : nb::make_tuple(plain);
  std::vector<std::int64_t> integers;
  integers.reserve(items.size());
  for (const nb::handle item : items) {
    const std::optional<std::int64_t> integer = to_integer(item, takes_flags);
    if (!integer) return std::nullopt;
    integers.push_back(*integer);
  }
  return integers;
}

ArrayList ArrayList::of_arrays(const CallArguments& call, const char* argument, nb::handle arrays) {
  std::multimap<std::string, Item> sorted;
  for_each_global_array(arrays, [&](nb::handle key, nb::handle value) {
    sorted.emplace(name_of(key), Item{nb::borrow(value), nb::borrow(key)});
  });
  ArrayList list;
  list.argument_ = argument;
  for (const auto& [name, given] : sorted) {
    const std::size_t first = list.items_.size();
    if (is_list(given.array)) {
      std::int64_t position = 0;
      for (const nb::handle array : given.array)
        list.items_.push_back({nb::borrow(array), given.key, position++});
    } else {
      list.items_.push_back(given);
    }
    list.name_items(call, given.key, first);
  }
  for (const Item& item : list.items_) list.objects_.append(item.array);
  return list;
}

std::string ArrayList::keys() const {
  std::string text;
  for (const Item& item : items_)
    if (item.key.is_valid()) text += (text.empty() ? "'" : ", '") + name_of(item.key) + '\'';
  return text;
}

ArrayList ArrayList::of_boxes(const CallArguments& call, const char* argument, nb::handle boxes) {
  ArrayList list;
  list.argument_ = argument;
  for_each_global_array(boxes, [&](nb::handle key, nb::handle value) {
    const std::size_t first = list.items_.size();
    read_boxes(call, argument, key, value, true, list.items_);
    list.name_items(call, key, first);
  });
  for (const Item& item : list.items_) {
    if (!item.origin)
      call.raise(PyExc_TypeError, item.name(argument).to_string() + " must be (array, origin)");
    list.objects_.append(item.array);
  }
  return list;
}

void ArrayList::name_items(const CallArguments& call, nb::handle key, std::size_t first) {
  if (by_name_.try_emplace(name_of(key), first, items_.size() - first).second) return;
  call.raise(PyExc_ValueError, argument_ + (" has two keys that read " + name_of(key)));
}

void ArrayList::read_boxes(const CallArguments& call, const char* argument, nb::handle key,
                           nb::handle boxes, bool may_be_pair, std::vector<Item>& items) {
  const auto read = [&](nb::handle box, std::int64_t position) {
    Item& item = items.emplace_back(Item{nb::borrow(box), nb::borrow(key), position});
    if (!is_list(box)) return;
    if (nb::len(box) != 2)
      call.raise(PyExc_TypeError, item.name(argument).to_string() + " must be (array, origin)");
    item.array = box[0];
    item.origin = to_integers(box[1]);
    if (item.origin) return;
    call.raise(PyExc_TypeError, "the origin of " + item.name(argument).to_string() +
                                    " must be integers of 64 bits, not " +
                                    nb::repr(box[1]).c_str());
  };
  if (boxes.is_none()) return;
  if (!is_list(boxes) || (may_be_pair && nb::len(boxes) == 2 && !is_list(boxes[0])))
    return read(boxes, -1);
  std::int64_t position = 0;
  for (const nb::handle box : boxes) read(box, position++);
}

std::vector<ArrayList::Item> ArrayList::match(const CallArguments& call, const char* argument,
                                              nb::handle others) const {
  const bool is_dict = PyDict_Check(others.ptr());
  if (!items_.empty() && items_.front().key.is_valid() != is_dict) {
    call.raise(
        PyExc_TypeError,
        argument + std::string(
                       is_dict ? " must be an array or a list, as the plan was not made from a dict"
                               : " must be a dict, as the plan was made from one"));
  }
  std::vector<Item> matched(items_.size());
  std::vector<Item> given;
  for_each_global_array(others, [&](nb::handle key, nb::handle value) {
    const auto found = by_name_.find(name_of(key));
    const Range range = found != by_name_.end() ? found->second : Range();
    // Without origins, two items are two arrays, unless the plan has just one.
    const bool may_be_pair = range.count == 1 && items_[range.first].origin;
    given.clear();
    read_boxes(call, argument, key, value, may_be_pair, given);
    if (given.size() != range.count) {
      call.raise(PyExc_ValueError, "the number of arrays in " +
                                       ArgumentName(argument, -1, key).to_string() + " is " +
                                       std::to_string(given.size()) + ", but the plan has " +
                                       std::to_string(range.count));
    }
    std::ranges::move(given, matched.begin() + static_cast<std::ptrdiff_t>(range.first));
  });
  for (std::size_t i = 0; i < items_.size(); ++i) {
    const auto& origin = matched[i].origin;
    const auto& planned = items_[i].origin;
    if (!matched[i].array.is_valid())
      call.raise(PyExc_ValueError, items_[i].name(argument).to_string() + " is missing");
    if (!origin || origin == planned) continue;
    const std::string name = matched[i].name(argument).to_string();
    if (!planned) call.raise(PyExc_TypeError, name + " must be an array");
    call.raise(PyExc_ValueError, name + " has the origin " + integers_text(*origin) +
                                     ", but the plan has " + integers_text(*planned));
  }
  return matched;
}

std::vector<View> ArrayList::borrow(CallArguments& call, BorrowMode access) const {
  std::vector<View> views;
  views.reserve(items_.size());
  for (const Item& item : items_)
    views.push_back(call.borrow(item.name(argument_), item.array, access));
  return views;
}

std::vector<View> ArrayList::borrow_others(CallArguments& call, const char* argument,
                                           nb::handle others, BorrowMode access) const {
  std::vector<View> views;
  views.reserve(items_.size());
  for (const Item& item : match(call, argument, others)) {
    const View& planned = noted_[views.size()];
    const View& view = views.emplace_back(call.borrow(item.name(argument), item.array, access));
    // The library would find it too, but it knows an array only by its number.
    const char* const difference = detail::difference_between(view, planned);
    if (difference == nullptr) continue;
    call.raise(PyExc_ValueError, item.name(argument).to_string() + " differs in its " + difference +
                                     " from the planned array: it has " + layout_text(view) +
                                     ", and the plan has " + layout_text(planned));
  }
  return views;
}

void ArrayList::require_noted_addresses(const CallArguments& call, Views views) const {
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i].size() > 0 && views[i].data() != noted_[i].data())
      call.raise(PyExc_ValueError, "a View has been given another offset since the set-up");
  }
}

std::vector<Box> ArrayList::boxes(Views views) const {
  std::vector<Box> all;
  all.reserve(views.size());
  for (const Item& item : items_) {
    all.push_back(
        {views[all.size()], item.origin.value_or(std::vector<std::int64_t>()), name_of(item.key)});
  }
  return all;
}

ExchangeArrays ExchangeArrays::reversed() const {
  if (form == ExchangeForm::fields) return *this;
  return {form, destinations, sources, !is_reversed};
}

ExchangeViews ExchangeArrays::borrow(CallArguments& call) const {
  ExchangeViews views;
  if (!is_reversed) views.sources = sources.borrow(call, BorrowMode::read);
  views.destinations = destinations.borrow(call, BorrowMode::write);
  if (is_reversed) views.sources = sources.borrow(call, BorrowMode::read);
  return views;
}

}  // namespace dtpack::python
