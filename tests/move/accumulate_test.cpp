// Ops, copies and conversions, against the scalar reference.
#include <cmath>
#include <numeric>

#include "model/arithmetic.hpp"
#include "model/random_types.hpp"
#include "move/held.hpp"
#include "move/paths.hpp"

namespace dtpack::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

constexpr std::array convertible{Basic::float16, Basic::bfloat16, Basic::float32, Basic::float64};

/// 240 elements each, in the shapes that have loops of their own.
std::vector<Sample> layouts_of(Basic type) {
  const Sample element = twin::basic(type);
  const std::int64_t extent = element.model.extent();
  return {twin::contiguous(240, element),
          twin::vector(240, 1, 2, element),
          twin::vector(240, 1, -1, element),
          twin::vector(80, 3, 4, element),
          twin::hvector(6, 40, 41 * extent + 1, element),
          twin::indexed({1, 7, 200, 2, 30}, {300, 0, 10, 290, 220}, element),
          twin::contiguous(48, twin::indexed({2, 3}, {0, 3}, element)),
          twin::indexed_block(48, {200, 0, 50, 260, 120}, element),
          twin::hvector(15, 1, extent, twin::vector(16, 1, 15, element)),
          twin::structure({1, 1}, {0, 400 * extent},
                          {twin::vector(160, 1, 2, element), twin::vector(40, 2, 3, element)})};
}

TEST_P(ElementTest, BoolSumsAsOrBesideIntegersAndIntoRepeatedIndices) {
  const Array<std::uint8_t> arriving({0, 1, 0, 1, 0, 1, 0, 1}, memory());
  const std::vector<std::uint8_t> either{0, 1, 1, 1};
  const std::vector<std::uint8_t> both{0, 0, 0, 1};
  for (const Op op : {Op::sum, Op::max, Op::prod, Op::min}) {
    const Array<std::uint8_t> flags({0, 0, 1, 1}, memory());
    const Array<std::uint8_t> numbers({0, 0, 1, 1}, memory());
    unpack(arriving.view(), {View(flags.data(), boolean, 4), numbers.view()}, {.op = op});
    EXPECT_EQ(flags.read(), op == Op::sum || op == Op::max ? either : both) << name(op);
    EXPECT_EQ(numbers.read().back(), op == Op::sum ? 2 : 1) << name(op);
  }
  const Array<std::uint8_t> flags({0, 0, 0, 1}, memory());
  const Array<std::int32_t> slots({0, 1, 1, 1, 0, 3, 2, 3}, memory());
  unpack(arriving.view(), indexed(View(flags.data(), boolean, 4), slots.view()), {.op = Op::sum});
  EXPECT_THAT(flags.read(), ElementsAre(0, 1, 0, 1));
}

TEST_P(ElementTest, EveryOpOnEveryType) {
  for (const Basic type : all_basic_types()) {
    const std::vector<Sample> layouts = layouts_of(type);
    for (const Op op : all_combining_ops()) {
      const bool is_refused =
          !is_defined(op, type) || (is_host_only(type) && memory() != Memory::host);
      for (std::size_t i = 0; i < (is_refused ? 1 : layouts.size()); ++i) {
        const Bytes origins = awkward_values(type, 240, random_);
        const Bytes targets = awkward_values(type, 240, random_);
        const Held origin(layouts[between(0, 1) * between(0, 9)], 1, origins, memory(),
                          somewhere());
        const Held target(layouts[i], 1, targets, memory(), somewhere());
        const auto call = [&] { accumulate(origin.view(), target.view(), op); };
        if (!is_defined(op, type)) {
          expect_error(call, ErrorCode::invalid_argument, {name(op).data(), name(type).data()});
        } else if (is_refused) {
          expect_error(call, ErrorCode::unsupported, {"host-only", name(type).data()});
        } else {
          call();
        }
        ASSERT_TRUE(same_bytes(
            canonical(type, target.read()),
            canonical(type, is_refused ? targets : combined(op, type, targets, origins))))
            << name(op) << " of " << origin.view().type() << " into " << layouts[i].type;
      }
    }
  }
}

