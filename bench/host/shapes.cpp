#include "bench/host/shapes.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "bench/host/plain_moves.hpp"
#include "dtpack/constructors.hpp"
#include "dtpack/view.hpp"
#include "workloads/catalogue.hpp"

namespace dtpack::bench {
namespace {

using std::int64_t;

/// `count` ascending places, one at random from every `spread`.
std::vector<std::int32_t> scattered(int64_t count, int spread) {
  std::mt19937_64 random(6);
  std::vector<std::int32_t> places(count);
  for (int64_t i = 0; i < count; ++i) {
    places[i] = static_cast<std::int32_t>(i * spread + random() % spread);
  }
  return places;
}

/// `blocks(data, move)` visits the type's blocks in packed order.
template <class Blocks>
LayoutWithLoop with_loop(const Type& type, const Blocks& blocks) {
  const auto loop = [&]<class Move>() {
    return [blocks](std::byte* data, std::byte* packed) __attribute__((flatten)) {
      Move move{packed};
      blocks(data, move);
    };
  };
  return { type, loop.template operator()<Pack>(), loop.template operator()<Unpack>() };
}

/// `length` of each `stride` elements.
template <class T, Index length, Index stride, Index count>
LayoutWithLoop strided(int64_t scale) {
  return with_loop(vector(count * scale, length, stride, *detail::basic_of<T>()),
                   [total = count * scale](std::byte* data, auto& move) {
                     for (Index i = 0, end = total; i < end; ++i)
                       move(as<T>(data) + i * stride, length);
                   });
}

/// A face `depth` cells thick, inside the ghost cells of a grid whose planes are `rows` x
/// `columns`.
template <Index planes, Index rows, Index columns, Index depth>
LayoutWithLoop x_face(int64_t scale) {
  const Index total = planes * scale;
  return with_loop(subarray({total, rows, columns}, {total, rows - 2, depth}, {0, 1, 1}, float64),
                   [total](std::byte* data, auto& move) {
                     for (Index z = 0, end = total; z < end; ++z) {
                       for (Index y = 1; y < rows - 1; ++y)
                         move(as<double>(data) + (z * rows + y) * columns + 1, depth);
                     }
                   });
}

enum class List { sorted, unsorted };

/// One of each `spread` rows of `length` elements.
template <class T, Index length, int spread, Index count, List list>
LayoutWithLoop gather(int64_t scale) {
  std::vector<std::int32_t> rows = scattered(count * scale, spread);
  if (list == List::unsorted) std::ranges::shuffle(rows, std::mt19937_64(7));
  return with_loop(indexed_block(1, rows, contiguous(length, *detail::basic_of<T>())),
                   [rows](std::byte* data, auto& move) {
                     for (const Index row : rows) move(as<T>(data) + row * length, length);
                   });
}

/// Runs and gaps of 1 to `longest` elements.
template <class T, int longest, Index count>
LayoutWithLoop ragged(int64_t scale) {
  std::mt19937_64 random(8);
  const auto some = [&] { return static_cast<std::int32_t>(1 + random() % longest); };
  workloads::Runs runs;
  for (std::int32_t next = 0; std::ssize(runs.starts) < count * scale;) {
    runs.starts.push_back(next);
    runs.lengths.push_back(some());
    next += runs.lengths.back() + some();
  }
  return with_loop(indexed(runs.lengths, runs.starts, *detail::basic_of<T>()),
                   [runs](std::byte* data, auto& move) {
                     const std::int32_t* length = runs.lengths.data();
                     for (const Index start : runs.starts) move(as<T>(data) + start, *length++);
                   });
}

template <class T, Index offset_bytes, Index length>
struct Field {
  static constexpr Index offset = offset_bytes;
  static Type type() { return contiguous(length, *detail::basic_of<T>()); }
  static void visit(std::byte* element, auto& move) { move(as<T>(element + offset), length); }
};

template <Index count, Index extent, class... Fields>
LayoutWithLoop structs(int64_t scale) {
  const std::vector<int64_t> ones(sizeof...(Fields), 1);
  const Type element = structure(ones, {Fields::offset...}, {Fields::type()...});
  return with_loop(contiguous(count * scale, element),
                   [total = count * scale](std::byte* data, auto& move) {
                     for (Index i = 0, end = total; i < end; ++i)
                       (Fields::visit(data + i * extent, move), ...);
                   });
}

/// One of 2x2 ranks' 3x5 blocks of float32.
LayoutWithLoop cyclic(int64_t scale) {
  const Index rows = 60 * scale;
  return with_loop(darray(4, 3, {rows, 250}, {Distribution::cyclic, Distribution::cyclic}, {3, 5},
                          {2, 2}, Order::c, float32),
                   [rows](std::byte* data, auto& move) {
                     for (Index top = 3, end = rows; top < end; top += 6) {
                       for (Index row = top; row < top + 3; ++row) {
                         for (Index left = 5; left < 250; left += 10)
                           move(as<float>(data) + row * 250 + left, 5);
                       }
                     }
                   });
}

/// A matrix of 48 rows, column by column.
LayoutWithLoop by_columns(int64_t scale) {
  const Index columns = 70 * scale;
  return with_loop(permuted(std::array{int64_t{48}, columns}, std::array{1, 0}, float64),
                   [columns](std::byte* data, auto& move) {
                     for (Index column = 0, end = columns; column < end; ++column) {
                       for (Index row = 0; row < 48; ++row)
                         move(as<double>(data) + row * end + column, 1);
                     }
                   });
}

constexpr auto other_shapes = std::to_array<Shape>({
    {"face_x2", x_face<16, 20, 24, 2>},
    {"column_f64", strided<double, 1, 9, 1024>},
    {"cells_20B", strided<float, 5, 13, 1024>},
    {"rows_1000B", strided<double, 125, 200, 32>},
    {"step3_u16", strided<std::uint16_t, 1, 3, 8192>},
    {"rgb_of_rgba", strided<std::uint8_t, 3, 4, 8192>},
    {"reverse_f64", strided<double, 1, -1, 4096>},
    {"gather_f64", gather<double, 1, 8, 1024, List::unsorted>},
    {"gather_48B", gather<double, 6, 4, 384, List::sorted>},
    {"pages_512B", gather<std::uint16_t, 256, 2, 64, List::unsorted>},
    {"structs_40B", structs<1024, 40, Field<double, 0, 2>, Field<std::int32_t, 24, 1>,
                            Field<std::uint16_t, 32, 1>>},
    {"ragged_bytes", ragged<std::uint8_t, 60, 1024>},
    {"ragged_long", ragged<double, 200, 32>},
    {"cyclic_3x5", cyclic},
    {"columns_f64", by_columns},
    {"face_x1", x_face<45, 47, 47, 1>},
    {"rows_136B", strided<double, 17, 40, 128>},
    {"gather_f32", gather<float, 1, 3, 4096, List::unsorted>},
    {"long_fields",
     structs<64, 456, Field<double, 0, 9>, Field<float, 96, 50>, Field<float, 320, 33>>},
    {"touching_fields", structs<128, 176, Field<double, 0, 10>, Field<double, 88, 11>>},
});

}  // namespace

std::span<const Shape> shapes() { return other_shapes; }

LayoutWithLoop Shape::large() const {
  const Type type = cached().type;
  return make(std::min((48 << 20) / type.size(), (192 << 20) / type.true_extent()));
}

Type permuted(std::span<const int64_t> sizes, std::span<const int> order, const Type& element) {
  Type layout = element;
  for (auto dimension = order.rbegin(); dimension != order.rend(); ++dimension) {
    const auto inner = sizes.subspan(*dimension + 1);
    const int64_t stride =
        std::reduce(inner.begin(), inner.end(), element.size(), std::multiplies{});
    layout = hvector(sizes[*dimension], 1, stride, layout);
  }
  return layout;
}

}  // namespace dtpack::bench
