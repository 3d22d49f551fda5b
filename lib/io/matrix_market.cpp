// Matrix Market: a banner, comments, a line of sizes, and a line for each entry.
#include <algorithm>
#include <charconv>

#include "io/csv/cells.hpp"
#include "io/sparse_entries.hpp"

namespace xtape::detail {
namespace {

using Complex = std::complex<double>;

enum class Symmetry : std::uint8_t { general, symmetric, skew, hermitian };

bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

// Words, line by line.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}

  /// Moves to the next line that is neither empty nor, if `skips_comments`, a comment.
  bool next(bool skips_comments = true) {
    while (!rest_.empty()) {
      const auto* end =
          std::find_if(rest_.begin(), rest_.end(), [](char c) { return c == '\n' || c == '\r'; });
      line_ = rest_.substr(0, static_cast<std::size_t>(end - rest_.begin()));
      rest_.remove_prefix(line_.size());
      is_unended_ = rest_.empty();
      if (!is_unended_) rest_.remove_prefix(starts_with(rest_, "\r\n") ? 2 : 1);
      ++number_;
      skip_blanks();
      if (!line_.empty() && !(skips_comments && line_[0] == '%')) return true;
    }
    return false;
  }

  std::string_view word(const char* wanted) {
    if (line_.empty()) fault("expected ", wanted, is_unended_ ? "; the file is truncated" : "");
    const auto* end = std::find_if(line_.begin(), line_.end(), is_blank);
    const std::string_view found = line_.substr(0, static_cast<std::size_t>(end - line_.begin()));
    line_.remove_prefix(found.size());
    skip_blanks();
    return found;
  }

  void finish() const {
    if (!line_.empty() && line_[0] != '%') fault("expected the line to end, got ", excerpt(line_));
  }

  /// Whether the file stops here, with no line end.
  bool is_unended() const { return is_unended_ && line_.empty(); }

  template <class... Pieces>
  [[noreturn]] void fault(const Pieces&... pieces) const {
    refuse("line ", number_, ": ", pieces...);
  }

 private:
  void skip_blanks() {
    while (!line_.empty() && is_blank(line_[0])) line_.remove_prefix(1);
  }

  std::string_view rest_, line_;
  std::int64_t number_ = 0;
  bool is_unended_ = false;
};

template <class Number>
bool parse(std::string_view word, Number& number) {
  if (starts_with(word, "+") && !starts_with(word, "+-")) word.remove_prefix(1);
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size();
}

class Reader {
 public:
  explicit Reader(std::string_view text) : lines_(text) {}

  SparseEntries read() {
    read_banner();
    if (!lines_.next()) refuse("the file is truncated: it has no line of sizes");
    const std::int64_t height = integer("the number of rows");
    entries_.set_shape(height, integer("the number of columns"));
    if (symmetry_ != Symmetry::general && height != entries_.width) {
      lines_.fault("a matrix with a symmetry is square, but this is ", height, " by ",
                   entries_.width);
    }
    is_array_ ? read_array() : read_coordinates();
    if (lines_.next())
      lines_.fault("there are more than the ", count_, " entries that the sizes say");
    return std::move(entries_);
  }

 private:
  std::size_t choice(const char* what, std::initializer_list<std::string_view> names) {
    const std::string_view word = lines_.word(what);
    const auto* found = std::find(names.begin(), names.end(), csv::lower_case(word));
    if (found == names.end()) lines_.fault("expected ", what, ", got ", excerpt(word));
    return static_cast<std::size_t>(found - names.begin());
  }

  void read_banner() {
    if (!lines_.next(false)) refuse("the file is empty");
    choice("%%MatrixMarket, which opens such a file", {"%%matrixmarket", "%matrixmarket"});
    choice("matrix", {"matrix"});
    is_array_ = choice("coordinate or array", {"coordinate", "array"}) == 1;
    const std::size_t field =
        choice("real, integer, complex or pattern",
               {"pattern", "complex", "real", "double", "integer", "unsigned-integer"});
    has_values_ = field != 0;
    if (field == 1) entries_.dtype = complex128;
    symmetry_ =
        static_cast<Symmetry>(choice("general, symmetric, skew-symmetric or hermitian",
                                     {"general", "symmetric", "skew-symmetric", "hermitian"}));
    lines_.finish();
    if (is_array_ && !has_values_) lines_.fault("an array cannot be a pattern");
  }

