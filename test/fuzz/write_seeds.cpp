// write_seeds CORPUS: puts valid files in CORPUS/PARSER, for each fuzz target to start from.
#include <filesystem>
#include <fstream>

#include "../files/samples.hpp"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  int count = 0;
  for (const auto& [parser, bytes] : xtape::testing::valid_samples()) {
    const std::filesystem::path folder = std::filesystem::path(argv[1]) / parser;
    std::filesystem::create_directories(folder);
    std::ofstream file(folder / ("seed" + std::to_string(count++)), std::ios::binary);
    const std::string default_options(parser == "csv" ? 2 : 0, '\0');
    if (!(file << default_options << bytes)) return 1;
  }
}
