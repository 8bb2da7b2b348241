// Moves between two layouts, with ops, conversions and run-time indices. Where the source is not
// already packed as the destination wants it, it passes through a buffer in the first-level cache.
#include <algorithm>
#include <array>

#include "host/combiner.hpp"
#include "host/direct_copy.hpp"
#include "host/element_access.hpp"
#include "host/iterations.hpp"
#include "host/transfer.hpp"
#include "host/transposed_rows.hpp"
#include "plan/blocks.hpp"

namespace dtpack::host {
namespace {

using detail::Direction;
using detail::Operand;

/// One side of a move, from one of its elements on. In a plain move an element is a byte.
struct Cursor {
  const Operand& operand;
  Basic type;
  std::int64_t element_bytes;
  std::int64_t position;  ///< In packed bytes.

  [[nodiscard]] Cursor after(std::int64_t elements) const {
    return {operand, type, element_bytes, position + elements * element_bytes};
  }
  [[nodiscard]] bool is_dense() const { return operand.nest.is_dense(); }
  [[nodiscard]] std::byte* at(std::int64_t offset) const {
    return reinterpret_cast<std::byte*>(operand.base + offset);  // NOLINT(*-no-int-to-ptr)
  }
  [[nodiscard]] std::byte* dense_data() const { return at(operand.nest.offset + position); }

  [[nodiscard]] detail::Transfer transfer(Direction direction, std::byte* packed,
                                          std::int64_t count) const {
    return {direction, operand.nest, at(operand.nest.offset),
            packed,    position,     position + count * element_bytes};
  }
};

/// The elements of one run-time index, at one position of the axes outside them.
std::int64_t slice_elements(const Cursor& cursor) {
  detail::Nest rows = cursor.operand.nest;
  while (rows.axes[0].table != &cursor.operand.selection->indices) rows = rows.inner();
  return rows.inner().bytes / cursor.element_bytes;
}

/// Calls `visit(first, count, is_padding)` for each stretch of the next `count` elements whose
/// index is in use.
template <class Visit>
void for_each_in_use(const Cursor& cursor, std::int64_t count, const Visit& visit) {
  const detail::Selection* selection = cursor.operand.selection;
  if (selection == nullptr) return visit(0, count, false);
  const detail::Table& indices = selection->indices;
  const std::int64_t in_use = selection->count ? selection->count->entry(0) : indices.size();
  if (in_use == indices.size() && !selection->skip) return visit(0, count, false);
  const auto is_padding = [&](std::int64_t slot) { return indices.entry(slot) == selection->skip; };
  const std::int64_t slice = slice_elements(cursor);
  const std::int64_t period = slice * indices.size();
  const std::int64_t begin = cursor.position / cursor.element_bytes;
  for (std::int64_t start = begin / period * period - begin; start < count; start += period) {
    const std::int64_t last = std::min(in_use, detail::divide_up(count - start, slice));
    for (std::int64_t slot = std::max<std::int64_t>(-start, 0) / slice; slot < last;) {
      const std::int64_t first = std::max<std::int64_t>(start + slot * slice, 0);
      const bool pads = is_padding(slot);
      slot = selection->skip ? slot + 1 : last;
      while (slot < last && is_padding(slot) == pads) ++slot;
      visit(first, std::min(start + slot * slice, count) - first, pads);
    }
  }
}

bool goes_one_by_one(const arithmetic::Operation& operation) {
  return operation.atomic || operation.op == Op::minloc || operation.op == Op::maxloc;
}

class Mover {
 public:
  Mover(arithmetic::Operation operation, const detail::Weights& weights, Basic from, Basic to)
      : overwrites_(operation.op == Op::replace && !operation.atomic), weights_(weights) {
    if (weights.first != 0) scale_ = scale_kernel(to);
    if (from != to) convert_ = convert_kernel(from, to);
    if (goes_one_by_one(operation)) {
      element_ = element_kernel(to, operation.op);
    } else if (!overwrites_) {
      combiner_ = combiner_for(to, operation.op);
    }
  }

