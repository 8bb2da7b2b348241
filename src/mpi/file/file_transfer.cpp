#include "mpi/file/file_transfer.hpp"

#include <algorithm>

#include "comm/collectives/shards.hpp"
#include "comm/operation.hpp"
#include "comm/placement.hpp"
#include "comm/unbound_view.hpp"
#include "dtpack/inspect.hpp"
#include "mpi/backend/backend.hpp"
#include "mpi/errors.hpp"
#include "mpi/file/path.hpp"
#include "mpi/file/shared_bytes.hpp"
#include "mpi/policy.hpp"

namespace dtpack::mpi {
namespace {

using detail::fail;
using detail::ViewAccess;

/// MPI-IO libraries count the bytes of one call in an int.
constexpr std::int64_t max_call_bytes = std::int64_t{1} << 30;
constexpr std::int64_t max_element_bytes = 32;

const char* name_of(bool writes) { return writes ? "write_all" : "read_all"; }

void require_same_data(std::string_view call, const View& view, const Type& layout) {
  const bool is_raw =
      layout.basic() == Basic::byte || ViewAccess::element(view).basic() == Basic::byte;
  if (is_raw && view.size() == layout.size()) return;
  detail::require_alike(call, "the view", view, "the file layout", detail::unbound_view(layout));
}

bool goes_in_place(const View& view, const detail::Placement& placement) {
  return !placement.gpu && ViewAccess::selection(view) == nullptr &&
         !has_negative_stride(detail::ViewLayout(view).nest());
}

// Where MPI's collective calls cannot be trusted, each rank reads and writes for itself.
constexpr auto write_at =
    policy.collective_io_is_faulty ? MPI_File_write_at : MPI_File_write_at_all;
constexpr auto read_at = policy.collective_io_is_faulty ? MPI_File_read_at : MPI_File_read_at_all;

/// What a rank tells the others of its part in a transfer.
struct RanksPart {
  FileRange bounds;
  std::int64_t chunks;
  std::uint64_t path_hash;
};

}  // namespace

void check_file(std::string_view call, std::string_view what, int code) {
  if (code != MPI_SUCCESS) fail(ErrorCode::io, call, ": could not ", what, ": ", error_text(code));
}

FileTransfer::FileTransfer(const Comm& comm, bool writes, const View& view,
                           const std::filesystem::path* path, const Type& layout,
                           const FileOptions& options)
    : writes_(writes),
      view_(view),
      communicator_(begin_collective(name_of(writes), comm)),
      comm_(detail::CommAccess::state(comm)),
      call_(name_of(writes)) {
  throw_on_all_ranks([&] {
    const Views sources = writes ? Views(&view, 1) : Views();
    const Views destinations = writes ? Views() : Views(&view, 1);
    placement_ = check_views(comm_, call_, options.stream, options.checked, sources, destinations);
    require_unused(comm_, call_, sources, destinations);
    guard_.emplace(placement_.gpu.value_or(-1));
    require_same_data(call_, view, layout);
    layout_ = FileLayout(call_, layout, options.offset_bytes, writes);
    if (view.size() > 0) choose_chunks(options.max_scratch_bytes);
    if (path != nullptr) path_ = resolve_path(call_, *path);
  });
  compare_with_other_ranks(layout);
}

void FileTransfer::compare_with_other_ranks(const Type& layout) {
  const std::vector<RanksPart> parts =
      all_gather_records(comm_, call_,
                         RanksPart{.bounds = {layout_.first_byte, layout_.end_byte},
                                   .chunks = detail::divide_up(view_.size(), chunk_bytes_),
                                   .path_hash = std::hash<std::string>()(path_)});
  std::vector<FileRange> bounds;
  throw_on_all_ranks([&] {
    for (const RanksPart& part : parts) {
      if (part.path_hash != parts[0].path_hash) {
        fail(ErrorCode::mismatch, call_, ": ranks 0 and ", bounds.size(),
             " name different files; this rank's is ", path_.empty() ? "an MPI_File" : path_);
      }
      rounds_ = std::max(rounds_, part.chunks);
      bounds.push_back(part.bounds);
    }
  });
  reaches_furthest_ = std::ranges::max(bounds, {}, &FileRange::end).end == layout_.end_byte;
  if (writes_) require_separate_writes(comm_, communicator_, call_, layout, bounds);
}

void FileTransfer::choose_chunks(std::int64_t max_scratch_bytes) {
  const detail::Placement& placement = placement_;
  chunk_bytes_ = max_call_bytes;
  if (goes_in_place(view_, placement) && !layout_.repeats) return;
  // A chunk that begins inside a repeated element reaches back to that element's start.
  const std::int64_t slack = layout_.repeats ? max_element_bytes : 0;
  const std::int64_t chunks = layout_.repeats ? 3 : 2;
  chunk_bytes_ = std::min(
      {(device::usable_scratch(max_scratch_bytes) - slack) / chunks, view_.size(), max_call_bytes});
  if (chunk_bytes_ < 1) {
    fail(ErrorCode::invalid_argument, call_, ": max_scratch_bytes is ", max_scratch_bytes,
         ", but this view must go through scratch memory");
  }
  const std::int64_t bytes = chunks * chunk_bytes_ + slack;
  const Memory memory = placement.gpu ? Memory::pinned : Memory::host;
  staged_.emplace(view_, placement, detail::StagingOptions{.memory = memory, .must_stage = true});
  scratch_.emplace(layout_.repeats ? bytes : std::min(bytes, view_.size()), memory,
                   placement.kernels());
}

ByteRange FileTransfer::chunk(std::int64_t round) const {
  const std::int64_t offset = std::min(round * chunk_bytes_, view_.size());
  return {offset, std::min(chunk_bytes_, view_.size() - offset)};
}

std::byte* FileTransfer::buffer(std::int64_t round) const {
  return scratch_->data() + round % 2 * chunk_bytes_;
}

FileTransfer::Piece FileTransfer::piece_for(std::int64_t round) const {
  const ByteRange range = chunk(round);
  const auto dense = [](ByteRange in_file, std::byte* memory) {
    return Piece{in_file, {memory, static_cast<int>(in_file.length), MPI_BYTE}};
  };
  if (layout_.repeats) {
    const Type picks = slice(*layout_.repeats, range.offset, range.length);
    return dense({picks.true_lb(), picks.true_extent()}, scratch_->data() + 2 * chunk_bytes_);
  }
  if (scratch_) return dense(range, buffer(round));
  if (detail::is_dense(view_))
    return dense(range, ViewAccess::lowest_pointer(view_) + range.offset);
  const View part = range.length == view_.size()
                        ? view_
                        : View(view_.data(), slice(view_.type(), range.offset, range.length), 1,
                               {.memory = Memory::host});
  return {range, datatype_buffer(part, detail::ViewLayout(part).nest(), Basic::byte)};
}

void FileTransfer::pack_or_unpack(std::int64_t round) const {
  const ByteRange range = chunk(round);
  if (!scratch_ || range.length == 0) return;
  if (layout_.repeats) {
    const Piece read = piece_for(round);
    const View picks = detail::ViewAccess::rebase(
        detail::unbound_view(*layout_.repeats),
        reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(read.wire.address) -
                                read.in_file.offset));
    detail::run({detail::Direction::pack, detail::ViewList(picks)}, buffer(round), range);
  }
  staged_->move(writes_ ? detail::Direction::pack : detail::Direction::unpack, range,
                buffer(round));
}

