// The two modes on functions of several tensors, from which the public transforms are made.
#pragma once

#include <vector>

#include "autodiff/tape.hpp"
#include "core/check.hpp"
#include "xtape/derivatives.hpp"

namespace xtape::detail {

/// One run of a function on new aliases of its inputs, under a tape that watches only those.
class Trace {
 public:
  Trace(const char* function, FunctionRef<Tensors(const Tensors&)> f, const Tensors& inputs);

  const Tensors& outputs() const { return outputs_; }
  Tape& tape() { return tape_; }
  const std::vector<Operand>& sources() const { return sources_; }

  /// The gradient of each input, given that of each output, or ones if there are none.
  Tensors pull_back(Tensors cotangents);

 private:
  const char* function_;
  Tensors inputs_;
  MayRecord may_record_;
  Tape tape_;
  std::vector<Operand> sources_;
  Tensors outputs_;
};

struct OutputsAndTangents {
  Tensors outputs, tangents;
};

/// Forward mode. An undefined tangent goes in as zero; none comes out.
OutputsAndTangents push_forward(const char* function, FunctionRef<Tensors(const Tensors&)> f,
                                const Tensors& inputs, const Tensors& tangents);

/// A sweep's step for `count` rows of tangents. Most ops take them as they are, with nothing to
/// record.
void push_rows(const char* function, const Entry& entry, Tensor* inputs, Tensor* outputs,
               const RunningRules& rules, std::int64_t count);

/// A ValueError if `f` is empty.
template <class F>
const F& callable(const char* function, const F& f) {
  if (!f) fail<ValueError>(function, "expected a function, got an empty one");
  return f;
}

/// `f` as a function from a list to a list. It refers to `f`.
inline auto on_lists(const char* function, const Function& f) {
  return [&f = callable(function, f)](const Tensors& inputs) { return Tensors{f(inputs[0])}; };
}
inline auto on_lists(const char* function, const ManyToOneFunction& f) {
  return [&f = callable(function, f)](const Tensors& inputs) { return Tensors{f(inputs)}; };
}

}  // namespace xtape::detail