TEST_P(ElementTest, UnpackWithAnOpTakesWindowsOfRandomLayouts) {
  const std::array<std::pair<Basic, Op>, 5> cases{{{Basic::float32, Op::sum},
                                                   {Basic::int8, Op::max},
                                                   {Basic::short_int, Op::minloc},
                                                   {Basic::double_int, Op::maxloc},
                                                   {Basic::complex128, Op::prod}}};
  for (int i = 0; i < 100; ++i) {
    const auto [type, op] = cases[i % cases.size()];
    const Sample sample =
        random_sample(random_, {.max_span_bytes = 1 << 17, .only = type, .disjoint = true});
    const std::int64_t size = Type(type).size();
    const std::int64_t count = 2 * sample.model.size() / size;
    const std::int64_t first = between(0, 1) * between(0, count);
    const std::int64_t moved = i % 2 == 0 ? count - first : between(0, count - first);
    Bytes expected = awkward_values(type, count, random_);
    const Held target(sample, 2, expected, memory(), somewhere());
    const Bytes origins = awkward_values(type, moved, random_);
    const Buffer packed(origins, memory(), somewhere());
    EXPECT_EQ(
        unpack(as_bytes(packed), target.view(), {.window = {first * size, moved * size}, .op = op}),
        moved * size);

    const auto begin = expected.begin() + first * size;
    std::ranges::copy(combined(op, type, {begin, begin + moved * size}, origins), begin);
    ASSERT_TRUE(same_bytes(canonical(type, target.read()), canonical(type, expected)))
        << sample.type;
  }
}

TEST_P(ElementTest, AccumulatesIntoLargeTransposes) {
  for (const Basic type : {Basic::uint8, Basic::float32, Basic::complex128}) {
    const std::int64_t rows = type == Basic::uint8 ? 600 : 150;
    const Sample transposed =
        twin::hvector(rows, 1, Type(type).size(), twin::vector(45, 1, rows + 2, twin::basic(type)));
    const Bytes origins = awkward_values(type, rows * 45, random_);
    const Bytes targets = awkward_values(type, rows * 45, random_);
    const Held target(transposed, 1, targets, memory());
    unpack(as_bytes(hold(origins)), target.view(), {.op = Op::sum});
    EXPECT_TRUE(same_bytes(canonical(type, target.read()),
                           canonical(type, combined(Op::sum, type, targets, origins))));
  }
}

TEST_P(ElementTest, CopiesBetweenRandomLayouts) {
  for (int i = 0; i < 80; ++i) {
    // Each side is as many repetitions as make the same number of elements.
    const RandomOptions options{.max_elements = 150,
                                .max_span_bytes = 2048,
                                .only = i % 2 == 0 ? Basic::int16 : Basic::complex128,
                                .disjoint = true};
    const Sample from = random_sample(random_, options);
    const Sample to = random_sample(random_, options);
    const std::int64_t size = std::lcm(from.model.size(), to.model.size());
    if (size == 0) continue;
    const Bytes data = random_bytes(size, random_());
    Bytes expected = random_bytes(size, random_());
    const Held source(from, size / from.model.size(), data, memory(), somewhere());
    const Held destination(to, size / to.model.size(), expected, memory(), somewhere());
    const std::int64_t begin = between(0, 1) * between(0, size);
    copy(source.view(), destination.view(), {.window = {.offset = begin}});
    std::copy(data.begin() + begin, data.end(), expected.begin() + begin);
    ASSERT_TRUE(same_bytes(destination.read(), expected)) << from.type << " to " << to.type;
  }
}

TEST_P(ElementTest, CopiesMixedTypesWhoseSignaturesMatch) {
  const auto record = [](Integers displacements, Basic integer) {
    return twin::structure({1, 2}, displacements,
                           {twin::basic(integer), twin::basic(Basic::float32)});
  };
  const Bytes data = random_bytes(std::int64_t{16} * 2000, 1);
  const Held source(record({0, 12}, Basic::int64), 2000, data, memory());
  const Held destination(twin::vector(1000, 2, 3, record({8, 0}, Basic::c_long)), 1,
                         Bytes(data.size()), memory());
  accumulate(source.view(), destination.view(), Op::no_op);
  EXPECT_TRUE(same_bytes(destination.read(), Bytes(data.size())));
  accumulate(source.view(), destination.view(), Op::replace);
  EXPECT_TRUE(same_bytes(destination.read(), data));
}

