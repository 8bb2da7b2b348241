// Many threads at once, from a type's first use. Each must get what one thread gets alone, and
// ThreadSanitizer must find no race.
#include <gtest/gtest.h>

#include <algorithm>
#include <barrier>
#include <functional>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "dtpack/dtpack.hpp"
#include "support/buffer.hpp"
#include "support/memories.hpp"

namespace dtpack::test {
namespace {

constexpr int thread_count = 8;

/// It has every kind of table, and a part that it shares.
Type make_type() {
  const Type ragged = indexed({1, 2, 5}, {0, 9, 20}, int32);
  const Type gathered = indexed_block(1, {7, 0, 3}, vector(50, 1, 2, int32));
  return structure({1, 2, 1, 1}, {0, 4000, 5000, 8000},
                   {gathered, ragged, vector(200, 1, 3, int32), ragged});
}

/// Does one thing with a type, and gives the outcome as text.
using Use = std::function<std::string(const Type&)>;

/// The outcome of a move between the type and a dense array is all the bytes of both.
Use moving(void (*move)(const View& layout, const View& dense)) {
  return [move](const Type& type) {
    std::string outcome;
    for (const Memory memory : memories()) {
      const Buffer layout(random_bytes(type.true_extent(), 1), memory);
      const Buffer dense(random_bytes(type.size(), 2), memory);
      move(View(layout.data(), type), View(dense.data(), int32, type.elements()));
      for (const Bytes& bytes : {layout.read(), dense.read()}) {
        outcome.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      }
    }
    return outcome;
  };
}

const std::vector<Use> uses{
    [](const Type& type) { return Type::parse(type.to_string()).to_string(); },
    [](const Type& type) { return explain(type).to_string(); },
    [](const Type& type) { return std::to_string(Signature(type).hash()); },
    [](const Type& type) {
      return match(structure({1, 1}, {0, -8}, {type, short_int}), type).to_string();
    },
    [](const Type& type) { return Typemap(type, 2).to_string(); },
    [](const Type& type) { return std::to_string(Iov(type).position_of(100)); },
    [](const Type& type) { return slice(type, 5, 700).to_string(); },
    moving([](const View& layout, const View& dense) { pack(layout, dense); }),
    moving([](const View& layout, const View& dense) { unpack(dense, layout, {.checked = true}); }),
    moving([](const View& layout, const View& dense) { accumulate(dense, layout, Op::sum); }),
    moving([](const View& layout, const View& dense) { pack_external32(layout, dense); }),
    moving([](const View& layout, const View& dense) { pack(Batch({layout}), dense); }),
};

/// Runs `work(i)` on each thread i, all from the same moment.
template <class Work>
void at_once(const Work& work) {
  std::barrier start(thread_count);
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (int i = 0; i < thread_count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(i));
    });
  }
}

/// With a `step` of 0 the threads all start with the same use, and otherwise with different ones.
void share_from_first_use(std::size_t first, std::size_t step) {
  const auto use_of = [&](int thread) { return uses[(first + thread * step) % uses.size()]; };
  std::vector<Type> handles(thread_count, make_type());
  std::vector<std::string> outcomes(thread_count);
  at_once([&](int i) {
    // Whichever thread ends last destroys the type.
    const Type type = std::move(handles[i]);
    outcomes[i] = use_of(i)(type);
  });
  for (int i = 0; i < thread_count; ++i) {
    EXPECT_TRUE(outcomes[i] == use_of(i)(make_type())) << "thread " << i << " from use " << first;
  }
}

TEST(Threads, ShareATypeFromItsFirstUse) {
  for (std::size_t first = 0; first < uses.size(); ++first) {
    share_from_first_use(first, 0);
    share_from_first_use(first, 1);
  }
}

TEST(Threads, MoveTensorsOfTheirOwn) {
  constexpr std::int64_t n = 64;
  at_once([](int thread) {
    std::vector<float> matrix(n * n);
    for (std::size_t i = 0; i < matrix.size(); ++i) matrix[i] = static_cast<float>(i + thread);
    std::vector<double> transposed(n * n);
    const View columns = tensor(matrix.data(), float32, {n, n}, {1, n});
    pack(columns, transposed, {.wire_type = float64});
    release_cached_memory();
    accumulate(transposed, matrix, Op::sum, {.convert = true});
    for (std::int64_t i = 0; i < n * n; ++i) {
      const std::int64_t mirrored = i % n * n + i / n;
      ASSERT_EQ(matrix[i], static_cast<float>(i + mirrored + 2 * thread));
    }
  });
}

/// No gap is read and written back, though every one belongs to another thread.
TEST(Threads, UnpackIntoOneAnothersGaps) {
  constexpr std::int64_t rows = 300;
  for (const std::int64_t width : {1, 3, 4, 16, 40}) {
    const Type column = vector(rows, width, width * thread_count, uint8);
    std::vector<std::uint8_t> matrix(rows * width * thread_count);
    at_once([&](int thread) {
      const std::vector<std::uint8_t> packed(rows * width, static_cast<std::uint8_t>(thread));
      unpack(packed, View(&matrix[thread * width], column));
      unpack(packed, View(&matrix[thread * width], column), {.op = Op::sum});
    });
    for (std::int64_t i = 0; i < std::ssize(matrix); ++i) {
      ASSERT_EQ(matrix[i], 2 * (i / width % thread_count)) << "width " << width;
    }
  }
}

TEST(Threads, SplitOneMoveWithoutSharingAByte) {
  struct Team : Executor {
    void run(int parts, const std::function<void(int)>& part) override {
      most_parts = std::max(most_parts, parts);
      at_once([&](int thread) {
        if (thread < parts) part(thread);
      });
    }
    int most_parts = 0;
  } team;
  const MoveOptions split{.threads = 3, .executor = &team};
  constexpr std::int64_t rows = 301;
  constexpr std::int64_t columns = 353;
  std::vector<std::int32_t> packed(rows * columns);
  std::iota(packed.begin(), packed.end(), 0);
  std::vector<std::int32_t> matrix(packed.size());
  const View transposed = tensor(matrix.data(), int32, {columns, rows}, {1, columns});
  unpack(packed, transposed, split);
  dtpack::accumulate(packed, transposed, Op::sum, split);
  pack(transposed, packed, split);
  EXPECT_EQ(team.most_parts, 3);
  for (std::int64_t i = 0; i < rows * columns; ++i) ASSERT_EQ(packed[i], 2 * i);
}

TEST(Threads, AccumulateAtomicallyIntoOneTarget) {
  std::vector<std::int32_t> target(600);
  const std::vector<std::int32_t> ones(300, 1);
  const View view(target.data(), vector(300, 1, 2, int32));
  at_once([&](int /*thread*/) { accumulate(ones, view, Op::sum, {.atomic = true}); });
  for (std::size_t i = 0; i < target.size(); ++i)
    ASSERT_EQ(target[i], i % 2 == 0 ? thread_count : 0);
}

}  // namespace
}  // namespace dtpack::test
