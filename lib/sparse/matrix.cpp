// Making sparse matrices, and what moves or adds their values by dense ops.
#include <algorithm>
#include <numeric>

#include "core/observed.hpp"
#include "core/storage.hpp"
#include "sparse/pattern.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "sparse::Matrix";

void check_values(const char* caller, const Tensor& values) {
  check_defined(caller, values);
  check_dtype(caller, values.dtype(), sparse_dtypes, "the values' dtype");
  if (values.rank() != 1) {
    fail<ShapeError>(caller, "expected a vector of values, got shape ", values.shape());
  }
}

void check_shape(const char* caller, const Shape& shape, std::int64_t count) {
  const auto fits = [](std::int64_t size) { return size >= 0 && size <= most_sparse; };
  if (shape.size() != 2 || !fits(shape[0]) || !fits(shape[1])) {
    fail<ShapeError>(caller, "expected a matrix with 0 to ", most_sparse,
                     " rows and columns, got shape ", shape);
  }
  if (!fits(count)) {
    fail<ShapeError>(caller, "expected at most ", most_sparse, " entries, got ", count);
  }
}

// `line` is "row" or "column".
Int32s checked_indices(const char* line, const Tensor& indices, const Tensor& values,
                       std::int64_t extent) {
  check_defined(function, indices);
  check_dtype(function, indices.dtype(), integers, "the indices' dtype");
  if (indices.shape() != values.shape()) {
    fail<ShapeError>(function, "expected a ", line, " for each of the ", values.size(),
                     " values, got shape ", indices.shape());
  }
  note_host_read(indices);
  const Unobserved unobserved;
  const Tensor wide = packed(converted(indices, int64));
  Int32s narrow(wide.size());
  for (std::int64_t i = 0; i < wide.size(); ++i) {
    const std::int64_t index = data_of<std::int64_t>(wide)[i];
    if (index < 0 || index >= extent) {
      fail<ValueError>(function, "the ", line, " index ", index, " of entry ", i,
                       " is out of range [0, ", extent, ")");
    }
    narrow[i] = static_cast<std::int32_t>(index);
  }
  return narrow;
}

Tensor checked_scale(const char* caller, const sparse::Matrix& a, const Operand& scale) {
  if (scale.number() != nullptr) return scalar_tensor(caller, *scale.number(), a.dtype());
  Tensor value = scale.variable() != nullptr ? scale.variable()->value() : *scale.tensor();
  check_defined(caller, value);
  if (value.rank() != 0) {
    fail<ShapeError>(caller, "expected a number or a tensor of rank 0, got shape ", value.shape(),
                     "; matmul gives the matrix product");
  }
  return value;
}

sparse::Matrix sum(const char* caller, const sparse::Matrix& a, const sparse::Matrix& b) {
  if (a.shape() != b.shape()) {
    fail<ShapeError>(caller, "the matrices must have one shape, got ", a.shape(), " and ",
                     b.shape());
  }
  check_same_dtype(caller, a.values(), b.values(), "a and b");
  const auto [pattern, left, right] =
      SparseAccess::pattern(a)->plus(caller, *SparseAccess::pattern(b));
  Tensor values = left.defined() ? scatter_nd(left, a.values(), {pattern->count()}) : a.values();
  values = right.defined() ? tensor_scatter_nd_add(std::move(values), right, b.values())
                           : std::move(values) + b.values();
  return SparseAccess::make(pattern, std::move(values));
}

}  // namespace

sparse::Matrix matrix_of_pairs(const char* caller, const Tensor& indices, const Tensor& values,
                               const Shape& shape) {
  check_defined(caller, indices);
  if (indices.rank() != 2 || indices.dim(1) != 2) {
    fail<ShapeError>(caller, "expected indices of shape [count, 2], got ", indices.shape());
  }
  return {indices(all, 0), indices(all, 1), values, shape};
}

}  // namespace xtape::detail