TEST_P(ElementTest, ConvertsInEveryDirectionAndEveryCall) {
  for (const Basic own : convertible) {
    for (const Basic wire : convertible) {
      const std::vector<Sample> layouts = layouts_of(own);
      for (const Sample& layout : {layouts[0], layouts[between(1, 8)]}) {
        SCOPED_TRACE(::testing::Message() << layout.type << " as " << name(wire));
        const std::int64_t count = 20;
        Bytes values = awkward_values(own, 240 * count, random_);
        const Held data(layout, count, values, memory(), somewhere());
        const Bytes incoming = awkward_values(wire, 240 * count, random_);
        const Buffer packed(incoming, memory(), somewhere());
        const Held other(layouts_of(wire)[between(0, 8)], count, incoming, memory(), somewhere());

        unpack(as_bytes(packed), data.view(), {.op = Op::sum, .wire_type = wire});
        accumulate(other.view(), data.view(), Op::max, {.convert = true});
        for (const Op op : {Op::sum, Op::max})
          values = combined(op, own, values, converted(wire, own, incoming));
        ASSERT_TRUE(same_bytes(canonical(own, data.read()), canonical(own, values)));

        const std::int64_t cut = between(0, 240 * count) * Type(wire).size();
        pack(data.view(), as_bytes(packed), {.window = {0, cut}, .wire_type = wire});
        pack(data.view(), bytes(packed.data() + cut, packed.size() - cut),
             {.window = {.offset = cut}, .wire_type = wire});
        copy(data.view(), other.view(), {.convert = true});
        const Bytes expected = canonical(wire, converted(own, wire, values));
        ASSERT_TRUE(same_bytes(canonical(wire, packed.read()), expected));
        ASSERT_TRUE(same_bytes(canonical(wire, other.read()), expected));
      }
    }
  }
}

TEST_P(ElementTest, EverySixteenBitFloat) {
  std::vector<std::uint16_t> patterns(65536);
  std::iota(patterns.begin(), patterns.end(), std::uint16_t{0});
  const auto to_bytes = [](const auto& values) {
    const auto bytes = std::as_bytes(std::span(values));
    return Bytes(bytes.begin(), bytes.end());
  };
  const auto expect_converts = [&](Basic from, Basic to, const Bytes& values) {
    const Bytes expected = converted(from, to, values);
    const Buffer result(Bytes(expected.size()), memory());
    pack(View(hold(values).data(), from, std::ssize(values) / Type(from).size()), as_bytes(result),
         {.wire_type = to});
    EXPECT_TRUE(same_bytes(canonical(to, result.read()), canonical(to, expected)))
        << name(from) << " to " << name(to);
  };
  const Bytes all = to_bytes(patterns);
  for (const Basic type : {Basic::float16, Basic::bfloat16}) {
    for (const Basic wide : convertible) expect_converts(type, wide, all);

    // Each value, each tie between neighbours, and the values just either side of that.
    std::vector<double> exact(65536);
    std::ranges::copy(converted(type, Basic::float64, all),
                      reinterpret_cast<std::byte*>(exact.data()));
    std::vector<double> doubles;
    std::vector<float> floats;
    for (std::size_t i = 1; i + 1 < exact.size(); ++i) {
      const double next = std::isinf(exact[i + 1]) ? 2 * exact[i] - exact[i - 1] : exact[i + 1];
      const double tie = (exact[i] + next) / 2;
      const auto narrow_tie = static_cast<float>(tie);
      doubles.insert(doubles.end(),
                     {exact[i], tie, std::nextafter(tie, 0.0), std::nextafter(tie, 2 * tie)});
      floats.insert(floats.end(),
                    {static_cast<float>(exact[i]), narrow_tie, std::nextafter(narrow_tie, 0.0F),
                     std::nextafter(narrow_tie, 2 * narrow_tie)});
    }
    doubles.insert(doubles.end(), {1e300, -1e300, 1e-300, -1e-300});
    expect_converts(Basic::float64, type, to_bytes(doubles));
    expect_converts(Basic::float32, type, to_bytes(floats));

    const Bytes origins = random_bytes(std::ssize(all), random_());
    for (const Op op : {Op::sum, Op::prod, Op::min, Op::max}) {
      const Buffer target(all, memory());
      unpack(as_bytes(hold(origins)), View(target.data(), type, 65536), {.op = op});
      EXPECT_TRUE(same_bytes(canonical(type, target.read()),
                             canonical(type, combined(op, type, all, origins))))
          << name(op);
    }
  }
}

