// Which calls are handled without DTPACK_FORCE, on one rank.
#include "harness.hpp"

namespace dtpack::test {
namespace {

constexpr int side = 1024;

/// The first `columns` columns of a square matrix of ints, one after another.
MPI_Datatype transposed(int columns) {
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Datatype all = MPI_DATATYPE_NULL;
  MPI_Type_vector(side, 1, side, MPI_INT, &column);
  MPI_Type_create_hvector(columns, 1, sizeof(int), column, &all);
  MPI_Type_free(&column);
  return all;
}

MPI_Datatype vector_of_ints(int blocks, int block_length, int stride) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_vector(blocks, block_length, stride, MPI_INT, &made);
  return made;
}

/// Single ints, at uneven distances.
MPI_Datatype list_of_ints(int length) {
  Ints places = counting(0, length);
  for (int& place : places) place = 4 * place + place * place % 7 % 3;
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(length, 1, places.data(), MPI_INT, &made);
  return made;
}

/// Moves one element from a matrix to an array, in a message or with MPI_Pack.
void expect_outcome(const std::string& outcome, MPI_Datatype type, bool packs = false) {
  static const Ints matrix = counting(0, side * side);
  int size = 0;
  MPI_Type_size(type, &size);
  Ints arrived(size / sizeof(int));
  Ints expected = arrived;
  int position = 0;
  PMPI_Pack(matrix.data(), 1, type, expected.data(), size, &position, MPI_COMM_SELF);
  position = 0;
  EXPECT_TRUE(ended_as(
      outcome,
      packs ? MPI_Pack(matrix.data(), 1, type, arrived.data(), size, &position, MPI_COMM_SELF)
            : MPI_Sendrecv(matrix.data(), 1, type, 0, 0, arrived.data(), size / 4, MPI_INT, 0, 0,
                           MPI_COMM_SELF, MPI_STATUS_IGNORE)));
  EXPECT_TRUE(arrived == expected);
}

/// A persistent request has its type imported at once.
void expect_persistent_outcome(const std::string& outcome, MPI_Datatype type) {
  Ints data(side * side);
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_TRUE(
      ended_as(outcome, MPI_Send_init(data.data(), 1, type, 0, 0, MPI_COMM_SELF, &request)));
  MPI_Request_free(&request);
}

TEST(Unforced, OnlyWhatGainsIsHandled) {
  expect_persistent_outcome("dense", Committed(vector_of_ints(64, 4096, 4096)));
  expect_persistent_outcome("mpi_as_fast", Committed(vector_of_ints(16, 1, 2)));
  expect_persistent_outcome("mpi_as_fast", Committed(vector_of_ints(64, 4096, 5000)));
  expect_persistent_outcome("handled", Committed(list_of_ints(10'000)));
  expect_persistent_outcome("handled", Committed(transposed(side / 2)));
}

TEST(Unforced, ASmallTypeIsImportedOnceItHasBeenUsedOften) {
  const Committed type(vector_of_ints(3, 1, 5));
  for (int use = 1; use < 128; ++use) expect_outcome("new_type", type, true);
  expect_outcome("handled", type, true);
}

TEST(Unforced, ALargeTypeIsImportedAtOnceUnlessItIsALongList) {
  expect_outcome("handled", Committed(transposed(side)));
  const Committed list(list_of_ints(side * side / 4));
  for (const char* outcome : {"new_type", "new_type", "handled"}) expect_outcome(outcome, list);
}

TEST(Unforced, ATypeThatIsBuiltAgainAndAgainIsRecognised) {
#ifdef OPEN_MPI
  constexpr int builds = 8;
#else
  constexpr int builds = 2;
#endif
  for (int build = 1; build < builds; ++build)
    expect_outcome("new_type", Committed(transposed(32)), true);
  for (int build = 0; build < 3; ++build)
    expect_outcome("handled", Committed(transposed(32)), true);
  expect_outcome("new_type", Committed(transposed(33)), true);
}

}  // namespace
}  // namespace dtpack::test
