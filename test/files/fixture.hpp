// A folder for one test's files.
#pragma once

#include <fstream>
#include <iterator>

#include "files/samples.hpp"
#include "support/testing.hpp"

namespace xtape::testing {

struct Folder : TemporaryFolder {
  /// The path of a file that holds `bytes`, until the next call.
  std::string with(const Bytes& bytes) const {
    std::ofstream(file("input"), std::ios::binary) << bytes;
    return file("input");
  }
};

inline Bytes contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace xtape::testing
