// `dtpack match`.
#include <iostream>
#include <memory>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "dtpack/inspect.hpp"

namespace dtpack::cli {
namespace {

struct MatchArguments {
  std::string sent;
  std::string received;
};

void print_side(const char* label, const Type& type, std::int64_t parting_element) {
  std::cout << label << Signature(type);
  if (parting_element < type.elements()) {
    std::cout << "; element " << parting_element << " is at displacement "
              << Typemap(type)[parting_element].displacement;
  }
  std::cout << '\n';
}

ExitCode compare(const MatchArguments& arguments) {
  if (arguments.sent == "-" && arguments.received == "-") {
    throw Failure(ExitCode::usage, "only one of SENT and RECEIVED can be read from standard input");
  }
  const Type sent = read_type("SENT", arguments.sent);
  const Type received = read_type("RECEIVED", arguments.received);
  const Match result = match(sent, received);
  std::cout << (result.fits() ? "match: " : "mismatch: ") << result << '\n';
  if (result.fits()) return ExitCode::success;
  print_side("  sent:     ", sent, result.common_elements);
  print_side("  received: ", received, result.common_elements);
  return ExitCode::failed;
}

}  // namespace

Command add_match(CLI::App& program) {
  CLI::App* const parser =
      program.add_subcommand("match", "Check that what is sent fits what is received");
  parser->footer("It exits with 0 if SENT equals RECEIVED or is a prefix of it, and 1 if not.");

  const auto arguments = std::make_shared<MatchArguments>();
  parser->add_option("SENT", arguments->sent, "A type in the text form, or - for standard input")
      ->required();
  parser->add_option("RECEIVED", arguments->received, "Likewise")->required();
  return {parser, [arguments] { return compare(*arguments); }};
}

}  // namespace dtpack::cli
