// The text form's parser. It keeps the open calls in a list instead of recursing, so that no text
// can exhaust the stack.
#include <optional>
#include <string>
#include <vector>

#include "type/text/call.hpp"
#include "type/text/digit_groups.hpp"
#include "type/text/lexer.hpp"
#include "type/text/names.hpp"

namespace dtpack {
namespace detail {
namespace {

using Kind = Parameter::Kind;

/// A constructor whose closing parenthesis is yet to come.
struct Call {
  Constructor constructor;
  Position position;
  std::vector<Argument> arguments;
  std::size_t current = 0;  ///< The argument being read.
  char list_closer = 0;     ///< Of the list being read.
  bool is_named = false;    ///< Whether the current argument is.
  DigitGroups numbers{};

  [[nodiscard]] const Parameter& parameter() const { return parameters(constructor)[current]; }
  [[nodiscard]] Argument& argument() { return arguments[current]; }
  [[nodiscard]] std::size_t first_missing() const {
    std::size_t index = 0;
    while (index < arguments.size() && arguments[index].given) ++index;
    return index;
  }
  [[nodiscard]] bool is_complete() const { return first_missing() == arguments.size(); }
  /// An array without an order is in C order.
  [[nodiscard]] bool lacks_only_order() const {
    return !is_complete() && parameters(constructor)[first_missing()].kind == Kind::order &&
           arguments.back().given;
  }
};

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text) {}

  Type parse() {
    std::optional<Type> type = start_type();
    while (!type || !calls_.empty()) {
      const bool wants_type = type ? read_on_after(*type) : read_arguments();
      type = wants_type ? start_type() : finish_call();
    }
    lexer_.take_if(';');
    if (lexer_.peek().kind != Token::Kind::end) expected("the end of the text");
    return *type;
  }

 private:
  /// Reads a basic type, or opens a call and returns nothing.
  std::optional<Type> start_type() {
    if (lexer_.peek().kind != Token::Kind::word) expected_value("a type");
    const Token first = lexer_.take();
    if (const auto constructor = find_constructor(first.text)) {
      open_call(*constructor, first.position);
      return std::nullopt;
    }
    std::string words(first.text);
    while (lexer_.peek().kind == Token::Kind::word) words.append(" ").append(lexer_.take().text);
    if (const auto basic = find_basic(words)) return *basic;
    fail_at(first.position, ErrorCode::syntax,
            "expected a basic type such as float32 or a constructor such as vector, found ",
            in_quotes(words));
  }

  void open_call(Constructor constructor, Position position) {
    if (std::ssize(calls_) == max_nesting_depth) {
      fail_at(position, ErrorCode::limit, "the type is nested more than ", max_nesting_depth,
              " levels deep");
    }
    calls_.push_back(
        {constructor, position, std::vector<Argument>(parameters(constructor).size())});
    if (!lexer_.take_if('(')) expected("'('");
  }

  Type finish_call() {
    const Call finished = std::move(call());
    calls_.pop_back();
    try {
      return construct(finished.constructor, finished.arguments);
    } catch (const Error& error) {
      fail_at(finished.position, error.code(), error.what(), finished.numbers.hint());
    }
  }

  /// Reads until a type is due (true) or the call is closed (false).
  bool read_arguments() {
    do {
      choose_parameter();
      if (read_value()) return true;
    } while (has_next_argument());
    return false;
  }

  /// The same, after the type that was due.
  bool read_on_after(const Type& type) {
    call().argument().types.push_back(type);
    if (call().parameter().kind == Kind::types && has_next_item()) return true;
    return has_next_argument() && read_arguments();
  }

  bool has_next_argument() {
    const bool has_comma = lexer_.take_if(',');
    if (call().is_complete()) {
      if (!lexer_.take_if(')')) expected("')' after the last argument");
      return false;
    }
    if (call().lacks_only_order() && lexer_.take_if(')')) return false;
    if (!has_comma) {
      expected("',' and then ", parameters(call().constructor)[call().first_missing()].name);
    }
    return true;
  }

  void choose_parameter() {
    call().current = call().first_missing();
    Lexer ahead = lexer_;
    call().is_named = ahead.take().kind == Token::Kind::word && ahead.take_if('=');
    if (call().is_named) {
      call().current = named_parameter();
      lexer_ = ahead;
    } else if (omits_order()) {
      call().current = call().arguments.size() - 1;
    }
    call().argument().given = true;
  }

