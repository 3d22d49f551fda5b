// What fused ops are in plainer ones.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "program/program.hpp"

namespace xtape::detail {

/// Records each formula once.
class Formulas {
 public:
  /// The program that the step's `expand` runs, or null if it has none that holds for all values.
  const Program* of(const Program& program, const Step& step) { return find(program, step, false); }
  /// The same on scalars, which for an elementwise op says all.
  const Program* of_one_element(const Program& program, const Step& step) {
    return find(program, step, true);
  }

 private:
  const Program* find(const Program& program, const Step& step, bool on_scalars);

  std::unordered_map<std::string, std::shared_ptr<const Program>> known_;
};

/// Appends the bytes of `item` to a key.
template <class Item>
void append_bytes(std::string& key, const Item& item) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): of a pointer too
  key.append(reinterpret_cast<const char*>(&item), sizeof(Item));
}

/// Bytes that two steps share only if they are the same function.
std::string key_of(const Step& step);

}  // namespace xtape::detail
