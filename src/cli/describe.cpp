// The command line of `dtpack describe`.
#include <cstdio>
#include <memory>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/description.hpp"
#include "dtpack/constructors.hpp"
#include "dtpack/error.hpp"

namespace dtpack::cli {
namespace {

struct DescribeArguments {
  std::string type;
  std::string count = "1";
  std::string limit;
  bool typemap = false;
  bool json = false;
};

Type repeated(const Type& type, std::int64_t count) {
  try {
    return count == 1 ? type : contiguous(count, type);
  } catch (const Error& error) {
    throw Failure(ExitCode::usage, std::string("--count: ") + error.what());
  }
}

ExitCode describe(const DescribeArguments& arguments) {
  const std::int64_t count = read_count("--count", arguments.count);
  DescribeOptions options{.typemap = arguments.typemap};
  if (!arguments.limit.empty()) options.limit = read_count("--limit", arguments.limit);
  const Type type = repeated(read_type("TYPE", arguments.type), count);
  std::puts((arguments.json ? describe_as_json : describe_as_text)(type, options).c_str());
  return ExitCode::success;
}

}  // namespace

Command add_describe(CLI::App& program) {
  CLI::App* const parser = program.add_subcommand(
      "describe", "Print a type's bounds, signature, IOV and plan, and the bytes that it touches");
  parser->footer("For example: dtpack describe 'vector(3,2,4,int32)' --count 2");

  const auto arguments = std::make_shared<DescribeArguments>();
  parser->add_option("TYPE", arguments->type, "A type in the text form, or - for standard input")
      ->required();
  parser->add_option("--count", arguments->count, "Describe this many repetitions")->type_name("N");
  parser
      ->add_option("--limit", arguments->limit,
                   "Cut lists at this many entries: 16, or 1024 for --typemap and --json")
      ->type_name("N");
  parser->add_flag("--typemap", arguments->typemap, "List the typemap too");
  parser->add_flag("--json", arguments->json, "Print the bounds, signature and IOV as JSON");
  return {parser, [arguments] { return describe(*arguments); }};
}

}  // namespace dtpack::cli
