// safetensors files.
#include "target.hpp"
#include "xtape/io.hpp"

void xtape::fuzz::parse(std::string_view input) { io::load_safetensors(as_file(input)); }
