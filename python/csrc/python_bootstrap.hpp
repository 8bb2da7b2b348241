#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>

#include "dtpack/comm.hpp"

namespace dtpack::python {

namespace nb = nanobind;

/// A caller's object with `rank`, `size` and `all_gather`, behind the checks of `_bootstrap`.
class PythonBootstrap final : public Bootstrap {
 public:
  explicit PythonBootstrap(nb::handle given)
      : checked_(nb::module_::import_("dtpack._bootstrap").attr("CheckedBootstrap")(given)),
        rank_(nb::cast<int>(checked_.attr("rank"))),
        size_(nb::cast<int>(checked_.attr("size"))) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    const nb::gil_scoped_acquire acquire;
    const nb::bytes gathered(checked_.attr("gather_joined")(nb::bytes(own.data(), own.size())));
    std::copy_n(static_cast<const std::byte*>(gathered.data()), all.size(), all.data());
  }

 private:
  nb::object checked_;
  int rank_;
  int size_;
};

}  // namespace dtpack::python
