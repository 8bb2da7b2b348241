#pragma once

#include <string>
#include <vector>

namespace dtpack::bench {

struct Figure {
  std::string name;
  double value;
};

struct Result {
  std::string name;
  double payload_bytes;
  std::vector<Figure> rates{};  ///< Each contender's GB/s, with dtpack first.
  std::vector<Figure> notes{};
};

/// Prints GB/s, dtpack's ratio to the others, and means. There is a table for each of `parts`, of
/// the results whose name holds it, or without any, for each first part of a name.
void print_tables(const std::vector<Result>& results, const std::vector<std::string>& parts);

/// Prints dtpack's speed over the last contender's, with a table for each first part of a name and
/// a column for each last part.
void print_ratios(const std::vector<Result>& results);

}  // namespace dtpack::bench
