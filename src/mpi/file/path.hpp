// From the path that a caller gives to a file that MPI has open.
#pragma once

#include <mpi.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace dtpack::mpi {

/// The absolute path without links, which is the same on all ranks that mean the same file. No MPI
/// misreads it, as they do a name of one character or one that begins like "ufs:". It refuses a
/// path of something that cannot be read and written at offsets.
[[nodiscard]] std::string resolve_path(std::string_view call, const std::filesystem::path& path);

/// It is collective, and opens a path from `resolve_path`. `file` is null where that has failed.
/// @returns MPI's code.
[[nodiscard]] int open_file(MPI_Comm communicator, const std::string& path, bool writes,
                            MPI_File& file) noexcept;

}  // namespace dtpack::mpi