namespace xtape::sparse {
using namespace detail;

Matrix::Matrix(SharedPattern pattern, Tensor values)
    : pattern_(std::move(pattern)), values_(std::move(values)) {}

Matrix::Matrix(const Tensor& rows, const Tensor& columns, const Tensor& values,
               const Shape& shape) {
  check_values(function, values);
  check_shape(function, shape, values.size());
  const Int32s row_list = checked_indices("row", rows, values, shape[0]);
  Placed placed =
      compress(shape[0], shape[1], row_list, checked_indices("column", columns, values, shape[1]));
  const std::int64_t count = placed.rows.count();
  const bool is_in_order =
      count == values.size() && std::is_sorted(placed.places.begin(), placed.places.end());
  values_ = is_in_order ? values : unsorted_segment_sum(values, index_tensor(placed.places), count);
  pattern_ = std::make_shared<SparsePattern>(std::move(placed.rows));
}

Matrix Matrix::from_dense(const Tensor& a) {
  constexpr auto caller = "sparse::Matrix::from_dense";
  check_defined(caller, a);
  check_dtype(caller, a.dtype(), sparse_dtypes);
  check_shape(caller, a.shape(), 0);
  const Tensor mask = contiguous(a != 0);
  const bool* is_stored = mask.data<bool>();
  CompressedRows rows{a.dim(1)};
  for (std::int64_t i = 0; i < a.dim(0); ++i) {
    for (std::int32_t j = 0; j < rows.width; ++j) {
      if (*is_stored++) rows.columns.push_back(j);
    }
    rows.end_row(caller);
  }
  return {std::make_shared<SparsePattern>(std::move(rows)), boolean_mask(a, mask)};
}

const Shape& Matrix::shape() const { return pattern_->shape(); }
Tensor Matrix::rows() const { return pattern_->row_indices(); }
Tensor Matrix::columns() const { return pattern_->column_indices(); }

Matrix Matrix::with_values(const Tensor& values) const {
  constexpr auto caller = "with_values";
  check_values(caller, values);
  if (values.size() != pattern_->count()) {
    fail<ShapeError>(caller, "expected a value for each of the ", pattern_->count(),
                     " stored entries, got ", values.size());
  }
  return {pattern_, values};
}

Tensor Matrix::to_dense() const {
  return scatter_nd(stack({rows(), columns()}, 1), values_, shape());
}

Matrix diag(const Tensor& diagonal) {
  constexpr auto caller = "sparse::diag";
  check_values(caller, diagonal);
  const std::int64_t n = diagonal.size();
  check_shape(caller, {n, n}, n);
  CompressedRows rows{n, Int32s(n + 1), Int32s(n)};
  std::iota(rows.starts.begin(), rows.starts.end(), 0);
  std::iota(rows.columns.begin(), rows.columns.end(), 0);
  return SparseAccess::make(std::make_shared<SparsePattern>(std::move(rows)), diagonal);
}

Tensor diag_part(const Matrix& a) {
  const SparsePattern& pattern = *SparseAccess::pattern(a);
  const std::int64_t n = std::min(pattern.height(), pattern.width);
  Int32s entries, places;
  for (std::int32_t i = 0; i < n; ++i) {
    const std::int32_t* found = std::lower_bound(pattern.row(i).begin(), pattern.row(i).end(), i);
    if (found == pattern.row(i).end() || *found != i) continue;
    entries.push_back(static_cast<std::int32_t>(found - pattern.columns.data()));
    places.push_back(i);
  }
  return unsorted_segment_sum(gather(a.values(), index_tensor(entries)), index_tensor(places), n);
}

Matrix transpose(const Matrix& a) {
  const SparsePattern::Derived flipped = SparseAccess::pattern(a)->transpose();
  return SparseAccess::make(flipped.pattern, gather(a.values(), flipped.left));
}

Matrix operator+(const Matrix& a, const Matrix& b) { return sum("sparse::add", a, b); }
Matrix operator-(const Matrix& a, const Matrix& b) { return sum("sparse::subtract", a, -b); }
Matrix operator-(const Matrix& a) { return a.with_values(negative(a.values())); }

Matrix operator*(const Matrix& a, const Operand& scale) {
  return a.with_values(multiply(a.values(), checked_scale("sparse::multiply", a, scale)));
}
Matrix operator*(const Operand& scale, const Matrix& a) { return a * scale; }
Matrix operator/(const Matrix& a, const Operand& scale) {
  return a.with_values(divide(a.values(), checked_scale("sparse::divide", a, scale)));
}

}  // namespace xtape::sparse
