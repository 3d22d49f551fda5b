#include "core/print.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ostream>

#include "core/check.hpp"
#include "core/observed.hpp"
#include "core/storage.hpp"

namespace xtape {
namespace detail {
namespace {

// `value` as "d.ddde+XX", with `digits` digits, or if -1 the fewest that read back the same.
template <class T>
std::string scientific(T value, int digits) {
  constexpr int most_digits = 40;
  char buffer[most_digits + 16];
  constexpr auto format = std::chars_format::scientific;
  const auto result = digits < 0 ? std::to_chars(buffer, std::end(buffer), value, format)
                                 : std::to_chars(buffer, std::end(buffer), value, format,
                                                 std::clamp(digits, 1, most_digits) - 1);
  return {buffer, result.ptr};
}

template <class T>
std::string shortest_half(T value) {
  for (int digits = 1;; ++digits) {
    std::string candidate = scientific(static_cast<float>(value), digits);
    float read = 0;
    std::from_chars(candidate.data(), candidate.data() + candidate.size(), read);
    if (T(read).bits == value.bits || digits == 9) return candidate;
  }
}

// Python's layout of a magnitude: positional from 1e-4 up to 1e16, always with a point or exponent.
std::string laid_out(const std::string& scientific) {
  const std::size_t e = scientific.find('e');
  const int exponent = std::stoi(scientific.substr(e + 1));
  std::string digits = scientific.substr(0, e);
  if (digits.size() > 1) digits.erase(1, 1);
  while (digits.size() > 1 && digits.back() == '0') digits.pop_back();
  if (exponent < -4 || exponent >= 16) {
    if (digits.size() > 1) digits.insert(1, ".");
    return digits + scientific.substr(e);
  }
  if (exponent < 0) return "0." + std::string(-exponent - 1, '0') + digits;
  const std::size_t whole = exponent + 1;
  digits.resize(std::max(digits.size(), whole + 1), '0');
  return digits.insert(whole, ".");
}

template <class T>
std::string number_text(T value, int precision) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    return text(std::int64_t{value});
  } else if constexpr (IsComplex<T>::value) {
    const std::string imag = number_text(value.imag(), precision);
    return number_text(value.real(), precision) + (imag[0] == '-' ? "" : "+") + imag + "j";
  } else {
    const auto wide = static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(value);
    if (std::isnan(wide)) return "nan";
    const std::string sign = std::signbit(wide) ? "-" : "";
    if (std::isinf(wide)) return sign + "inf";
    if constexpr (sizeof(T) == 2) {
      if (precision < 0) return sign + laid_out(shortest_half(T(std::abs(wide))));
    }
    return sign + laid_out(scientific(std::abs(wide), precision));
  }
}

// Formats the elements in one pass, to learn the width of a column, and lays them out in another.
class Printer {
 public:
  Printer(const Tensor& x, SummarizeOptions options)
      : x_(x), strides_(strides_of(x)), precision_(options.precision) {
    for (const std::int64_t length : x.shape()) {
      shown_.push_back(shown_positions(length, options.edge_items));
    }
    format(0, 0);
  }

  std::string print() && {
    lay_out(0);
    return std::move(text_);
  }

 private:
  void format(std::size_t axis, std::int64_t offset) {
    if (axis == shown_.size()) {
      elements_.push_back(element_text(x_, offset, precision_));
      if (shown_.size() > 1) width_ = std::max(width_, elements_.back().size());
      return;
    }
    for (const std::int64_t position : shown_[axis]) {
      if (position != elided) format(axis + 1, offset + position * strides_[axis]);
    }
  }

  void lay_out(std::size_t axis) {
    if (axis == shown_.size()) {
      const std::string& element = elements_[next_++];
      text_.append(width_ - std::min(width_, element.size()), ' ').append(element);
      return;
    }
    const std::size_t line_breaks = shown_.size() - 1 - axis;
    const std::string separator =
        "," + std::string(line_breaks, '\n') + std::string(line_breaks > 0 ? axis + 1 : 1, ' ');
    text_ += '[';
    for (std::size_t i = 0; i < shown_[axis].size(); ++i) {
      if (i > 0) text_ += separator;
      if (shown_[axis][i] == elided) {
        text_ += "...";
      } else {
        lay_out(axis + 1);
      }
    }
    text_ += ']';
  }

  const Tensor& x_;
  Strides strides_;
  int precision_;
  std::vector<std::vector<std::int64_t>> shown_;
  std::vector<std::string> elements_;
  std::size_t width_ = 0, next_ = 0;
  std::string text_;
};

}  // namespace

std::string heading(const Tensor& x) {
  std::string name = dtype_name(x.dtype());
  for (char& letter : name) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return text(name, x.shape());
}

std::string element_text(const Tensor& x, std::int64_t offset, int precision) {
  note_host_read(x);
  return visit<any_dtype>(x.dtype(), [&](auto zero) {
    return number_text(data_of<decltype(zero)>(x)[offset], precision);
  });
}

std::vector<std::int64_t> shown_positions(std::int64_t length, int edge_items) {
  std::vector<std::int64_t> positions;
  for (std::int64_t position = 0; position < length; ++position) {
    const bool skips = position == edge_items && length - edge_items > edge_items;
    positions.push_back(skips ? elided : position);
    if (skips) position = length - edge_items - 1;
  }
  return positions;
}

void check_options(const char* function, const SummarizeOptions& options) {
  if (options.edge_items < 0 || options.precision < -1) {
    fail<ValueError>(function, "edge_items must be at least 0 and precision at least -1, got ",
                     options.edge_items, " and ", options.precision);
  }
}

}  // namespace detail

std::string Tensor::summarize(SummarizeOptions options) const {
  detail::check_options("summarize", options);
  if (!defined()) return "UNDEFINED";
  return detail::heading(*this) + "\n" +
         (size() == 0 ? "[]" : detail::Printer(*this, options).print());
}

std::ostream& operator<<(std::ostream& stream, const Tensor& x) { return stream << x.summarize(); }

}  // namespace xtape
