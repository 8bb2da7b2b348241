// external32 against MPI_Pack_external, for the types on which every MPI follows the standard.
#include "dtpack/mpi.hpp"
#include "fixture.hpp"
#include "oracle.hpp"

namespace dtpack::test {
namespace {

TEST(External32, AgreesWithMpi) {
  for (const Type& basic : {byte, character, int8, int16, int32, int64, uint8, uint16, uint32,
                            uint64, float32, float64}) {
    const Type type = indexed({2, 1, 3}, {9, 0, 4}, basic);
    const Bytes memory = random_bytes(3 * type.extent(), 1);
    Datatypes datatypes;
    MPI_Datatype datatype = datatypes.keep(to_mpi(type));
    MPI_Aint size = 0;
    MPI_Pack_external_size("external32", 3, datatype, &size);
    Bytes expected(size);
    MPI_Aint position = 0;
    MPI_Pack_external("external32", memory.data(), 3, datatype, expected.data(), size, &position);

    Bytes external(external32_size(type, 3));
    pack_external32({memory.data(), type, 3}, external);
    EXPECT_TRUE(same_bytes(external, expected)) << basic;
  }
}

}  // namespace
}  // namespace dtpack::test
