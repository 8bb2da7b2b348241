// Two sessions without MPI_Init, one after the other. The second gives the first's handles to other
// datatypes.
#include <gtest/gtest.h>
#include <mpi.h>

#include <array>
#include <iostream>
#include <numeric>
#include <string>

#ifdef MPI_SESSION_NULL

namespace {

/// Packs every `stride`th int in a session of its own, and returns what that has printed.
std::string pack_in_a_session(int stride, bool frees_type) {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "dtpack", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(3, 1, stride, MPI_INT, &type);
  MPI_Type_commit(&type);

  std::array<int, 16> source{};
  std::iota(source.begin(), source.end(), 0);
  std::array<int, 3> arrived{};
  MPI_Allgather(source.data(), 1, type, arrived.data(), 3, MPI_INT, comm);
  EXPECT_EQ(arrived, (std::array{0, stride, 2 * stride}));

  if (frees_type) MPI_Type_free(&type);
  MPI_Group_free(&group);
  MPI_Comm_free(&comm);
  testing::internal::CaptureStderr();
  MPI_Session_finalize(&session);
  return testing::internal::GetCapturedStderr();
}

TEST(Sessions, AreHandledAndLeaveNoDatatypeBehind) {
  EXPECT_NE(pack_in_a_session(2, false).find("dtpack: handled=1 passed=0"), std::string::npos);
  EXPECT_NE(pack_in_a_session(3, true).find("dtpack: handled=2 passed=0"), std::string::npos);
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (RUN_ALL_TESTS() != 0) return 1;
  std::cout << "rank 0 of 1 passed\n";
}

#else

int main() { std::cout << "this MPI has no sessions\nrank 0 of 1 passed\n"; }

#endif
