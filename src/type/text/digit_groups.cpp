#include "type/text/digit_groups.hpp"

#include <algorithm>
#include <memory>
#include <utility>

namespace dtpack::detail {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

std::string_view without_sign(std::string_view number) {
  return number.substr(std::min(number.find_first_of(decimal_digits), number.size()));
}

bool are_digits(std::string_view text) {
  return text.find_first_not_of(decimal_digits) == std::string_view::npos;
}

bool has_leading_zero(std::string_view digits) {
  return digits.size() > 1 && digits[0] == '0' && are_digits(digits);
}

bool could_lead_group(std::string_view digits) { return digits.size() <= 3 && digits[0] != '0'; }

/// From the start of `first` to the end of `last`, which are in one text.
Token joined(Token first, const Token& last) {
  first.text = {std::to_address(first.text.begin()), std::to_address(last.text.end())};
  return first;
}

[[noreturn]] void refuse_group(const Token& group, const char* if_several) {
  fail_at(group.position, ErrorCode::syntax, group.describe(),
          " could be one number or several; write an integer without thousands separators or "
          "decimals, and ",
          if_several);
}

}  // namespace

void DigitGroups::add(const Token& number, bool is_named) {
  const Token previous = std::exchange(previous_, number);
  const bool follows_name = std::exchange(was_named_, is_named);
  const std::string_view gap = previous.text.empty()
                                   ? "("
                                   : std::string_view(std::to_address(previous.text.end()),
                                                      std::to_address(number.text.begin()));
  const bool could_be_thousands = number.text.size() == 3 && are_digits(number.text);
  const bool continues = could_be_thousands && !group_.text.empty();

  if (continues && gap.find_first_of(",()[]{}=") == std::string_view::npos)
    refuse_group(joined(group_, number), "put a comma between two");
  if (gap == "," && has_leading_zero(number.text) && previous.text != "0" && !list_.pads_with_zeros)
    refuse_group(joined(group_.text.empty() ? previous : group_, number), "without leading zeros");

  if (continues && gap == ",") {
    if (follows_name) refuse_group(joined(group_, number), "put a space after a comma between two");
    const bool is_new = group_.text.data() == previous.text.data();
    suspect_ = group_ = joined(group_, number);
    list_.groups += is_new ? 1 : 0;
    if (list_.groups == 1) list_.first_group = group_;
    return;
  }
  const std::string_view digits = without_sign(number.text);
  if (std::exchange(list_.has_items, true)) note_spacing(gap, number);
  list_.pads_with_zeros = list_.pads_with_zeros || has_leading_zero(digits);
  list_.is_ungrouped = list_.is_ungrouped || digits.size() > 3;
  group_ = could_lead_group(digits) ? number : Token();
}

void DigitGroups::note_spacing(std::string_view gap, const Token& number) {
  if (gap == ",") {
    list_.is_ungrouped = true;
    return;
  }
  // A list of three-digit numbers that is merely wrapped has that shape too.
  const bool breaks_line = gap.find_first_of("\r\n") != std::string_view::npos;
  if (breaks_line && without_sign(number.text).size() == 3) return;
  if (!std::exchange(list_.is_spaced, true)) list_.starts_with_group = list_.groups > 0;
}

void DigitGroups::close_list() {
  const List list = std::exchange(list_, {});
  // "[1,100, 200]" only lacks its first space.
  const std::int64_t tolerated = list.starts_with_group ? 1 : 0;
  if (list.is_spaced && !list.is_ungrouped && !list.pads_with_zeros && list.groups > tolerated)
    refuse_group(list.first_group, "space all the commas of a list alike");
}

std::string DigitGroups::hint() const {
  if (suspect_.text.empty()) return {};
  return "; if " + suspect_.describe() + " is one number, write it without thousands separators";
}

}  // namespace dtpack::detail
