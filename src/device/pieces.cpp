// Writes the general kernel's records, and launches it.
#include "device/pieces.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "device/runtime.hpp"
#include "device/table_cache.hpp"
#include "kernels/launchers.hpp"

namespace dtpack::device {

struct StoredPieces {
  std::optional<TableMemory> memory;
  std::vector<SharedPlan> plans;  ///< Whose tables the records point to.
  std::uint32_t count = 0;
  std::uint32_t pieces_word = 0;
};

namespace {

using detail::Operand;
using detail::Piece;
using detail::PiecesMove;
using kernels::Address;
using kernels::PieceRecord;
using Word = std::uint64_t;

template <class Record>
constexpr std::size_t words_of = sizeof(Record) / sizeof(Word);

constexpr std::size_t job_capacity = kernels::LargePiecesJob::capacity;

kernels::Table borrowed(const detail::Table& table) {
  return {reinterpret_cast<Address>(table.storage().data()), table.is_wide()};
}

std::uint64_t tiles_in(std::int64_t bytes) {
  return detail::divide_up(bytes, kernels::piece_tile_bytes);
}

/// Room enough for a piece's records.
std::size_t words_for(const Piece& piece) {
  const Operand& side = piece.operand;
  return words_of<PieceRecord> + words_of<kernels::SideRecord> +
         side.nest.axes.size() * words_of<kernels::Axis<Word>> +
         (side.nest.leaf.is_block() ? 0 : words_of<kernels::Segments>)+(
             side.selection != nullptr ? words_of<kernels::IndexList> : 0);
}

/// Fills a buffer with records. The pieces' own wait at its far end until their sides are written.
class Writer {
 public:
  explicit Writer(std::span<Word> words) : words_(words) {}

  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(size_); }
  [[nodiscard]] std::span<const Word> written() const { return words_.first(size_); }
  [[nodiscard]] std::uint32_t piece_count() const { return piece_count_; }
  [[nodiscard]] bool has_room_for(const Piece& piece) const {
    return size_ + (piece_count_ + 1) * words_of<PieceRecord> + words_for(piece) <= words_.size();
  }

  template <class Record>
  void add(const Record& record) {
    std::memcpy(&words_[size_], &record, sizeof record);
    size_ += words_of<Record>;
  }

  /// A dense side, which needs no plan.
  void add_dense_side(const Operand& side) {
    add(kernels::SideRecord{side.base + side.nest.offset, {}, 0, 0, false, false, false});
  }

  void add_side(const Operand& side, const DevicePlan& plan) {
    const detail::Nest& nest = side.nest;
    if (nest.is_dense()) return add_dense_side(side);
    add(kernels::SideRecord{side.base + nest.offset, kernels::make_divisor<Word>(nest.leaf.bytes),
                            static_cast<std::uint32_t>(alignment_bits(nest)),
                            static_cast<std::uint8_t>(nest.axes.size()),
                            nest.leaf.segments != nullptr, nest.leaf.runs != nullptr,
                            side.selection != nullptr});
    const std::size_t selected_axis = add_axes(side, plan);
    if (nest.leaf.segments != nullptr) add(plan.translate(*nest.leaf.segments));
    if (nest.leaf.runs != nullptr)
      add(kernels::RunList{plan.runs_address(), nest.leaf.runs->items.size()});
    if (const detail::Selection* selection = side.selection) {
      add(kernels::IndexList{selected_axis, static_cast<Word>(selection->bound),
                             selection->count ? borrowed(*selection->count) : kernels::Table{},
                             reinterpret_cast<Address>(selection->status)});
    }
  }

  void add_piece(const Piece& piece, const DevicePlan& plan) {
    const PieceRecord record{end_.first_tile, static_cast<Word>(piece.bytes_before),
                             static_cast<Word>(piece.elements_before), size(), piece.type};
    std::memcpy(waiting(piece_count_++), &record, sizeof record);
    add_side(piece.operand, plan);
    end_.first_tile += tiles_in(piece.operand.nest.bytes);
    end_.bytes_before = record.bytes_before + piece.operand.nest.bytes;
  }

  /// Appends the list of pieces, and returns where it starts.
  std::uint32_t finish_pieces() {
    constexpr std::size_t words = words_of<PieceRecord>;
    for (std::size_t i = 0; i < piece_count_ / 2; ++i) {
      std::swap_ranges(waiting(i), waiting(i) + words, waiting(piece_count_ - 1 - i));
    }
    const std::uint32_t start = size();
    std::memmove(&words_[size_], waiting(piece_count_ - 1), piece_count_ * sizeof(PieceRecord));
    size_ += piece_count_ * words;
    add(end_);
    return start;
  }

 private:
  [[nodiscard]] Word* waiting(std::size_t piece) const {
    return &words_[words_.size() - (piece + 1) * words_of<PieceRecord>];
  }

