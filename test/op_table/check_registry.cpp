// Keeps the table, the registry and the docs in step.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "op_table/op_case.hpp"
#include "op_table/public_functions.hpp"
#include "support/testing.hpp"

namespace xtape::testing {
namespace {

std::string text_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

const OpCase* first_row(const std::string& op) {
  const auto found = std::find_if(op_table().begin(), op_table().end(), [&](const OpCase& row) {
    return op_info(row.op).name == op_info(op).name;
  });
  return found == op_table().end() ? nullptr : &*found;
}

std::string dtype_groups(const std::vector<DType>& dtypes) {
  if (dtypes.size() == 12) return "all";
  const std::pair<const char*, std::vector<DType>> groups[] = {
      {"bool", {boolean}},
      {"int", {int8, uint8, int16, int32, int64}},
      {"half", {float16, bfloat16}},
      {"float", {float32, float64}},
      {"complex", {complex64, complex128}}};
  std::string text;
  for (const auto& [name, members] : groups) {
    std::string some;
    std::size_t count = 0;
    for (const DType dtype : members) {
      if (std::count(dtypes.begin(), dtypes.end(), dtype) == 0) continue;
      some += (count++ == 0 ? "" : ", ") + std::string(dtype_name(dtype));
    }
    if (count > 0) text += (text.empty() ? "" : ", ") + (count == members.size() ? name : some);
  }
  return text;
}

std::string code(const std::string& text) { return text.empty() ? "" : "`" + text + "`"; }

std::string table_row(std::initializer_list<std::string> cells) {
  std::string row = "|";
  for (const std::string& cell : cells) row += ' ' + cell + " |";
  return row + '\n';
}

// How a user calls an op's function. Of two with one name, the op of a sparse matrix says so
// itself.
std::string spelling(const std::string& function, const FunctionsByPrefix& functions) {
  if (function == "index") return "x(...)";
  std::vector<std::string> found;
  for (const auto& [prefix, names] : functions) {
    for (const std::string& name : names) {
      if (prefix + name == function) return function;
      if (name == function && prefix != "sparse::") found.push_back(prefix + name);
    }
  }
  INFO("one public header must declare " << function);
  REQUIRE(found.size() == 1);
  return found[0];
}

std::string table_of_ops(const FunctionsByPrefix& functions) {
  std::map<std::string, std::string> aliases;
  for (const std::string& name : registered_ops()) {
    if (op_info(name).name != name) aliases[op_info(name).name] += ", " + name;
  }
  std::vector<std::string> lines;
  for (const std::string& name : registered_ops()) {
    const OpInfo info = op_info(name);
    const OpCase* row = first_row(name);
    if (info.name != name || row == nullptr) continue;
    const std::string function =
        info.function == name ? "(`call` only)" : code(spelling(info.function, functions));
    lines.push_back(
        table_row({function, name + aliases[name], code(row->numpy), code(row->pytorch),
                   dtype_groups(info.dtypes), info.gradient == GradientKind::cut ? "no" : "yes",
                   info.loops ? "**loops**" : "batched"}));
  }
  std::sort(lines.begin(), lines.end(), [](const std::string& a, const std::string& b) {
    return std::make_pair(a[2] != '`', a) < std::make_pair(b[2] != '`', b);
  });
  std::string table =
      "| xtape | TensorFlow | NumPy | PyTorch | dtypes | gradient | `vmap` |\n"
      "| --- | --- | --- | --- | --- | --- | --- |\n";
  for (const std::string& line : lines) table += line;
  return table;
}

std::string table_of_other_functions(const FunctionsByPrefix& functions, const std::string& ops) {
  std::string table = "| namespace | functions |\n| --- | --- |\n";
  for (const auto& [prefix, names] : functions) {
    std::string others;
    for (const std::string& name : names) {
      const bool is_op = ops.find("\n| " + code(prefix + name)) != std::string::npos;
      if (!is_op) others += (others.empty() ? "" : ", ") + code(name);
    }
    if (!others.empty()) table += table_row({code("xtape::" + prefix), others});
  }
  return table;
}

}  // namespace

TEST_CASE("each registered op has a row, and a gradient or a mark that it has none") {
  REQUIRE_FALSE(registered_ops().empty());
  for (const std::string& name : registered_ops()) {
    INFO(name);
    CHECK(first_row(name) != nullptr);
    CHECK(op_info(name).gradient != GradientKind::missing);
  }
}

TEST_CASE("docs/ops.md ends with every op and function, each in the namespace that declares it") {
  const FunctionsByPrefix functions = public_functions();
  const std::string ops = table_of_ops(functions);
  const std::string tables =
      ops + "\n## Other functions\n\n" + table_of_other_functions(functions, ops);
  std::string page = text_of("docs/ops.md");
  const std::size_t start = page.find("| xtape |");
  REQUIRE(start != std::string::npos);
  if (std::getenv("XTAPE_UPDATE_DOCS") != nullptr) {
    page = page.substr(0, start) + tables;
    std::ofstream("docs/ops.md") << page;
  }
  INFO("to rewrite it, run this test with XTAPE_UPDATE_DOCS=1");
  const bool up_to_date = page.substr(start) == tables;
  CHECK(up_to_date);
}

TEST_CASE("the op that docs/architecture.md shows is the one that is compiled") {
  const std::string page = text_of("docs/architecture.md"), fence = "```c++\n";
  const std::string sources = text_of("include/xtape/elementwise.hpp") +
                              text_of("lib/ops/elementwise/special.cpp") +
                              text_of("test/op_table/elementwise_rows.cpp");
  REQUIRE(page.find(fence) != std::string::npos);
  for (std::size_t at = 0; (at = page.find(fence, at)) != std::string::npos;) {
    at += fence.size();
    const std::string excerpt = page.substr(at, page.find("```", at) - at);
    INFO(excerpt);
    const bool found = sources.find(excerpt) != std::string::npos;
    CHECK(found);
  }
}

}  // namespace xtape::testing
