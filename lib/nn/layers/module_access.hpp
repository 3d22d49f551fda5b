// What the library needs of a Module beyond its public face.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/span.hpp"
#include "xtape/errors.hpp"
#include "xtape/nn/module.hpp"

namespace xtape::detail {

struct ModuleTree : std::enable_shared_from_this<ModuleTree> {
  // A variable, or else a module.
  struct Member {
    std::string name;
    std::optional<Variable> variable;
    bool is_buffer;
    std::shared_ptr<ModuleTree> module;
  };

  std::string kind;
  bool training = true;
  std::vector<Member> members;
  std::unordered_map<std::string, std::size_t> positions;  // in `members`, by name
  std::weak_ptr<const ModuleTree> parent;  // the first that took it in and still lives; for errors

  void add(Member member) {
    members.push_back(std::move(member));
    positions.emplace(members.back().name, members.size() - 1);
  }

  const Member* find(const std::string& name) const {
    const auto found = positions.find(name);
    return found == positions.end() ? nullptr : &members[found->second];
  }
};

struct ModuleAccess {
  /// The path of each of `module.variables()`.
  static std::vector<std::string> paths(const nn::Module& module);
  static const std::shared_ptr<ModuleTree>& tree(const nn::Module& module) { return module.tree_; }
  static void set_tree(nn::Module& module, std::shared_ptr<ModuleTree> tree) {
    module.tree_ = std::move(tree);
  }
};

/// Runs `change`. If that throws, the module's variables get their values back.
void undo_on_failure(nn::Module& module, FunctionRef<void()> change);

/// For a layer's `catch`: throws the error again with the layer's path, unless it has one.
[[noreturn]] void rethrow_from(const nn::Module& layer, const Error& error);

}  // namespace xtape::detail
