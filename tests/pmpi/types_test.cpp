// MPI_Pack and MPI_Unpack, and which calls are left to MPI.
#include <deque>
#include <random>
#include <system_error>

#include "harness.hpp"

namespace dtpack::test {
namespace {

class Packing : public InMemory {
 protected:
  template <class Count, class Pack, class Unpack>
  void expect_round_trip(Pack pack, Unpack unpack, int count, Memory data_memory,
                         Memory packed_memory) const {
    const Committed type(every_second(6 / count));
    const Array source(spread(counting(1, 6)), data_memory);
    const Array packed(Ints(8, gap), packed_memory);
    Count position = 4;
    EXPECT_HANDLED(pack(source.data(), count, type, packed.data(), 28, &position, comm));
    EXPECT_EQ(position, 28);
    EXPECT_EQ(packed.read(), (Ints{gap, 1, 2, 3, 4, 5, 6, gap}));

    const Array destination(blank(6), data_memory);
    position = 4;
    EXPECT_HANDLED(unpack(packed.data(), 32, &position, destination.data(), count, type, comm));
    EXPECT_EQ(position, 28);
    EXPECT_EQ(destination.read(), source.read());
  }
};

TEST_P(Packing, ToAndFromAnyMemory) {
  const Memory own = GetParam();
  const std::vector others = own == Memory::host
                                 ? std::vector{own}
                                 : std::vector{own, Memory::host, Memory::pinned, Memory::managed};
  for (const Memory other : others) {
    expect_round_trip<int>(MPI_Pack, MPI_Unpack, 1, own, other);
    expect_round_trip<int>(MPI_Pack, MPI_Unpack, 2, other, own);
#if MPI_VERSION >= 4
    expect_round_trip<MPI_Count>(MPI_Pack_c, MPI_Unpack_c, 2, own, other);
#endif
  }
}

DTPACK_IN_ALL_MEMORIES(Packing);

/// Packs `count` elements that lie in the middle of some random bytes.
Bytes packed_by(decltype(&MPI_Pack) pack, MPI_Datatype type, int count) {
  static const Bytes data = random_bytes(1 << 20, 1);
  int size = 0;
  MPI_Type_size(type, &size);
  Bytes packed(count * size + 1);
  int position = 0;
  EXPECT_EQ(
      pack(&data[1 << 19], count, type, packed.data(), count * size, &position, MPI_COMM_SELF),
      MPI_SUCCESS);
  return packed;
}

void expect_packs_as_mpi(const std::string& outcome, MPI_Datatype type) {
  for (const int count : {1, 2}) {
    EXPECT_EQ(packed_by(MPI_Pack, type, count), packed_by(PMPI_Pack, type, count));
    EXPECT_TRUE(ended_as(outcome, MPI_SUCCESS));
  }
}

MPI_Datatype random_type(std::mt19937& random, int depth) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const std::array<MPI_Datatype, 4> basics{MPI_CHAR, MPI_SHORT_INT, MPI_FLOAT, MPI_DOUBLE};
  MPI_Datatype made = MPI_DATATYPE_NULL;
  if (depth == 0) {
    MPI_Type_contiguous(1 + below(2), basics[below(4)], &made);
    return made;
  }
  std::array<MPI_Datatype, 2> members{random_type(random, depth - 1),
                                      random_type(random, below(depth))};
  const std::array lengths{1 + below(2), below(3)};
  const std::array places{below(9) - 4, below(9) - 4};
  const std::array<MPI_Aint, 2> bytes{8 * below(20) - 80, 8 * below(20) - 80};
  const std::array sizes{3, 2};
  const std::array subsizes{1 + below(2), 1};
  const std::array starts{below(2), below(2)};
  switch (below(5)) {
    case 0:
      MPI_Type_vector(1 + below(3), lengths[0], 2 + below(3), members[0], &made);
      break;
    case 1:
      MPI_Type_indexed(2, lengths.data(), places.data(), members[0], &made);
      break;
    case 2:
      MPI_Type_create_struct(2, lengths.data(), bytes.data(), members.data(), &made);
      break;
    case 3:
      MPI_Type_create_resized(members[0], bytes[0], 8 + 8 * below(8), &made);
      break;
    default:
      MPI_Type_create_subarray(2, sizes.data(), subsizes.data(), starts.data(), MPI_ORDER_FORTRAN,
                               members[0], &made);
  }
  for (MPI_Datatype& member : members) MPI_Type_free(&member);
  return made;
}

// Each type reuses the handle of the one before.
TEST(Types, RandomOnesPackAsInMpi) {
  std::mt19937 random(rank());
  for (int i = 0; i < 500; ++i)
    expect_packs_as_mpi("handled", Committed(random_type(random, i % 4)));
}

TEST(Types, ThousandsLiveAtOnce) {
  std::deque<Committed> types;
  for (int i = 0; i < 6000; ++i) types.emplace_back(every_second(1 + i % 7));
  for (; !types.empty(); types.pop_front()) expect_packs_as_mpi("handled", types.front());
}

TEST(Types, ADuplicateIsCommittedToo) {
  MPI_Datatype copy = MPI_DATATYPE_NULL;
  MPI_Type_dup(Committed(every_second(3)), &copy);
  expect_packs_as_mpi("handled", copy);
  MPI_Type_free(&copy);
}

TEST(Types, ThoseOnWhichTheMpisDisagreeArePassed) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, -8, &made);
  expect_packs_as_mpi("ambiguous_type", Committed(made));

  MPI_Type_contiguous(0, MPI_INT, &made);
  const Committed empty(made);
  expect_packs_as_mpi("ambiguous_type", empty);
  const std::array lengths{1, 1, 1};
  const std::array<MPI_Aint, 3> places{0, 8, 16};
  const std::array<MPI_Datatype, 3> members{MPI_INT, empty, MPI_INT};
  MPI_Type_create_struct(3, lengths.data(), places.data(), members.data(), &made);
  expect_packs_as_mpi("ambiguous_type", Committed(made));

  MPI_Datatype predefined = MPI_DOUBLE_INT;
  MPI_Type_commit(&predefined);
  expect_packs_as_mpi("predefined", predefined);
}

