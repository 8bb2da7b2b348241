// What the ranks tell one another of their boxes, so that each can plan alone.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "comm/collectives/host_collectives.hpp"
#include "comm/signature_hash.hpp"

namespace dtpack::detail {

/// The type of a box's elements.
struct ElementType {
  SignatureHash signature;
  std::int64_t basic_elements = 0;
  std::optional<Basic> basic;  ///< If they all have one type.
};

/// Any rank's box. It borrows from the table.
struct BoxRecord {
  int rank;
  bool is_held;
  bool is_pageable;
  bool is_indexed;
  std::size_t index;  ///< Among its rank's held boxes, or its wanted ones.
  std::string_view array;
  const ElementType* element;  ///< Null if it is empty.
  std::span<const std::int64_t> origin;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> order;  ///< Its dimensions, from the longest stride down.
};

class BoxTable {
 public:
  /// This rank's part of the table.
  class Statement {
   public:
    /// Says in words what all the ranks must have alike.
    std::string settings;

    /// There is an `origin` for each of the view's dimensions.
    void add(const View& view, std::span<const std::int64_t> origin, std::string_view array,
             bool is_held, std::size_t index);

   private:
    friend BoxTable;
    [[nodiscard]] std::int64_t number_of_type(const View& view);

    std::vector<Type> types_;
    std::vector<ElementType> elements_;
    std::vector<std::int64_t> boxes_;
  };

  /// It is collective. What `state` throws, or settings that differ, throw on all ranks.
  BoxTable(UnevenBootstrap& ranks, std::string_view call,
           const std::function<void(Statement&)>& state);
  BoxTable(const BoxTable&) = delete;
  BoxTable& operator=(const BoxTable&) = delete;

  /// By rank, and then in the order in which they were added.
  [[nodiscard]] std::vector<BoxRecord> boxes() const;
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return ranks_; }
  /// For each rank, a number that those on its machine share.
  [[nodiscard]] std::vector<std::int64_t> machines() const;

 private:
  [[nodiscard]] std::span<const std::int64_t> words_of(int rank) const;
  void require_same_settings(std::string_view call) const;

  int rank_;
  int ranks_;
  std::vector<std::int64_t> words_;
  std::vector<std::int64_t> starts_;  ///< The byte at which each rank's words begin.
};

/// Such as "(0, 512)".
[[nodiscard]] std::string describe_index(std::span<const std::int64_t> index);

}  // namespace dtpack::detail
