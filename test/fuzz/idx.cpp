// IDX files, plain and gzipped.
#include "target.hpp"
#include "xtape/io.hpp"

void xtape::fuzz::parse(std::string_view input) { io::load_idx(as_file(input)); }
