// The JSON of safetensors headers and of settings. Only this file's source compiles the JSON
// library.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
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

/// The values in a JSON object by their paths, such as "a/0/b", with no nulls.
using JsonValues = std::map<std::string, std::variant<bool, double, std::string>>;

/// Refuses a file that is not one JSON object.
JsonValues read_json_values(const std::string& path);

/// `text` quoted and escaped, or nothing if it is not UTF-8.
std::optional<std::string> json_string(const std::string& text);

}  // namespace xtape::detail
