// Sparse matrices in files. lib/io reads the formats.
#include <charconv>

#include "core/storage.hpp"
#include "io/npz.hpp"
#include "io/sparse_entries.hpp"
#include "sparse/pattern.hpp"
#include "xtape/creation.hpp"

namespace xtape::detail {
namespace {

sparse::Matrix matrix_of(const SparseEntries& entries) {
  if (entries.rows.size() > most_sparse) refuse("it has over ", most_sparse, " entries");
  const Tensor values = allocate("sparse::Matrix", entries.dtype, {entries.rows.size()});
  convert(mutable_data(values), real_dtype(entries.dtype), entries.values.data(), float64,
          static_cast<std::int64_t>(entries.values.size()));
  return {
      constant(entries.rows), constant(entries.columns), values, {entries.height, entries.width}};
}

// The fewest digits that read back the same.
template <class Number>
void append(std::string& line, Number number, char after) {
  char digits[32];
  line.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
  line += after;
}

}  // namespace
}  // namespace xtape::detail

namespace xtape::sparse {
using namespace detail;

Matrix load_matrix_market(const std::string& path) {
  return naming_file("sparse::load_matrix_market", path, [&] {
    const SparseEntries entries = read_matrix_market(utf8_text(read_text_file(path)));
    return matrix_of(entries);
  });
}

void save_matrix_market(const std::string& path, const Matrix& a) {
  naming_file("sparse::save_matrix_market", path, [&] {
    AtomicFile file(path);
    const SparsePattern& pattern = *SparseAccess::pattern(a);
    const bool has_parts = is_complex(a.dtype());
    const Tensor values = packed(converted(a.values(), has_parts ? complex128 : float64));
    const auto* next = data_of<double>(values);
    std::string lines =
        text("%%MatrixMarket matrix coordinate ", has_parts ? "complex" : "real", " general\n",
             pattern.height(), ' ', pattern.width, ' ', pattern.count(), '\n');
    pattern.for_each([&](std::int32_t /*entry*/, std::int32_t row, std::int32_t column) {
      append(lines, row + 1, ' ');
      append(lines, column + 1, ' ');
      if (has_parts) append(lines, *next++, ' ');
      append(lines, *next++, '\n');
      if (lines.size() > 1 << 16) file.write(lines), lines.clear();
    });
    file.write(lines);
    file.commit();
  });
}

Matrix load_npz(const std::string& path) {
  return naming_file("sparse::load_npz", path,
                     [&] { return matrix_of(read_sparse_npz(InputFile(path))); });
}

void save_npz(const std::string& path, const Matrix& a) {
  const SparsePattern& pattern = *SparseAccess::pattern(a);
  const TensorMap arrays = {{"data", a.values()},
                            {"indices", constant(pattern.columns)},
                            {"indptr", constant(pattern.starts)},
                            {"shape", constant(std::vector{pattern.height(), pattern.width})}};
  naming_file("sparse::save_npz", path, [&] { write_npz(path, arrays, {true}, "format", "csr"); });
}

}  // namespace xtape::sparse
