#include <sstream>
#include <string>

#include "dtpack/constructors.hpp"
#include "support/expect.hpp"
#include "type/node.hpp"

namespace dtpack::test {
namespace {

std::string normalized(std::string_view text) { return Type::parse(text).to_string(); }

void expect_all_mean(const char* printed, std::initializer_list<const char*> spellings) {
  for (const char* spelling : spellings) EXPECT_EQ(normalized(spelling), printed) << spelling;
}

// Users store this text, so it must not change.
TEST(Text, PrintsVersionOne) {
  for (const char* text : {
           "unsigned_long",
           "contiguous(3,short_int)",
           "resized(vector(3,2,-4,int32), lb=-8, extent=16)",
           "hvector(1,2,-9223372036854775808,dup(bool))",
           "indexed([1,0],[4,9223372036854775807],char)",
           "hindexed([],[],byte)",
           "indexed_block(2,[3,0],float16)",
           "hindexed_block(3,[],wchar)",
           "struct([],[],[])",
           "struct([1,2],[0,8],[long,struct([1],[0],[complex64])])",
           "subarray([4,5],[2,0],[1,3],Fortran,int16)",
           "darray(6,5,[4,5,6],[block,none,cyclic],[default,7,2],[2,1,3],C,float64)",
       }) {
    EXPECT_EQ(normalized(text), text);
  }
}

TEST(Text, StreamsTheSameWhateverTheNumberFormat) {
  std::ostringstream out;
  out << std::hex << contiguous(16, int8);
  EXPECT_EQ(out.str(), "contiguous(16,int8)");
}

TEST(Text, TakesCAndMpiNames) {
  expect_all_mean("float64", {"FLOAT64", "double", "MPI_DOUBLE", "mpi_double", "MPI_REAL8",
                              "MPI_DOUBLE_PRECISION", "double precision"});
  expect_all_mean("int32", {"int", "int32_t", "MPI_INT", "MPI_INT32_T", "MPI_INTEGER"});
  expect_all_mean("int64", {"long long", "MPI_LONG_LONG_INT", "MPI_AINT", "ptrdiff_t"});
  expect_all_mean("uint8", {"unsigned  char", "MPI_UNSIGNED_CHAR", "uint8_t"});
  expect_all_mean("unsigned_long", {"unsigned long int", "MPI_UNSIGNED_LONG", "c_ulong"});
  expect_all_mean("wchar", {"wchar_t", "MPI_WCHAR"});
  expect_all_mean("complex128", {"double _Complex", "MPI_C_DOUBLE_COMPLEX", "MPI_COMPLEX16"});
  expect_all_mean("two_int", {"MPI_2INT", "MPI_2INTEGER"});
}

TEST(Text, KeepsLookalikesApart) {
  EXPECT_EQ(Type::parse("long int").basic(), Basic::c_long);
  EXPECT_EQ(Type::parse("MPI_LONG_INT").basic(), Basic::long_int);
  EXPECT_EQ(Type::parse("short int").basic(), Basic::int16);
  EXPECT_EQ(Type::parse("complex32").size(), 4);
  EXPECT_EQ(Type::parse("MPI_COMPLEX32").size(), 32);
  EXPECT_EQ(Type::parse("logical16").size(), 2);
  EXPECT_EQ(Type::parse("MPI_LOGICAL16").size(), 16);
}

TEST(Text, TakesWhatPeopleTypeAndPaste) {
  expect_all_mean("vector(3,2,-4,int32)",
                  {
                      " Vector ( 3 ,\t2 , -4 , INT32 ) \n",
                      "MPI_Type_vector(3, 2, -4, MPI_INT);",
                      "MPI_Type_vector_c(+3, 02, -4, int,)",
                      "# rows\r\nvector(3, // count\r\n 2/* length */,\r -4, int32) # done",
                      "\uFEFFvector(3,\u00A02,\u2009\u22124,\u200Bint32)",
                      "vector(3, 2, \u20134, int32) # caf\xE9",
                      "vector(count=3, blocklength=2, stride=-4, type=int32)",
                      "vector(OldType = int32, stride=-4, 3, 2)",
                  });
  expect_all_mean("resized(int32, lb=-8, extent=16)",
                  {"resized(int32,-8,16)", "MPI_Type_create_resized(int32, extent=16, LB=-8)"});
  expect_all_mean("struct([1,2],[0,8],[int8,long_double])",
                  {"structure({1, 2}, {0, 8}, {int8, long double})",
                   "MPI_Type_create_struct([1,2,], [0,8,], [int8, MPI_LONG_DOUBLE,],)",
                   "struct(types=[int8, long_double], blocklengths=[1,2], displacements=[0,8])"});
}

TEST(Text, ListsThatOnlyResembleThousandsKeepTheirMeaning) {
  const auto list = [](const std::string& items) {
    return "indexed_block(1,[" + items + "],int8)";
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"1,100, 200", "1,100,200"},
      {"0,128,256", "0,128,256"},
      {"1,500,2,500", "1,500,2,500"},
      {"1, 000", "1,0"},
      {"000,128,064", "0,128,64"},
      {"0,064,032", "0,64,32"},
      {"64,128,\n256,512", "64,128,256,512"},
      {"1,2, 3,400, 5,600", "1,2,3,400,5,600"},
      {"1,100, 2,200, 3000", "1,100,2,200,3000"},
      {"1_000, -2'500'000, 3\u2019000", "1000,-2500000,3000"}};
  for (const auto& [typed, printed] : cases) EXPECT_EQ(normalized(list(typed)), list(printed));
}

TEST(Text, TakesTheArgumentNamesOfTheApis) {
  expect_all_mean("hvector(3,2,-4,int32)",
                  {"hvector(count=3, block_length=2, stride_bytes=-4, element=int32)"});
  expect_all_mean("hindexed([1],[8],int8)", {"hindexed([1], displacements_bytes=[8], int8)"});
  expect_all_mean("hindexed_block(2,[8],int8)",
                  {"hindexed_block(block_length=2, displacements_bytes=[8], element=int8)"});
  expect_all_mean("struct([1],[8],[int8])",
                  {"structure(lengths=[1], displacements_bytes=[8], members=[int8])",
                   "struct(array_of_blocklengths=[1], array_of_displacements=[8], "
                   "array_of_types=[int8])"});
  expect_all_mean("subarray([4],[2],[1],C,int8)",
                  {"subarray(sizes=[4], subsizes=[2], starts=[1], element=int8)"});
  expect_all_mean("subarray([4],[2],[1],Fortran,int8)", {"subarray([4],[2],[1], int8, order=F)"});
  expect_all_mean("darray(2,1,[4],[block],[default],[2],C,int8)",
                  {"darray(processes=2, rank=1, sizes=[4], distributions=[block], "
                   "block_sizes=[default], process_grid=[2], element=int8)"});
}

TEST(Text, TakesMpiConstantsForArrays) {
  expect_all_mean("subarray([4],[2],[1],C,dup(int8))",
                  {"MPI_Type_create_subarray([4],[2],[1],MPI_ORDER_C,MPI_Type_dup(int8))",
                   "subarray([4],[2],[1],dup(int8))"});
  expect_all_mean("darray(2,1,[4,4],[cyclic,none],[default,default],[2,1],Fortran,int8)",
                  {"darray(2, 1, [4,4], [MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE],"
                   "[MPI_DISTRIBUTE_DFLT_DARG, -1], [2,1], MPI_ORDER_FORTRAN, int8)",
                   "darray(size=2, rank=1, gsizes=[4,4], distribs=[Cyclic,None],"
                   "dargs=[default,default], psizes=[2,1], order=F, int8)"});
}

TEST(Text, RoundTripsTheDeepestType) {
  Type type = int32;
  for (int level = 0; level < detail::max_nesting_depth; ++level) {
    type = structure({1}, {0}, {type});
  }
  EXPECT_EQ(normalized(type.to_string()), type.to_string());
}

TEST(Text, RefusesToPrintWhatWouldBeHuge) {
  Type type = int8;
  for (int level = 0; level < 40; ++level) {
    type = structure({1, 1}, {0, type.extent()}, {type, type});
  }
  expect_error([&] { return type.to_string(); }, ErrorCode::limit, {"1073741824 bytes"});
}

}  // namespace
}  // namespace dtpack::test
