// SciPy's sparse matrices: an npz archive with a format's name, a shape, and that format's arrays.
#include <algorithm>

#include "core/storage.hpp"
#include "io/npz.hpp"
#include "io/sparse_entries.hpp"

namespace xtape::detail {
namespace {

using Integers = std::vector<std::int64_t>;

// The element at this row-major position, whichever order the file had.
template <class T>
T element(const Tensor& x, std::int64_t position) {
  if (x.is_contiguous()) return data_of<T>(x)[position];
  std::int64_t offset = 0;
  for (int axis = x.rank(); axis-- > 0; position /= x.shape()[axis]) {
    offset += position % x.shape()[axis] * node(x).strides[axis];
  }
  return data_of<T>(x)[offset];
}

class Reader {
 public:
  explicit Reader(const InputFile& file) : archive_(read_npz(file, "format")) {}

  SparseEntries read() {
    const std::string& format = archive_.text;
    if (format.empty()) refuse("it has no 'format', so it is no sparse matrix; use io::load_npz");
    const Integers shape = integers_of("shape");
    if (shape.size() != 2) refuse("expected a matrix, got ", shape.size(), " dimensions");
    entries_.set_shape(shape[0], shape[1]);
    data_ = array("data", format == "bsr" ? 3 : format == "dia" ? 2 : 1);
    if (is_half(data_.dtype())) refuse("SciPy has no sparse matrices of ", data_.dtype());
    if (is_differentiable(data_.dtype())) entries_.dtype = data_.dtype();
    if (format == "csr" || format == "csc" || format == "bsr") {
      read_compressed(format == "csc");
    } else if (format == "coo") {
      read_coordinates();
    } else if (format == "dia") {
      read_diagonals();
    } else {
      refuse("expected the format csr, csc, bsr, coo or dia, got ", excerpt(format));
    }
    return std::move(entries_);
  }

 private:
  const Tensor& array(const char* name, int rank) const {
    const auto found = archive_.arrays.find(name);
    if (found == archive_.arrays.end()) refuse("it has no array '", name, "'");
    if (found->second.rank() != rank) {
      refuse("expected '", name, "' of rank ", rank, ", got shape ", found->second.shape());
    }
    return found->second;
  }

  Integers integers_of(const char* name, int rank = 1) const {
    const Tensor& x = array(name, rank);
    if (!is_integer(x.dtype())) refuse("expected integers in '", name, "', got ", x.dtype());
    Integers list(x.size());
    visit<integers>(x.dtype(), [&](auto zero) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number
      for (std::int64_t i = 0; i < x.size(); ++i) list[i] = element<decltype(zero)>(x, i);
    });
    return list;
  }

  void check_length(const char* name, std::size_t length, std::int64_t expected) const {
    if (static_cast<std::int64_t>(length) == expected) return;
    refuse("expected ", expected, " elements in '", name, "', got ", length);
  }

  std::complex<double> value(std::int64_t position) const {
    return visit<any_dtype & ~halves>(data_.dtype(), [&](auto zero) -> std::complex<double> {
      const auto number = element<decltype(zero)>(data_, position);
      return {static_cast<double>(std::real(number)), static_cast<double>(std::imag(number))};
    });
  }

  void add(std::int64_t row, std::int64_t column, std::int64_t position) {
    if (!entries_.holds(row, column)) {
      refuse("row ", row, ", column ", column, " is out of range for shape ",
             Shape{entries_.height, entries_.width});
    }
    entries_.add(row, column, value(position));
  }

  // Rows, columns, or rows of blocks.
  void read_compressed(bool by_columns) {
    const std::int64_t high = data_.rank() == 3 ? data_.shape()[1] : 1;
    const std::int64_t wide = data_.rank() == 3 ? data_.shape()[2] : 1;
    if (high == 0 || wide == 0 || entries_.height % high != 0 || entries_.width % wide != 0) {
      refuse("blocks of ", high, " by ", wide, " do not tile the matrix");
    }
    const Integers starts = integers_of("indptr"), indices = integers_of("indices");
    const std::int64_t lines = by_columns ? entries_.width : entries_.height / high;
    const std::int64_t crossings = by_columns ? entries_.height : entries_.width / wide;
    check_length("indptr", starts.size(), lines + 1);
    check_length("indices", indices.size(), data_.shape()[0]);
    if (starts[0] != 0 || !std::is_sorted(starts.begin(), starts.end()) ||
        starts.back() > data_.shape()[0]) {
      refuse("'indptr' must rise from 0 to at most ", data_.shape()[0]);
    }
    for (std::int64_t line = 0; line < lines; ++line) {
      for (std::int64_t at = starts[line]; at < starts[line + 1]; ++at) {
        const std::int64_t index = indices[at];
        if (index < 0 || index >= crossings) {
          refuse("the index ", index, " in 'indices' is out of range [0, ", crossings, ")");
        }
        for (std::int64_t k = 0; k < high * wide; ++k) {
          add((by_columns ? index : line) * high + k / wide,
              (by_columns ? line : index) * wide + k % wide, at * high * wide + k);
        }
      }
    }
  }

  void read_coordinates() {
    const std::int64_t count = data_.size();
    Integers both;
    if (archive_.arrays.count("coords") != 0) {
      both = integers_of("coords", 2);
    } else {
      both = integers_of("row");
      const Integers columns = integers_of("col");
      check_length("row", both.size(), count);
      check_length("col", columns.size(), count);
      both.insert(both.end(), columns.begin(), columns.end());
    }
    check_length("coords", both.size(), 2 * count);
    for (std::int64_t i = 0; i < count; ++i) add(both[i], both[count + i], i);
  }

  // Each diagonal is padded to the width, and its zeros are no entries.
  void read_diagonals() {
    const Integers offsets = integers_of("offsets");
    check_length("offsets", offsets.size(), data_.shape()[0]);
    const std::int64_t length = data_.shape()[1];
    for (std::int64_t k = 0; k < data_.shape()[0]; ++k) {
      if (offsets[k] <= -entries_.height || offsets[k] >= entries_.width) continue;
      for (std::int64_t j = 0; j < length; ++j) {
        const std::complex<double> number = value(k * length + j);
        if (entries_.holds(j - offsets[k], j) && number != 0.0)
          entries_.add(j - offsets[k], j, number);
      }
    }
  }

  Archive archive_;
  SparseEntries entries_;
  Tensor data_;
};

}  // namespace

SparseEntries read_sparse_npz(const InputFile& file) { return Reader(file).read(); }

}  // namespace xtape::detail
