// The files that a transfer runs on: opened for it, or borrowed and put back as they were.
#include "dtpack/file.hpp"

#include <optional>
#include <string>

#include "mpi/backend/private_communicator.hpp"
#include "mpi/file/borrowed_file.hpp"
#include "mpi/file/file_transfer.hpp"
#include "mpi/file/path.hpp"

namespace dtpack {
namespace {

using mpi::check_file;
using mpi::FileTransfer;

/// Runs `work` and then `clean_up`, whatever happens. Both are collective, and throw on all ranks.
template <class Work, class CleanUp>
void run_then(const FileTransfer& transfer, const Work& work, const CleanUp& clean_up) {
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  const int code = clean_up();
  transfer.throw_on_all_ranks([&] {
    if (failure) std::rethrow_exception(failure);
    check_file(transfer.call(), "finish with the file", code);
  });
}

void run_on_path(FileTransfer&& transfer) {
  MPI_File file = MPI_FILE_NULL;
  const int code =
      mpi::open_file(transfer.communicator(), transfer.path(), transfer.writes(), file);
  // Closing is collective, so a file that only some ranks could open has to stay open.
  bool may_close = code == MPI_SUCCESS;
  const auto work = [&] {
    if (mpi::on_any_rank(transfer.communicator(), code != MPI_SUCCESS)) {
      may_close = false;
      transfer.throw_on_all_ranks(
          [&] { check_file(transfer.call(), "open " + transfer.path(), code); });
    }
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    transfer.run(file);
  };
  run_then(transfer, work, [&] { return may_close ? MPI_File_close(&file) : MPI_SUCCESS; });
}

void run_on_handle(FileTransfer&& transfer, MPI_File file) {
  std::optional<mpi::BorrowedFile> borrowed;
  transfer.throw_on_all_ranks(
      [&] { borrowed.emplace(transfer.call(), file, transfer.communicator(), transfer.writes()); });
  run_then(transfer, [&] { transfer.run(file); }, [&] { return borrowed->restore(); });
}

}  // namespace

void read_all(const Comm& comm, const std::filesystem::path& file, const Type& layout,
              const View& destination, const FileOptions& options) {
  run_on_path({comm, false, destination, &file, layout, options});
}

void write_all(const Comm& comm, const View& source, const std::filesystem::path& file,
               const Type& layout, const FileOptions& options) {
  run_on_path({comm, true, source, &file, layout, options});
}

void read_all(const Comm& comm, MPI_File file, const Type& layout, const View& destination,
              const FileOptions& options) {
  run_on_handle({comm, false, destination, nullptr, layout, options}, file);
}

void write_all(const Comm& comm, const View& source, MPI_File file, const Type& layout,
               const FileOptions& options) {
  run_on_handle({comm, true, source, nullptr, layout, options}, file);
}

}  // namespace dtpack
