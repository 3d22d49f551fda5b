#include "autodiff/expansion.hpp"

#include "autodiff/sweep.hpp"
#include "dispatch/algebra.hpp"

namespace xtape::detail {

void pull_back_through(Backward& step, FunctionRef<Tensors(const Tensors&)> f, const bool* wanted) {
  const std::size_t count = step.input_count();
  const MayRecord may_record;
  Tape tape;
  Tensors inputs(count);
  std::vector<Value*> sources(count);
  for (int i = 0; i < step.input_count(); ++i) {
    // A new identity each, in case one tensor is two inputs.
    const bool is_source = step.needs(i) && (wanted == nullptr || wanted[i]);
    inputs[i] = is_source ? algebra::same(step.input(i)) : step.input(i);
    if (is_source) sources[i] = tape.watch(inputs[i]);
  }
  const Tensors outputs = f(inputs);
  Tensors targets, seeds, gradients(count);
  for (int i = 0; i < static_cast<int>(outputs.size()); ++i) {
    if (!step.grad(i).defined() || !outputs[i].defined()) continue;
    targets.push_back(outputs[i]);
    seeds.push_back(step.grad(i));
  }
  const Tape::Use use(tape, "gradient");
  Sweep(tape, sources).backward(targets, seeds.data(), gradients.data(), true);
  for (int i = 0; i < step.input_count(); ++i) {
    if (gradients[i].defined()) step.give(i, std::move(gradients[i]));
  }
}

}  // namespace xtape::detail