  std::size_t named_parameter() {
    constexpr std::string_view mpi_prefix = "array_of_";
    std::string word = lower_case(lexer_.peek().text);
    if (word.starts_with(mpi_prefix) && word != mpi_prefix) word.erase(0, mpi_prefix.size());
    const auto all = parameters(call().constructor);
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (word != all[i].name && word != all[i].mpi_name && word != all[i].api_name) continue;
      if (call().arguments[i].given) expected("an argument that is not given yet");
      return i;
    }
    expected("the name of an argument");
  }

  /// Whether an array's type, its last argument, comes where the order would.
  bool omits_order() {
    const std::string_view word = lexer_.peek().text;
    return call().parameter().kind == Kind::order && !call().arguments.back().given &&
           (find_basic(word) || find_constructor(word));
  }

  /// Reads the current argument, unless a type is due (true).
  bool read_value() {
    const Kind kind = call().parameter().kind;
    if (kind == Kind::type) return true;
    if (kind == Kind::types) return open_list();
    if (kind == Kind::integer) {
      call().argument().integer = read_integer(call().is_named);
    } else if (kind == Kind::order) {
      call().argument().order = read_word(find_order, "C or Fortran");
    } else {
      call().numbers.open_list();
      for (bool more = open_list(); more; more = has_next_item()) read_item(kind);
      call().numbers.close_list();
    }
    return false;
  }

  void read_item(Kind kind) {
    Argument& list = call().argument();
    if (kind == Kind::distributions) {
      list.distributions.push_back(read_word(find_distribution, "block, cyclic or none"));
    } else if (kind == Kind::block_sizes && lexer_.peek().kind != Token::Kind::number) {
      if (!means_default_block(lexer_.peek().text)) expected_value("an integer or default");
      lexer_.take();
      list.integers.push_back(default_block);
    } else {
      list.integers.push_back(read_integer());
    }
  }

  /// @returns whether the list has an item.
  bool open_list() {
    call().list_closer = lexer_.peek().is('{') ? '}' : ']';
    if (!lexer_.take_if('[') && !lexer_.take_if('{')) expected_value("a list in '[' and ']'");
    return !lexer_.take_if(call().list_closer);
  }

  bool has_next_item() {
    const bool has_comma = lexer_.take_if(',');
    if (lexer_.take_if(call().list_closer)) return false;
    if (!has_comma) expected_value("',' or '", call().list_closer, "'");
    return true;
  }

  std::int64_t read_integer(bool is_named = false) {
    if (lexer_.peek().kind != Token::Kind::number) expected_value("an integer");
    call().numbers.add(lexer_.peek(), is_named);
    return lexer_.take().integer();
  }

  template <class Value>
  Value read_word(std::optional<Value> (*find)(std::string_view), const char* choices) {
    const std::optional<Value> value = find(lexer_.peek().text);
    if (!value) expected_value(choices);
    lexer_.take();
    return *value;
  }

  template <class... Parts>
  [[noreturn]] void expected(Parts... what) {
    const Token& found = lexer_.peek();
    std::string context;
    std::string hint;
    if (!calls_.empty()) {
      if (found.kind == Token::Kind::number) call().numbers.add(found);
      context = " in " + usage(call().constructor);
      hint = call().numbers.hint();
    }
    fail_at(found.position, ErrorCode::syntax, "expected ", what..., context, ", found ",
            found.describe(), hint);
  }

  /// Also names the argument that is being read.
  template <class... Parts>
  [[noreturn]] void expected_value(Parts... what) {
    if (calls_.empty() || call().parameter().kind == Kind::type) expected(what...);
    expected(what..., " for ", call().parameter().name);
  }

  Call& call() { return calls_.back(); }

  Lexer lexer_;
  std::vector<Call> calls_;
};

}  // namespace
}  // namespace detail

Type Type::parse(std::string_view text) {
  if (std::ssize(text) > detail::max_text_bytes) {
    detail::fail_at({}, ErrorCode::limit, "the text has ", text.size(), " bytes; the limit is ",
                    detail::max_text_bytes);
  }
  return detail::Parser(text).parse();
}

}  // namespace dtpack
