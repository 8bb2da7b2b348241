// Collective reads and writes between a view and a layout in a file. A failure on any rank is
// thrown on all of them. The file holds the packed bytes as they are, in the machine's own
// representation.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <filesystem>

#include "dtpack/comm.hpp"
#include "dtpack/type.hpp"
#include "dtpack/view.hpp"

namespace dtpack {

struct FileOptions {
  Stream stream{};
  /// The byte of the file from which the layout's displacements count.
  std::int64_t offset_bytes = 0;
  /// The most scratch memory that this rank uses, whatever the payload.
  std::int64_t max_scratch_bytes = std::int64_t{64} << 20;
  /// Also checks indices on a GPU, and promises. `DTPACK_CHECK=1` turns this on for every call.
  bool checked = false;
};

/// `layout` has the view's signature, unless either is made of `byte`. Its offsets may not
/// decrease.
void read_all(const Comm& comm, const std::filesystem::path& file, const Type& layout,
              const View& destination, const FileOptions& options = {});
/// Creates the file if there is none, and keeps the bytes that no rank writes. It refuses ranks
/// that would write the same byte.
void write_all(const Comm& comm, const View& source, const std::filesystem::path& file,
               const Type& layout, const FileOptions& options = {});

/// The same for a file that was opened on `comm`. Its view and its own position are put back.
void read_all(const Comm& comm, MPI_File file, const Type& layout, const View& destination,
              const FileOptions& options = {});
void write_all(const Comm& comm, const View& source, MPI_File file, const Type& layout,
               const FileOptions& options = {});

}  // namespace dtpack
