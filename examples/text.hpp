// A text as a run of character ids: a file's, or a generated one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>
#include <xtape/xtape.hpp>

namespace examples {

struct Text {
  std::vector<std::string> alphabet;  // each character's bytes, by id
  xtape::Tensor ids;
};

inline std::string generate_sentences() {
  const std::vector<std::vector<std::string>> choices = {
      {"the quick ", "a sleepy ", "every brown ", "one lazy "},
      {"fox ", "dog ", "wizard ", "sparrow "},
      {"jumps over ", "dreams of ", "walks past ", "hides behind "},
      {"the river.\n", "a mountain.\n", "the old gate.\n", "my garden.\n"}};
  const auto picks = xtape::random::Generator(1).integers({4000}, 0, 4).to_vector<std::size_t>();
  std::string text;
  for (std::size_t i = 0; i < picks.size(); ++i) text += choices[i % choices.size()][picks[i]];
  return text;
}

inline std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) throw std::runtime_error("cannot read " + path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

// A UTF-8 character stays whole, so that samples are valid text. Any other byte stands alone.
inline Text load_text(const std::string& path) {
  const std::string bytes = path.empty() ? generate_sentences() : read_file(path);
  const auto top_bits = [&](std::size_t at) { return static_cast<unsigned char>(bytes[at]) >> 6; };
  Text text;
  std::unordered_map<std::string, std::int32_t> known;
  std::vector<std::int32_t> ids;
  for (std::size_t start = 0, end = 1; start < bytes.size(); start = end++) {
    while (top_bits(start) == 0b11 && end < start + 4 && top_bits(end) == 0b10) ++end;
    const auto [entry, is_new] = known.try_emplace(bytes.substr(start, end - start), known.size());
    if (is_new) text.alphabet.push_back(entry->first);
    ids.push_back(entry->second);
  }
  if (ids.size() < 20) throw std::runtime_error(path + " has fewer than 20 characters");
  text.ids = xtape::constant(ids);
  return text;
}

}  // namespace examples
