// Which queued kernels may still read tables. To wait for the whole device in their place would
// spoil any capture on it, and could wait for an NCCL kernel that waits for this thread.
#pragma once

#include "dtpack/memory.hpp"

namespace dtpack::device {

/// For the kernel that was last queued on `stream`, which is of the current device and not
/// captured.
void note_table_reader(Stream stream);

/// Waits for all that have been noted so far.
void wait_for_table_readers();

}  // namespace dtpack::device
