/// \file
/// Arrays and tables in files: NumPy's npy and npz, safetensors, IDX and CSV.
///
/// A missing, malformed or unwritable file is an IoError that names the file and the cause. Saving
/// is atomic: whatever happens, the path holds the old file or the whole new one. uint16 loads as
/// int32, and uint32 and uint64 as int64 if every value fits.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape::io {

/// Reads an IDX file, the format of MNIST, gzipped or plain.
XTAPE_API Tensor load_idx(const std::string& path);

/// Reads what `numpy.save` writes, in either byte order and in C or Fortran order.
XTAPE_API Tensor load_npy(const std::string& path);

/// Writes a file for `numpy.load`. bfloat16, which NumPy lacks, is a TypeError.
XTAPE_API void save_npy(const std::string& path, const Tensor& x);

/// How `save_npz` writes.
struct NpzOptions {
  bool compress = false;  ///< Deflate the arrays, as `numpy.savez_compressed` does.
};

/// Reads what `numpy.savez` and `numpy.savez_compressed` write.
XTAPE_API TensorMap load_npz(const std::string& path);

/// Writes named arrays for `numpy.load`. bfloat16, which NumPy lacks, is a TypeError.
XTAPE_API void save_npz(const std::string& path, const TensorMap& arrays, NpzOptions options = {});

/// The strings that a safetensors file keeps under `__metadata__`.
using Metadata = std::map<std::string, std::string>;

/// Reads a safetensors file.
XTAPE_API TensorMap load_safetensors(const std::string& path);

/// The same, and sets `metadata` to the file's, which may be empty.
XTAPE_API TensorMap load_safetensors(const std::string& path, Metadata& metadata);

/// Writes a safetensors file. complex128, which the format lacks, is a TypeError. Names and
/// metadata must be UTF-8.
XTAPE_API void save_safetensors(const std::string& path, const TensorMap& tensors,
                                const Metadata& metadata = {});

/// A column of a table: its position, counted from 0, or its name in the header.
using CsvColumn = std::variant<int, std::string>;

/// How a table is read. What is left unset is worked out from the file, or is an IoError if the
/// file can be read in two ways.
struct CsvOptions {
  /// The columns to load, in this order; all if empty. The others may hold anything.
  std::vector<CsvColumn> columns = {};
  /// What separates cells. ' ' stands for any run of spaces and tabs.
  std::optional<char> delimiter = none;
  /// The decimal mark, '.' or ','. The other one may then group thousands.
  std::optional<char> decimal = none;
  /// Whether the table's first row names its columns.
  std::optional<bool> header = none;
  /// How many lines to ignore at the top of the file.
  std::int64_t skip_lines = 0;
  /// How many rows to ignore just below the header: units, say.
  std::int64_t skip_after_header = 0;
  /// How many lines to ignore at the end, empty ones and comments aside. With 0, a last row that
  /// looks like totals is data.
  std::optional<std::int64_t> skip_footer = none;
  /// Whether an empty row loads as NaNs or is skipped. Unset, it is skipped, but is an IoError
  /// between the values of a single column.
  std::optional<bool> keep_empty_rows = none;
  /// What opens a line that is a comment; "" for nothing.
  std::string comment = "#";
  /// Cells that load as NaN, besides empty ones and the usual spellings of "NA".
  std::vector<std::string> missing = {};
};

/// Reads a table of numbers as a float64 matrix, a row for each row. An empty cell is NaN. Text in
/// a loaded column, a ragged row or an ambiguous number is an IoError with its line and column.
XTAPE_API Tensor load_csv(const std::string& path, const CsvOptions& options = {});

/// Reads a table with a header as `load_csv` does, and gives each column as a vector, by name.
XTAPE_API TensorMap load_csv_columns(const std::string& path, const CsvOptions& options = {});

}  // namespace xtape::io
