// Every path that recurses through a type, at the deepest nesting and on the stack that is stated.
#include <string>

#include "inspect/shapes.hpp"
#include "limits/small_stack.hpp"
#include "move/held.hpp"
#include "support/memories.hpp"
#include "type/bounds.hpp"

namespace dtpack::test {
namespace {

using detail::max_nesting_depth;

/// Each level adds a field after a gap, so that nothing merges.
Sample add_field(const Sample& inner, int level) {
  const Sample field = twin::basic(level % 2 == 0 ? Basic::int16 : Basic::int32);
  return twin::structure({1, 1}, {0, inner.type.true_extent() + 1}, {inner, field});
}

Sample wrap_once(const Sample& inner, int level) {
  switch (level % 8) {
    case 0:
      return twin::contiguous(1, inner);
    case 1:
      return twin::vector(1, 1, 3, inner);
    case 2:
      return twin::indexed({0, 1}, {5, 0}, inner);
    case 3:
      return twin::subarray({1}, {1}, {0}, Order::c, inner);
    case 4:
      return twin::darray(1, 0, {1}, {Distribution::cyclic}, {1}, {1}, Order::c, inner);
    case 5:
      return twin::resized(inner, 0, 8);
    case 6:
      return twin::dup(inner);
    default:
      return add_field(inner, level / 8);
  }
}

class Deepest : public ::testing::TestWithParam<Sample (*)(const Sample&, int)> {
 protected:
  /// The type is built and destroyed on that stack too.
  static void with_type(const std::function<void(const Sample&)>& check,
                        int depth = max_nesting_depth) {
    on_stated_stack([&] {
      Sample sample = twin::basic(Basic::int8);
      for (int level = 0; level < depth; ++level) sample = GetParam()(sample, level);
      ASSERT_EQ(detail::node_of(sample.type).depth, depth);
      check(sample);
    });
  }
};

TEST_P(Deepest, PrintsAndParses) {
  with_type([](const Sample& sample) {
    const std::string text = sample.type.to_string();
    EXPECT_EQ(bounds_of(Type::parse(text)), bounds_of(sample.model));
    expect_error([&] { return Type::parse("dup(" + text + ")"); }, ErrorCode::limit,
                 {"2048 levels"});
  });
}

TEST_P(Deepest, IsInspectedAndMatched) {
  with_type([](const Sample& sample) {
    const auto& [type, model] = sample;
    std::vector<Type> fields;
    for (const Model::Entry& entry : model.entries()) fields.emplace_back(entry.basic);
    EXPECT_TRUE(match(type, in_a_row(fields)).equal());
    EXPECT_EQ(Signature(type).hash(), Signature(in_a_row(fields)).hash());
    fields[1] = float32;
    EXPECT_EQ(match(type, in_a_row(fields)).common_elements, 1);
    EXPECT_THAT(Signature(type).to_string(), ::testing::HasSubstr("int8, int16, int32"));
    EXPECT_THAT(Typemap(type).to_string(), ::testing::HasSubstr("[1] int16 at 2"));
    EXPECT_EQ(Iov(type).size(), model.elements());
    EXPECT_THAT(explain(type).plan, ::testing::HasSubstr("segments"));
  });
}

TEST_P(Deepest, IsSlicedWithTwoLevelsToSpare) {
  const auto check = [](const Sample& sample) {
    const Type part = slice(sample.type, 1, sample.type.size() - 2);
    EXPECT_EQ(part.size(), sample.type.size() - 2);
    EXPECT_EQ(part.true_lb(), sample.model.entries()[1].displacement);
  };
  with_type(check, max_nesting_depth - 2);
}

TEST_P(Deepest, MovesInBothRepresentations) {
  with_type([](const Sample& sample) {
    const Bytes data = random_bytes(sample.model.size(), 1);
    Bytes big_endian = data;
    auto next = big_endian.begin();
    for (const Model::Entry& entry : sample.model.entries()) {
      std::reverse(next, next + entry.size());
      next += entry.size();
    }
    for (const Memory memory : memories()) {
      const Held held(sample, 1, Bytes(data.size()), memory);
      const Buffer packed(data, memory);
      unpack(as_bytes(packed), held.view());
      EXPECT_TRUE(same_bytes(held.read(), data));
      pack_external32(held.view(), as_bytes(packed));
      EXPECT_TRUE(same_bytes(packed.read(), big_endian));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Structs, Deepest, ::testing::Values(add_field));
INSTANTIATE_TEST_SUITE_P(EveryConstructor, Deepest, ::testing::Values(wrap_once));

TEST(Depth, DestroyingTakesNextToNoStack) {
  const Type innermost = nested(1);
  Type type = innermost;
  for (int level = 1; level < max_nesting_depth; ++level) type = in_a_row({type, int8});
  on_stated_stack([&] { type = int8; }, 64 << 10);
  EXPECT_EQ(detail::node_of(innermost).references, 1);
}

TEST(Depth, NoConstructorGoesOnToAHundredThousandLevels) {
  on_stated_stack([] {
    for (int kind = 0; kind < 8; ++kind) {
      int levels = 0;
      const auto nest = [&] {
        // An empty model keeps this quick.
        Sample sample{int8, {}};
        for (; levels < 100'000; ++levels) sample = {wrap_once(sample, kind).type, {}};
        return sample.type;
      };
      expect_error(nest, ErrorCode::limit, {"2048 levels"});
      EXPECT_EQ(levels, max_nesting_depth) << kind;
    }
  });
}

}  // namespace
}  // namespace dtpack::test
