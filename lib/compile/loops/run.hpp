// Runs a script.
#pragma once

#include "compile/loops/script.hpp"
#include "compile/scalar/executable.hpp"

namespace xtape::detail::loops {

/// Gives 0 and the outputs, or the code of a check that failed. `kernels` were the script's, and
/// `program` has the steps that it calls.
int run_script(const Script& script, const scalar::Executable& kernels, const Program& program,
               Inputs inputs, Span<Tensor> outputs);

}  // namespace xtape::detail::loops
