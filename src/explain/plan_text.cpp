#include "explain/plan_text.hpp"

#include <algorithm>
#include <locale>
#include <sstream>

namespace dtpack::detail {
namespace {

constexpr std::int64_t max_shown = 6;

std::ostream& new_line(std::ostream& out, std::size_t depth) {
  return out << '\n' << std::string(2 * depth, ' ');
}

void print_axis(std::ostream& out, const Axis& axis) {
  if (axis.table == nullptr) {
    out << "loop of " << axis.count << ", stride " << axis.stride_bytes;
    return;
  }
  if (axis.table->is_borrowed()) {
    out << axis.count << " run-time indices, stride " << axis.table->scale();
    return;
  }
  out << "gather of " << axis.count << ", offsets";
  for (std::int64_t i = 0; i < std::min(axis.count, max_shown); ++i) out << ' ' << axis.offset(i);
  if (axis.count > max_shown) out << " ...";
}

void print_segments(std::ostream& out, const Segments& segments) {
  out << segments.count() << " segments:";
  for (std::int64_t i = 0; i < std::min(segments.count(), max_shown); ++i) {
    out << " (" << segments.offsets[i] << ',' << segments.length(i) << ')';
  }
  if (segments.count() > max_shown) out << " ...";
}

void print_nest(std::ostream& out, const Nest& nest, std::size_t depth);

void print_runs(std::ostream& out, const Runs& runs, std::size_t depth) {
  const std::int64_t count = std::ssize(runs.items);
  out << count << " runs";
  for (std::int64_t i = 0; i < std::min(count, max_shown); ++i) {
    print_nest(new_line(out, depth + 1), runs.items[i].nest(), depth + 1);
  }
  if (count > max_shown) new_line(out, depth + 1) << "... " << count - max_shown << " more runs";
}

void print_nest(std::ostream& out, const Nest& nest, std::size_t depth) {
  if (nest.offset != 0) out << "at " << nest.offset << ": ";
  for (const Axis& axis : nest.axes) {
    print_axis(out, axis);
    new_line(out, ++depth);
  }
  if (nest.leaf.runs != nullptr) return print_runs(out, *nest.leaf.runs, depth);
  if (nest.leaf.segments != nullptr) return print_segments(out, *nest.leaf.segments);
  out << "block of " << nest.leaf.bytes << (nest.leaf.bytes == 1 ? " byte" : " bytes");
}

}  // namespace

std::string plan_text(const Nest& nest) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);  // Or a lack of heap would only cut the text short.
  out.imbue(std::locale::classic());
  print_nest(out, nest, 0);
  return out.str();
}

}  // namespace dtpack::detail
