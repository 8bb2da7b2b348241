#include <random>

#include "dtpack/dtpack.hpp"
#include "dtpack/mpi.hpp"
#include "model/random_types.hpp"
#include "oracle.hpp"
#include "spy.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

void expect_exports(const Sample& sample) {
  SCOPED_TRACE(sample.type.to_string());
  Datatypes made;
  MPI_Datatype datatype = made.keep(to_mpi(sample.type));
  EXPECT_EQ(bounds_of(datatype), bounds_of(sample.model));
  expect_mpi_moves_like(sample.model, datatype, 1);
  // Repeating a negative extent is up to MPI, and no way of building the datatype changes that.
  if (sample.type.extent() >= 0) expect_mpi_moves_like(sample.model, datatype, 3);

  const Type back = from_mpi(datatype);
  EXPECT_EQ(bounds_of(back), bounds_of(sample.model));
  expect_packs_like(sample.model, back, 2);
}

TEST(Export, RandomTypesOfEveryKind) {
  std::mt19937_64 random(31);
  for (int i = 0; i < 2000 && !HasFailure(); ++i) {
    expect_exports(random_sample(random, {.max_elements = 500, .max_span_bytes = 1 << 16}));
  }
}

TEST(Export, FormsThatSomeMpiGetsWrong) {
  const Sample i8 = twin::basic(Basic::int8);
  const Sample i32 = twin::basic(Basic::int32);
  const Sample f64 = twin::basic(Basic::float64);
  const Sample empty = twin::contiguous(0, i32);
  for (int count = 1; count <= 7; ++count) expect_exports(twin::vector(count, 1, -1, i8));
  expect_exports(twin::hvector(5, 3, -1, i32));
  expect_exports(twin::contiguous(5, twin::resized(i8, 0, -1)));
  expect_exports(twin::vector(2, 2, 3, twin::resized(i32, 4, -12)));
  expect_exports(twin::contiguous(3, twin::resized(i32, 0, 0)));
  expect_exports(twin::structure({1, 1}, {0, 64}, {i32, empty}));
  expect_exports(twin::vector(3, 0, 5, i32));
  expect_exports(twin::hvector(3, 1, 24, twin::basic(Basic::complex128)));
  expect_exports(twin::resized(twin::basic(Basic::complex64), 0, 12));
  expect_exports(twin::contiguous(3, twin::resized(empty, -4, 10)));
  expect_exports(twin::structure({1, 1}, {0, 8}, {f64, twin::resized(i8, 0, 3)}));
  expect_exports(twin::contiguous(2, twin::hvector(2, 1, 9, f64)));
  expect_exports(twin::darray(2, 1, {4}, {Distribution::cyclic}, {3}, {2}, Order::c, i32));
  expect_exports(
      twin::darray(4, 3, {5}, {Distribution::block}, {default_block}, {4}, Order::c, i32));
}

TEST(Export, CountsPastInt) {
  constexpr std::int64_t big = (std::int64_t{1} << 32) + 5;
  constexpr std::int64_t gib = std::int64_t{1} << 30;
  for (const Type& type :
       {contiguous(big, int16), contiguous(4 * gib, byte), vector(big, 1, 2, int8),
        vector(big, 1, -1, int8), vector(3, big, 2 * big, int32), vector(3, gib, gib, int16),
        indexed({big, 1}, {0, 2 * big}, float64),
        hindexed({gib, gib, gib}, {0, gib, 2 * gib}, byte),
        hindexed_block(gib, {0, gib, 2 * gib}, byte), structure({1, big}, {0, 8}, {int32, int8}),
        subarray({3, 2 * big}, {2, big}, {1, 7}, int8), contiguous(big * (gib + 1), byte)}) {
    SCOPED_TRACE(type.to_string());
    Datatypes made;
    MPI_Datatype datatype = made.keep(to_mpi(type));
    EXPECT_EQ(bounds_of(datatype), bounds_of(type));
    EXPECT_EQ(bounds_of(from_mpi(datatype)), bounds_of(type));
  }
}

TEST(Export, SharedSubtypeIsConvertedOnce) {
  constexpr int levels = 8;
  Type type = int32;
  for (int i = 0; i < levels; ++i) type = structure({1, 1}, {0, type.extent() + 4}, {type, type});
  Datatypes made;
  const int resizes = Spy::resizes;
  made.keep(to_mpi(type));
  EXPECT_EQ(Spy::resizes - resizes, levels);
}

TEST(Export, WrongResultIsRefused) {
  Spy::spoil_next_resize = true;
  expect_error([] { return to_mpi(vector(2, 1, 2, int32)); }, ErrorCode::unsupported,
               {"to_mpi", "extent 13", "12"});
  Spy::spoil_next_resize = true;
  expect_error([] { return to_mpi(contiguous(2, vector(2, 1, 2, int32))); }, ErrorCode::unsupported,
               {"to_mpi", "true extent 25", "24"});
}

}  // namespace
}  // namespace dtpack::test
