// npy files, and npz archives of them.
#include "target.hpp"
#include "xtape/io.hpp"

void xtape::fuzz::parse(std::string_view input) {
  if (input.substr(0, 2) == "PK") {
    io::load_npz(as_file(input));
  } else {
    io::load_npy(as_file(input));
  }
}
