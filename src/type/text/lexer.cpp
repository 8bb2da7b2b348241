#include "type/text/lexer.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <iomanip>
#include <utility>

namespace dtpack::detail {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr char32_t not_utf8 = 0xFFFFFFFF;

struct Character {
  char32_t code;
  std::size_t bytes;
};

/// The first character of `text`, which is not empty.
Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {not_utf8, 1};
  char32_t code = lead & (0x7FU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xC0) != 0x80) return {not_utf8, 1};
    code = code << 6 | (byte & 0x3FU);
  }
  return code < 0x80 ? Character{not_utf8, 1} : Character{code, bytes};
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_in_word(char c) { return is_letter(c) || is_digit(c); }
bool is_in_number(char c) {
  return is_in_word(c) || std::string_view(".^*").find(c) != std::string_view::npos;
}

/// Text from a web page or a PDF brings no-break, typographic and zero-width spaces along.
bool is_space(char32_t code) {
  return code == ' ' || (code >= '\t' && code <= '\r') || code == 0xA0 ||
         (code >= 0x2000 && code <= 0x200B) || code == 0x2028 || code == 0x2029 || code == 0x202F ||
         code == 0x2060 || code == 0x3000 || code == 0xFEFF;
}

/// Word processors turn '-' into the minus sign, a typographic hyphen or an en dash.
bool is_minus(char32_t code) {
  return code == '-' || code == 0x2212 || (code >= 0x2010 && code <= 0x2013);
}

std::size_t sign_bytes(std::string_view text) {
  const Character first = first_character(text);
  return first.code == '+' || is_minus(first.code) ? first.bytes : 0;
}

std::size_t end_of_run(std::string_view text, std::size_t from, bool (*belongs)(char)) {
  while (from < text.size() && belongs(text[from])) ++from;
  return from;
}

/// The bytes of a digit separator at `at`, as Python, C++ and the Swiss write it, or else 0.
std::size_t separator_bytes(std::string_view text, std::size_t at) {
  if (at == 0 || at >= text.size() || !is_digit(text[at - 1])) return 0;
  const auto [code, bytes] = first_character(text.substr(at));
  const bool is_separator = code == '_' || code == '\'' || code == 0x2019;
  return is_separator && at + bytes < text.size() && is_digit(text[at + bytes]) ? bytes : 0;
}

std::size_t end_of_number(std::string_view text, std::size_t first_digit) {
  std::size_t end = end_of_run(text, first_digit, is_in_number);
  while (const std::size_t bytes = separator_bytes(text, end))
    end = end_of_run(text, end + bytes, is_in_number);
  return end;
}

std::string hexadecimal(std::uint32_t value, int digits) {
  std::ostringstream text;
  text << std::hex << std::uppercase << std::setfill('0') << std::setw(digits) << value;
  return text.str();
}

}  // namespace

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string quoted = "'";
  return quoted.append(text.substr(0, longest)).append(text.size() > longest ? "...'" : "'");
}

std::int64_t Token::integer() const {
  std::string plain = is_minus(first_character(text).code) ? "-" : "";
  for (std::size_t at = sign_bytes(text); at < text.size(); ++at) {
    at += separator_bytes(text, at);
    if (!is_digit(text[at])) {
      fail_at(position, ErrorCode::syntax, "expected a plain decimal integer, found ", describe(),
              text[at] == '.' ? "; write it without decimals or thousands separators" : "");
    }
    plain += text[at];
  }
  std::int64_t value = 0;
  if (std::from_chars(plain.data(), plain.data() + plain.size(), value).ec != std::errc{}) {
    fail_at(position, ErrorCode::overflow, describe(), " does not fit in 64 signed bits");
  }
  return value;
}

std::string Token::describe() const {
  if (kind == Kind::end) return "the end of the text";
  if (kind != Kind::symbol) return in_quotes(text);
  const char32_t code = first_character(text).code;
  if (code == not_utf8 || code == 0) {
    return "byte 0x" + hexadecimal(static_cast<unsigned char>(text[0]), 2) +
           " (the text must be ASCII or UTF-8)";
  }
  if (code > ' ' && code < 0x7F) return in_quotes(text);
  return "character U+" + hexadecimal(code, 4);
}

Lexer::Lexer(std::string_view text) : rest_(text) {
  // Editors do not show the mark, so it takes no column.
  if (rest_.starts_with(byte_order_mark)) rest_.remove_prefix(byte_order_mark.size());
  take();
}

Token Lexer::take() { return std::exchange(next_, scan()); }

bool Lexer::take_if(char symbol) {
  if (!next_.is(symbol)) return false;
  take();
  return true;
}

Token Lexer::scan() {
  skip_blanks();
  if (rest_.empty()) return {.position = position_};
  Token token{Token::Kind::symbol, rest_.substr(0, first_character(rest_).bytes), position_};
  const std::size_t sign = sign_bytes(rest_);
  if (is_letter(rest_[0])) {
    token = {Token::Kind::word, rest_.substr(0, end_of_run(rest_, 0, is_in_word)), position_};
  } else if (sign < rest_.size() && is_digit(rest_[sign])) {
    token = {Token::Kind::number, rest_.substr(0, end_of_number(rest_, sign)), position_};
  }
  advance(token.text.size());
  return token;
}

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    if (const Character first = first_character(rest_); is_space(first.code)) {
      advance(first.bytes);
    } else if (rest_.starts_with('#') || rest_.starts_with("//")) {
      advance(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    } else if (rest_.starts_with("/*")) {
      const std::size_t close = rest_.find("*/", 2);
      if (close == std::string_view::npos) {
        fail_at(position_, ErrorCode::syntax, "expected '*/' to close this comment");
      }
      advance(close + 2);
    } else {
      return;
    }
  }
}

void Lexer::advance(std::size_t bytes) {
  for (const std::size_t left = rest_.size() - bytes; rest_.size() > left;) {
    const Character first = first_character(rest_);
    const bool ends_line = first.code == '\n' || (first.code == '\r' && !rest_.starts_with("\r\n"));
    position_ = ends_line ? Position{position_.line + 1, 1}
                          : Position{position_.line, position_.column + 1};
    rest_.remove_prefix(first.bytes);
  }
}

}  // namespace dtpack::detail
