#include "python/csrc/call_arguments.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/csrc/in_flight.hpp"
#include "python/csrc/opaque_dtypes.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/torch_tensor.hpp"
#include "type/basic_info.hpp"
#include "view/overlap.hpp"

namespace dtpack::python {
namespace {

using detail::ViewAccess;

constexpr std::size_t max_arrays_listed = 6;

/// The attributes of `Indexed` and `View`. Looking one up by its text would make a string each
/// time.
struct Attributes {
  static nb::handle intern(const char* text) { return PyUnicode_InternFromString(text); }

  nb::handle x = intern("x"), indices = intern("indices"), dim = intern("dim"),
             count = intern("count"), status = intern("status"), skip = intern("skip"),
             unique = intern("unique"), buffer = intern("buffer"), type = intern("type"),
             offset_bytes = intern("offset_bytes");
};

const Attributes& attributes() {
  static const Attributes names;
  return names;
}

/// The library names a global array by its key, in quotes.
bool is_named_in(const std::string& message, const ArgumentName& name) {
  if (name.index < 0 && !name.key.is_valid()) return false;
  const std::string word =
      name.key.is_valid() ? nb::str("'{}'").format(name.key).c_str() : name.to_string();
  return message.find(word) != std::string::npos;
}

std::string list_first_and_last(std::span<const BorrowedArray* const> arrays) {
  // The last is often the odd one out, such as the packed buffer of a long list.
  std::string text;
  std::size_t position = 0;
  for (const BorrowedArray* array : arrays) {
    ++position;
    if (position < max_arrays_listed || position == arrays.size()) {
      text += "\n  " + array->describe();
    } else if (position == max_arrays_listed) {
      text += "\n  ...";
    }
  }
  return text;
}

/// Of many arrays, it lists those that `message` names. Failing that, a list's first few show what
/// it holds, while a dict's say nothing about the others.
std::string list_arrays(const Arrays& arrays, const std::string& message = {}) {
  std::vector<const BorrowedArray*> all;
  std::vector<const BorrowedArray*> named;
  bool has_keys = false;
  for (const BorrowedArray& array : arrays) {
    all.push_back(&array);
    if (is_named_in(message, array.name())) named.push_back(&array);
    has_keys = has_keys || array.name().key.is_valid();
  }
  const bool picks = arrays.size() > max_arrays_listed && (has_keys || !named.empty());
  return list_first_and_last(picks ? named : all);
}

/// Whether a destination among the arrays shares bytes with any other of them.
bool has_overlap(std::span<const BorrowedArray* const> arrays) {
  std::vector<View> sources;
  std::vector<View> destinations;
  for (const BorrowedArray* array : arrays)
    (array->access() == BorrowMode::write ? destinations : sources).push_back(array->view());
  return detail::overlap_among(destinations) == detail::Overlap::certain ||
         detail::overlap_between(sources, destinations) == detail::Overlap::certain;
}

/// Two arguments that share memory, or else the list.
std::string name_overlap(const Arrays& arrays) {
  std::vector<const BorrowedArray*> suspects;
  for (const BorrowedArray& array : arrays) {
    if (array.is_wholly_used() && (array.access() == BorrowMode::read ||
                                   detail::self_overlap(array.view()) == detail::Overlap::none))
      suspects.push_back(&array);
  }
  // Bisection finds the first array that meets an earlier one, without a look at every pair.
  const auto later = std::ranges::partition_point(suspects, [&](const BorrowedArray* const& last) {
    return !has_overlap({suspects.data(), &last + 1});
  });
  if (later == suspects.end()) return list_arrays(arrays);
  const BorrowedArray& b = **later;
  const auto earlier = std::find_if(suspects.begin(), later, [&](const BorrowedArray* a) {
    return (a->access() == BorrowMode::write || b.access() == BorrowMode::write) &&
           detail::overlap(a->view(), b.view()) == detail::Overlap::certain &&
           (a->access() == b.access() || !detail::is_same_view(a->view(), b.view()));
  });
  if (earlier == later) return list_arrays(arrays);
  return "\n  " + (*earlier)->describe() + " shares memory with " + b.describe();
}

bool has_same_layout(const BorrowedArray& a, const BorrowedArray& b) {
  if (a.view().size() == 0 || b.view().size() == 0) return a.view().size() == b.view().size();
  const auto is_same = [](const ViewAccess::Dimension& x, const ViewAccess::Dimension& y) {
    return x.count == y.count && x.stride_bytes == y.stride_bytes;
  };
  return a.view().data() == b.view().data() && dtypes_match(a.view(), b.view()) &&
         element_of(a.view()).size() == element_of(b.view()).size() &&
         std::ranges::equal(ViewAccess::dimensions(a.view()), ViewAccess::dimensions(b.view()),
                            is_same);
}

std::string label_lines(std::string lines, const std::string& label) {
  constexpr std::string_view start = "\n  ";
  for (std::size_t at = lines.find(start); at != std::string::npos; at = lines.find(start, at + 1))
    lines.insert(at + start.size(), label);
  return lines;
}

/// Another rank's refusal may list that rank's arrays, so each line says whose it is.
std::optional<std::string> describe_foreign_refusal(const std::string& text, const Arrays& arrays) {
  constexpr std::string_view found_by = " (found by ";
  const std::size_t suffix = text.rfind(found_by);
  if (suffix == std::string::npos || !text.ends_with(')')) return std::nullopt;
  const std::size_t rank = suffix + found_by.size();
  const std::size_t list = std::min(text.find("\n  "), suffix);
  return text.substr(0, list) + text.substr(suffix) +
         label_lines(text.substr(list, suffix - list),
                     "on " + text.substr(rank, text.size() - 1 - rank) + ": ") +
         label_lines(list_arrays(arrays, text), "on this rank: ");
}

WrittenTensors destinations_among(const Arrays& arrays) noexcept {
  WrittenTensors tensors;
  for (const BorrowedArray& array : arrays)
    if (array.is_torch_destination()) tensors.add(array.owner());
  return tensors;
}

bool is_other_collection(nb::handle object) {
  PyObject* const pointer = object.ptr();
  return PyIter_Check(pointer) != 0 || PyDict_Check(pointer) || PyDictValues_Check(pointer) ||
         PyDictViewSet_Check(pointer) || PyAnySet_Check(pointer);
}

}  // namespace

Error with_arrays(const Error& error, const Arrays& arrays) {
  if (const auto text = describe_foreign_refusal(error.what(), arrays))
    return {error.code(), *text};
  const bool is_overlap = error.code() == ErrorCode::overlap;
  return {error.code(),
          error.what() + (is_overlap ? name_overlap(arrays) : list_arrays(arrays, error.what()))};
}

void mark_written(const Arrays& arrays) noexcept {
  destinations_among(arrays).increment_versions();
}

void finish_transfer(const char* call, const Arrays& arrays) {
  mark_written(arrays);
  const auto lost = std::ranges::find_if(arrays, &BorrowedArray::has_lost_memory);
  if (lost == arrays.end()) return;
  const std::string text = call + (": " + lost->describe()) +
                           " was given other memory while the transfer used its old memory";
  throw nb::buffer_error(text.c_str());
}

const Type& element_of(const View& view) { return ViewAccess::element(view); }

std::string dtype_name(const View& view) {
  const std::optional<Basic> basic = element_of(view).basic();
  const bool is_number = basic && opaque_dtype(element_of(view)) == nullptr;
  return is_number ? std::string(name(*basic)) : element_name(element_of(view));
}

bool dtypes_match(const View& a, const View& b) {
  if (const OpaqueDtype* const first = opaque_dtype(element_of(a))) {
    if (const OpaqueDtype* const second = opaque_dtype(element_of(b)))
      return first->name == second->name;
  }
  const std::optional<Basic> from = element_of(a).basic();
  const std::optional<Basic> to = element_of(b).basic();
  if (!from || !to || from == to || detail::matching_type(*from) == detail::matching_type(*to))
    return true;
  // A value-index pair may equal two of its members, which the library works out.
  return detail::info(*from).pair || detail::info(*to).pair;
}

std::int64_t dimension_of(const View& view, std::int64_t dim) {
  const std::int64_t rank = std::ssize(ViewAccess::dimensions(view));
  return dim < 0 && dim >= -rank ? dim + rank : dim;
}

View CallArguments::borrow(ArgumentName name, nb::handle object, BorrowMode access) {
  const nb::handle type = object.type();
  if (type.is(package().indexed_class)) return borrow_indexed(name, object, access);
  if (type.is(package().view_class)) return borrow_typed(name, object, access);
  return borrow_array(name, object, access).view();
}

std::vector<View> CallArguments::borrow_all(const char* name, nb::handle objects,
                                            BorrowMode access) {
  if (!is_list(objects)) return {borrow(name, objects, access)};
  std::vector<View> views;
  views.reserve(nb::len(objects));
  for (const nb::handle object : objects)
    views.push_back(borrow({name, std::ssize(views)}, object, access));
  return views;
}

bool CallArguments::borrow_again(Arrays& earlier) {
  const bool has_torch = std::ranges::any_of(earlier, &BorrowedArray::is_torch);
  if (earlier.empty() || (has_torch && !is_plain_mode()) ||
      !std::ranges::all_of(earlier, &BorrowedArray::borrow_again))
    return false;
  has_torch_ = has_torch;
  arrays_.splice(arrays_.end(), earlier);
  return true;
}

BorrowedArray& CallArguments::borrow_array(ArgumentName name, nb::handle object,
                                           BorrowMode access) {
  BorrowedArray& array = arrays_.emplace_back(name, access, object);
  try {
    if (array.borrow_plain()) {
      if (array.is_torch()) note_torch();
    } else if (!array.borrow_buffer()) {
      borrow_tensor(array);
    }
  } catch (const Error& error) {
    const bool is_type = error.code() == ErrorCode::unsupported;
    refuse(array, is_type ? PyExc_TypeError : PyExc_BufferError,
           std::string("cannot be used: ") + error.what());
  } catch (const nb::python_error& error) {
    if (is_other_collection(object)) {
      refuse(array, PyExc_TypeError,
             "is no array; where a call takes several, pass a list of them");
    }
    for (PyObject* kind : {PyExc_TypeError, PyExc_ValueError, PyExc_BufferError}) {
      if (error.matches(kind))
        refuse(array, kind, std::string("cannot be used: ") + nb::str(error.value()).c_str());
    }
    throw;
  }
  if (access == BorrowMode::write && !array.view().writable())
    refuse(array, PyExc_BufferError, "is read-only, so it cannot be a destination");
  if (array.is_torch_destination() && has_tangent(object)) {
    refuse(array, PyExc_BufferError,
           "has a forward-mode tangent, which a write would falsify; make the call in a "
           "torch.autograd.Function, or on tensor.detach()");
  }
  if (array.gpu() != gpu())
    refuse(array, PyExc_ValueError, "is not on the device of " + arrays_.front().describe());
  return array;
}

void CallArguments::note_torch() {
  if (!std::exchange(has_torch_, true)) require_untraced();
}

void CallArguments::borrow_tensor(BorrowedArray& array) {
  if (array.detect_torch()) {
    note_torch();
    introduce_torch(array.owner());
  }
  nb::object capsule = package().export_array(array.owner(), nb::none());
  if (capsule.is_none()) {
    if (!stream_.given()) {
      const nb::object handle = package().choose_stream(given_stream_, operands_[0], operands_[1]);
      stream_ = reinterpret_cast<CUstream_st*>(nb::cast<std::uintptr_t>(handle));
    }
    capsule =
        package().export_array(array.owner(), reinterpret_cast<std::uintptr_t>(stream_.handle()));
    array.keep(package().stream_owner(given_stream_, array.owner()));
  }
  if (nb::isinstance<nb::tuple>(capsule)) return array.borrow_cuda_interface(capsule, stream_);
  array.borrow_capsule(capsule);
}

View CallArguments::borrow_indexed(ArgumentName name, nb::handle selection, BorrowMode access) {
  const View whole = borrow(name, selection.attr(attributes().x), access);
  arrays_.back().set_partly_used();
  const View indices =
      borrow_array("indices", selection.attr(attributes().indices), BorrowMode::read).view();
  const auto word = [&](const char* word_name, nb::handle attribute, BorrowMode word_access,
                        bool may_be_wide) {
    const nb::object object = selection.attr(attribute);
    if (object.is_none()) return View(nullptr, int32, 0, {.memory = Memory::host});
    BorrowedArray& array = borrow_array(word_name, object, word_access);
    // Several selections may share a status word.
    if (word_access == BorrowMode::write) array.set_partly_used();
    const std::optional<Basic> type = element_of(array.view()).basic();
    const bool is_integer = type == Basic::int32 || (may_be_wide && type == Basic::int64);
    if (!is_integer || array.view().size() != Type(*type).size()) {
      refuse(array, PyExc_TypeError,
             may_be_wide ? "must hold one int32 or int64" : "must hold one int32");
    }
    return array.view();
  };
  IndexOptions options{.unique = nb::cast<bool>(selection.attr(attributes().unique))};
  if (const nb::object skip = selection.attr(attributes().skip); !skip.is_none())
    options.skip = nb::cast<std::int64_t>(skip);
  const View count = word("count", attributes().count, BorrowMode::read, true);
  if (count.size() == sizeof(std::int64_t)) {
    options.count = static_cast<const std::int64_t*>(count.data());
  } else {
    options.count = static_cast<const std::int32_t*>(count.data());
  }
  options.status = static_cast<std::int32_t*>(
      const_cast<void*>(word("status", attributes().status, BorrowMode::write, false).data()));
  const std::int64_t dimension =
      dimension_of(whole, nb::cast<std::int64_t>(selection.attr(attributes().dim)));
  return describing_errors([&] { return indexed(whole, indices, dimension, options); });
}

View CallArguments::borrow_typed(ArgumentName name, nb::handle view, BorrowMode access) {
  BorrowedArray& array = borrow_array(name, view.attr(attributes().buffer), access);
  const View& whole = array.view();
  if (!detail::is_dense(whole))
    refuse(array, PyExc_ValueError, "must be contiguous to be the buffer of a View");
  array.set_partly_used();
  std::byte* const data =
      ViewAccess::pointer(whole, nb::cast<std::int64_t>(view.attr(attributes().offset_bytes)));
  const ViewOptions options{.memory = whole.memory(),
                            .device = ViewAccess::location(whole).device,
                            .within = std::span(ViewAccess::lowest_pointer(whole), whole.size())};
  return describing_errors([&] {
    return View(data, nb::cast<Type>(view.attr(attributes().type)),
                nb::cast<std::int64_t>(view.attr(attributes().count)), options);
  });
}

template <class Value>
Value CallArguments::convert(const char* name, nb::handle value, const char* expected) const {
  Value result{};
  if (!nb::try_cast(value, result))
    raise(PyExc_TypeError,
          name + (" must be " + std::string(expected)) + ", not " + nb::repr(value).c_str());
  return result;
}

bool CallArguments::to_flag(const char* name, nb::handle value) const {
  return convert<bool>(name, value, "True or False");
}

int CallArguments::to_int(const char* name, nb::handle value) const {
  return convert<int>(name, value, "an integer of 32 bits");
}

std::int64_t CallArguments::to_int64(const char* name, nb::handle value) const {
  return convert<std::int64_t>(name, value, "an integer of 64 bits");
}

std::vector<std::int64_t> CallArguments::to_sizes(const char* name, nb::handle value) const {
  if (value.is_none()) return {};
  const nb::object list = nb::hasattr(value, "tolist") ? value.attr("tolist")() : nb::borrow(value);
  return convert<std::vector<std::int64_t>>(name, list, "a list of integers, or None");
}

std::string_view CallArguments::to_text(const char* name, nb::handle value) const {
  return convert<std::string_view>(name, value, "a string");
}

void CallArguments::require_same_dtype(const View& source, const View& destination,
                                       const char* advice) const {
  if (dtypes_match(source, destination)) return;
  raise(PyExc_TypeError, "the source holds " + dtype_name(source) + " but the destination " +
                             dtype_name(destination) + advice);
}

void CallArguments::require_arithmetic(Views views, Op op) const {
  if (op == Op::replace) return;
  for (const View& view : views) {
    if (packed_opaque_dtype(element_of(view)) == nullptr) continue;
    raise(PyExc_TypeError, "dtpack moves " + dtype_name(view) + ", but has no " +
                               std::string(dtpack::name(op)) + " for it");
  }
}

void CallArguments::require_same_layouts(const Arrays& earlier) const {
  const auto [now, before] = std::ranges::mismatch(arrays_, earlier, has_same_layout);
  if (now == arrays_.end() || before == earlier.end()) return;
  if (now->describe() == before->describe()) {
    refuse(*now, PyExc_ValueError,
           "has been given other memory since the set-up; plan again or, if the plan is from "
           "redistribute or halo, pass the arrays to `run`");
  }
  refuse(*now, PyExc_ValueError,
         "has been given another layout since the set-up, when it was " + before->describe() +
             "; plan again");
}

void CallArguments::mark_tensors() const noexcept {
  const WrittenTensors tensors = destinations_among(arrays_);
  tensors.increment_versions();
  // Only now is the grad mode that of the call, so the end of a transfer does not do this again.
  tensors.invalidate_histories();
}

void CallArguments::keep_until_stream_passes() {
  if (!is_on_gpu() || is_set_up_only_) return;
  const int device = gpu();
  keep_in_flight(std::move(arrays_), device, stream_);
}

Arrays CallArguments::take_arrays() {
  for (BorrowedArray& array : arrays_) {
    without_raising(array.owner(), [&] {
      array.outlive_call();
      if (!is_set_up_only_) array.lock_memory();
    });
  }
  return std::move(arrays_);
}

void CallArguments::raise(PyObject* exception, const std::string& message) const {
  PyErr_SetString(exception, (name_ + (": " + message) + list_arrays(arrays_, message)).c_str());
  throw nb::python_error();
}

void CallArguments::refuse(const BorrowedArray& array, PyObject* exception,
                           const std::string& why) const {
  PyErr_SetString(exception, (name_ + (": " + array.describe()) + ' ' + why).c_str());
  throw nb::python_error();
}

}  // namespace dtpack::python
