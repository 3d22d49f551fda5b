// Runs a script.
#pragma once

#include "compile/loops/script.hpp"
#include "compile/scalar/executable.hpp"

namespace xtape::detail::loops {

/// The working space that a run needs.
std::int64_t space_bytes(const Script& script, const scalar::Executable& kernels);

/// Gives 0 and the outputs, or the code of a check that failed. `kernels` were the script's, and
/// `program` has the steps that it calls. `bytes` is their `space_bytes`.
int run_script(const Script& script, const scalar::Executable& kernels, const Program& program,
               std::int64_t bytes, Inputs inputs, Span<Tensor> outputs);

}  // namespace xtape::detail::loops
