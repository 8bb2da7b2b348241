// Scenarios of MPI_Pack and MPI_Unpack.
#include <algorithm>

#include "buffer.hpp"
#include "calls.hpp"
#include "scenarios.hpp"

namespace dtpack::differential {
namespace {

/// A position in packed bytes, as a pointer to whichever integer a call takes.
class Position {
 public:
  explicit Position(int bytes) : start_(bytes), narrow_(bytes), wide_(bytes) {}
  operator int*() { return &narrow_; }
  operator MPI_Count*() { return &wide_; }
  [[nodiscard]] int bytes() const { return narrow_ != start_ ? narrow_ : static_cast<int>(wide_); }

 private:
  int start_;
  int narrow_;
  MPI_Count wide_;
};

// MPICH refuses MPI_BOTTOM in these calls.
constexpr bool packs_bottom = !is_mpich;

struct Packed {
  Packed(Round& round, int bytes) : memory(Buffer::of_bytes(round, bytes)), size_bytes(bytes) {}

  void pack(Round& round, const Buffer& from) {
    Position position(position_bytes);
    NOTED_LARGE(round.own.one_in(4), MPI_Pack, from.base, from.count, from.type, memory.base,
                size_bytes, position, comm);
    position_bytes = position.bytes();
    note(text("position ", position_bytes, " ", memory.hash(), " ", from.hash()));
  }

  void unpack(Round& round, const Buffer& into) {
    Position position(position_bytes);
    NOTED_LARGE(round.own.one_in(4), MPI_Unpack, memory.base, size_bytes, position, into.base,
                into.count, into.type, comm);
    position_bytes = position.bytes();
    note(text("position ", position_bytes, " ", memory.hash(), " ", into.hash()));
  }

  Buffer memory;
  int size_bytes;
  int position_bytes = 0;
  MPI_Comm comm = MPI_COMM_WORLD;
};

}  // namespace

void play_packing(Round& round) {
  const Record record = random_record(round.shared);
  const int records = random_length(round.shared, record, 256 << 10);
  const int pieces = round.shared.between(1, 3);
  const int bytes = pieces * records * record.size_bytes;
  Packed out(round, bytes + round.own.pick({0, 0, 5}));
  for (int i = 0; i < pieces; ++i)
    out.pack(round, Buffer(round, record, records, Use::send, packs_bottom));

  // The next rank receives them either as packed bytes, or straight into a layout.
  const bool unpacks = round.own.one_in(2);
  Packed in(round, bytes);
  const Buffer typed =
      unpacks ? Buffer() : Buffer(round, record, pieces * records, Use::receive, packs_bottom);
  NOTED(MPI_Sendrecv, out.memory.base, out.position_bytes, MPI_PACKED,
        (round.rank + 1) % round.ranks, 0, unpacks ? in.memory.base : typed.base,
        unpacks ? bytes : typed.count, unpacks ? MPI_PACKED : typed.type,
        (round.rank + round.ranks - 1) % round.ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  note(typed.hash());
  for (int i = 0; unpacks && i < pieces; ++i) {
    in.unpack(round, Buffer(round, record, records, Use::receive, packs_bottom));
  }
}

void play_bad_packing(Round& round) {
  const Record record = random_record(round.shared);
  const int records = std::max(random_length(round.shared, record, 64 << 10), 2);
  Buffer buffer(round, record, records, Use::receive);
  Packed packed(round, records * record.size_bytes);
  const Type uncommitted = uncommitted_type();
  const std::string argument =
      round.own.pick({"count", "type", "commit", "size", "position", "comm"});
  note("bad " + argument);
  if (argument == "count") buffer.count = -1;
  if (argument == "type") buffer.type = MPI_DATATYPE_NULL;
  if (argument == "commit") buffer.type = uncommitted->handle;
  if (argument == "size") packed.size_bytes -= record.size_bytes;
  if (argument == "position") packed.position_bytes = record.size_bytes;
  if (argument == "comm") packed.comm = MPI_COMM_NULL;
  if (round.own.one_in(2)) {
    packed.pack(round, buffer);
  } else {
    packed.unpack(round, buffer);
  }
}

}  // namespace dtpack::differential
