#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/check.hpp"
#include "core/storage.hpp"
#include "display/markup.hpp"
#include "xtape/display.hpp"

namespace xtape::display {
namespace {

using namespace detail;

// The picture, and the frame within it, in pixels.
constexpr int width = 640, height = 360, left = 80, right = 620, top = 36, bottom = 310;

std::string digits(double value, int precision = 5) {
  char buffer[32];
  return {
      buffer,
      std::to_chars(buffer, std::end(buffer), value, std::chars_format::general, precision).ptr};
}

struct Point {
  double x, y;
  bool drawable() const { return std::isfinite(x) && std::isfinite(y); }
};
using Line = std::vector<Point>;

Line points_of(const Series& series, bool log_y) {
  const auto values_of = [](const Tensor& values) {
    check_defined("plot", values);
    check_dtype("plot", values.dtype(), reals | booleans);
    if (values.rank() != 1) fail<ShapeError>("plot", "expected a vector, got ", values.shape());
    return packed(converted(values, float64));
  };
  const Tensor y = values_of(series.y), x = series.x.defined() ? values_of(series.x) : Tensor();
  if (x.defined() && x.size() != y.size()) {
    fail<ShapeError>("plot", "x and y must have one length, got ", x.size(), " and ", y.size());
  }
  Line line;
  for (std::int64_t i = 0; i < y.size(); ++i) {
    const double value = data_of<double>(y)[i];
    line.push_back({x.defined() ? data_of<double>(x)[i] : static_cast<double>(i),
                    log_y ? std::log10(value) : value});
  }
  return line;
}

// Maps values to pixels. It works with halves, whose differences cannot overflow.
class Scale {
 public:
  Scale(const std::vector<Line>& lines, double Point::*coordinate, int first, int last)
      : first_(first), last_(last) {
    for (const Line& line : lines) {
      for (const Point& point : line) {
        if (!point.drawable()) continue;
        low_ = std::min(low_, point.*coordinate / 2);
        high_ = std::max(high_, point.*coordinate / 2);
      }
    }
    if (low_ > high_) low_ = high_ = 0;
    if (high_ - low_ <= std::max(1e-12 * std::abs(high_), 1e-300)) {
      const double margin = std::max(0.5, std::abs(high_) / 8);
      low_ -= margin;
      high_ += margin;
    }
  }

  double pixel(double value) const {
    return first_ + (last_ - first_) * ((value / 2 - low_) / (high_ - low_));
  }

  // Round values, 1, 2 or 5 times a power of ten apart. `whole` ones, if two or more fit.
  std::vector<double> ticks(bool whole) const {
    const double rough = (high_ - low_) / 3;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    double step = power * (rough <= power       ? 1
                           : rough <= 2 * power ? 2
                           : rough <= 5 * power ? 5
                                                : 10);
    if (whole && high_ - low_ >= 1) step = std::max(step, 1.0);
    std::vector<double> values;
    const auto last = std::llround(std::floor(high_ / step * 2));
    for (auto i = std::llround(std::ceil(low_ / step * 2)); i <= last; ++i) {
      const double value = static_cast<double>(i) * step;
      if (std::isfinite(value)) values.push_back(value);
    }
    return values;
  }

 private:
  double first_, last_;
  double low_ = std::numeric_limits<double>::max(), high_ = -std::numeric_limits<double>::max();
};

std::string label(double x, double y, const char* anchor, const std::string& words,
                  const std::string& more = "") {
  if (words.empty()) return "";
  return text("<text x='", digits(x), "' y='", digits(y), "' text-anchor='", anchor, "'", more, ">",
              escaped_markup(words), "</text>\n");
}

std::string grid(const Scale& across, const Scale& up, bool log_y) {
  std::string rules, labels;
  for (const double tick : across.ticks(false)) {
    rules += text("M", digits(across.pixel(tick)), " ", top, "V", bottom);
    labels += label(across.pixel(tick), bottom + 16, "middle", digits(tick, 14));
  }
  for (const double tick : up.ticks(log_y)) {
    rules += text("M", left, " ", digits(up.pixel(tick)), "H", right);
    labels += label(left - 6, up.pixel(tick) + 4, "end",
                    log_y ? digits(std::pow(10, tick), 4) : digits(tick, 14));
  }
  return text("<path stroke='#ddd' d='", rules, "'/>\n", labels);
}

// Of neighbours in one column of pixels, only the first, the extremes and the last are drawn, so a
// million steps make a small file with every spike in it.
std::string path_through(const Line& line, const Scale& across, const Scale& up) {
  std::string path;
  const auto lower = [](const Point& a, const Point& b) { return a.y < b.y; };
  for (auto first = line.begin(); first != line.end();) {
    if (!first->drawable()) {
      ++first;
      continue;
    }
    const double column = std::floor(across.pixel(first->x));
    const auto end = std::find_if(first, line.end(), [&](const Point& point) {
      return !point.drawable() || std::floor(across.pixel(point.x)) != column;
    });
    const auto extremes = std::minmax_element(first, end, lower);
    bool starts = first == line.begin() || !(first - 1)->drawable();
    for (auto point = first; point != end; ++point) {
      if (point != first && point != end - 1 && point != extremes.first &&
          point != extremes.second) {
        continue;
      }
      // A line of no length shows a lone point as a dot.
      path += text(starts ? "M" : "L", digits(across.pixel(point->x)), " ",
                   digits(up.pixel(point->y)), starts ? "h0" : "");
      starts = false;
    }
    first = end;
  }
  return path;
}

}  // namespace

Document plot(const std::vector<Series>& lines, const PlotOptions& options) {
  std::vector<Line> points;
  points.reserve(lines.size());
  for (const Series& series : lines) points.push_back(points_of(series, options.log_y));
  const Scale across(points, &Point::x, left, right), up(points, &Point::y, bottom, top);

  constexpr int middle = (left + right) / 2;
  std::string svg =
      text("<svg xmlns='http://www.w3.org/2000/svg' width='", width, "' height='", height,
           "' font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' "
           "fill='#fff'/>\n",
           grid(across, up, options.log_y), "<path fill='none' stroke='#444' d='M", left, " ", top,
           "V", bottom, "H", right, "'/>\n",
           label(middle, top - 14, "middle", options.title, " font-size='15'"),
           label(middle, height - 12, "middle", options.x_label),
           label(-(top + bottom) / 2.0, 16, "middle", options.y_label, " transform='rotate(-90)'"));
  // Okabe and Ito's colours, which the colour-blind can tell apart.
  constexpr const char* colours[] = {"#0072b2", "#d55e00", "#009e73",
                                     "#cc79a7", "#e69f00", "#56b4e9"};
  int legend = top;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const char* colour = colours[i % std::size(colours)];
    svg += text("<path fill='none' stroke-width='2' stroke-linecap='round' stroke-linejoin='round'",
                " stroke='", colour, "' d='", path_through(points[i], across, up), "'/>\n");
    if (lines[i].name.empty()) continue;
    legend += 16;
    svg += label(right - 8, legend, "end", lines[i].name, text(" fill='", colour, "'"));
  }
  return {"image/svg+xml", svg + "</svg>\n",
          text("plot of ", lines.size(), lines.size() == 1 ? " line" : " lines")};
}

Document plot(const Tensor& y, const PlotOptions& options) {
  return plot(std::vector<Series>{{"", y}}, options);
}

}  // namespace xtape::display
