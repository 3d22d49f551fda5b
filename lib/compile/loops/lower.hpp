// From a program's ops to terms, stores and calls.
#pragma once

#include "compile/loops/dataflow.hpp"
#include "compile/passes/simplify.hpp"
#include "program/steps.hpp"

namespace xtape::detail::loops {

/// Its calls point to the program's steps.
///
/// The check of `guards[i]` has the code i + 1. The next code says that values came up, such as a
/// nearly singular matrix, which the eager op may refuse. The last says that a shortcut did not
/// hold.
Dataflow lower(const Program& program, const std::vector<const Guard*>& guards, Target target);

}  // namespace xtape::detail::loops
