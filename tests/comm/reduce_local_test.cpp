// Ops against MPI_Reduce_local, where the MPIs follow the standard: not on 8- and 16-bit integers,
// which saturate, on unsigned order, or on NaNs and signed zeros.
#include "dtpack/mpi.hpp"
#include "fixture.hpp"
#include "model/arithmetic.hpp"

namespace dtpack::test {
namespace {

template <class T>
void expect_agreement(MPI_Datatype datatype, const std::vector<T>& values) {
  const Type type = from_mpi(datatype);
  const std::vector<std::pair<Op, MPI_Op>> ops{
      {Op::sum, MPI_SUM},   {Op::prod, MPI_PROD},     {Op::min, MPI_MIN},
      {Op::max, MPI_MAX},   {Op::land, MPI_LAND},     {Op::lor, MPI_LOR},
      {Op::lxor, MPI_LXOR}, {Op::band, MPI_BAND},     {Op::bor, MPI_BOR},
      {Op::bxor, MPI_BXOR}, {Op::minloc, MPI_MINLOC}, {Op::maxloc, MPI_MAXLOC}};
  const std::vector<T> origins(values.rbegin(), values.rend());
  const auto count = static_cast<int>(values.size() * sizeof(T) / type.extent());
  for (const auto& [op, handle] : ops) {
    if (!is_defined(op, type.basic().value())) continue;
    std::vector<T> expected = values;
    MPI_Reduce_local(origins.data(), expected.data(), count, datatype, handle);
    std::vector<T> targets = values;
    accumulate(View(origins.data(), type, count), View(targets.data(), type, count), op);
    EXPECT_EQ(targets, expected) << name(op) << " of " << type;
  }
}

template <class T>
std::vector<T> small_numbers() {
  std::vector<T> values(202);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<T>(static_cast<int>(i * i % 13) - 4);
  return values;
}

TEST(Ops, AgreeWithReduceLocal) {
  for (MPI_Datatype datatype : {MPI_INT32_T, MPI_2INT, MPI_BYTE})
    expect_agreement(datatype, small_numbers<std::int32_t>());
  expect_agreement(MPI_INT64_T, small_numbers<std::int64_t>());
  for (MPI_Datatype datatype : {MPI_FLOAT, MPI_C_FLOAT_COMPLEX})
    expect_agreement(datatype, small_numbers<float>());
  for (MPI_Datatype datatype : {MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX})
    expect_agreement(datatype, small_numbers<double>());
  expect_agreement(MPI_LONG_DOUBLE, small_numbers<long double>());
}

}  // namespace
}  // namespace dtpack::test
