// dtpack._mpi. It is not linked to an MPI: its symbols are those of the one that mpi4py has loaded.
#include <cstdint>
#include <type_traits>

#include "dtpack/file.hpp"
#include "dtpack/mpi.hpp"
#include "mpi/backend/backend.hpp"
#include "mpi/errors.hpp"
#include "python/csrc/comm_capsule.hpp"
#include "python/csrc/files.hpp"

namespace {

namespace nb = nanobind;
using dtpack::python::options_in;
using dtpack::python::to_capsule;

// A handle is a pointer in some MPIs and an int in others. mpi4py shows both as unsigned integers.
template <class Handle>
Handle from_integer(std::uintptr_t value) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(value);
  } else {
    return static_cast<Handle>(value);
  }
}

template <class Handle>
std::uintptr_t to_integer(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<std::uintptr_t>(handle);
  } else {
    return static_cast<std::uintptr_t>(handle);
  }
}

int call_attribute(MPI_Comm /*self*/, int /*key*/, void* function, void* /*state*/) {
  reinterpret_cast<void (*)()>(function)();
  return MPI_SUCCESS;
}

/// Has MPI_Finalize call `function` while MPI still works: it begins by deleting the attributes of
/// MPI_COMM_SELF. Says whether it could, since a program with only sessions has no such thing.
bool at_finalize(const nb::capsule& function) {
  if (!dtpack::mpi::has_world()) return false;
  int key = MPI_KEYVAL_INVALID;
  DTPACK_MPI_CALL(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, call_attribute, &key, nullptr);
  const int code = MPI_Comm_set_attr(MPI_COMM_SELF, key, function.data());
  MPI_Comm_free_keyval(&key);
  dtpack::mpi::check("MPI_Comm_set_attr", code);
  return true;
}

void require_mpi(std::string_view call, const dtpack::Comm& comm) {
  static_cast<void>(dtpack::mpi::begin_collective(call, comm));
}

void transfer_file(const dtpack::Comm& comm, const dtpack::View& view, const dtpack::Type& layout,
                   const dtpack::python::FileCall& call) {
  const dtpack::FileOptions options{call.stream, call.offset_bytes, call.max_scratch_bytes,
                                    call.checked};
  const auto transfer = [&](const auto& file) {
    call.writes ? write_all(comm, view, file, layout, options)
                : read_all(comm, file, layout, view, options);
  };
  if (const std::string* path = std::get_if<std::string>(&call.file)) {
    transfer(std::filesystem::path(*path));
  } else {
    transfer(from_integer<MPI_File>(std::get<std::uintptr_t>(call.file)));
  }
}

constexpr dtpack::python::FileFunctions file_functions{require_mpi, transfer_file};

}  // namespace

NB_MODULE(_mpi, module) {
  module.attr("world") = to_integer(MPI_COMM_WORLD);
  module.def("comm", [](std::uintptr_t handle, const nb::capsule& options) {
    return to_capsule(dtpack::Comm(from_integer<MPI_Comm>(handle), options_in(options)));
  });
  module.attr("file_functions") = nb::capsule(&file_functions);
  module.def("at_finalize", &at_finalize);
  module.def("from_mpi", [](std::uintptr_t handle) {
    return dtpack::from_mpi(from_integer<MPI_Datatype>(handle));
  });
  module.def("to_mpi", [](const dtpack::Type& type) { return to_integer(dtpack::to_mpi(type)); });
}
