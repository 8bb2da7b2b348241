// What the core's `read_all` and `write_all` ask of the module for MPI. The core converts their
// arguments, and may itself name nothing of MPI's.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "dtpack/comm.hpp"
#include "dtpack/type.hpp"
#include "dtpack/view.hpp"

namespace dtpack::python {

struct FileCall {
  bool writes = false;
  /// A path, or an `MPI_File` as mpi4py shows it.
  std::variant<std::string, std::uintptr_t> file{};
  // The fields of `FileOptions`.
  Stream stream{};
  std::int64_t offset_bytes = 0;
  std::int64_t max_scratch_bytes = 0;
  bool checked = false;
};

struct FileFunctions {
  /// Refuses a Comm that is not over MPI. `call` is a literal.
  void (*require_mpi)(std::string_view call, const Comm& comm);
  void (*transfer)(const Comm& comm, const View& view, const Type& layout, const FileCall& call);
};

}  // namespace dtpack::python
