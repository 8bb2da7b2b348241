#include "cli/description.hpp"

#include <iomanip>
#include <sstream>

#include "cli/byte_map.hpp"
#include "dtpack/explain.hpp"
#include "dtpack/inspect.hpp"

namespace dtpack::cli {
namespace {

// Without --limit: for the summary, and for what is asked for by --typemap or --json.
constexpr std::int64_t short_list = 16;
constexpr std::int64_t long_list = 1024;

/// With more IOV entries than this, the map shows only how they begin.
constexpr std::int64_t max_mapped_entries = 1 << 18;

/// As wide as the labels of an Explanation.
constexpr std::string_view indent = "             ";

std::ostream& row(std::ostream& out, std::string_view label) {
  return out << label << indent.substr(label.size());
}

void print_iov(std::ostream& out, const Iov& iov, std::int64_t limit) {
  constexpr std::int64_t entries_per_line = 8;
  out << iov.size() << (iov.size() == 1 ? " entry" : " entries") << " of (offset,length)";
  std::int64_t shown = 0;
  for (const auto [offset, length] : iov.entries(0, limit)) {
    if (shown++ % entries_per_line == 0) out << '\n' << indent.substr(1);
    out << " (" << offset << ',' << length << ')';
  }
  if (shown < iov.size()) out << '\n' << indent << "... " << iov.size() - shown << " more";
}

void print_map(std::ostream& out, const Iov& iov) {
  const bool is_whole = iov.size() <= max_mapped_entries;
  if (!is_whole) out << "of the first " << short_list << " entries; ";
  print_byte_map(out, iov.entries(0, is_whole ? max_mapped_entries : short_list), indent);
}

void print_pair(std::ostream& out, const Iov::Entry& entry) {
  out << entry.offset << ", " << entry.length;
}
void print_pair(std::ostream& out, const Signature::Run& run) {
  out << std::quoted(name(run.basic)) << ", " << run.count;
}
void print_pair(std::ostream& out, const Typemap::Entry& entry) {
  out << std::quoted(name(entry.basic)) << ", " << entry.displacement;
}

/// Prints the first `limit` of `items`, and whether there are more than that.
template <class Range>
void print_json_list(std::ostream& out, std::string_view key, const Range& items,
                     std::int64_t limit, bool known_cut = false) {
  out << ",\n  \"" << key << "\": [";
  auto item = items.begin();
  for (std::int64_t i = 0; i < limit && item != items.end(); ++i, ++item) {
    print_pair(out << (i == 0 ? "[" : ", ["), *item);
    out << ']';
  }
  out << "],\n  \"" << key << "_truncated\": " << std::boolalpha
      << (known_cut || item != items.end());
}

}  // namespace

std::string describe_as_text(const Type& type, const DescribeOptions& options) {
  const std::int64_t limit = options.limit.value_or(short_list);
  const Iov iov(type);
  std::ostringstream out;
  row(out, "size") << type.size() << " bytes\n";
  row(out, "elements") << type.elements() << '\n';
  row(out, "bounds") << "lb " << type.lb() << ", extent " << type.extent() << '\n';
  row(out, "true bounds") << "lb " << type.true_lb() << ", extent " << type.true_extent() << '\n';
  row(out, "signature") << Signature(type).to_string(limit) << '\n';
  print_iov(row(out, "iov"), iov, limit);
  out << '\n' << explain(type);
  if (type.size() > 0) print_map(row(out << '\n', "map"), iov);
  if (options.typemap) {
    row(out << '\n', "typemap") << Typemap(type).to_string(options.limit.value_or(long_list));
  }
  return out.str();
}

std::string describe_as_json(const Type& type, const DescribeOptions& options) {
  const std::int64_t limit = options.limit.value_or(long_list);
  const Iov iov(type);
  std::ostringstream out;
  out << "{\n  \"size\": " << type.size();
  out << ",\n  \"lb\": " << type.lb();
  out << ",\n  \"extent\": " << type.extent();
  out << ",\n  \"true_lb\": " << type.true_lb();
  out << ",\n  \"true_extent\": " << type.true_extent();
  out << ",\n  \"elements\": " << type.elements();
  print_json_list(out, "signature", Signature(type), limit);
  out << ",\n  \"iov_entries\": " << iov.size();
  print_json_list(out, "iov", iov.entries(0, limit), limit, iov.size() > limit);
  if (options.typemap) print_json_list(out, "typemap", Typemap(type), limit);
  out << "\n}";
  return out.str();
}

}  // namespace dtpack::cli
