// Running a program op by op, so that tapes and tracers see the ops as they would its function's.
#pragma once

#include "program/program.hpp"

namespace xtape::detail {

/// Runs one step on these inputs, as `OpDef::run` does. It throws `Diverged` if the results do not
/// have the shapes and dtypes that were recorded, as where those come from values.
void run_step(const Program& program, const Step& step, Inputs inputs, Span<Tensor> outputs,
              Tensor* spent);

struct Replaying {
  /// Other tensors to take the place of some constants.
  std::vector<std::pair<Slot, Tensor>> substitutes = {};
  bool checks_guards = true;
};

/// The program's outputs.
Tensors interpret(const Program& program, Tensors inputs, const Replaying& how = {});

/// The same for `count` rows of each input, with each op batched. Every step must depend on an
/// input. If `strict` is not null, an op that must loop is a ValueError from that function.
Tensors interpret_rows(const Program& program, Tensors inputs, std::int64_t count,
                       const char* strict);

}  // namespace xtape::detail
