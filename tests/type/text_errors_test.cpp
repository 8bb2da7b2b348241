#include <random>
#include <string>

#include "dtpack/type.hpp"
#include "model/random_types.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

using namespace std::string_view_literals;

void expect_refused(std::string_view text, std::initializer_list<const char*> phrases,
                    ErrorCode code = ErrorCode::syntax) {
  SCOPED_TRACE(text.substr(0, 100));
  expect_error([&] { return Type::parse(text); }, code, phrases);
}

TEST(TextErrors, SayWhereAndWhatWasExpected) {
  expect_refused("vector(3,2,int32)", {"line 1, column 12: expected an integer for stride in "
                                       "vector(count, blocklength, stride, type), found 'int32'"});
  expect_refused("", {"line 1, column 1", "expected a type", "the end of the text"});
  expect_refused("# nothing\n", {"line 2, column 1", "expected a type"});
  expect_refused("dup(flaot32)", {"column 5", "expected a basic type", "'flaot32'"});
  expect_refused("vector 3", {"column 8", "expected '('"});
  expect_refused("contiguous(3 int8)", {"column 14", "expected ',' and then type"});
  expect_refused("resized(int8, lb=0)", {"column 19", "then extent", "found ')'"});
  expect_refused("dup(int8", {"column 9", "expected ')'", "the end of the text"});
  expect_refused("dup(int8, 3)", {"column 11", "')' after the last argument"});
  expect_refused("dup(int8))", {"column 10", "expected the end of the text"});
  expect_refused("dup(int8) /* open", {"column 11", "'*/'"});
}

TEST(TextErrors, InLists) {
  expect_refused("indexed(2,[1,1],[0,4],int8)", {"column 9", "a list", "for lengths"});
  expect_refused("indexed([1 1],[0,4],int8)", {"column 12", "expected ',' or ']'"});
  expect_refused("indexed([1,,1],[0,4],int8)", {"column 12", "expected an integer"});
  expect_refused("struct([1],[0],[int8})", {"column 21", "expected ',' or ']'"});
  expect_refused("subarray([4],[2],[1],Fortan,int8)", {"column 22", "C or Fortran"});
  expect_refused("darray(1,0,[4],[round],[1],[1],C,int8)", {"block, cyclic or none"});
  expect_refused("darray(1,0,[4],[block],[auto],[1],C,int8)", {"an integer or default"});
}

TEST(TextErrors, InNamedArguments) {
  expect_refused("resized(int8, lb=0, ub=4)", {"column 21", "resized(type, lb, extent)", "'ub'"});
  expect_refused("resized(int8, 0, lb=4)", {"column 18", "not given yet", "'lb'"});
}

TEST(TextErrors, InNumbers) {
  for (const std::string number :
       {"1.5", "1e9", "0x10", "2^30", "1__000", "1_", "1.000", "4.0", "4*8", "8L"}) {
    expect_refused("contiguous(" + number + ",int8)",
                   {"column 12", "a plain decimal integer", number.c_str()});
  }
  expect_refused("hvector(1,1,- 4,int8)", {"column 13", "an integer", "found '-'"});
  expect_refused("contiguous(9223372036854775808,int8)", {"column 12", "64 signed bits"},
                 ErrorCode::overflow);
}

TEST(TextErrors, ThousandsSeparatorsAndDecimalCommasAreNotTakenForSeveralNumbers) {
  expect_refused("indexed_block(1, [1,000, 2,000], int8)",
                 {"column 19: '1,000' could be one number or several", "thousands separators"});
  for (const std::string list :
       {"1,000", "0,1,024", "-4,096", "1,234,005", "1,00,000", "1,05,500", "1,0000", "8,00, 16,00",
        "1,500, 2,500", "0, 500, 1,500", "1,234,567, 2,345,678", "1,500,\n2,500", "-1,500, -2,500",
        "1 000", "1\u202F500", "12\u00A0345"}) {
    expect_refused("hindexed_block(1, [" + list + "], int8)", {"one number or several"});
  }
  for (const char* text : {"contiguous(1,000, int8)", "vector(1,024,4,int8)",
                           "contiguous(2 048, int8)", "resized(int8, extent=1,500)"})
    expect_refused(text, {"one number or several"});
  expect_refused("contiguous(1,500, int8)", {"expected a type", "if '1,500' is one number"});
  expect_refused("vector(2,500, 1, 4, int8)", {"expected a type", "if '2,500' is one number"});
  expect_refused("indexed([1], [1,500], int8)", {"if '1,500' is one number"},
                 ErrorCode::invalid_argument);
}

TEST(TextErrors, ANameInBytesIsNotTakenForOneInExtents) {
  expect_refused("vector(3, 2, stride_bytes=8, int32)", {"name of an argument", "'stride_bytes'"});
  expect_refused("indexed([1], displacements_bytes=[8], int32)", {"'displacements_bytes'"});
}

TEST(TextErrors, CountLinesAndCharactersAsAnEditorDoes) {
  expect_refused("dup(\r\n\r\n  ?)", {"line 3, column 3"});
  expect_refused("dup(\r\r  ?)", {"line 3, column 3"});
  expect_refused("/* a\nb */ ?", {"line 2, column 6"});
  expect_refused("\uFEFFdup(\u00A0?)", {"line 1, column 6"});
}

TEST(TextErrors, NameCharactersThatDoNotShow) {
  expect_refused("\u201Cint8\u201D", {"column 1", "U+201C"});
  expect_refused("int8\x1B", {"column 5", "U+001B"});
  expect_refused("\xFF\xFEi\0n\0t\0"sv, {"byte 0xFF", "UTF-8"});
  expect_refused("int8\0"sv, {"column 5", "byte 0x00"});
  expect_refused("dup(\xE2\x88", {"column 5", "byte 0xE2"});
}

TEST(TextErrors, PointAtTheConstructorThatRefuses) {
  expect_refused("dup(\n  vector(-3,1,1,int8))", {"line 2, column 3: vector: count is -3"},
                 ErrorCode::invalid_argument);
  expect_refused("contiguous(16, resized(int8, lb=0, extent=1152921504606846976))",
                 {"line 1, column 1: contiguous"}, ErrorCode::overflow);
}

TEST(TextErrors, EndlessNestingHitsTheLimit) {
  std::string text;
  for (int level = 0; level < 1'000'000; ++level) text += "dup(";
  expect_refused(text, {"column 8193", "2048 levels"}, ErrorCode::limit);
}

TEST(TextErrors, DamagedTextParsesOrGivesAPosition) {
  constexpr std::string_view junk = "()[]{},=-+#/* 09a\n\0\xE2"sv;
  std::mt19937_64 random(1);
  for (int i = 0; i < 3000; ++i) {
    std::string text = random_sample(random, {.max_elements = 20}).type.to_string();
    const std::size_t place = random() % text.size();
    const std::size_t removed = random() % 3;
    text.replace(place, removed, 1, junk[random() % junk.size()]);
    try {
      const std::string printed = Type::parse(text).to_string();
      ASSERT_EQ(Type::parse(printed).to_string(), printed);
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::StartsWith("line ")) << text;
    }
  }
}

}  // namespace
}  // namespace dtpack::test
