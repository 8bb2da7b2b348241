#include "model/random_types.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace dtpack::test {
namespace {

using List = std::vector<std::int64_t>;

constexpr std::array word_types{Basic::int8,  Basic::int16,   Basic::float32,   Basic::int32,
                                Basic::int64, Basic::float64, Basic::complex128};
constexpr std::array c_mpi_types{
    Basic::boolean,  Basic::byte,      Basic::character,  Basic::wchar,     Basic::int8,
    Basic::int16,    Basic::int32,     Basic::int64,      Basic::uint8,     Basic::uint16,
    Basic::uint32,   Basic::uint64,    Basic::c_long,     Basic::c_ulong,   Basic::float32,
    Basic::float64,  Basic::complex64, Basic::complex128, Basic::short_int, Basic::two_int,
    Basic::long_int, Basic::float_int, Basic::double_int};

/// Each shape takes an element and the number of its copies that there is `room` for. Numbers are
/// drawn one per statement, since compilers evaluate arguments in different orders.
class Generator {
 public:
  Generator(const Choose& choose, const RandomOptions& options)
      : choose_(choose), options_(options) {}

  Sample sample() {
    if (one_in(2)) return awkward(between(1, 4), options_.max_elements);
    return shaped(between(1, 3), options_.max_elements);
  }

 private:
  using Shape = Sample (Generator::*)(const Sample& element, std::int64_t room);

