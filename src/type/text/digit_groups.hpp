// A comma separates the numbers of the text form, but people also write "1,000" for one number.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "type/text/lexer.hpp"

namespace dtpack::detail {

/// Follows the numbers of one call, and refuses those that may be parts of one number. It never
/// refuses what dtpack prints, which has no leading zeros and no spaces in a list.
class DigitGroups {
 public:
  /// The next number. `is_named` says that it follows an '='.
  void add(const Token& number, bool is_named = false);

  void open_list() { list_ = {}; }
  /// Refuses a list such as "[1,500, 2,500]", whose spacing says that it has two numbers.
  void close_list();

  /// What to add to the message if the call is refused for any other reason. It may be empty.
  [[nodiscard]] std::string hint() const;

 private:
  struct List {
    bool has_items = false;
    bool pads_with_zeros = false;
    bool is_ungrouped = false;  ///< It has a number or a comma that no grouping explains.
    bool is_spaced = false;
    bool starts_with_group = false;
    std::int64_t groups = 0;
    Token first_group{};
  };

  void note_spacing(std::string_view gap, const Token& number);

  Token previous_{};
  bool was_named_ = false;
  Token group_{};  ///< The numbers up to the previous one that could be one, if any could.
  Token suspect_{};
  List list_;
};

}  // namespace dtpack::detail
