#include "linalg/equation.hpp"

#include <algorithm>
#include <string>

#include "core/check.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "einsum";
constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::string_view dots = "...";
constexpr auto npos = std::string_view::npos;

class Parser {
 public:
  Parser(std::string_view text, const Tensors& operands) : text_(text), operands_(operands) {}

  Equation parse() {
    std::string compact(text_);
    compact.erase(std::remove(compact.begin(), compact.end(), ' '), compact.end());
    const std::size_t arrow = compact.find("->");
    std::string_view inputs = std::string_view(compact).substr(0, arrow);
    const std::size_t terms = std::count(inputs.begin(), inputs.end(), ',') + 1;
    if (terms != operands_.size()) {
      reject<ValueError>("has ", terms, " input terms, but there are ", operands_.size(),
                         " operands");
    }

    equation_.lengths.fill(1);
    equation_.inputs.reserve(terms);
    for (std::size_t operand = 0; operand < terms; ++operand) {
      const std::size_t comma = inputs.find(',');
      read_input(inputs.substr(0, comma), operand);
      inputs.remove_prefix(comma == npos ? inputs.size() : comma + 1);
    }
    if (arrow == npos) {
      infer_output();
    } else {
      read_output(std::string_view(compact).substr(arrow + 2));
    }
    return std::move(equation_);
  }

 private:
  template <class Kind, class... Pieces>
  [[noreturn]] void reject(const Pieces&... pieces) const {
    fail<Kind>(function, "the equation \"", text_, "\" ", pieces...);
  }

  // How many letters a term has. Anything but letters and one ellipsis is an error.
  std::size_t count_letters(std::string_view term) const {
    const std::size_t at = term.find(dots);
    for (std::size_t i = 0; i < term.size(); ++i) {
      const bool in_ellipsis = at != npos && i >= at && i < at + dots.size();
      if (in_ellipsis || letters.find(term[i]) != npos) continue;
      reject<ValueError>("has '", term[i], "' where a letter or one ellipsis was expected");
    }
    return term.size() - (at == npos ? 0 : dots.size());
  }

  // Ellipses line up at their last axes, as in broadcasting.
  static Labels labels_of(std::string_view term, std::size_t elided) {
    Labels labels;
    for (std::size_t i = 0; i < term.size(); ++i) {
      if (term[i] != '.') {
        labels.push_back(static_cast<std::int64_t>(letters.find(term[i])));
        continue;
      }
      for (std::size_t label = label_count - elided; label < label_count; ++label) {
        labels.push_back(static_cast<std::int64_t>(label));
      }
      i += dots.size() - 1;
    }
    return labels;
  }

  void read_input(std::string_view term, std::size_t operand) {
    const Shape& shape = operands_[operand].shape();
    const std::size_t named = count_letters(term);
    if (named > shape.size() || (named < shape.size() && named == term.size())) {
      reject<ShapeError>("names ", named, " axes of operand ", operand, ", whose shape is ", shape);
    }
    most_elided_ = std::max(most_elided_, shape.size() - named);
    const Labels& labels = equation_.inputs.emplace_back(labels_of(term, shape.size() - named));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const auto label = static_cast<std::size_t>(labels[axis]);
      const auto first = std::find(labels.begin(), labels.end(), labels[axis]) - labels.begin();
      std::int64_t& length = equation_.lengths[label];
      const bool broadcasts = shape[axis] == length || shape[axis] == 1 || length == 1;
      if (!broadcasts || shape[axis] != shape[first]) {
        reject<ShapeError>("gives '", label < letter_count ? letters.substr(label, 1) : dots,
                           "' the lengths ", broadcasts ? shape[first] : length, " and ",
                           shape[axis], ", at operand ", operand, " of shape ", shape);
      }
      if (shape[axis] != 1) length = shape[axis];
      ++uses_[label];
    }
  }

  void read_output(std::string_view term) {
    count_letters(term);
    for (const char letter : term) {
      if (letter == '.') continue;
      if (uses_[letters.find(letter)] == 0) {
        reject<ValueError>("has '", letter, "' in its output, but in no input");
      }
      if (term.find(letter) != term.rfind(letter)) {
        reject<ValueError>("repeats '", letter, "' in its output");
      }
    }
    equation_.output = labels_of(term, most_elided_);
  }

  void infer_output() {
    equation_.output = labels_of(dots, most_elided_);
    for (std::size_t label = 0; label < letter_count; ++label) {
      if (uses_[label] == 1) equation_.output.push_back(static_cast<std::int64_t>(label));
    }
  }

  std::string_view text_;
  const Tensors& operands_;
  Equation equation_;
  std::array<int, label_count> uses_{};
  std::size_t most_elided_ = 0;
};

}  // namespace

Equation parse_equation(std::string_view equation, const Tensors& operands) {
  return Parser(equation, operands).parse();
}

}  // namespace xtape::detail
