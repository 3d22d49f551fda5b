// Matrix Market files.
#include "io/sparse_entries.hpp"
#include "target.hpp"

void xtape::fuzz::parse(std::string_view input) { detail::read_matrix_market(input); }
