#include "transforms/modes.hpp"

#include <algorithm>

#include "autodiff/gradient.hpp"
#include "autodiff/sweep.hpp"
#include "autodiff/tangent.hpp"
#include "ops/casts.hpp"
#include "program/rows.hpp"
#include "xtape/elementwise.hpp"

namespace xtape {
namespace detail {
namespace {

// New identities, so that a captured input is a constant to this level and not to outer ones.
Tensors fresh_inputs(const char* function, const Tensors& inputs) {
  Tensors fresh;
  fresh.reserve(inputs.size());
  bool differentiable = inputs.empty();
  for (const Tensor& input : inputs) {
    check_defined(function, input);
    differentiable = differentiable || is_differentiable(input.dtype());
    fresh.push_back(identity(input));
  }
  if (!differentiable) throw_wrong_dtype(function, inputs[0].dtype(), inexact, "the input");
  return fresh;
}

// Zeros would hide the mistake of computing a result from numbers that were read out.
template <class Level>
void check_outputs(const char* function, const Tensors& outputs, const Level& level) {
  bool connected = false;
  for (const Tensor& output : outputs) {
    if (!output.defined()) fail<ValueError>(function, "the function returned an undefined tensor");
    connected = connected || level.tracks(output);
  }
  if (!connected && level.has_read_out()) {
    fail<GradientError>(function,
                        "the result is unconnected: a value on the way was read out with item(), "
                        "to_vector() or data(), which no derivative can follow");
  }
}

}  // namespace

Trace::Trace(const char* function, FunctionRef<Tensors(const Tensors&)> f, const Tensors& inputs)
    : function_(function),
      inputs_(fresh_inputs(function, inputs)),
      sources_(inputs_.begin(), inputs_.end()) {
  for (const Tensor& input : inputs_) tape_.watch(input);
  outputs_ = f(inputs_);
  tape_.stop();
  check_outputs(function, outputs_, tape_);
}

Tensors Trace::pull_back(Tensors cotangents) {
  return gradients(function_, tape_, outputs_, sources_,
                   {std::move(cotangents), {}, Unconnected::zero});
}

OutputsAndTangents push_forward(const char* function, FunctionRef<Tensors(const Tensors&)> f,
                                const Tensors& inputs, const Tensors& tangents) {
  if (tangents.size() != inputs.size()) {
    fail<ValueError>(function, "expected a tangent for each of the ", inputs.size(),
                     " inputs, got ", tangents.size());
  }
  const Tensors seeded = fresh_inputs(function, inputs);
  const MayRecord may_record;
  ForwardLevel level;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!tangents[i].defined() || !is_differentiable(inputs[i].dtype())) continue;
    check_matches(function, "the tangent", tangents[i], inputs[i]);
    level.seed(seeded[i], tangents[i]);
  }
  OutputsAndTangents result{f(seeded), {}};
  level.stop();
  check_outputs(function, result.outputs, level);
  for (const Tensor& output : result.outputs) {
    Tensor tangent = level.tangent_of(output);
    result.tangents.push_back(tangent.defined()
                                  ? as_result(std::move(tangent))
                                  : allocate_zeros(function, output.dtype(), output.shape()));
  }
  return result;
}

void push_rows(const char* function, const Entry& entry, Tensor* inputs, Tensor* outputs,
               const RunningRules& rules, std::int64_t count) {
  if (push_rows_of_tangents(entry, inputs, outputs, rules, count)) return;
  const auto push_a_row = [&](Tensors row) {
    Tensors results(entry.output_count);
    push_tangents(entry, row.data(), results.data(), rules, true);
    return results;
  };
  Tensors results = map_rows(function, push_a_row, {inputs, inputs + entry.input_count});
  std::move(results.begin(), results.end(), outputs);
}