  void move(const Cursor& from, const Cursor& to, std::int64_t count) const {
    if (convert_ == nullptr && scale_ == nullptr) {
      if (from.is_dense()) return deliver(from.dense_data(), to, count);
      if (overwrites_ && to.is_dense())
        return run(from.transfer(Direction::pack, to.dense_data(), count));
      if (element_ == nullptr && try_directly(from, to, count)) return;
    }
    const std::int64_t chunk = bounce_buffer_bytes / std::max(from.element_bytes, to.element_bytes);
    const std::optional<TransposedRows> rows =
        count > chunk && to.operand.selection == nullptr
            ? TransposedRows::of(from.operand.nest, chunk * from.element_bytes)
            : std::nullopt;
    for (std::int64_t done = 0; done < count;) {
      std::int64_t length = std::min(chunk, count - done);
      if (rows) {
        const Cursor next = from.after(done);
        const std::int64_t band = rows->band_at(next.position, (count - done) * next.element_bytes);
        if (band > 1) {
          done += bounce_band(*rows, band, next, to.after(done));
          continue;
        }
        length = std::min(length, rows->left_in_row(next.position) / next.element_bytes);
      }
      bounce(from.after(done), to.after(done), length);
      done += length;
    }
  }

  /// Moves zeros, which is what a padding slot reads as.
  void clear(const Cursor& to, std::int64_t count) const {
    static constexpr std::array<std::byte, 4096> zeros{};
    const std::int64_t chunk = std::ssize(zeros) / to.element_bytes;
    for (std::int64_t done = 0; done < count; done += chunk)
      deliver(const_cast<std::byte*>(zeros.data()), to.after(done), std::min(chunk, count - done));
  }

 private:
  [[nodiscard]] bool try_directly(const Cursor& from, const Cursor& to, std::int64_t count) const {
    const Iterations source(from.operand.nest, from.position, count * from.element_bytes);
    const Iterations target(to.operand.nest, to.position, count * to.element_bytes);
    return source.nest() && target.nest() &&
           try_direct_copy(*source.nest(), from.at(source.nest()->offset), *target.nest(),
                           to.at(target.nest()->offset), overwrites_ ? nullptr : &combiner_);
  }

  void bounce(const Cursor& from, const Cursor& to, std::int64_t count) const {
    if (from.is_dense()) return pass_on(from.dense_data(), to, count);
    // NOLINTNEXTLINE(*-member-init): written before it is read
    alignas(cache_line_bytes) std::array<std::byte, bounce_buffer_bytes> gathered;
    run(from.transfer(Direction::pack, gathered.data(), count));
    pass_on(gathered.data(), to, count);
  }

  /// The same for `band` whole rows, a tile at a time. It returns their number of elements.
  [[nodiscard]] std::int64_t bounce_band(const TransposedRows& rows, std::int64_t band,
                                         const Cursor& from, const Cursor& to) const {
    // NOLINTNEXTLINE(*-member-init): written before it is read
    alignas(cache_line_bytes) std::array<std::byte, bounce_buffer_bytes> gathered;
    const std::int64_t size = from.element_bytes;
    rows.for_each_tile(from.position, band, [&](const detail::Nest& tile, std::int64_t start) {
      run({Direction::pack, tile, from.at(tile.offset), gathered.data(), 0, tile.bytes});
      const std::int64_t part = tile.bytes / band;
      for (std::int64_t row = 0; row < band; ++row) {
        pass_on(gathered.data() + row * part, to.after((row * rows.row_bytes() + start) / size),
                part / size);
      }
    });
    return band * rows.row_bytes() / size;
  }

  /// Converts, scales and delivers packed elements that fit a bounce buffer.
  void pass_on(std::byte* packed, const Cursor& to, std::int64_t count) const {
    // NOLINTNEXTLINE(*-member-init): written before it is read
    alignas(cache_line_bytes) std::array<std::byte, bounce_buffer_bytes> converted;
    if (convert_ != nullptr) {
      if (overwrites_ && to.is_dense()) return convert_(to.dense_data(), packed, count);
      convert_(converted.data(), packed, count);
      packed = converted.data();
    }
    if (scale_ != nullptr) {
      scale(converted.data(), packed, to, count);
      packed = converted.data();
    }
    deliver(packed, to, count);
  }

