// The range in which the ranks' bounds meet is cut into one domain for each rank, as in two-phase
// I/O. A rank gets the slice of each layout that lies in its domain, as text, and merges their
// blocks. So the ranks share the work, and what travels is as compact as the types are.
#include "mpi/file/shared_bytes.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <limits>
#include <queue>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "dtpack/inspect.hpp"
#include "mpi/sparse_all_to_all.hpp"
#include "plan/blocks.hpp"
#include "plan/compile.hpp"

namespace dtpack::mpi {
namespace {

/// The least range that holds all bytes within the bounds of two ranks. It may be empty.
FileRange contested_range(std::vector<FileRange> bounds) {
  std::erase_if(bounds, [](FileRange range) { return range.begin == range.end; });
  std::ranges::sort(bounds, {}, &FileRange::begin);
  FileRange contested{std::numeric_limits<std::int64_t>::max(), 0};
  std::int64_t reached = 0;
  for (const auto [begin, end] : bounds) {
    if (begin < reached) {
      contested = {std::min(contested.begin, begin),
                   std::max(contested.end, std::min(end, reached))};
    }
    reached = std::max(reached, end);
  }
  return contested;
}

/// How many bytes of an ascending layout lie before `displacement`.
std::int64_t bytes_before(const detail::Nest& nest, std::int64_t displacement) {
  std::int64_t low = 0;
  for (std::int64_t high = nest.bytes; low < high;) {
    const std::int64_t middle = low + (high - low) / 2;
    const auto is_before = [&](std::int64_t offset, std::int64_t) { return offset < displacement; };
    if (for_each_block(nest, middle, middle + 1, is_before)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// For the rank of each domain in which the layout has bytes, the text of that slice. Before the
/// text comes the offset in the file of the slice's lowest byte.
BytesByRank slices_by_domain(const Type& layout, FileRange own, FileRange contested, int ranks) {
  BytesByRank slices;
  if (layout.size() == 0) return slices;
  const detail::Nest nest = plan_of(detail::node_of(layout)).root.nest();
  const auto bytes_before_offset = [&](std::int64_t offset) {
    if (offset >= own.end) return layout.size();
    return offset <= own.begin ? 0 : bytes_before(nest, layout.true_lb() + (offset - own.begin));
  };
  const std::int64_t width = (contested.end - contested.begin) / ranks;
  std::int64_t begin = bytes_before_offset(contested.begin);
  for (int rank = 0; rank < ranks; ++rank) {
    const std::int64_t end = bytes_before_offset(
        rank == ranks - 1 ? contested.end : contested.begin + (rank + 1) * width);
    if (end == begin) continue;
    const Type part = slice(layout, begin, end - begin);
    const std::int64_t first = own.begin + (part.true_lb() - layout.true_lb());
    slices[rank] = std::string(reinterpret_cast<const char*>(&first), sizeof first);
    slices[rank] += part.to_string();
    begin = end;
  }
  return slices;
}

/// The blocks of one rank's slice in rising order. It lists a few at a time.
class BlockCursor {
 public:
  BlockCursor(int writer, std::string_view message)
      : writer_(writer), type_(Type::parse(message.substr(sizeof first_))) {
    std::memcpy(&first_, message.data(), sizeof first_);
    refill();
  }

  [[nodiscard]] int writer() const { return writer_; }
  [[nodiscard]] FileRange block() const { return batch_[next_]; }
  /// @returns whether there is another block.
  bool advance() {
    if (++next_ == batch_.size()) refill();
    return !batch_.empty();
  }

 private:
  void refill() {
    constexpr std::size_t batch_blocks = 64;
    const detail::Nest nest = plan_of(detail::node_of(type_)).root.nest();
    const std::int64_t lowest = type_.true_lb();
    batch_.clear();
    next_ = 0;
    for_each_block(nest, listed_bytes_, nest.bytes, [&](std::int64_t offset, std::int64_t length) {
      const std::int64_t begin = first_ + (offset - lowest);
      batch_.push_back({begin, begin + length});
      listed_bytes_ += length;
      return batch_.size() < batch_blocks;
    });
  }

  int writer_;
  std::int64_t first_ = 0;
  Type type_;
  std::int64_t listed_bytes_ = 0;
  std::vector<FileRange> batch_;
  std::size_t next_ = 0;
};

void require_separate_slices(std::string_view call, const BytesByRank& slices) {
  if (slices.size() < 2) return;
  std::vector<BlockCursor> cursors;
  using Head = std::pair<std::int64_t, std::size_t>;  // Where a cursor's block begins, and which.
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  for (const auto& [writer, message] : slices) {
    cursors.emplace_back(writer, message);
    heads.emplace(cursors.back().block().begin, cursors.size() - 1);
  }
  std::int64_t reached = 0;
  int last_writer = 0;
  while (!heads.empty()) {
    const std::size_t index = heads.top().second;
    heads.pop();
    BlockCursor& cursor = cursors[index];
    if (cursor.block().begin < reached) {
      detail::fail(ErrorCode::overlap, call, ": ranks ", std::min(last_writer, cursor.writer()),
                   " and ", std::max(last_writer, cursor.writer()), " both write byte ",
                   cursor.block().begin, " of the file");
    }
    reached = cursor.block().end;
    last_writer = cursor.writer();
    if (cursor.advance()) heads.emplace(cursor.block().begin, index);
  }
}

}  // namespace

void require_separate_writes(detail::CommState& comm, MPI_Comm communicator, std::string_view call,
                             const Type& layout, std::span<const FileRange> bounds) {
  const std::optional<BytesByRank> slices = sparse_all_to_all(comm, communicator, call, [&] {
    const FileRange contested = contested_range({bounds.begin(), bounds.end()});
    if (contested.begin >= contested.end) return BytesByRank();
    return slices_by_domain(layout, bounds[comm.rank()], contested, comm.size());
  });
  if (slices) throw_on_all_ranks(comm, call, [&] { require_separate_slices(call, *slices); });
}

}  // namespace dtpack::mpi
