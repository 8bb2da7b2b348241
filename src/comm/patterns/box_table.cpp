#include "comm/patterns/box_table.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/quietly.hpp"
#include "comm/collectives/shards.hpp"
#include "comm/shared_memory/segment.hpp"
#include "comm/unbound_view.hpp"
#include "view/view_access.hpp"

namespace dtpack::detail {
namespace {

// A rank's words are its machine, and then three lists of bytes: its settings, its element types
// and its boxes.

using Word = std::int64_t;

void write_bytes(std::vector<Word>& words, std::span<const std::byte> bytes) {
  words.push_back(std::ssize(bytes));
  const std::size_t start = words.size();
  words.resize(start + divide_up(std::ssize(bytes), sizeof(Word)));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(words.data() + start));
}

class WordReader {
 public:
  explicit WordReader(std::span<const Word> words) : words_(words) {}

  [[nodiscard]] bool is_done() const { return words_.empty(); }
  Word word() { return words(1)[0]; }
  std::span<const Word> words(std::size_t count) {
    return std::exchange(words_, words_.subspan(count)).first(count);
  }
  template <class Item>
  std::span<const Item> list() {
    const Word bytes = word();
    return {reinterpret_cast<const Item*>(words(divide_up(bytes, sizeof(Word))).data()),
            bytes / sizeof(Item)};
  }
  std::string_view text() {
    const std::span<const char> characters = list<char>();
    return {characters.data(), characters.size()};
  }

 private:
  std::span<const Word> words_;
};

}  // namespace

std::int64_t BoxTable::Statement::number_of_type(const View& view) {
  if (view.size() == 0) return -1;
  const Type& type = ViewAccess::element(view);
  const auto found =
      std::ranges::find(types_, &node_of(type), [](const Type& known) { return &node_of(known); });
  if (found != types_.end()) return found - types_.begin();
  elements_.push_back({SignatureHash(unbound_view(type)), type.elements(), type.basic()});
  types_.push_back(type);
  return std::ssize(types_) - 1;
}

void BoxTable::Statement::add(const View& view, std::span<const std::int64_t> origin,
                              std::string_view array, bool is_held, std::size_t index) {
  const auto dimensions = ViewAccess::dimensions(view);
  boxes_.insert(boxes_.end(),
                {is_held ? 1 : 0, view.memory() == Memory::host ? 1 : 0,
                 ViewAccess::selection(view) != nullptr ? 1 : 0, static_cast<Word>(index),
                 number_of_type(view), std::ssize(dimensions)});
  write_bytes(boxes_, std::as_bytes(std::span(array)));
  boxes_.insert(boxes_.end(), origin.begin(), origin.end());
  for (std::size_t d = 0; d < dimensions.size(); ++d) boxes_.push_back(length_of(view, d));
  boxes_.resize(boxes_.size() + dimensions.size());
  const std::span<Word> order = std::span(boxes_).last(dimensions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Word d) {
    const auto [count, stride_bytes] = dimensions[d];
    return std::tuple(count > 1, count > 1 ? -std::abs(stride_bytes) : 0, d);
  });
}

BoxTable::BoxTable(UnevenBootstrap& ranks, std::string_view call,
                   const std::function<void(Statement&)>& state)
    : rank_(ranks.rank()), ranks_(ranks.size()) {
  std::vector<Word> own;
  throw_on_all_ranks(ranks, [&] {
    Statement statement;
    state(statement);
    // Without it, the rank counts as being on a machine of its own.
    own.push_back(rank_);
    quietly([&] { own[0] = static_cast<Word>(machine_id()); });
    write_bytes(own, std::as_bytes(std::span(statement.settings)));
    write_bytes(own, std::as_bytes(std::span(statement.elements_)));
    write_bytes(own, std::as_bytes(std::span(statement.boxes_)));
  });
  starts_ = all_gather_records(ranks, std::ssize(std::as_bytes(std::span(own))));
  const Word bytes = std::reduce(starts_.begin(), starts_.end());
  std::exclusive_scan(starts_.begin(), starts_.end(), starts_.begin(), Word{0});
  throw_on_all_ranks(ranks, [&] { words_.resize(bytes / sizeof(Word)); });
  ranks.all_gather_uneven(std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(words_)),
                          starts_);
  require_same_settings(call);
}

/// With the later ranks' after them.
std::span<const std::int64_t> BoxTable::words_of(int rank) const {
  return std::span(words_).subspan(starts_[rank] / sizeof(Word));
}

void BoxTable::require_same_settings(std::string_view call) const {
  const auto settings_of = [&](int rank) { return WordReader(words_of(rank).subspan(1)).text(); };
  for (int rank = 1; rank < ranks_; ++rank) {
    if (settings_of(rank) == settings_of(0)) continue;
    fail(ErrorCode::mismatch, call, ": rank 0 has ", settings_of(0), ", but rank ", rank, " has ",
         settings_of(rank));
  }
}

std::vector<BoxRecord> BoxTable::boxes() const {
  std::vector<BoxRecord> all;
  for (int rank = 0; rank < ranks_; ++rank) {
    WordReader lists(words_of(rank).subspan(1));
    lists.text();
    const std::span<const ElementType> elements = lists.list<ElementType>();
    for (WordReader box(lists.list<Word>()); !box.is_done();) {
      const bool is_held = box.word() != 0;
      const bool is_pageable = box.word() != 0;
      const bool is_indexed = box.word() != 0;
      const std::size_t index = box.word();
      const Word type = box.word();
      const std::size_t dimensions = box.word();
      all.push_back({rank, is_held, is_pageable, is_indexed, index, box.text(),
                     type < 0 ? nullptr : &elements[type], box.words(dimensions),
                     box.words(dimensions), box.words(dimensions)});
    }
  }
  return all;
}

std::vector<std::int64_t> BoxTable::machines() const {
  std::vector<std::int64_t> all(ranks_);
  for (int rank = 0; rank < ranks_; ++rank) all[rank] = words_of(rank)[0];
  return all;
}

std::string describe_index(std::span<const std::int64_t> index) {
  std::string text = "(";
  for (const std::int64_t& value : index)
    text += (&value != index.data() ? ", " : "") + std::to_string(value);
  return text + ')';
}

}  // namespace dtpack::detail
