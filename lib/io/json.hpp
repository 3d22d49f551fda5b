// The JSON of a safetensors header. Only this file's source compiles the JSON library.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace xtape::detail {

inline constexpr const char* metadata_key = "__metadata__";

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    std::optional<std::string> dtype;
    std::optional<std::vector<std::uint64_t>> shape, data_offsets;
  };

  std::vector<Entry> entries;
  std::map<std::string, std::string> metadata;
};

/// Refuses JSON of any other form. Fields that are absent are left for the caller to miss.
SafetensorsHeader parse_safetensors_header(const std::string& json);

/// `text` quoted and escaped, or nothing if it is not UTF-8.
std::optional<std::string> json_string(const std::string& text);

}  // namespace xtape::detail
