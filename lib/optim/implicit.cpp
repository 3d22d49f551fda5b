#include "optim/implicit.hpp"

#include <algorithm>

#include "dispatch/recorder.hpp"
#include "dispatch/state.hpp"
#include "transforms/modes.hpp"
#include "transforms/solver_op.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {
namespace {

// Passes a solution on. Its inputs are `free`, the solution, and the captures. All its work is in
// its rules, so a derivative that nobody asks for costs nothing, and cannot fail.
class Solution final : public Solver {
 public:
  Solution(SharedFunction conditions, std::shared_ptr<const Division> division)
      : conditions_(std::move(conditions)), division_(std::move(division)) {}

  Tensors solve(const Tensors& inputs) const override { return {inputs[1]}; }
  bool refuses_values() const override { return false; }

  Tensors gradients(const Solved& at, const Tensors& grads,
                    const std::vector<bool>& needed) const override {
    const Tensor& free = at.inputs[0];
    const Tensors point = point_of(at);
    const Tensor multipliers = division_->divide(conditions_, point, free, grads[0], true);
    Tensors results =
        pull_back_in(*conditions_, point, {needed.begin() + 1, needed.end()}, -multipliers);
    if (needed[1]) results[0] = where(free, 0, grads[0] + results[0]);
    results.insert(results.begin(), Tensor());
    return results;
  }

  Tensors tangents(const Solved& at, const Tensors& of_inputs) const override {
    const Tensor& free = at.inputs[0];
    const Tensors point = point_of(at);
    Tensors moves(of_inputs.begin() + 1, of_inputs.end());
    if (moves[0].defined()) moves[0] = where(free, 0, moves[0]);
    const Tensor change = push_forward("jvp", *conditions_, point, moves).tangents[0];
    const Tensor move = division_->divide(conditions_, point, free, -change, false);
    return {moves[0].defined() ? move + moves[0] : move};
  }

 private:
  // The conditions' inputs. The solution is the op's output, which gives the next order.
  static Tensors point_of(const Solved& at) {
    Tensors point(at.inputs.begin() + 1, at.inputs.end());
    point[0] = at.outputs[0];
    return point;
  }

  SharedFunction conditions_;
  std::shared_ptr<const Division> division_;
};

// A rule cannot call a closure, since what that captures may be gone by then. Instead, each Newton
// step with a constant Jacobian makes one more order right, and leaves the value alone.
Tensor by_newton_steps(const Function& conditions, Tensor x, const Tensor& free,
                       const Division& division) {
  const Function divide = [&] {
    const Pause hidden;
    return division.frozen(conditions, stop_gradient(x), free);
  }();
  for (int order = recording_depth(); order > 0; --order) {
    const Tensor unmet = conditions(x);
    x = x - divide(where(free, unmet - stop_gradient(unmet), 0));
  }
  return x;
}

}  // namespace

Tensors pull_back_in(ListFunction f, const Tensors& inputs, const std::vector<bool>& needed,
                     const Tensor& cotangent) {
  Tensors sources;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (needed[i]) sources.push_back(inputs[i]);
  }
  const auto in_place = [&](const Tensors& chosen, Tensors all) {
    for (std::size_t i = 0, next = 0; i < all.size(); ++i) {
      if (needed[i]) all[i] = chosen[next++];
    }
    return all;
  };
  Trace trace(
      "gradient", [&](const Tensors& chosen) { return f(in_place(chosen, inputs)); }, sources);
  return in_place(trace.pull_back({cotangent}), Tensors(inputs.size()));
}

Tensor with_implicit_derivatives(const Function& conditions, const Tensor& x, const Tensor& free,
                                 const std::shared_ptr<const Division>& division) {
  if (recording_depth() == 0 || x.size() == 0) return x;
  const Lifted lifted = lift([&](const Tensors& at) { return Tensors{conditions(at[0])}; }, {x});
  const auto op = std::make_shared<Solution>(lifted.function, division);
  if (const auto outputs = try_solver(op, lifted, {free, x})) return (*outputs)[0];
  const bool is_followed = is_tracked_by_any(lifted.results[0]) || is_tracked_by_any(x);
  return is_followed ? by_newton_steps(conditions, x, free, *division) : x;
}

Tensor with_derivatives_of_minimum(const Function& gradient, const Tensor& x, const Start& bounds,
                                   const std::shared_ptr<const Division>& division) {
  if (recording_depth() == 0) return x;
  const Tensor above = x > bounds.lower, below = x < bounds.upper;
  const Tensor held = where(above, where(below, x, bounds.upper), bounds.lower);
  return with_implicit_derivatives(gradient, held, above && below, division);
}

}  // namespace xtape::detail
