// Every basic type and many layouts against the reference, in host and device memory.
#include "dtpack/dtpack.hpp"
#include "external32/reference.hpp"
#include "model/random_types.hpp"
#include "support/expect.hpp"

#if DTPACK_HAS_CUDA
#include "support/cuda.hpp"
#endif

namespace dtpack::test {
namespace {

/// Where an element starts in each of the two packed streams.
struct Edge {
  std::int64_t native = 0;
  std::int64_t external = 0;
};

Edge edge_before(const Model& model, std::int64_t element) {
  Edge edge;
  for (const Model::Entry& entry : std::span(model.entries()).first(element)) {
    edge.native += entry.size();
    edge.external += reference_external_size(entry.basic);
  }
  return edge;
}

bool is_host_only(const Model& model) {
  return std::ranges::any_of(model.entries(), [](const Model::Entry& entry) {
    const bool is_x87 = name(entry.basic).ends_with("long_double") &&
                        std::numeric_limits<long double>::digits == 64;
    return is_x87 || reference_external_size(entry.basic) != entry.size();
  });
}

class External32 : public testing::TestWithParam<Memory> {
 protected:
  void SetUp() override {
    if (GetParam() != Memory::host) DTPACK_SKIP_WITHOUT_GPU();
  }

  /// Packs and unpacks all of it, and then a random window of whole elements.
  void check(const Sample& sample, std::int64_t count) {
    SCOPED_TRACE(sample.type.to_string().substr(0, 500) + " x " + std::to_string(count));
    const Model model = sample.model.repeated(count);
    EXPECT_EQ(external32_size(sample.type, count), edge_before(model, model.elements()).external);
    if (GetParam() != Memory::host && is_host_only(model)) return;
    check_elements(sample, count, 0, model.elements());
    const std::int64_t first = between(0, model.elements());
    check_elements(sample, count, first, between(first, model.elements()));
  }

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution<std::int64_t>(low, high)(random);
  }

  std::mt19937_64 random{32};

 private:
  void check_elements(const Sample& sample, std::int64_t count, std::int64_t first,
                      std::int64_t past) {
    const Model model = sample.model.repeated(count);
    const Block span = sample.model.span(count);
    const Edge begin = edge_before(model, first);
    const Edge end = edge_before(model, past);
    const MoveOptions options{.window = {begin.external, end.external - begin.external}};

    Bytes native = random_bytes(model.size(), random());
    make_representable(model, native);
    const Bytes all = reference_external32(model, native);
    const Bytes external(all.begin() + begin.external, all.begin() + end.external);
    Bytes memory = random_bytes(span.length, random());
    sample.model.unpack(native, memory, count);

    const Buffer source(memory, GetParam(), {.margin = between(0, 3)});
    const Buffer packed(Bytes(external.size()), GetParam(), {.margin = between(0, 3)});
    const View packed_view = bytes(packed.data(), packed.size());
    EXPECT_EQ(pack_external32({source.base(span.offset), sample.type, count}, packed_view, options),
              packed.size());
    EXPECT_TRUE(same_bytes(packed.read(), external));

    memory = random_bytes(span.length, random());
    const Buffer target(memory, GetParam());
    EXPECT_EQ(
        unpack_external32(packed_view, {target.base(span.offset), sample.type, count}, options),
        packed.size());
    sample.model.unpack(std::span(native).first(end.native).subspan(begin.native), memory, count,
                        begin.native);
    EXPECT_TRUE(same_bytes(target.read(), memory));
  }
};

TEST_P(External32, EveryBasicType) {
  for (int number = 0; number <= static_cast<int>(Basic::two_double); ++number) {
    const Sample basic = twin::basic(static_cast<Basic>(number));
    check(basic, 37);
    check(twin::vector(5, 2, -3, basic), 2);
  }
}

TEST_P(External32, RandomTypes) {
  for (int round = 0; round < 400 && !HasFailure(); ++round) {
    check(random_sample(random, {.max_elements = 500, .max_span_bytes = 1 << 16, .disjoint = true}),
          between(0, 3));
  }
}

TEST_P(External32, MoreThanOneChunk) {
  const auto record = [](Basic middle) {
    return twin::structure(
        {1, 2, 3}, {0, 8, 24},
        {twin::basic(Basic::int8), twin::basic(middle), twin::basic(Basic::int16)});
  };
  check(record(Basic::float64), 13'000);
  check(record(Basic::c_long), 40'000);
  check(twin::vector(140'000, 1, 2, twin::basic(Basic::c_long)), 1);
  check(twin::basic(Basic::c_ulong), 140'000);
}

TEST_P(External32, TensorsGoInLogicalOrder) {
  const std::array<std::uint16_t, 6> values{0x0102, 0x0304, 0x0506, 0x0708, 0x090a, 0x0b0c};
  const std::array<std::uint8_t, 12> expected{1, 2, 7, 8, 3, 4, 9, 10, 5, 6, 11, 12};
  const Buffer source(std::as_bytes(std::span(values)), GetParam());
  const Buffer packed(Bytes(12), GetParam());
  pack_external32(tensor(source.data(), uint16, {3, 2}, {1, 3}), bytes(packed.data(), 12));
  EXPECT_TRUE(std::ranges::equal(packed.read(), std::as_bytes(std::span(expected))));
}

INSTANTIATE_TEST_SUITE_P(Host, External32, testing::Values(Memory::host));
INSTANTIATE_TEST_SUITE_P(Device, External32, testing::Values(Memory::device));

TEST(DeviceExternal32, RefusesTypesThatTakeMoreThanASwap) {
  DTPACK_SKIP_WITHOUT_GPU();
  const Bytes before = random_bytes(16, 1);
  const Buffer data(Bytes(16), Memory::device);
  const Buffer packed(before, Memory::device);
  expect_error([&] { return pack_external32({data.data(), long_int}, bytes(packed.data(), 16)); },
               ErrorCode::unsupported, {"pack_external32: long has another size", "host"});
  expect_error([&] { return unpack_external32(bytes(data.data(), 16), {packed.data(), wchar}); },
               ErrorCode::unsupported, {"wchar"});
  EXPECT_TRUE(same_bytes(packed.read(), before));
}

#if DTPACK_HAS_CUDA
TEST(DeviceExternal32, CanBeCapturedAfterAFirstCall) {
  DTPACK_SKIP_WITHOUT_GPU();
  const Sample sample = twin::basic(Basic::double_int);
  const Bytes memory = random_bytes(12, 1);
  const Buffer source(memory, Memory::device);
  const Buffer first(Bytes(12), Memory::device);
  const Buffer replayed(Bytes(12), Memory::device);
  const OwnStream stream;
  const auto pack_into = [&](const Buffer& packed) {
    pack_external32({source.data(), sample.type}, bytes(packed.data(), 12),
                    {.stream = stream.get()});
  };
  pack_into(first);
  const Graph graph(stream.get(), [&] { pack_into(replayed); });
  EXPECT_TRUE(same_bytes(replayed.read(), Bytes(12)));
  graph.launch(stream.get());
  EXPECT_TRUE(same_bytes(replayed.read(), reference_external32(sample.model, memory)));
}
#endif

}  // namespace
}  // namespace dtpack::test
