// What checkpoints need of a Module beyond its public face.
#pragma once

#include <string>
#include <vector>

#include "core/span.hpp"
#include "xtape/nn/module.hpp"

namespace xtape::detail {

struct ModuleAccess {
  /// The path of each of `module.variables()`.
  static std::vector<std::string> paths(const nn::Module& module);
};

/// Runs `change`. If that throws, the module's variables get their values back.
void undo_on_failure(nn::Module& module, FunctionRef<void()> change);

}  // namespace xtape::detail