TEST_P(ElementTest, AtomicsCountEveryRepeat) {
  for (const Basic type : {Basic::int8, Basic::uint16, Basic::int32, Basic::uint64, Basic::float16,
                           Basic::float32, Basic::float64}) {
    for (const Op op : {Op::sum, Op::prod, Op::min}) {
      // Small whole numbers, so that the order does not matter.
      const auto numbers = [&](std::initializer_list<double> values) {
        Bytes result;
        for (const double value : values) {
          const auto integer = static_cast<std::int64_t>(value);
          const auto* bits = reinterpret_cast<const std::byte*>(
              type >= Basic::float16 ? static_cast<const void*>(&value) : &integer);
          const Bytes one = type >= Basic::float16
                                ? converted(Basic::float64, type, {bits, bits + 8})
                                : Bytes(bits, bits + Type(type).size());
          result.insert(result.end(), one.begin(), one.end());
        }
        return result;
      };
      const Buffer target(numbers({3, 4, 5}), memory());
      const View scattered(target.data(), indexed_block(1, {2, 0, 2, 2, 0}, type));
      const View origin(hold(numbers({2, 6, 3, 1, 2})).data(), type, 5);
      expect_error([&] { accumulate(origin, scattered, op); }, ErrorCode::overlap,
                   {"overlaps itself"});
      accumulate(origin, scattered, op, {.atomic = true, .checked = true});
      EXPECT_EQ(target.read(), op == Op::sum    ? numbers({11, 4, 11})
                               : op == Op::prod ? numbers({36, 4, 30})
                                                : numbers({2, 4, 1}))
          << name(type);
    }
  }
  const Array<float> subnormal({0x1p-140F}, memory());
  const Array<float> addends(std::vector<float>(1023, 0x1p-140F), memory());
  accumulate(addends.view(), tensor(subnormal.data(), float32, {1023}, {0}), Op::sum,
             {.atomic = true});
  EXPECT_THAT(subnormal.read(), ElementsAre(0x1p-130F));
}

TEST_P(ElementTest, EachSideHasItsOwnExtentAndTrueBounds) {
  std::vector<std::int32_t> counting(24);
  std::iota(counting.begin(), counting.end(), 1);
  const Array<std::int32_t> origin(counting, memory());
  const auto sum_into = [&](const View& from, std::int64_t element, const Type& type,
                            std::int64_t count) {
    const Array<std::int32_t> target({10, 20, 30}, memory());
    accumulate(from,
               View(target.data() + element, type, count,
                    {.within = std::as_bytes(std::span(target.data(), 3))}),
               Op::sum);
    return target.read();
  };
  const Type wide = resized(int32, 0, 32);
  const View one(origin.data(), int32);
  EXPECT_THAT(sum_into(View(origin.data(), wide, 3), 0, int32, 3), ElementsAre(11, 29, 47));
  EXPECT_THAT(sum_into(one, 2, wide, 1), ElementsAre(10, 20, 31));
  EXPECT_THAT(sum_into(one, 3, hindexed({1}, {-8}, int32), 1), ElementsAre(10, 21, 30));
  expect_error([&] { sum_into(one, 1, hindexed({1}, {-8}, int32), 1); }, ErrorCode::out_of_range,
               {"from byte -4"});
  expect_error([&] { sum_into(View(origin.data(), int32, 2), 0, wide, 2); },
               ErrorCode::out_of_range, {"to byte 36"});
}

