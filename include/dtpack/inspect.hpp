// What is inside a type: its typemap, signature and IOV. Nothing here unrolls a regular type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <iterator>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dtpack/type.hpp"

namespace dtpack {

/// The (basic type, displacement) entries of `count` repetitions of a type, computed on demand.
/// A value-index pair is two entries. Iterators are valid for as long as the Typemap is.
class Typemap {
 public:
  struct Entry {
    Basic basic;
    std::int64_t displacement;  ///< In bytes.

    bool operator==(const Entry&) const = default;
  };

  class Iterator {
   public:
    using value_type = Entry;
    using difference_type = std::ptrdiff_t;
    using iterator_concept = std::forward_iterator_tag;

    Iterator() = default;
    Entry operator*() const { return (*typemap_)[index_]; }
    Iterator& operator++() { return *this = {typemap_, index_ + 1}; }
    Iterator operator++(int) { return std::exchange(*this, {typemap_, index_ + 1}); }
    bool operator==(const Iterator&) const = default;

   private:
    friend Typemap;
    Iterator(const Typemap* typemap, std::int64_t index) : typemap_(typemap), index_(index) {}

    const Typemap* typemap_ = nullptr;
    std::int64_t index_ = 0;
  };

  explicit Typemap(const Type& type, std::int64_t count = 1);

  [[nodiscard]] std::int64_t size() const noexcept { return type_.elements(); }
  /// @throws Error if there is no such entry.
  [[nodiscard]] Entry operator[](std::int64_t index) const;
  [[nodiscard]] Iterator begin() const { return {this, 0}; }
  [[nodiscard]] Iterator end() const { return {this, size()}; }

  /// The bounds, then a line for each of at most `max_entries` entries. To stay within that, it
  /// leaves out the middle of long runs of one basic type.
  [[nodiscard]] std::string to_string(std::int64_t max_entries = 32) const;

 private:
  Type type_;
};

/// The basic types of `count` repetitions of a type, without their displacements. It is a range of
/// the longest runs of one basic type. Iterators are valid for as long as the Signature is.
class Signature {
 public:
  struct Run {
    Basic basic;
    std::int64_t count;

    bool operator==(const Run&) const = default;
  };

  class Iterator {
   public:
    using value_type = Run;
    using difference_type = std::ptrdiff_t;
    using iterator_concept = std::forward_iterator_tag;

    Iterator() = default;
    Run operator*() const { return signature_->run_from(element_); }
    Iterator& operator++() { return *this = {signature_, element_ + (**this).count}; }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    bool operator==(const Iterator&) const = default;

   private:
    friend Signature;
    Iterator(const Signature* signature, std::int64_t element)
        : signature_(signature), element_(element) {}

    const Signature* signature_ = nullptr;
    std::int64_t element_ = 0;
  };

  explicit Signature(Type type, std::int64_t count = 1);

  [[nodiscard]] std::int64_t elements() const noexcept { return count_ * type_.elements(); }
  [[nodiscard]] Iterator begin() const { return {this, 0}; }
  [[nodiscard]] Iterator end() const { return {this, elements()}; }

  /// The same for signatures that match as equal, in every process and every version of dtpack.
  [[nodiscard]] std::uint64_t hash() const;
  /// Such as "int8, (int32, float64 x 2) x 1000", cut short after `max_runs` runs.
  [[nodiscard]] std::string to_string(std::int64_t max_runs = 32) const;

 private:
  [[nodiscard]] Run run_from(std::int64_t element) const;

  Type type_;
  std::int64_t count_;
};

/// The number of whole basic elements in the first `bytes` packed bytes of `type`, which is
/// repeated as often as it takes.
[[nodiscard]] std::int64_t elements_in(const Type& type, std::int64_t bytes);

/// Where the signatures of a send and a receive part ways.
struct Match {
  /// How many elements agree, which is also the index of the first that does not.
  std::int64_t common_elements = 0;
  /// Each side's element at that index; empty if the side ends there.
  std::optional<Basic> sent{};
  std::optional<Basic> received{};

  /// Whether what is sent equals what is received, or is a prefix of it.
  [[nodiscard]] bool fits() const noexcept { return !sent; }
  [[nodiscard]] bool equal() const noexcept { return !sent && !received; }
  /// The outcome as a sentence.
  [[nodiscard]] std::string to_string() const;

  bool operator==(const Match&) const = default;
};

/// Compares signatures: `long` matches `int64`, and a pair its two members.
/// If each side has one basic type, it takes constant time and allocates nothing.
[[nodiscard]] Match match(const Type& sent, std::int64_t sent_count, const Type& received,
                          std::int64_t received_count);
[[nodiscard]] Match match(const Type& sent, const Type& received);

/// The contiguous blocks of `count` repetitions of a type, in typemap order. A block is merged into
/// the one before it if that ends exactly where it starts.
class Iov {
 public:
  struct Entry {
    std::int64_t offset;  ///< In bytes, from the buffer's address.
    std::int64_t length;

    bool operator==(const Entry&) const = default;
  };

  explicit Iov(Type type, std::int64_t count = 1);

  /// The number of entries.
  [[nodiscard]] std::int64_t size() const;
  /// At most `limit` entries, from entry `first` on.
  [[nodiscard]] std::vector<Entry> entries(
      std::int64_t first = 0, std::int64_t limit = std::numeric_limits<std::int64_t>::max()) const;

  /// The packed byte at which an entry starts; for `size()`, the packed size.
  [[nodiscard]] std::int64_t position_of(std::int64_t entry) const;
  /// Fills `out` with the entries from the packed byte `position` on, which may lie inside one, and
  /// advances `position` past them. @returns the part of `out` that was filled; empty at the end.
  std::span<Entry> read(std::int64_t& position, std::span<Entry> out) const;

 private:
  Type type_;
  std::int64_t count_;
};

/// The type whose data is `entries`, in that order, each a whole number of `element`s.
[[nodiscard]] Type from_iov(std::span<const Iov::Entry> entries, Basic element = Basic::byte);

/// The type of `length` packed bytes of `type` from `offset` on, at their own displacements and
/// with the bounds of `type`. What it holds of a split element is of type `byte`.
[[nodiscard]] Type slice(const Type& type, std::int64_t offset, std::int64_t length);

std::ostream& operator<<(std::ostream& out, const Typemap& typemap);
std::ostream& operator<<(std::ostream& out, const Signature& signature);
std::ostream& operator<<(std::ostream& out, const Match& match);

}  // namespace dtpack