/// Open MPI reports success for a write that the system cut short.
void FileTransfer::require_all_moved(const Piece& piece, const MPI_Status& status) const {
  if (piece.in_file.length == 0) return;
  const std::int64_t bytes = bytes_in(status);
  if (bytes >= piece.in_file.length) return;
  fail(ErrorCode::io, call_, ": could ", writes_ ? "write" : "read", " only ", bytes, " of ",
       piece.in_file.length, " bytes");
}

std::int64_t FileTransfer::length_of(MPI_File file) const {
  MPI_Offset length = 0;
  check_file(call_, "learn the file's length", MPI_File_get_size(file, &length));
  return length;
}

void FileTransfer::require_length(MPI_File file) const {
  const std::int64_t length = length_of(file);
  if (length >= layout_.end_byte) return;
  fail(ErrorCode::io, call_, ": the file holds ", length, " bytes, but the layout reaches to byte ",
       layout_.end_byte);
}

/// MPICH fills the gaps between blocks with what it reads there, which beyond the end of the file
/// is whatever its buffer held. Setting the size could cut off what others are writing further on.
void FileTransfer::lengthen(MPI_File file) const {
  if (length_of(file) >= layout_.end_byte) return;
  const std::byte zero{};
  const ByteRange last_byte{view_.size() - 1, 1};
  MPI_Status status{};
  check_file(call_, "write",
             MPI_File_write_at(file, last_byte.offset, &zero, 1, MPI_BYTE, &status));
  require_all_moved({last_byte}, status);
}

void FileTransfer::run(MPI_File file) {
  if (!writes_) throw_on_all_ranks([&] { require_length(file); });
  throw_on_all_ranks([&] {
    check_file(call_, "set the file's view",
               MPI_File_set_view(file, layout_.first_byte, MPI_BYTE, layout_.file_type.datatype,
                                 "native", MPI_INFO_NULL));
    if (writes_ && reaches_furthest_) lengthen(file);
  });

  // A rank that has failed or has finished still takes part in every round, with nothing.
  std::exception_ptr failure;
  const auto attempt = [&](const auto& step) {
    try {
      if (!failure) step();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  // Kernels work on one of the two chunks while MPI works on the other.
  if (writes_) attempt([&] { pack_or_unpack(0); });
  for (std::int64_t round = 0; round < rounds_; ++round) {
    std::byte nothing{};
    Piece piece{.wire = {&nothing, 0, MPI_BYTE}};
    attempt([&] {
      if (writes_) wait_for_kernels();
      if (writes_) pack_or_unpack(round + 1);
      if (chunk(round).length > 0) piece = piece_for(round);
    });
    const auto& [range, wire] = piece;
    MPI_Status status{};
    const int code =
        writes_ ? write_at(file, range.offset, wire.address, wire.count, wire.datatype, &status)
                : read_at(file, range.offset, wire.address, wire.count, wire.datatype, &status);
    attempt([&] {
      check_file(call_, writes_ ? "write" : "read", code);
      require_all_moved(piece, status);
      if (!writes_) wait_for_kernels();
      if (!writes_) pack_or_unpack(round);
    });
  }
  attempt([&] { wait_for_kernels(); });
  throw_on_all_ranks([&] {
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace dtpack::mpi
