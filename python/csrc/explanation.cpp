#include <nanobind/stl/string.h>

#include "dtpack/explain.hpp"
#include "python/csrc/call_arguments.hpp"
#include "python/csrc/package.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;

const char* name_of(Memory memory) {
  constexpr std::array names{"detect", "host", "pinned", "device", "managed"};
  return names.at(static_cast<std::size_t>(memory));
}

}  // namespace

void bind_explanation(nb::module_& module) {
  nb::class_<Explanation>(module, "Explanation", "How dtpack would move a layout, for people.")
      .def_ro("plan", &Explanation::plan)
      .def_ro("host_strategy", &Explanation::host_strategy)
      .def_ro("device_strategy", &Explanation::device_strategy)
      .def_ro("table_bytes", &Explanation::table_bytes)
      .def_ro("route", &Explanation::route)
      .def_ro("staging_bytes", &Explanation::staging_bytes)
      .def_prop_ro("staging_memory",
                   [](const Explanation& self) { return name_of(self.staging_memory); })
      .def_ro("shared_memory", &Explanation::shared_memory)
      .def("__repr__", &Explanation::to_string);
  module.def(
      "explain",
      [](nb::handle x) {
        if (nb::isinstance<Type>(x)) return explain(nb::cast<Type>(x));
        CallArguments call("explain", nb::none(), x);
        const View view = call.borrow("x", x, BorrowMode::read);
        return call.describing_errors([&] { return explain(view); });
      },
      "x"_a, "The plan and strategies for packing an array or a Type. It moves nothing.");
}

}  // namespace dtpack::python
