// The library's free functions, as its headers declare them.
#pragma once

#include <map>
#include <set>
#include <string>

namespace xtape::testing {

/// Names of functions, under the prefix that a user writes within `xtape`: "", "nn::" and so on.
using FunctionsByPrefix = std::map<std::string, std::set<std::string>>;

/// Reads include/xtape, from the project's root. Operators and `detail` are left out.
FunctionsByPrefix public_functions();

}  // namespace xtape::testing