#define EXPECT_FAILS_AS_IN_MPI(name, ...)                          \
  do {                                                             \
    const int code = MPI_##name(__VA_ARGS__);                      \
    EXPECT_PASSED("erroneous", code);                              \
    EXPECT_EQ(class_of(code), class_of(PMPI_##name(__VA_ARGS__))); \
  } while (false)

TEST(Errors, HaveTheSameClasses) {
  for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF})
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm self = MPI_COMM_SELF;
  const Committed type(every_second(3));
  MPI_Datatype uncommitted = every_second(3);
  Ints data = blank(3);
  Ints other = blank(3);
  int position = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  const MPI_Aint place = 0;
  const int one = 1;
  MPI_Datatype handle = type;

  EXPECT_FAILS_AS_IN_MPI(Send, data.data(), -1, type, 0, 0, self);
  EXPECT_FAILS_AS_IN_MPI(Send, data.data(), 1, uncommitted, 0, 0, self);
  EXPECT_FAILS_AS_IN_MPI(Send, data.data(), 1, MPI_DATATYPE_NULL, 0, 0, self);
#ifdef MPICH  // Open MPI 5 follows the null pointer.
  EXPECT_FAILS_AS_IN_MPI(Send, nullptr, 1, type, 0, 0, self);
#endif
  EXPECT_FAILS_AS_IN_MPI(Send, data.data(), 1, type, 5, 0, self);
  EXPECT_FAILS_AS_IN_MPI(Send, data.data(), 1, type, 0, 0, MPI_COMM_NULL);
  EXPECT_FAILS_AS_IN_MPI(Isend, data.data(), 1, type, 0, -5, self, &request);
  EXPECT_FAILS_AS_IN_MPI(Recv, data.data(), 1, type, 5, 0, self, MPI_STATUS_IGNORE);
  EXPECT_FAILS_AS_IN_MPI(Recv, data.data(), 100'000, type, 0, -5, self, MPI_STATUS_IGNORE);
  EXPECT_FAILS_AS_IN_MPI(Recv_init, data.data(), 1, type, 5, 0, self, &request);
  EXPECT_FAILS_AS_IN_MPI(Pack, data.data(), 1, type, other.data(), -1, &position, self);
  EXPECT_FAILS_AS_IN_MPI(Pack, data.data(), 1, type, other.data(), 12, nullptr, self);
#ifdef OPEN_MPI  // MPICH packs what fits.
  EXPECT_FAILS_AS_IN_MPI(Pack, data.data(), 1, type, other.data(), 11, &position, self);
#endif
  EXPECT_FAILS_AS_IN_MPI(Unpack, other.data(), 12, &position, data.data(), 1, type, MPI_COMM_NULL);
  EXPECT_FAILS_AS_IN_MPI(Bcast, data.data(), 1, type, 5, self);
  EXPECT_FAILS_AS_IN_MPI(Alltoall, data.data(), 1, type, other.data(), -1, type, self);
  EXPECT_FAILS_AS_IN_MPI(Neighbor_alltoallw, data.data(), &one, &place, &handle, other.data(), &one,
                         &place, &handle, MPI_COMM_NULL);
  EXPECT_EQ(data, blank(3));

  MPI_Type_free(&uncommitted);
  for (MPI_Comm comm : {MPI_COMM_WORLD, self}) MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
}

int handler_calls = 0;

void count_handler_call(MPI_Comm* /*comm*/, int* /*code*/, ...) { ++handler_calls; }

// MPICH returns success after such a handler, and writes no status.
TEST(Errors, ReachTheProgramsHandlerOnceAndDeliverNothing) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(count_handler_call, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  const Committed type(every_second(3));
  const Ints source = spread(counting(1, 3));
  Ints data = blank(3);
  MPI_Status status{};
  EXPECT_HANDLED(MPI_Sendrecv(source.data(), 1, type, 0, 0, data.data(), 1, type, 0, 0,
                              MPI_COMM_SELF, &status));
  data = blank(3);

  const int code = MPI_Recv(data.data(), 1, type, 5, 0, MPI_COMM_SELF, &status);
  tally(code == MPI_SUCCESS ? "handled" : "erroneous");
  EXPECT_EQ(handler_calls, 1);
  EXPECT_EQ(data, blank(3));
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
  MPI_Errhandler_free(&handler);
}

#ifdef OPEN_MPI  // With threads, MPICH would be left holding its lock.
// NOLINTNEXTLINE(*-non-const-parameter)
void throw_the_class(MPI_Comm* /*comm*/, int* code, ...) {
  throw std::system_error(class_of(*code), std::generic_category());
}

TEST(Errors, ThatTheProgramsHandlerThrowsReachTheProgram) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(throw_the_class, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  int thrown = MPI_SUCCESS;
  try {
    MPI_Send(blank(3).data(), 1, Committed(every_second(3)), 5, 0, MPI_COMM_SELF);
  } catch (const std::system_error& error) {
    thrown = error.code().value();
  }
  EXPECT_EQ(thrown, MPI_ERR_RANK);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
  MPI_Errhandler_free(&handler);
}
#endif

/// Sends one element of a vector of ints to this rank.
void expect_vector(const std::string& outcome, int blocks, int block_length, int stride) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_vector(blocks, block_length, stride, MPI_INT, &made);
  const Ints source = counting(0, blocks * stride);
  Ints arrived(blocks * block_length);
  EXPECT_TRUE(ended_as(outcome, MPI_Sendrecv(source.data(), 1, Committed(made), 0, 0,
                                             arrived.data(), blocks * block_length, MPI_INT, 0, 0,
                                             MPI_COMM_SELF, MPI_STATUS_IGNORE)));
  EXPECT_EQ(arrived.back(), (blocks - 1) * stride + block_length - 1);
}