  /// Multiplies the elements that are on their way to `to` by the weights of their indices.
  void scale(std::byte* scaled, const std::byte* packed, const Cursor& to,
             std::int64_t count) const {
    const std::int64_t slice = slice_elements(to);
    const std::int64_t slots = to.operand.selection->indices.size();
    const std::int64_t begin = to.position / to.element_bytes;
    std::int64_t slot = begin / slice % slots;
    for (std::int64_t done = 0, left = slice - begin % slice; done < count; left = slice) {
      const std::int64_t length = std::min(left, count - done);
      const std::int64_t at = done * to.element_bytes;
      scale_(scaled + at, packed + at, length, weight(slot));
      done += length;
      if (++slot == slots) slot = 0;
    }
  }

  [[nodiscard]] double weight(std::int64_t slot) const {
    const auto* place = reinterpret_cast<std::byte*>(weights_.first + slot * weights_.stride_bytes);
    double value = 0;
    arithmetic::visit_convertible(weights_.type,
                                  [&]<class T>(arithmetic::Element<T, arithmetic::Group::real>) {
                                    value = arithmetic::convert<double>(load_element<T>(place));
                                  });
    return value;
  }

  void deliver(std::byte* packed, const Cursor& to, std::int64_t count) const {
    const detail::Transfer transfer = to.transfer(Direction::unpack, packed, count);
    if (overwrites_) return run(transfer);
    if (element_ == nullptr) return combine(transfer, combiner_);
    // A pair may lie in two blocks, so each element is found by its first byte.
    std::int64_t next = 0;
    std::int64_t done = 0;
    for_each_block(transfer.nest, transfer.begin, transfer.end,
                   [&](std::int64_t offset, std::int64_t length) {
                     for (; next < done + length; next += to.element_bytes)
                       element_(to.at(offset + next - done), packed + next);
                     done += length;
                     return true;
                   });
  }

  bool overwrites_;
  detail::Weights weights_;
  ScaleKernel scale_ = nullptr;
  DenseKernel convert_ = nullptr;
  ElementKernel element_ = nullptr;
  Combiner combiner_;
};

void move_item(const detail::ItemMove& move, const detail::MoveItem& item) {
  const std::int64_t begin = std::max<std::int64_t>(move.begin - item.bytes_before, 0);
  const std::int64_t end = std::min(move.end - item.bytes_before, item.operand.nest.bytes);
  if (begin >= end) return;
  const arithmetic::Operation& operation = move.operation;
  const Basic other_type = operation.converts ? operation.other_type : item.type;
  const auto size_of = [&](Basic type) { return operation.is_plain() ? 1 : Type(type).size(); };
  const Cursor own{item.operand, item.type, size_of(item.type), begin};
  const std::int64_t other_position =
      operation.converts ? (item.elements_before + begin / own.element_bytes) * size_of(other_type)
                         : item.bytes_before + begin;
  const Cursor other{move.other, other_type, size_of(other_type), other_position};

  const Cursor& from = move.items_are_source ? own : other;
  const Cursor& to = move.items_are_source ? other : own;
  const Mover mover(operation, move.weights, from.type, to.type);
  const auto move_stretch = [&](std::int64_t start, std::int64_t length, bool reads_zeros) {
    if (reads_zeros && operation.op != Op::replace) return;
    for_each_in_use(to.after(start), length,
                    [&](std::int64_t first, std::int64_t count, bool pads) {
                      if (pads) return;
                      if (reads_zeros) return mover.clear(to.after(start + first), count);
                      mover.move(from.after(start + first), to.after(start + first), count);
                    });
  };
  for_each_in_use(from, (end - begin) / own.element_bytes, move_stretch);
}

}  // namespace

bool try_run(const detail::Transfer& transfer, const arithmetic::Operation& operation, Basic type) {
  if (operation.converts || goes_one_by_one(operation)) return false;
  if (operation.is_plain()) {
    run(transfer);
  } else {
    combine(transfer, combiner_for(type, operation.op));
  }
  return true;
}

void run(const detail::ItemMove& move) {
  move.items.for_each([&move](const detail::MoveItem& item) { move_item(move, item); });
}

}  // namespace dtpack::host
