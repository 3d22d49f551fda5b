// Gradients from a tape, with their arguments checked and their failures explained.
#pragma once

#include "autodiff/tape.hpp"

namespace xtape::detail {

/// One use of the tape: the gradient of each source, which is a Tensor or a Variable.
Tensors gradients(const char* function, Tape& tape, Span<const Tensor> targets,
                  Span<const Operand> sources, const GradientOptions& options);

/// A source, whichever kind it is.
struct Source {
  Source(const char* function, const Tape& tape, const Operand& operand);

  const Variable* variable;  // null for a Tensor
  Value* value;              // null if the tape does not track it
  const Shape* shape;
  DType dtype;
};

/// The GradientError that says why no target depends on the source.
[[noreturn]] void throw_unconnected(const char* function, Tape& tape, Span<const Tensor> targets,
                                    Span<const Operand> sources, std::size_t index,
                                    Span<const Tensor> stops = {});

/// A tensor that a caller may keep: contiguous, and with an identity of its own.
Tensor as_result(Tensor&& x);

/// Throws unless `x`, which `what` names, has the dtype and shape of `like`.
void check_matches(const char* function, const char* what, const Tensor& x, const Tensor& like);

}  // namespace xtape::detail
