#pragma once

#include <mpi.h>

#include <cstdint>
#include <exception>
#include <filesystem>
#include <optional>
#include <string>

#include "comm/collectives/host_collectives.hpp"
#include "device/queued_scratch.hpp"
#include "dtpack/file.hpp"
#include "move/staged_view.hpp"
#include "mpi/file/file_layout.hpp"

namespace dtpack::mpi {

/// One collective read or write.
class FileTransfer {
 public:
  /// It is collective, and refuses on all ranks what any of them cannot do. It borrows the view.
  /// `path` is null if the caller has opened the file.
  FileTransfer(const Comm& comm, bool writes, const View& view, const std::filesystem::path* path,
               const Type& layout, const FileOptions& options);

  [[nodiscard]] std::string_view call() const { return call_; }
  [[nodiscard]] bool writes() const { return writes_; }
  /// As `resolve_path` gives it.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] MPI_Comm communicator() const { return communicator_; }

  void throw_on_all_ranks(const std::function<void()>& work) const {
    detail::throw_on_all_ranks(comm_, call_, work);
  }

  /// It is collective, and changes the view of `file`, whose errors return.
  void run(MPI_File file);

 private:
  /// What one call of MPI moves: so many bytes of the file's view, to or from `wire`.
  struct Piece {
    ByteRange in_file{0, 0};
    MpiBuffer wire{};
  };

  void wait_for_kernels() const {
    if (placement_.gpu) placement_.wait();
  }
  void compare_with_other_ranks(const Type& layout);
  void choose_chunks(std::int64_t max_scratch_bytes);
  [[nodiscard]] ByteRange chunk(std::int64_t round) const;
  [[nodiscard]] std::byte* buffer(std::int64_t round) const;
  [[nodiscard]] Piece piece_for(std::int64_t round) const;
  void pack_or_unpack(std::int64_t round) const;
  void require_all_moved(const Piece& piece, const MPI_Status& status) const;
  [[nodiscard]] std::int64_t length_of(MPI_File file) const;
  void require_length(MPI_File file) const;
  void lengthen(MPI_File file) const;

  bool writes_;
  const View& view_;
  MPI_Comm communicator_;
  detail::CommState& comm_;
  std::string_view call_;
  detail::Placement placement_;
  std::optional<device::DeviceGuard> guard_;
  std::string path_;
  FileLayout layout_;
  std::int64_t rounds_ = 0;        ///< The most chunks that any rank has.
  bool reaches_furthest_ = false;  ///< Whether no rank's layout ends after this one's.
  std::int64_t chunk_bytes_ = 1;
  std::optional<detail::StagedView> staged_;  ///< Unless the view goes in place.
  /// For that: two chunks, and a third for the bytes that a layout repeats.
  std::optional<device::QueuedScratch> scratch_;
};

/// Throws an `io` Error if a call on a file failed.
void check_file(std::string_view call, std::string_view what, int code);

}  // namespace dtpack::mpi