  void read_coordinates() {
    count_ = integer("the number of entries");
    if (count_ < 0) lines_.fault("expected the number of entries, got ", count_);
    lines_.finish();
    for (std::int64_t done = 0; done < count_; ++done) {
      next_entry(done);
      const std::int64_t row = integer("a row"), column = integer("a column");
      if (row < 1 || column < 1 || !entries_.holds(row - 1, column - 1)) {
        lines_.fault("row ", row, ", column ", column, " is out of range for a matrix of ",
                     entries_.height, " by ", entries_.width, ", whose indices count from 1");
      }
      add(row - 1, column - 1, value());
    }
  }

  // Column by column, and with a symmetry only from the diagonal down.
  void read_array() {
    lines_.finish();
    const std::int64_t n = entries_.height, skipped = symmetry_ == Symmetry::skew ? 1 : 0;
    const bool is_whole = symmetry_ == Symmetry::general;
    count_ = is_whole ? n * entries_.width : n * (n + 1 - 2 * skipped) / 2;
    for (std::int64_t done = 0, column = 0; done < count_; ++column) {
      for (std::int64_t row = is_whole ? 0 : column + skipped; row < n; ++row) {
        next_entry(done++);
        if (const Complex number = value(); number != 0.0) add(row, column, number);
      }
    }
  }

  void next_entry(std::int64_t done) {
    if (!lines_.next()) refuse("the file is truncated: it has ", done, " of ", count_, " entries");
  }

  void add(std::int64_t row, std::int64_t column, Complex number) {
    entries_.add(row, column, number);
    if (symmetry_ == Symmetry::general) return;
    const Complex mirrored = symmetry_ == Symmetry::skew        ? -number
                             : symmetry_ == Symmetry::hermitian ? std::conj(number)
                                                                : number;
    if (row == column) {
      if (std::abs(mirrored - number) > 0) lines_.fault("this diagonal entry breaks the symmetry");
      return;
    }
    // Mirroring both triangles would double the values.
    (row > column ? has_lower_ : has_upper_) = true;
    if (has_lower_ && has_upper_) {
      lines_.fault("a matrix with a symmetry stores one triangle, but this has entries in both");
    }
    entries_.add(column, row, mirrored);  // NOLINT(readability-suspicious-call-argument)
  }

  std::int64_t integer(const char* what) {
    const std::string_view word = lines_.word(what);
    std::int64_t number = 0;
    if (!parse(word, number)) lines_.fault("expected ", what, ", got ", excerpt(word));
    return number;
  }

  Complex value() {
    Complex number = has_values_ ? real("a value") : 1;
    if (is_complex(entries_.dtype)) number.imag(real("an imaginary part"));
    lines_.finish();
    return number;
  }

  double real(const char* what) {
    const std::string_view word = lines_.word(what);
    check_whole(word);
    double number = 0;
    if (parse(word, number)) return number;
    std::string respelled = csv::lower_case(word);  // Fortran writes 1.5D+03
    std::replace(respelled.begin(), respelled.end(), 'd', 'e');
    if (!parse(respelled, number)) lines_.fault("expected ", what, ", got ", excerpt(word));
    return number;
  }

  // Typed files often lack the last line end, so that alone does not show a cut.
  void check_whole(std::string_view word) {
    constexpr std::size_t longest_typed = 4;
    const std::size_t tail = word.size() - std::min(word.find('.'), word.size());
    if (lines_.is_unended() && tail < shortest_tail_ && shortest_tail_ > longest_typed &&
        entries_.rows.size() > 1) {
      lines_.fault("the file seems truncated in ", excerpt(word),
                   "; if it is whole, end its last line");
    }
    shortest_tail_ = std::min(shortest_tail_, tail);
  }

  Lines lines_;
  SparseEntries entries_;
  Symmetry symmetry_ = Symmetry::general;
  bool is_array_ = false, has_values_ = true, has_lower_ = false, has_upper_ = false;
  std::int64_t count_ = 0;
  std::size_t shortest_tail_ = std::string_view::npos;  // of a value, from its decimal point on
};

}  // namespace

SparseEntries read_matrix_market(std::string_view text) { return Reader(text).read(); }

}  // namespace xtape::detail
