// What a backend adds to the rules for where a call's moves run.
#pragma once

#include <optional>
#include <string_view>

#include "comm/comm_state.hpp"
#include "move/placement.hpp"

namespace dtpack::detail {

/// Over NCCL, kernels on the communicator's GPU move everything. Over MPI the CPU moves pinned
/// memory, even with a stream. The placement names its GPU, and has a stream only if that can have
/// work on the data.
class BackendPlacementFinder {
 public:
  BackendPlacementFinder(const CommState& comm, std::string_view call, Stream stream,
                         bool checked = false);

  /// `role` names the view in messages.
  BackendPlacementFinder& add(const char* role, const View& view);
  /// Refuses memory that the backend or one executor cannot reach, and a capture over MPI.
  [[nodiscard]] Placement find() const;

 private:
  std::optional<int> backend_gpu_;
  bool has_channels_;
  std::string_view call_;
  Stream stream_;
  PlacementFinder finder_;
  bool has_pinned_ = false;
};

/// Finds where a collective call's moves run, and checks each of its views for itself.
[[nodiscard]] Placement check_views(const CommState& comm, std::string_view call, Stream stream,
                                    bool checked, Views sources, Views destinations);

/// For destinations that have passed their checks: whether run-time indices may yet make two of
/// them share bytes. They are then written in turn, so that the last one wins.
[[nodiscard]] bool may_overlap_through_indices(Views destinations);

/// Waits for `stream` while it drives what is in flight, and throws if the backend fails meanwhile.
void wait_for_stream(CommState& comm, std::string_view call, Stream stream);

/// The GPU on whose streams the transfers are queued, if they are.
[[nodiscard]] inline std::optional<int> gpu_of(const CommState& comm) {
  const StreamLibrary* const library = comm.stream_library();
  return library != nullptr ? std::optional(library->gpu()) : std::nullopt;
}

/// Refuses a view that holds data if its plan does not compile, or if only some of it is in use.
void require_whole_view(std::string_view call, const View& view);

/// Refuses terms with padding, which travels as zeros, unless those leave `op`'s result as it is.
void require_neutral_padding(std::string_view call, Views terms, Op op);

/// The memory in which packed data goes to the backend.
[[nodiscard]] inline Memory staging_memory(const Placement& placement, const CommState& comm) {
  return placement.gpu ? comm.capabilities().gpu_staging : Memory::host;
}

}  // namespace dtpack::detail