namespace {

template <class F>
ValueAndGrads reverse_mode(const char* function, const F& f, const Tensors& inputs,
                           Tensors cotangents) {
  for (const Tensor& cotangent : cotangents) check_defined(function, cotangent);
  Trace trace(function, on_lists(function, f), inputs);
  if (!cotangents.empty())
    check_matches(function, "the cotangent", cotangents[0], trace.outputs()[0]);
  return {trace.outputs()[0], trace.pull_back(std::move(cotangents))};
}

template <class F>
ValueAndTangent forward_mode(const char* function, const F& f, const Tensors& inputs,
                             const Tensors& tangents) {
  OutputsAndTangents result = push_forward(function, on_lists(function, f), inputs, tangents);
  return {std::move(result.outputs[0]), std::move(result.tangents[0])};
}

// Terms whose sum is the derivative of the sum of `f` along `v`. Forward mode never forms the
// gradient, which spares a product for each matrix of weights, so it serves where every op has a
// tangent of its own. Reverse mode asks nothing more of users' rules.
Tensor slope_along(const char* function, const Function& f, const Tensor& x, const Tensor& v) {
  Trace trace(function, on_lists(function, f), {x});
  const Span<Entry* const> entries = trace.tape().entries();
  const auto has_tangent = [](const Entry* entry) {
    return !entry->rule &&
           (entry->def->calculus != Calculus::general || entry->def->tangent != nullptr);
  };
  if (!std::all_of(entries.begin(), entries.end(), has_tangent)) {
    return trace.pull_back({})[0] * conjugated(v);
  }
  Value* const source = trace.tape().find(*trace.sources()[0].tensor());
  const Tensor tangent =
      Sweep(trace.tape(), {&source, 1})
          .forward(&v, trace.outputs()[0],
                   [](const Entry& entry, Tensor* in, Tensor* out, const RunningRules& rules) {
                     push_tangents(entry, in, out, rules);
                   });
  return tangent.defined() ? tangent : allocate_zeros(function, x.dtype(), {});
}

ValueAndGrad only(ValueAndGrads result) {
  return {std::move(result.value), std::move(result.grads[0])};
}

}  // namespace
}  // namespace detail

Function grad(Function f) {
  detail::callable("grad", f);
  return [f = std::move(f)](const Tensor& x) {
    return detail::only(detail::reverse_mode("grad", f, {x}, {})).grad;
  };
}

std::function<ValueAndGrad(const Tensor&)> value_and_grad(Function f) {
  detail::callable("value_and_grad", f);
  return [f = std::move(f)](const Tensor& x) {
    return detail::only(detail::reverse_mode("value_and_grad", f, {x}, {}));
  };
}

ValueAndGrads value_and_grads(const ManyToOneFunction& f, const Tensors& inputs) {
  return detail::reverse_mode("value_and_grads", f, inputs, {});
}

ValueAndGrad vjp(const Function& f, const Tensor& x, const Tensor& cotangent) {
  return detail::only(detail::reverse_mode("vjp", f, {x}, {cotangent}));
}

ValueAndGrads detail::vjp_of_many(const ManyToOneFunction& f, const Tensors& inputs,
                                  const Tensor& cotangent) {
  return detail::reverse_mode("vjp", f, inputs, {cotangent});
}

ValueAndTangent jvp(const Function& f, const Tensor& x, const Tensor& tangent) {
  detail::check_defined("jvp", tangent);
  return detail::forward_mode("jvp", f, {x}, {tangent});
}

ValueAndTangent detail::jvp_of_many(const ManyToOneFunction& f, const Tensors& inputs,
                                    const Tensors& tangents) {
  return detail::forward_mode("jvp", f, inputs, tangents);
}

Tensor hvp(const Function& f, const Tensor& x, const Tensor& v) {
  detail::check_defined("hvp", x);
  detail::check_matches("hvp", "v", v, x);
  const Function slope = [&](const Tensor& at) { return detail::slope_along("hvp", f, at, v); };
  return detail::only(detail::reverse_mode("hvp", slope, {x}, {})).grad;
}

}  // namespace xtape
