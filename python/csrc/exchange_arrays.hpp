// The arrays of an Exchange as Python names them, kept so that each run can borrow them anew.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "dtpack/patterns.hpp"
#include "python/csrc/call_arguments.hpp"

namespace dtpack::python {

/// An integer, or a sequence or array of them. Flags count only if `takes_flags`.
[[nodiscard]] std::optional<std::vector<std::int64_t>> to_integers(nb::handle value,
                                                                   bool takes_flags = false);

/// The arrays of one argument, in a flat list that the caller's later changes do not reach.
class ArrayList {
 public:
  ArrayList() = default;
  /// `arrays` is one array, a list of them, or a dict of names to either. The names are sorted, so
  /// that each rank may have them in an order of its own.
  [[nodiscard]] static ArrayList of_arrays(const CallArguments& call, const char* argument,
                                           nb::handle arrays);
  /// `boxes` is `(array, origin)`, a list of them, a dict of names to either, or None.
  [[nodiscard]] static ArrayList of_boxes(const CallArguments& call, const char* argument,
                                          nb::handle boxes);

  /// For choosing a stream.
  [[nodiscard]] nb::handle objects() const { return objects_; }
  [[nodiscard]] std::vector<View> borrow(CallArguments& call, BorrowMode access) const;
  /// Borrows arrays that take the places of these. `others` has the form that these were given in,
  /// where the origins are optional.
  [[nodiscard]] std::vector<View> borrow_others(CallArguments& call, const char* argument,
                                                nb::handle others, BorrowMode access) const;

  /// Each array's key, in their order, if they came in a dict.
  [[nodiscard]] std::string keys() const;

  /// Notes what later borrowings are compared with.
  void note(Views views) { noted_.assign(views.begin(), views.end()); }
  /// Refuses views that are not where the noted ones were.
  void require_noted_addresses(const CallArguments& call, Views views) const;
  /// The boxes of what `borrow` has given.
  [[nodiscard]] std::vector<Box> boxes(Views views) const;

 private:
  struct Item {
    nb::object array;
    nb::object key;  ///< In the caller's dict, if there is one.
    std::int64_t position = -1;
    std::optional<std::vector<std::int64_t>> origin{};

    [[nodiscard]] ArgumentName name(const char* argument) const {
      return {argument, position, key};
    }
  };
  /// The items of one global array, which are consecutive.
  struct Range {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  /// Gives the name of `key` to the items from `first` on.
  void name_items(const CallArguments& call, nb::handle key, std::size_t first);
  static void read_boxes(const CallArguments& call, const char* argument, nb::handle key,
                         nb::handle boxes, bool may_be_pair, std::vector<Item>& items);
  [[nodiscard]] std::vector<Item> match(const CallArguments& call, const char* argument,
                                        nb::handle others) const;

  const char* argument_ = "";
  std::vector<Item> items_;
  std::unordered_map<std::string, Range> by_name_;
  nb::list objects_;
  std::vector<View> noted_;
};

struct ExchangeViews {
  std::vector<View> sources;
  std::vector<View> destinations;
};

/// What an Exchange was set up with. A halo's fields are destinations, in either direction.
enum class ExchangeForm : std::uint8_t { regions, boxes, fields };

/// Both sides of an Exchange.
struct ExchangeArrays {
  ExchangeForm form = ExchangeForm::regions;
  ArrayList sources{};
  ArrayList destinations{};
  /// Whether the sides have changed places since the first set-up.
  bool is_reversed = false;

  [[nodiscard]] ExchangeArrays reversed() const;
  /// It borrows in the same order after `reversed`, so that the arrays can be compared.
  [[nodiscard]] ExchangeViews borrow(CallArguments& call) const;
};

}  // namespace dtpack::python
