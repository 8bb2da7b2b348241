#include "mpi/file/path.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/fail.hpp"
#include "mpi/policy.hpp"

namespace dtpack::mpi {
namespace {

int code_of_errno() {
  if (errno == ENOENT) return MPI_ERR_NO_SUCH_FILE;
  return errno == EACCES ? MPI_ERR_ACCESS : MPI_ERR_IO;
}

/// Gives MPI the short name that Linux has for an open file. That name differs from rank to rank,
/// so each opens the file for itself.
int open_by_descriptor(MPI_Comm communicator, const std::string& path, bool writes,
                       MPI_File& file) {
  static_assert(policy.max_path_bytes == Policy::never || policy.collective_io_is_faulty,
                "a file that each rank has opened for itself takes no collective call");
  int rank = 0;
  MPI_Comm alone = MPI_COMM_NULL;
  MPI_Comm_rank(communicator, &rank);
  int code = MPI_Comm_split(communicator, rank, 0, &alone);
  if (code != MPI_SUCCESS) return code;
  const int descriptor =
      ::open(path.c_str(), (writes ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC, 0666);
  if (descriptor < 0) {
    code = code_of_errno();
  } else {
    std::array<char, 32> name{};
    std::snprintf(name.data(), name.size(), "/proc/self/fd/%d", descriptor);
    code = MPI_File_open(alone, name.data(), writes ? MPI_MODE_RDWR : MPI_MODE_RDONLY,
                         MPI_INFO_NULL, &file);
    ::close(descriptor);
  }
  MPI_Comm_free(&alone);
  return code;
}

}  // namespace

std::string resolve_path(std::string_view call, const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  const auto refuse = [&](std::string_view cause) {
    detail::fail(ErrorCode::io, call, ": could not open ", path.c_str(), ": ", cause);
  };
  if (path.native().find('\0') != std::string::npos)
    detail::fail(ErrorCode::io, call, ": the path holds a null byte");
  std::error_code error;
  fs::path resolved = fs::absolute(path, error);
  if (!error) resolved = fs::weakly_canonical(resolved, error);
  if (error) refuse(error.message());
  const fs::file_type type = fs::status(resolved, error).type();
  if (type == fs::file_type::directory) refuse("it is a folder");
  if (type == fs::file_type::fifo || type == fs::file_type::socket)
    refuse("it is a pipe or a socket, which has no offsets");
  return resolved.native();
}

int open_file(MPI_Comm communicator, const std::string& path, bool writes,
              MPI_File& file) noexcept {
  if (std::ssize(path) > policy.max_path_bytes)
    return open_by_descriptor(communicator, path, writes, file);
  // With leave to read, since MPI fills the gaps between the ranks' blocks from the file.
  const int mode = writes ? MPI_MODE_RDWR | MPI_MODE_CREATE : MPI_MODE_RDONLY;
  return MPI_File_open(communicator, path.c_str(), mode, MPI_INFO_NULL, &file);
}

}  // namespace dtpack::mpi
