// The files that a transfer runs on: opened for it, or borrowed and put back as they were.
#include "dtpack/file.hpp"

#include <array>
#include <string>

#include "comm/mpi/errors.hpp"
#include "comm/mpi/file_transfer.hpp"
#include "comm/mpi/predefined.hpp"

namespace dtpack {
namespace {

using detail::fail;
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
  agree(transfer.call().transport(), [&] {
    const int code = clean_up();
    if (failure) std::rethrow_exception(failure);
    check_file(transfer.call().name(), "finish with the file", code);
  });
}

void run_on_path(FileTransfer&& transfer, const std::filesystem::path& path, int mode) {
  MPI_File file = MPI_FILE_NULL;
  agree(transfer.call().transport(), [&] {
    const int code =
        MPI_File_open(transfer.communicator(), path.c_str(), mode, MPI_INFO_NULL, &file);
    check_file(transfer.call().name(), "open " + path.string(), code);
  });
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  run_then(transfer, [&] { transfer.run(file); }, [&] { return MPI_File_close(&file); });
}

/// What a caller's file has that a transfer changes.
class SavedFileState {
 public:
  explicit SavedFileState(MPI_File file) : file_(file) {
    MPI_File_get_errhandler(file, &handler_);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    MPI_File_get_position(file, &position_);
    MPI_File_get_view(file, &displacement_, &element_, &file_type_, representation_.data());
  }

  /// It is collective.
  int restore() {
    int code = MPI_File_set_view(file_, displacement_, element_, file_type_, representation_.data(),
                                 MPI_INFO_NULL);
    if (code == MPI_SUCCESS) code = MPI_File_seek(file_, position_, MPI_SEEK_SET);
    MPI_File_set_errhandler(file_, handler_);
    MPI_Errhandler_free(&handler_);
    free_if_derived(element_);
    free_if_derived(file_type_);
    return code;
  }

 private:
  static void free_if_derived(MPI_Datatype& datatype) {
    if (!mpi::from_named(datatype)) MPI_Type_free(&datatype);
  }

  MPI_File file_;
  MPI_Errhandler handler_ = MPI_ERRHANDLER_NULL;
  MPI_Offset position_ = 0;
  MPI_Offset displacement_ = 0;
  MPI_Datatype element_ = MPI_BYTE;
  MPI_Datatype file_type_ = MPI_BYTE;
  std::array<char, MPI_MAX_DATAREP_STRING + 1> representation_{};
};

void require_usable(std::string_view call, MPI_File file, MPI_Comm communicator, int barred_mode) {
  if (file == MPI_FILE_NULL) fail(ErrorCode::invalid_argument, call, ": the file is MPI_FILE_NULL");
  int mode = 0;
  DTPACK_MPI_CALL(MPI_File_get_amode, file, &mode);
  if ((mode & (barred_mode | MPI_MODE_SEQUENTIAL)) != 0) {
    fail(ErrorCode::io, call, ": the file was opened ",
         (mode & barred_mode) == 0        ? "for sequential access"
         : barred_mode == MPI_MODE_RDONLY ? "read-only"
                                          : "write-only");
  }
  MPI_Group of_file = MPI_GROUP_NULL;
  MPI_Group of_comm = MPI_GROUP_NULL;
  int relation = MPI_UNEQUAL;
  MPI_File_get_group(file, &of_file);
  MPI_Comm_group(communicator, &of_comm);
  MPI_Group_compare(of_file, of_comm, &relation);
  MPI_Group_free(&of_file);
  MPI_Group_free(&of_comm);
  if (relation == MPI_UNEQUAL) {
    fail(ErrorCode::invalid_argument, call, ": the file was opened by other ranks than the Comm's");
  }
}

void run_on_handle(FileTransfer&& transfer, MPI_File file, int barred_mode) {
  agree(transfer.call().transport(), [&] {
    require_usable(transfer.call().name(), file, transfer.communicator(), barred_mode);
  });
  SavedFileState saved(file);
  run_then(transfer, [&] { transfer.run(file); }, [&] { return saved.restore(); });
}

}  // namespace

void read_all(const Comm& comm, const std::filesystem::path& file, const Type& layout,
              const View& destination, const FileOptions& options) {
  run_on_path({comm, false, destination, layout, options}, file, MPI_MODE_RDONLY);
}

void write_all(const Comm& comm, const View& source, const std::filesystem::path& file,
               const Type& layout, const FileOptions& options) {
  // With leave to read, since MPI fills the gaps between the ranks' blocks from the file.
  run_on_path({comm, true, source, layout, options}, file, MPI_MODE_RDWR | MPI_MODE_CREATE);
}

void read_all(const Comm& comm, MPI_File file, const Type& layout, const View& destination,
              const FileOptions& options) {
  run_on_handle({comm, false, destination, layout, options}, file, MPI_MODE_WRONLY);
}

void write_all(const Comm& comm, const View& source, MPI_File file, const Type& layout,
               const FileOptions& options) {
  run_on_handle({comm, true, source, layout, options}, file, MPI_MODE_RDONLY);
}

}  // namespace dtpack
