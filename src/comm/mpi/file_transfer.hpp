#pragma once

#include <mpi.h>

#include <cstdint>
#include <exception>
#include <optional>

#include "comm/collective.hpp"
#include "comm/mpi/file_layout.hpp"
#include "device/queued_scratch.hpp"
#include "dtpack/file.hpp"

namespace dtpack::mpi {

/// One collective read or write.
class FileTransfer {
 public:
  /// It is collective, and refuses on all ranks what any of them cannot do. It borrows the view.
  FileTransfer(const Comm& comm, bool writes, const View& view, const Type& layout,
               const FileOptions& options);

  [[nodiscard]] const detail::Collective& call() const { return call_; }
  [[nodiscard]] MPI_Comm communicator() const { return communicator_; }

  /// It is collective, and changes the view of `file`, whose errors return.
  void run(MPI_File file);

 private:
  void choose_chunks(std::int64_t max_scratch_bytes);
  [[nodiscard]] ByteRange chunk(std::int64_t round) const;
  [[nodiscard]] std::byte* buffer(std::int64_t round) const;
  [[nodiscard]] Wire wire_for(std::int64_t round);
  void pack_or_unpack(std::int64_t round) const;
  void require_length(MPI_File file) const;

  bool writes_;
  const View& view_;
  MPI_Comm communicator_;
  detail::Collective call_;
  FileLayout layout_;
  std::int64_t chunk_bytes_ = 1;
  std::optional<device::QueuedScratch> scratch_;  ///< Two chunks, unless the view goes in place.
};

/// Throws an `io` Error if a call on a file failed.
void check_file(std::string_view call, std::string_view what, int code);

}  // namespace dtpack::mpi