#ifdef OPEN_MPI
TEST(Types, OneThatCannotBeImportedIsPassed) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_vector(3, 1, -1, MPI_INT8_T, &made);
  expect_packs_as_mpi("unsupported", Committed(made));
}
#endif

TEST(Types, ForcedOnesAreHandledWhateverTheGain) {
  expect_vector("handled", 64, 4096, 4096);
  expect_vector("handled", 64, 4096, 5000);
}

// The handle that MPICH gives is the program's own, and freeing it must not end that.
TEST(Types, AMemberOutlivesTheHandleThatGetContentsGives) {
  const Committed member(every_second(3));
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, member, &made);
  const Committed parent(made);
  int count = 0;
  MPI_Aint no_address = 0;
  MPI_Type_get_contents(parent, 1, 0, 1, &count, &no_address, &made);
  MPI_Type_free(&made);
  expect_packs_as_mpi("handled", parent);
  expect_packs_as_mpi("handled", member);
}

TEST(Types, OneThatAProfilerFreesIsForgotten) {
  for (int length = 1; length < 20; ++length) {
    MPI_Datatype type = every_second(length);
    MPI_Type_commit(&type);
    expect_packs_as_mpi("handled", type);
    PMPI_Type_free(&type);
  }
}

}  // namespace
}  // namespace dtpack::test
