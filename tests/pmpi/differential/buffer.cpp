#include "buffer.hpp"

#include <algorithm>
#include <utility>

#include "calls.hpp"

namespace dtpack::differential {

Block random_block(Round& round, const Record& record, int records, Use use) {
  const int count = round.own.one_in(2) ? 1 : round.own.divisor_of(records);
  if (records == 0) return {round.type(record, {6, 1, use}), 0};
  return {round.type(record, {records / count, count, use}), count};
}

Buffer::Buffer(Round& round, std::vector<Block> placed, bool may_use_bottom)
    : blocks(std::move(placed)) {
  MPI_Aint end = guard_bytes + round.own.pick({0, 0, 0, 8, 1});
  for (const int i : round.own.order(static_cast<int>(blocks.size()))) {
    const Datatype& layout = *blocks[i].type;
    const MPI_Aint last_copy = std::max(blocks[i].count - 1, 0) * layout.extent;
    blocks[i].displacement_bytes = end - layout.true_lb - std::min<MPI_Aint>(last_copy, 0);
    end += std::abs(last_copy) + layout.true_extent + guard_bytes;
  }
  memory_.resize(end / sizeof(std::uint64_t) + 1);
  fill(round.data);

  const MPI_Aint origin = blocks.front().displacement_bytes;
  char* const address = reinterpret_cast<char*>(memory_.data()) + origin;
  const bool from_bottom = round.own.one_in(10) && may_use_bottom;
  for (Block& block : blocks) {
    block.displacement_bytes -= origin;
    if (from_bottom) block.type = at_address(block.type, address);
    note(text("block of ", block.count, " x ", block.type->definition));
  }
  base = from_bottom ? MPI_BOTTOM : address;
  count = blocks.front().count;
  type = blocks.front().type->handle;
}

Buffer::Buffer(Round& round, const Record& record, int records, Use use, bool may_use_bottom)
    : Buffer(round,
             {records == 0 && round.own.one_in(2) ? Block{round.type(record, {0, 2, use}), 2}
                                                  : random_block(round, record, records, use)},
             may_use_bottom) {}

Buffer Buffer::of_bytes(Round& round, int count) { return {round, {{byte_type(), count}}, false}; }

void Buffer::fill(Random& data) {
  std::uint64_t next = data.bits();
  for (std::uint64_t& word : memory_) {
    next = next * 6364136223846793005 + 1442695040888963407;
    word = next ^ (next >> 32);
  }
}

std::string Buffer::hash() const {
  std::uint64_t state = 0;
  const std::uint64_t* ignored = ignored_.data();
  for (const std::uint64_t word : memory_) {
    state =
        (state ^ (state >> 29) ^ (ignored == nullptr ? word : word & ~*ignored++)) * 0x100000001b3;
  }
  return text("hash ", state);
}

void Buffer::ignore_data() {
  ignored_.resize(memory_.size());
  const auto address = [](const void* pointer) { return reinterpret_cast<MPI_Aint>(pointer); };
  const MPI_Aint mask_base = address(base) + address(ignored_.data()) - address(memory_.data());
  for (const Block& block : blocks) {
    const std::string ones(block.count * block.type->size_bytes, '\xff');
    int position = 0;
    PMPI_Unpack(ones.data(), static_cast<int>(ones.size()), &position,
                reinterpret_cast<void*>(mask_base + block.displacement_bytes), block.count,
                block.type->handle, MPI_COMM_SELF);
  }
}

void Buffer::ignore_guards_too() { ignored_.assign(memory_.size(), ~std::uint64_t{0}); }

std::string Buffer::describe(const MPI_Status& status) const {
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  if (cancelled != 0) return "cancelled";
  std::string line = text("source ", status.MPI_SOURCE, " tag ", status.MPI_TAG);
  if (!ignored_.empty()) return line;
  int number = 0;
  MPI_Get_count(&status, MPI_BYTE, &number);
  line += text(" bytes ", number);
  if (blocks.empty()) return line;
  const Datatype& layout = *blocks.front().type;
  MPI_Get_count(&status, layout.handle, &number);
  line += text(" count ", number);
  // MPICH divides by zero as it counts the elements of some structs and pairs.
  const auto holds = [&](const char* name) {
    return layout.definition.find(name) != std::string::npos;
  };
  if ((holds("struct") || holds("2int") || holds("double_int")) && is_mpich) return line;
  MPI_Get_elements(&status, layout.handle, &number);
  return text(line, " elements ", number);
}

void Buffer::free_types() {
  blocks.clear();
  type = MPI_DATATYPE_NULL;
}

}  // namespace dtpack::differential
