#include "driver/report.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace bench {
namespace {

// The name, verdict and remark are text; the columns between them are numbers.
bool is_number_column(std::size_t column) { return column >= 1 && column <= 4; }

std::string digits_or_blank(double value) { return value > 0 ? digits(value) : ""; }

std::string escaped(const std::string& text) {
  std::string out;
  for (const char c : text) {
    out += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return out;
}

}  // namespace

std::string digits(double value) {
  const int magnitude = value > 0 ? static_cast<int>(std::floor(std::log10(value))) : 0;
  std::ostringstream text;
  text << std::fixed << std::setprecision(std::max(0, 2 - magnitude)) << value;
  return text.str();
}

Table::Table(const Group& group) : per_element_(group.per_element) {
  const Row& first = group.rows.front();
  const std::string unit = first.memory ? ", MB" : per_element_ ? ", ns/el" : ", us";
  const std::vector<std::string> heads = {"work",
                                          "xtape" + unit,
                                          (first.baseline ? "baseline" : "libtorch") + unit,
                                          "ratio",
                                          first.baseline ? "at most" : "at least",
                                          "result",
                                          "remark"};
  for (const std::string& head : heads) widths_.push_back(std::max<std::size_t>(head.size(), 6));
  for (const Row& row : group.rows) widths_[0] = std::max(widths_[0], row.name.size());

  std::cout << "\n### " << group.title << " (`" << group.name << "`)\n\n";
  print_cells(heads);
  std::vector<std::string> rules;
  rules.reserve(widths_.size());
  for (const std::size_t width : widths_) {
    rules.push_back(std::string(width - 1, '-') + (is_number_column(rules.size()) ? ':' : '-'));
  }
  print_cells(rules);
}

void Table::print(const Row& row, const Result& result) const {
  constexpr const char* verdicts[] = {"", "met", "MISSED", "FAILED"};
  double scale = row.memory ? 1e-6 : 1e6;
  if (per_element_) scale = 1e9 / static_cast<double>(row.task.inputs[0].size());
  print_cells({result.name, digits_or_blank(result.own * scale),
               digits_or_blank(result.other * scale), digits_or_blank(result.ratio),
               digits_or_blank(result.target), verdicts[static_cast<int>(result.verdict)],
               result.remark});
}

void Table::print_cells(const std::vector<std::string>& cells) const {
  for (std::size_t i = 0; i < cells.size(); ++i) {
    std::cout << "| " << (is_number_column(i) ? std::right : std::left)
              << std::setw(static_cast<int>(widths_[i])) << cells[i] << ' ';
  }
  std::cout << '|' << std::endl;
}

std::string chart(const std::string& title, const std::vector<Result>& results) {
  constexpr int width = 860, labels = 300, margin = 50, top = 64, pitch = 20;
  double least = 0.5, most = 2;
  for (const Result& result : results) {
    least = std::min(least, result.ratio);
    most = std::max(most, result.ratio);
  }
  const auto x_of = [&](double ratio) {
    return labels + (width - labels - margin) * std::log(ratio / least) / std::log(most / least);
  };
  const int bottom = top + pitch * static_cast<int>(results.size());

  std::ostringstream svg;
  svg << std::fixed << std::setprecision(1);
  const auto text = [&](double x, int y, const char* anchor, const std::string& words) {
    svg << "<text x='" << x << "' y='" << y << "' text-anchor='" << anchor << "'>" << escaped(words)
        << "</text>\n";
  };
  const auto box = [&](double left, double right, int y, int height, const char* colour) {
    svg << "<rect x='" << std::min(left, right) << "' y='" << y << "' width='"
        << std::abs(right - left) << "' height='" << height << "' fill='" << colour << "'/>\n";
  };
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='" << width << "' height='" << bottom + 30
      << "' font-family='sans-serif' font-size='12' fill='#222'>\n";
  box(0, width, 0, bottom + 30, "#fff");
  text(width / 2.0, 24, "middle", title);
  text(width / 2.0, 44, "middle", "libtorch's time divided by xtape's.");
  for (const double line : {0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0}) {
    if (line < least || line > most) continue;
    box(x_of(line) - 0.5, x_of(line) + 0.5, top, bottom - top, line == 1 ? "#222" : "#ddd");
    std::ostringstream label;
    label << line << 'x';
    text(x_of(line), bottom + 18, "middle", label.str());
  }
  int y = top;
  for (const Result& result : results) {
    const double end = x_of(result.ratio);
    text(labels - 10, y + 14, "end", result.name);
    box(x_of(1), end, y + 4, 12, result.ratio < 1 ? "#e08214" : "#3b7dbf");
    text(std::max(end, x_of(1)) + 6, y + 14, "start", digits(result.ratio));
    y += pitch;
  }
  svg << "</svg>\n";
  return svg.str();
}

}  // namespace bench