  /// Returns which of them goes through run-time indices.
  std::size_t add_axes(const Operand& side, const DevicePlan& plan) {
    std::size_t selected = 0;
    for (std::size_t d = 0; d < side.nest.axes.size(); ++d) {
      const detail::Axis& axis = side.nest.axes[d];
      if (side.selection == nullptr || axis.table != &side.selection->indices) {
        add(plan.translate<Word>(axis));
        continue;
      }
      selected = d;
      add(kernels::Axis<Word>{kernels::make_divisor<Word>(axis.count), axis.table->scale(),
                              borrowed(*axis.table)});
    }
    return selected;
  }

  std::span<Word> words_;
  std::size_t size_ = 0;
  std::uint32_t piece_count_ = 0;
  PieceRecord end_{};
};

/// One launch, as its pieces are added.
class Launch {
 public:
  // NOLINTNEXTLINE(*-member-init): the words are written before they are read
  Launch(const PiecesMove& move, Stream stream) : move_(move), stream_(stream), tables_(stream) {
    header_.operation = move.operation;
    header_.pieces_are_source = move.pieces_are_source;
    header_.other_is_packed = move.other.type == nullptr;
    header_.begin = static_cast<Word>(move.begin);
    header_.end = static_cast<Word>(move.end);
    if (header_.other_is_packed) {
      writer_.add_dense_side(move.other);
    } else {
      writer_.add_side(move.other, tables_.plan_for(*move.other.type));
    }
  }

  [[nodiscard]] bool has_room_for(const Piece& piece) const { return writer_.has_room_for(piece); }

  void add(const Piece& piece) {
    count_tiles(piece);
    writer_.add_piece(piece, tables_.plan_for(*piece.operand.type));
  }

  void run() {
    header_.piece_count = writer_.piece_count();
    header_.pieces_word = writer_.finish_pieces();
    launch();
  }

  /// Passes only the pieces' bases, if they fit.
  [[nodiscard]] bool try_stored(const SharedPieces& stored) {
    if (!stored || writer_.size() + stored->count > job_capacity ||
        stored->memory->device() != current_device())
      return false;
    header_.piece_count = stored->count;
    header_.pieces_word = stored->pieces_word;
    header_.stored_table = stored->memory->address();
    header_.pointers_word = writer_.size();
    move_.pieces.for_each([this](const Piece& piece) {
      count_tiles(piece);
      writer_.add(Address{piece.operand.base});
    });
    tables_.add(stored);
    launch();
    return true;
  }

 private:
  /// Extends the range of tiles by those of `piece` that the window touches.
  void count_tiles(const Piece& piece) {
    const std::int64_t bytes = piece.operand.nest.bytes;
    const std::int64_t begin = move_.begin - piece.bytes_before;
    const std::int64_t end = move_.end - piece.bytes_before;
    if (begin >= 0 && begin < bytes)
      header_.first_tile = tiles_ + begin / kernels::piece_tile_bytes;
    if (end > 0) header_.end_tile = tiles_ + tiles_in(std::min(end, bytes));
    tiles_ += tiles_in(bytes);
  }

  void launch() const {
    tables_.launched(kernels::launch_pieces(header_, writer_.written(), stream_.handle()));
  }

  const PiecesMove& move_;
  Stream stream_;
  LaunchTables tables_;
  kernels::PiecesHeader header_{};
  std::uint64_t tiles_ = 0;
  std::array<Word, job_capacity> words_;
  Writer writer_{words_};
};

}  // namespace

SharedPieces store_pieces(const detail::PieceList& pieces) {
  std::size_t capacity = words_of<PieceRecord>;
  pieces.for_each([&](const Piece& piece) { capacity += words_for(piece); });
  std::vector<Word> words(capacity);
  Writer writer(words);
  auto stored = std::make_shared<StoredPieces>();
  pieces.for_each([&](Piece piece) {
    piece.operand.base = 0;
    stored->plans.push_back(uploaded_plan(*piece.operand.type));
    writer.add_piece(piece, *stored->plans.back());
  });
  stored->count = writer.piece_count();
  stored->pieces_word = writer.finish_pieces();
  stored->memory.emplace(writer.written().size_bytes()).fill(std::as_bytes(writer.written()));
  return stored;
}

void enqueue(const PiecesMove& move, const SharedPieces& stored, Stream stream) {
  struct {
    const PiecesMove& move;
    Stream stream;
    std::optional<Launch> launch;

    void operator()(const Piece& piece) {
      const std::int64_t bytes = piece.operand.nest.bytes;
      if (bytes == 0 || piece.bytes_before >= move.end || piece.bytes_before + bytes <= move.begin)
        return;
      if (!launch->has_room_for(piece)) {
        launch->run();
        launch.emplace(move, stream);
      }
      launch->add(piece);
    }
  } add{move, stream, std::optional<Launch>(std::in_place, move, stream)};
  if (add.launch->try_stored(stored)) return;
  move.pieces.for_each(std::ref(add));
  add.launch->run();
}

}  // namespace dtpack::device
