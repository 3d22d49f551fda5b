// Sparse matrices as files hold them. All failures `refuse`.
#pragma once

#include <complex>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "io/fault.hpp"
#include "io/file.hpp"

namespace xtape::detail {

/// Entries in any order, which may repeat. Each is inside the matrix.
struct SparseEntries {
  std::int64_t height = 0, width = 0;
  DType dtype = float64;  // that holds the values
  std::vector<std::int32_t> rows = {}, columns = {};
  std::vector<double> values = {};  // two parts each, if they are complex

  void set_shape(std::int64_t row_count, std::int64_t column_count) {
    constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
    if (row_count < 0 || row_count > most || column_count < 0 || column_count > most) {
      refuse("expected 0 to ", most, " rows and columns, got ", row_count, " and ", column_count);
    }
    height = row_count, width = column_count;
  }
  bool holds(std::int64_t row, std::int64_t column) const {
    return row >= 0 && row < height && column >= 0 && column < width;
  }
  void add(std::int64_t row, std::int64_t column, std::complex<double> value) {
    rows.push_back(static_cast<std::int32_t>(row));
    columns.push_back(static_cast<std::int32_t>(column));
    values.push_back(value.real());
    if (is_complex(dtype)) values.push_back(value.imag());
  }
};

SparseEntries read_matrix_market(std::string_view text);

/// What `scipy.sparse.save_npz` writes, in any of its formats.
SparseEntries read_sparse_npz(const InputFile& file);

}  // namespace xtape::detail
