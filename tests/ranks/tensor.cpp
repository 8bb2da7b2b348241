#include "tensor.hpp"

#include <numeric>
#include <random>

#include "model/arithmetic.hpp"
#include "model/model.hpp"
#include "support/expect.hpp"

namespace dtpack::test {

std::int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Tensor::Tensor(Basic type, const Shape& shape, Strides strides, Memory memory, const Bytes& values)
    : type_(type),
      shape_(shape),
      strides_(shape.size()),
      original_(lay_out(strides, values)),
      buffer_(original_, memory) {}

Bytes Tensor::lay_out(Strides strides, const Bytes& values) {
  const Model element(type_);
  std::int64_t span = strides == Strides::transposed ? 2 : 1;
  for (std::size_t step = 0; step < shape_.size(); ++step) {
    const std::size_t d = strides == Strides::transposed ? step : shape_.size() - 1 - step;
    strides_[d] = strides == Strides::reversed ? -span : span;
    if (strides_[d] < 0 && shape_[d] > 0) first_ += (shape_[d] - 1) * span * element.extent();
    span *= std::max<std::int64_t>(shape_[d], 1) + (strides == Strides::padded ? 1 : 0);
  }
  const std::vector<Block> blocks = element.iov();
  for (std::int64_t index = 0; index < count_of(shape_); ++index) {
    std::int64_t position = 0;
    std::int64_t rest = index;
    for (std::size_t d = shape_.size(); d-- > 0; rest /= shape_[d])
      position += rest % shape_[d] * strides_[d];
    for (const Block& block : blocks) {
      const std::int64_t start = first_ + position * element.extent() + block.offset;
      for (std::int64_t byte = 0; byte < block.length; ++byte) offsets_.push_back(start + byte);
    }
  }
  Bytes memory = random_bytes(span * element.extent(), span);
  if (!values.empty()) scatter(values, memory);
  return memory;
}

View Tensor::view() const { return tensor(data(), type_, shape_, strides_); }

Bytes Tensor::gather(const Bytes& memory) const {
  Bytes values;
  for (const std::int64_t offset : offsets_) values.push_back(memory[offset]);
  return values;
}

void Tensor::scatter(const Bytes& values, Bytes& memory) const {
  ASSERT_EQ(values.size(), offsets_.size());
  for (std::size_t i = 0; i < values.size(); ++i) memory[offsets_[i]] = values[i];
}

Bytes Tensor::values() const { return gather(buffer_.read()); }

void Tensor::expect_holds(const Bytes& values) const {
  Bytes memory = buffer_.read();
  const Bytes held = gather(memory);
  if (held != values) {
    EXPECT_TRUE(same_bytes(canonical(type_, held), canonical(type_, values)));
  }
  scatter(gather(original_), memory);
  EXPECT_TRUE(same_bytes(memory, original_)) << "a gap was written";
}

void Tensor::expect_untouched() const { EXPECT_TRUE(same_bytes(buffer_.read(), original_)); }

Bytes reals(Basic type, const std::vector<double>& numbers) {
  if (type == Basic::long_double)
    return bytes_of(std::vector<long double>(numbers.begin(), numbers.end()));
  return converted(Basic::float64, type, bytes_of(numbers));
}

Bytes values_for(Op op, Basic type, std::int64_t count, int seed) {
  std::mt19937_64 random(seed);
  const bool is_complex = type == Basic::complex64 || type == Basic::complex128;
  const bool rounds = is_complex || (is_defined(Op::min, type) && !is_defined(Op::band, type));
  if (!rounds || op == Op::min || op == Op::max) return awkward_values(type, count, random);
  std::vector<double> numbers(is_complex ? 2 * count : count);
  for (double& number : numbers) number = static_cast<double>(1 + random() % 4);
  if (is_complex) type = type == Basic::complex64 ? Basic::float32 : Basic::float64;
  return reals(type, numbers);
}

Bytes part_of(const Bytes& values, const Shape& shape, std::size_t dimension, std::int64_t first,
              std::int64_t length) {
  Bytes part;
  if (values.empty()) return part;
  const std::int64_t rows = count_of({shape.begin(), shape.begin() + static_cast<int>(dimension)});
  const std::int64_t slice_bytes = std::ssize(values) / rows / shape[dimension];
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto start = values.begin() + (row * shape[dimension] + first) * slice_bytes;
    part.insert(part.end(), start, start + length * slice_bytes);
  }
  return part;
}

}  // namespace dtpack::test
