#include "core/check.hpp"
#include "core/print.hpp"
#include "core/storage.hpp"
#include "display/markup.hpp"
#include "xtape/display.hpp"

namespace xtape::display {
namespace {

using namespace detail;

void check_labels(const char* kind, const std::vector<std::string>& labels, std::int64_t count) {
  if (!labels.empty() && static_cast<std::int64_t>(labels.size()) != count) {
    fail<ShapeError>("table", "expected ", count, " ", kind, " labels, got ", labels.size());
  }
}

std::string label_cell(const std::vector<std::string>& labels, std::int64_t position) {
  if (position == elided) return "<th>&hellip;</th>";
  return text("<th>", labels.empty() ? text(position) : escaped_markup(labels[position]), "</th>");
}

}  // namespace

Document table(const Tensor& x, const TableOptions& options) {
  check_defined("table", x);
  if (x.rank() != 1 && x.rank() != 2) {
    fail<ShapeError>("table", "expected a vector or a matrix, got shape ", x.shape());
  }
  const SummarizeOptions brevity{options.edge_items, options.precision};
  check_options("table", brevity);
  const std::int64_t height = x.rank() == 2 ? x.dim(0) : 1, width = x.dim(-1);
  check_labels("row", options.rows, height);
  check_labels("column", options.columns, width);

  const Strides strides = strides_of(x);
  const std::vector<std::int64_t> columns = shown_positions(width, options.edge_items);
  std::string html =
      text("<table>\n<caption>", escaped_markup(options.name), options.name.empty() ? "" : ": ",
           heading(x), "</caption>\n<tr><th></th>");
  for (const std::int64_t column : columns) html += label_cell(options.columns, column);
  html += "</tr>\n";
  for (const std::int64_t row : shown_positions(height, options.edge_items)) {
    html += "<tr>" + label_cell(options.rows, row);
    for (const std::int64_t column : columns) {
      const std::int64_t offset = row * strides[0] + column * strides.back();
      const bool shown = row != elided && column != elided;
      html +=
          text("<td>", shown ? element_text(x, offset, options.precision) : "&hellip;", "</td>");
    }
    html += "</tr>\n";
  }
  return {"text/html", html + "</table>\n", x.summarize(brevity)};
}

}  // namespace xtape::display