  std::int64_t between(std::int64_t low, std::int64_t high) {
    if (high <= low) return low;
    return low + static_cast<std::int64_t>(choose_(high - low + 1));
  }
  bool one_in(std::int64_t n) { return between(1, n) == 1; }
  template <class Choices>
  auto one_of(const Choices& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  List list(std::int64_t count, std::int64_t low, std::int64_t high) {
    List values(count);
    for (std::int64_t& value : values) value = between(low, high);
    return values;
  }
  List permutation(std::int64_t count) {
    List order(count);
    std::iota(order.begin(), order.end(), 0);
    for (std::int64_t i = 1; i < count; ++i) std::swap(order[i], order[between(0, i)]);
    return order;
  }
  std::int64_t few(std::int64_t most) { return one_in(12) ? 0 : between(1, most); }
  std::int64_t many(std::int64_t room, std::int64_t most) {
    return between(std::clamp<std::int64_t>(room, 1, 2), std::min(room, most));
  }
  Order order() { return one_in(2) ? Order::c : Order::fortran; }
  static std::int64_t width(const Sample& sample) { return std::abs(sample.model.extent()); }

  /// Starts for blocks of the given widths that do not overlap, in order or shuffled.
  List scatter(const List& widths, std::int64_t max_gap, std::int64_t gap_unit = 1) {
    List order = permutation(std::ssize(widths));
    if (one_in(2)) std::ranges::sort(order);
    List starts(widths.size());
    std::int64_t next = between(-max_gap, max_gap) * gap_unit;
    for (const std::int64_t block : order) {
      starts[block] = next;
      next += widths[block] + between(0, max_gap) * gap_unit;
    }
    return starts;
  }

  Sample basic() {
    if (options_.only) return twin::basic(*options_.only);
    if (one_in(2)) return twin::basic(one_of(word_types));
    if (options_.mpi_oracle) return twin::basic(one_of(c_mpi_types));
    return twin::basic(static_cast<Basic>(between(0, static_cast<int>(Basic::two_double))));
  }

  Sample pinned(const Sample& sample) const {
    if (!options_.mpi_oracle) return sample;
    return twin::resized(sample, sample.model.lb(), sample.model.extent());
  }

  [[nodiscard]] bool is_allowed(const Model& model) const {
    if (options_.mpi_oracle && (model.size() == 0 || model.extent() < 0)) return false;
    return std::max(model.true_extent(), std::abs(model.extent())) <= options_.max_span_bytes &&
           !(options_.disjoint && model.overlaps());
  }

  /// One of `shapes` around `element`, or just the element if no attempt is allowed.
  template <class Shapes>
  Sample wrap(const Shapes& shapes, const Sample& element, std::int64_t budget) {
    const std::int64_t room =
        std::min(budget / std::max<std::int64_t>(element.model.elements(), 1),
                 options_.max_span_bytes / std::max<std::int64_t>(width(element), 1));
    for (int attempt = 0; attempt < 8 && room > 0; ++attempt) {
      const Sample made = (this->*one_of(shapes))(element, room);
      if (made.model.elements() <= budget && is_allowed(made.model)) return pinned(made);
    }
    return element;
  }

  Sample awkward(std::int64_t depth, std::int64_t budget) {
    static constexpr std::array<Shape, 11> shapes{
        &Generator::short_contiguous, &Generator::short_vector, &Generator::short_vector,
        &Generator::short_list,       &Generator::short_list,   &Generator::short_struct,
        &Generator::short_struct,     &Generator::box,          &Generator::distributed,
        &Generator::rebounded,        &Generator::duplicate};
    return depth == 0 ? basic() : wrap(shapes, awkward(depth - 1, budget), budget);
  }

  Sample shaped(std::int64_t depth, std::int64_t budget) {
    static constexpr std::array<Shape, 11> shapes{
        &Generator::long_blocks, &Generator::small_steps,  &Generator::small_steps,
        &Generator::transposed,  &Generator::gathered,     &Generator::secretly_regular,
        &Generator::ragged,      &Generator::large_struct, &Generator::records,
        &Generator::large_box,   &Generator::short_vector};
    if (depth == 0) return one_in(5) ? awkward(1, budget) : basic();
    const std::int64_t inner_budget = std::max<std::int64_t>(budget / between(3, 30), 2);
    return wrap(shapes, shaped(depth - 1, inner_budget), budget);
  }

  // Small shapes with every oddity.

  Sample short_contiguous(const Sample& element, std::int64_t /*room*/) {
    return twin::contiguous(few(5), element);
  }

  Sample short_vector(const Sample& element, std::int64_t /*room*/) {
    const std::int64_t count = few(5);
    const std::int64_t length = few(3);
    const std::int64_t stride = between(-5, 6);
    if (one_in(2)) return vector(count, length, stride, element);
    const std::int64_t bytes = stride * width(element) + between(-3, 3);
    return twin::hvector(count, length, options_.mpi_oracle && bytes == -1 ? -2 : bytes, element);
  }

  Sample vector(std::int64_t count, std::int64_t length, std::int64_t stride,
                const Sample& element) const {
    const bool trips_mpi = options_.mpi_oracle && stride * element.model.extent() == -1;
    return twin::vector(count, length, trips_mpi ? -2 : stride, element);
  }

  Sample short_list(const Sample& element, std::int64_t /*room*/) {
    const bool equal_lengths = one_in(2);
    const std::int64_t length = few(3);
    const std::int64_t count = few(5);
    const List lengths = equal_lengths ? List(count, length) : list(count, 0, 3);
    List starts = one_in(4) ? list(count, -6, 6) : scatter(lengths, 2);
    if (one_in(2)) {
      return equal_lengths ? twin::indexed_block(length, starts, element)
                           : twin::indexed(lengths, starts, element);
    }
    const std::int64_t unit = width(element) + between(0, 2);
    for (std::int64_t& start : starts) start *= unit;
    return equal_lengths ? twin::hindexed_block(length, starts, element)
                         : twin::hindexed(lengths, starts, element);
  }

  Sample struct_of(const List& lengths, const std::vector<Sample>& members) {
    List widths;
    for (std::size_t i = 0; i < members.size(); ++i) {
      widths.push_back(lengths[i] * std::max(width(members[i]), members[i].model.true_extent()));
    }
    List starts = scatter(widths, 2, one_of(List{0, 1, 4, 8}));
    for (std::size_t i = 0; i < members.size(); ++i) starts[i] -= members[i].model.true_lb();
    if (one_in(8)) starts = list(std::ssize(members), -16, 32);
    return twin::structure(lengths, starts, members);
  }

  Sample short_struct(const Sample& element, std::int64_t /*room*/) {
    std::vector<Sample> members;
    List lengths;
    for (std::int64_t left = few(4); left > 0; --left) {
      members.push_back(one_in(2) ? element : awkward(between(0, 1), 30));
      lengths.push_back(few(3));
    }
    return struct_of(lengths, members);
  }

  Sample box_within(const List& sizes, const Sample& element) {
    List subsizes;
    List starts;
    for (const std::int64_t size : sizes) {
      subsizes.push_back(one_in(4) ? size : few(size));
      starts.push_back(between(0, size - subsizes.back()));
    }
    return twin::subarray(sizes, subsizes, starts, order(), element);
  }

  Sample box(const Sample& element, std::int64_t /*room*/) {
    return box_within(list(between(1, 3), 1, 5), element);
  }

  Sample distributed(const Sample& element, std::int64_t /*room*/) {
    const List sizes = list(between(1, 3), 1, 9);
    std::vector<Distribution> distributions;
    List blocks;
    List grid;
    std::int64_t processes = 1;
    for (const std::int64_t size : sizes) {
      const auto distribution = static_cast<Distribution>(between(0, 2));
      const std::int64_t share = distribution == Distribution::none ? 1 : between(1, 3);
      std::int64_t block = between(1, 3);
      if (distribution == Distribution::block) block += (size - 1) / share;
      const bool trips_mpi =
          options_.mpi_oracle && distribution == Distribution::cyclic && block * share > size;
      distributions.push_back(distribution);
      blocks.push_back(trips_mpi || one_in(3) ? default_block : block);
      grid.push_back(share);
      processes *= share;
    }
    const std::int64_t rank = between(0, processes - 1);
    return twin::darray(processes, rank, sizes, distributions, blocks, grid, order(), element);
  }

  Sample rebounded(const Sample& element, std::int64_t /*room*/) {
    const std::int64_t lb = one_in(2) ? 0 : between(-16, 16);
    const std::int64_t padded = element.model.true_extent() + between(0, 8);
    const std::int64_t tight = between(-8, 8);
    return twin::resized(element, lb, one_of(List{padded, padded, -padded, tight, 0}));
  }

  // NOLINTNEXTLINE(*-convert-member-functions-to-static): every shape has one signature.
  Sample duplicate(const Sample& element, std::int64_t /*room*/) { return twin::dup(element); }

  // Larger shapes, which reach the fast paths.

  Sample long_blocks(const Sample& element, std::int64_t room) {
    const std::int64_t length = many(room, one_in(2) ? 40 : 700);
    const std::int64_t count = between(1, std::min<std::int64_t>(room / length, 100));
    const std::int64_t stride = length + between(0, 16);
    return vector(count, length, one_in(6) ? -stride : stride, element);
  }

  Sample small_steps(const Sample& element, std::int64_t room) {
    const std::int64_t count = many(room, 600);
    return vector(count, 1, one_of(List{2, 2, 3, 4, -1, -1, -2, 7}), element);
  }

  Sample transposed(const Sample& element, std::int64_t room) {
    const std::int64_t rows = many(room / 2, 80);
    const std::int64_t columns = many(room / rows, 80);
    const Sample column = pinned(vector(rows, 1, columns + one_of(List{0, 0, 1, 5}), element));
    return twin::contiguous(columns, twin::resized(column, 0, element.model.extent()));
  }

  Sample gathered(const Sample& element, std::int64_t room) {
    const std::int64_t length = one_in(2) ? 1 : many(room, 20);
    return twin::indexed_block(length, scatter(List(many(room / length, 600), length), 3), element);
  }

  Sample secretly_regular(const Sample& element, std::int64_t room) {
    const std::int64_t length = between(1, 3);
    const std::int64_t columns = many(room / length, 40);
    const std::int64_t rows = between(1, std::min<std::int64_t>(room / length / columns, 12));
    const std::int64_t step = length + between(0, 3);
    const std::int64_t pitch = columns * step + between(0, 5);
    List starts;
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      starts.push_back(i / columns * pitch + i % columns * step);
    }
    if (one_in(4)) ++starts.back();  // Regular but for the very end.
    if (one_in(4)) std::ranges::reverse(starts);
    return twin::indexed(List(starts.size(), length), starts, element);
  }

