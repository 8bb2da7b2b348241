#include "bench/harness/race_table.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <map>

namespace dtpack::bench {
namespace {

using Names = std::vector<std::string>;

constexpr int name_width = 44;
constexpr double absent = std::numeric_limits<double>::quiet_NaN();

void add_once(Names& names, const std::string& name) {
  if (std::ranges::find(names, name) == names.end()) names.push_back(name);
}

int width_of(const std::string& heading) { return std::max(9, static_cast<int>(heading.size())); }

/// Each contender's GB/s, and then the first one's ratio to each of the others.
std::vector<double> cells_of(const Result& row, const Names& contenders) {
  std::vector<double> cells;
  for (const std::string& name : contenders) {
    const auto rate = std::ranges::find(row.rates, name, &Figure::name);
    cells.push_back(rate == row.rates.end() ? absent : rate->value);
  }
  for (std::size_t i = 1; i < contenders.size(); ++i) cells.push_back(cells[0] / cells[i]);
  return cells;
}

void print_cells(const Names& headings, const std::vector<double>& cells) {
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (std::isnan(cells[i])) {
      std::printf(" %*s", width_of(headings[i]), "-");
    } else {
      std::printf(" %*.2f", width_of(headings[i]), cells[i]);
    }
  }
}

/// Of each column, over the rows that have it.
std::vector<double> geometric_means(const std::vector<std::vector<double>>& table) {
  std::vector<double> means;
  for (std::size_t column = 0; column < table[0].size(); ++column) {
    double logs = 0;
    double count = 0;
    for (const std::vector<double>& cells : table) {
      if (std::isnan(cells[column])) continue;
      logs += std::log(cells[column]);
      ++count;
    }
    means.push_back(std::exp(logs / count));
  }
  return means;
}

void print_table(const std::vector<Result>& rows) {
  Names contenders;
  for (const Result& row : rows) {
    for (const Figure& rate : row.rates) add_once(contenders, rate.name);
  }
  Names headings = contenders;
  for (std::size_t i = 1; i < contenders.size(); ++i) headings.push_back("x " + contenders[i]);

  std::printf("\nGB/s of payload; then dtpack's speed over each other's\n");
  std::printf("%-*s %10s", name_width, "", "bytes");
  for (const std::string& heading : headings) std::printf(" %9s", heading.c_str());
  std::printf(" %10s\n", "dtpack us");

  std::vector<std::vector<double>> table;
  for (const Result& row : rows) {
    std::printf("%-*s %10.0f", name_width, row.name.c_str(), row.payload_bytes);
    print_cells(headings, table.emplace_back(cells_of(row, contenders)));
    std::printf(" %10.3f", row.payload_bytes / row.rates[0].value / 1e3);
    for (const Figure& note : row.notes) std::printf("  %s %.2f", note.name.c_str(), note.value);
    std::printf("\n");
  }
  std::printf("%-*s %10s", name_width, ("geometric mean of " + std::to_string(rows.size())).c_str(),
              "");
  print_cells(headings, geometric_means(table));
  std::printf("\n");
}

std::string group_of(const Result& result) { return result.name.substr(0, result.name.find('/')); }

void print_ratio_table(std::vector<Result> results) {
  const auto row_of = [](const Result& each) { return each.name.substr(0, each.name.rfind('/')); };
  const auto column_of = [](const Result& each) {
    return each.name.substr(each.name.rfind('/') + 1);
  };
  Names rows;
  for (const Result& result : results) add_once(rows, row_of(result));
  std::ranges::stable_sort(results, {}, &Result::payload_bytes);
  Names columns;
  for (const Result& result : results) add_once(columns, column_of(result));

  std::map<std::string, std::vector<double>> table;
  for (const Result& result : results) {
    auto& cells = table.try_emplace(row_of(result), columns.size(), absent).first->second;
    cells[std::ranges::find(columns, column_of(result)) - columns.begin()] =
        result.rates.front().value / result.rates.back().value;
  }
  const auto width = static_cast<int>(std::ranges::max(rows, {}, &std::string::size).size());
  std::printf("\n%-*s", width, ("x " + results[0].rates.back().name).c_str());
  for (const std::string& column : columns) std::printf(" %9s", column.c_str());
  for (const std::string& row : rows) {
    std::printf("\n%-*s", width, row.c_str());
    print_cells(columns, table[row]);
  }
  std::printf("\n");
}

}  // namespace

void print_ratios(const std::vector<Result>& results) {
  std::map<std::string, std::vector<Result>> groups;
  for (const Result& result : results) groups[group_of(result)].push_back(result);
  for (const auto& [group, its_results] : groups) print_ratio_table(its_results);
}

void print_tables(const std::vector<Result>& results, const Names& parts) {
  Names tables = parts;
  if (parts.empty()) {
    for (const Result& result : results) add_once(tables, group_of(result));
  }
  for (const std::string& table : tables) {
    std::vector<Result> rows;
    std::ranges::copy_if(results, std::back_inserter(rows), [&](const Result& result) {
      return parts.empty() ? group_of(result) == table
                           : result.name.find(table) != std::string::npos;
    });
    if (!rows.empty()) print_table(rows);
  }
}

}  // namespace dtpack::bench