TEST_P(ElementTest, CasesThatOtherEnginesGetWrong) {
  const auto result = [&]<class T>(const std::vector<T>& origins, const Type& from,
                                   const std::vector<T>& targets, const Type& to, Op op) {
    const Array<T> origin(origins, memory());
    const Array<T> target(targets, memory());
    accumulate(View(origin.data(), from), View(target.data(), to), op);
    return target.read();
  };
  using std::vector;
  EXPECT_THAT(result(vector{100.0, 200.0, 7.0}, hindexed({1}, {16}, float64), vector{1.0, 2.0, 3.0},
                     hindexed({1}, {8}, float64), Op::sum),
              ElementsAre(1, 9, 3));
  EXPECT_THAT(result(vector{5, 6, 7}, contiguous(3, int32), vector{2, 3, 4, 5, 6},
                     dtpack::vector(3, 1, 2, int32), Op::prod),
              ElementsAre(10, 3, 24, 5, 42));
  const Type pairs = contiguous(3, short_int);
  EXPECT_THAT(result(vector{4, 9, 5, 1, 8, 0}, pairs, vector{5, 2, 5, 2, 5, 2}, pairs, Op::minloc),
              ElementsAre(4, 9, 5, 1, 5, 2));
  const vector<std::int8_t> hundreds(33, 100);
  EXPECT_THAT(result(hundreds, contiguous(33, int8), hundreds, contiguous(33, int8), Op::sum),
              Each(-56));
  EXPECT_THAT(result(vector{UINT64_MAX}, uint64, vector{1UL}, uint64, Op::max),
              ElementsAre(UINT64_MAX));
  EXPECT_THAT(result(vector{-1L}, int64, vector{1L}, c_long, Op::max), ElementsAre(1));
  const Type four = contiguous(4, float32);
  const auto least =
      result(vector{NAN, -0.0F, 1.0F, 0.0F}, four, vector{1.0F, 0.0F, NAN, -0.0F}, four, Op::min);
  EXPECT_TRUE(std::isnan(least[0]) && std::isnan(least[2]));
  EXPECT_TRUE(least[1] == 0 && std::signbit(least[1]) && least[3] == 0 && std::signbit(least[3]));
}

TEST_P(ElementTest, AViewMayBeItsOwnOriginButNotAShiftedOne) {
  const Array<double> data({1, 2, 3, 4, 5, 6}, memory());
  const auto every_second = [&](int first) {
    return tensor(data.data() + first, float64, {2}, {2});
  };
  accumulate(every_second(0), every_second(0), Op::sum);
  copy(every_second(0), every_second(0));
  accumulate(every_second(0), every_second(1), Op::prod);
  expect_error([&] { copy(every_second(0), every_second(2)); }, ErrorCode::overlap,
               {"share bytes"});
  EXPECT_THAT(data.read(), ElementsAre(2, 4, 6, 24, 5, 6));
}

TEST_P(ElementTest, MismatchesAreNamedAndWriteNothing) {
  const Bytes before = random_bytes(64, 1);
  const Buffer target(before, memory());
  const std::byte* const origin = hold(random_bytes(64, 2)).data();
  const auto refuses = [&](const Type& from, const Type& to, Op op, const MoveOptions& options,
                           std::initializer_list<const char*> phrases) {
    expect_error([&] { accumulate(View(origin, from), View(target.data(), to), op, options); },
                 ErrorCode::invalid_argument, phrases);
  };
  const Type mixed = structure({1, 1}, {0, 4}, {int32, float32});
  refuses(mixed, mixed, Op::sum, {}, {"mixes int32 and float32"});
  refuses(float32, float64, Op::sum, {}, {"float32", "float64", "convert"});
  refuses(int32, float32, Op::sum, {.convert = true}, {"int32 does not convert"});
  refuses(contiguous(2, int32), contiguous(3, int32), Op::sum, {},
          {"has 2 basic elements", "has 3"});
  refuses(mixed, contiguous(2, int32), Op::replace, {}, {"element 1 is float32", "int32"});
  refuses(float64, float64, Op::sum, {.window = {0, 5}}, {"5 bytes into an element of float64"});
  refuses(float64, hindexed({1}, {4}, float64), Op::sum, {.atomic = true},
          {"aligned to 8", "only 4"});
  refuses(float64, float64, Op::sum, {.wire_type = float32}, {"wire_type"});
  const View floats(target.data(), float32, 2);
  expect_error(
      [&] {
        accumulate(View(origin, complex64), View(target.data(), complex64), Op::sum,
                   {.atomic = true});
      },
      ErrorCode::unsupported, {"not complex64"});
  expect_error([&] { return unpack(View(origin, float64, 2), floats, {.op = Op::sum}); },
               ErrorCode::invalid_argument, {"array of float64"});
  expect_error([&] { return unpack(bytes(origin, 3), floats, {.wire_type = bfloat16}); },
               ErrorCode::out_of_range, {"holds 3", "needs 4"});
  expect_error([&] { return pack(View(origin, float32), floats, {.op = Op::sum}); },
               ErrorCode::invalid_argument, {"for unpack"});
  EXPECT_EQ(target.read(), before);
}

}  // namespace
}  // namespace dtpack::test
