// Results as a Markdown table, which is padded to read well in a terminal too, and as a chart.
#pragma once

#include <string>
#include <vector>

#include "driver/measure.hpp"

namespace bench {

/// The number to three significant digits, or to all of its whole ones.
std::string digits(double value);

/// Prints a group's rows as they are measured.
class Table {
 public:
  /// Prints the heading.
  explicit Table(const Group& group);
  void print(const Row& row, const Result& result) const;

 private:
  void print_cells(const std::vector<std::string>& cells) const;

  bool per_element_;
  std::vector<std::size_t> widths_;
};

/// An SVG bar chart of the ratios, on a logarithmic axis.
std::string chart(const std::string& title, const std::vector<Result>& results);

}  // namespace bench
