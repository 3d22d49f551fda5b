// The headers are formatted, so a declaration in a namespace is a line that is not indented.
#include "op_table/public_functions.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <vector>

namespace xtape::testing {
namespace {

bool starts_with(const std::string& text, const char* start) { return text.rfind(start, 0) == 0; }

// The word before the line's first parenthesis outside a template's arguments, or "".
std::string function_declared_by(const std::string& line) {
  if (line.empty() || line[0] == ' ' || line[0] == '#') return "";
  std::size_t word = 0;
  int open_angles = 0;
  for (std::size_t i = 0; i < line.size() && line[i] != '='; ++i) {
    if (line[i] == '(' && open_angles == 0) return line.substr(word, i - word);
    if (line[i] == '<') ++open_angles;
    if (line[i] == '>') --open_angles;
    if (std::isalnum(static_cast<unsigned char>(line[i])) == 0 && line[i] != '_') word = i + 1;
  }
  return "";
}

void read_header(const std::filesystem::path& path, FunctionsByPrefix& functions) {
  const std::string opening = "namespace ", root = "xtape::";
  // What each open brace is within: "xtape::nn::" for a namespace, and "" for any other.
  std::vector<std::string> scopes = {""};
  std::ifstream header(path);
  for (std::string line; std::getline(header, line);) {
    line = line.substr(0, line.find("//"));
    const std::string scope = scopes.back();
    if (starts_with(line, opening.c_str())) {
      scopes.push_back(scope + line.substr(opening.size(), line.find(" {") - opening.size()) +
                       "::");
      continue;
    }
    if (starts_with(scope, root.c_str()) && scope.find("detail") == std::string::npos) {
      const std::string name = function_declared_by(line);
      if (!name.empty()) functions[scope.substr(root.size())].insert(name);
    }
    const auto opened =
        std::count(line.begin(), line.end(), '{') - std::count(line.begin(), line.end(), '}');
    scopes.resize(scopes.size() + opened);
  }
}

}  // namespace

FunctionsByPrefix public_functions() {
  FunctionsByPrefix functions;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("include/xtape")) {
    const bool is_for_prompts = entry.path().string().find("cling") != std::string::npos;
    if (entry.is_regular_file() && !is_for_prompts) read_header(entry.path(), functions);
  }
  return functions;
}

}  // namespace xtape::testing
