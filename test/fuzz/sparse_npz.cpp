// SciPy's sparse matrices.
#include "io/sparse_entries.hpp"
#include "target.hpp"

void xtape::fuzz::parse(std::string_view input) {
  detail::read_sparse_npz(detail::InputFile(as_file(input)));
}