  Sample ragged(const Sample& element, std::int64_t room) {
    const std::int64_t longest = one_of(List{3, 8, 70});
    const List lengths = list(many(room / (longest / 2 + 1), 600), 0, longest);
    return twin::indexed(lengths, scatter(lengths, 4), element);
  }

  Sample large_struct(const Sample& element, std::int64_t room) {
    const std::int64_t count = between(2, 4);
    const std::int64_t budget = room * element.model.elements() / count;
    std::vector<Sample> members{element};
    while (std::ssize(members) < count) {
      members.push_back(one_in(4) ? members.back() : shaped(1, budget));
    }
    return struct_of(List(count, 1), members);
  }

  Sample records(const Sample& element, std::int64_t room) {
    const Sample record = one_in(3) ? large_struct(element, room / 4) : short_struct(element, room);
    if (!is_allowed(record.model)) return element;
    const std::int64_t budget = room * element.model.elements();
    const std::int64_t fit = budget / std::max<std::int64_t>(record.model.elements(), 1);
    return twin::contiguous(many(fit, 300), pinned(record));
  }

  Sample large_box(const Sample& element, std::int64_t room) {
    List sizes;
    for (std::int64_t left = between(2, 4); left > 0; --left) {
      sizes.push_back(many(room, 24) + 1);
      room /= sizes.back() - 1;
    }
    return box_within(sizes, element);
  }

  const Choose& choose_;
  const RandomOptions& options_;
};

/// Gives a type whose repetitions may collide an extent at which they cannot.
Sample keep_repetitions_apart(Sample sample) {
  constexpr std::int64_t tried = 8;
  const Model& model = sample.model;
  const std::int64_t width = std::abs(model.extent());
  if (width >= model.true_extent()) return sample;
  if (width * tried >= model.true_extent() && !model.overlaps(tried)) return sample;
  return twin::resized(sample, model.true_lb(), model.true_extent());
}

}  // namespace

Sample random_sample(std::mt19937_64& random, const RandomOptions& options) {
  return chosen_sample([&](std::uint64_t bound) { return random() % bound; }, options);
}

Sample chosen_sample(const Choose& choose, const RandomOptions& options) {
  Sample sample = Generator(choose, options).sample();
  return options.disjoint ? keep_repetitions_apart(std::move(sample)) : sample;
}

}  // namespace dtpack::test
