#include "program/steps.hpp"

#include <algorithm>
#include <cstring>

#include "autodiff/sweep.hpp"
#include "core/check.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/batch.hpp"
#include "dispatch/fields.hpp"
#include "program/rows.hpp"

namespace xtape::detail {
namespace {

// A program may lay a value out as its function did not, and a user's code may ask for `data()`.
Tensor readable(const Tensor& x) {
  return !x.defined() || x.is_contiguous() ? x : algebra::fresh(x);
}

// What a rule gave for input `index` of a `row` of its inputs and outputs, as a sweep takes it.
Tensor fit_to_row(Entry entry, const Tensors& row, std::size_t index, Tensor&& gradient) {
  std::vector<Edge> edges;
  for (const Tensor& x : row) edges.push_back({nullptr, x});
  entry.edges = edges.data();
  return fit_to_input(entry, static_cast<int>(index), std::move(gradient));
}

// The rule of an op that ran on many rows: its own, for each row.
SharedRule rule_for_rows(const WithRule& step, std::size_t output_count) {
  if (!step.rule) return nullptr;
  const auto for_rows = [step, output_count](const Operation& op, const Tensors& grads) {
    Tensors all;
    std::vector<bool> needed;
    for (int i = 0; i < op.num_inputs(); ++i) {
      all.push_back(op.input(i));
      needed.push_back(op.needs_gradient(i));
    }
    for (int i = 0; i < op.num_outputs(); ++i) all.push_back(op.output(i));
    all.insert(all.end(), grads.begin(), grads.end());
    const Entry model{step.op,
                      step.state.get(),
                      nullptr,
                      static_cast<std::uint32_t>(step.input_count),
                      static_cast<std::uint32_t>(output_count),
                      step.rule};
    const MultiFunction rule = detached_rule(model, needed);
    const auto on_a_row = [&](Tensors row) {
      for (Tensor& x : row) x = readable(x);
      Tensors gradients = rule(row);
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        const bool is_used = needed[i] && gradients[i].defined();
        gradients[i] = is_used ? fit_to_row(model, row, i, std::move(gradients[i])) : Tensor();
      }
      return gradients;
    };
    return map_rows(step.op->name, on_a_row, all);
  };
  return std::make_shared<const UsersRule>(UsersRule{for_rows, step.rule->born});
}

bool batch_with_rule(const void* state, Batch& rows, Span<Tensor> outputs) {
  // Unlike the op, it hides none of its inputs and outputs from its rule.
  static OpDef mapped_op = engine_op<Stateless>("vmap", Calculus::general);
  const WithRule& step = *static_cast<const WithRule*>(state);
  const WithRule mapped{step.rule ? &mapped_op : step.op, step.state,
                        rule_for_rows(step, outputs.size()), step.input_count};
  mapped.run(Addresses(rows.all_mapped()), outputs);
  return true;
}

}  // namespace

std::string Guard::describe() const {
  const Unobserved unobserved;
  if (expected.dtype() == boolean && expected.size() == 1) {
    return text("a bool that it reads on the host is ", expected ? "true" : "false");
  }
  return text("a ", expected.dtype(), expected.shape(),
              " that it reads on the host is as recorded");
}

Diverged Guard::failure() const {
  return {text("a guard failed: a ", expected.dtype(), expected.shape(),
               " that it reads on the host, as a branch or item() does, has another value")};
}

std::vector<const Guard*> guards_of(const Program& program) {
  std::vector<const Guard*> guards;
  const OpDef* guard = &Guard::def();
  for (const Step& step : program.steps) {
    if (step.def == guard) guards.push_back(static_cast<const Guard*>(step.state));
  }
  return guards;
}

bool guards_a_float(const Program& program) {
  const std::vector<const Guard*> guards = guards_of(program);
  return std::any_of(guards.begin(), guards.end(),
                     [](const Guard* guard) { return is_differentiable(guard->expected.dtype()); });
}

void Guard::run(Inputs inputs, Span<Tensor> /*outputs*/) const {
  const Tensor found = packed(*inputs[0]);
  const std::size_t bytes = expected.size() * dtype_size(expected.dtype());
  if (std::memcmp(data_of(found), data_of(expected), bytes) != 0) throw failure();
}

void UsersCall::run(Inputs inputs, Span<Tensor> outputs) const {
  Tensors arguments;
  const Tensor* const* next = inputs.begin();
  for (const bool has : has_input) arguments.push_back(has ? readable(**next++) : Tensor());
  Tensors results = run_users_code(code, arguments);
  const auto fits = [](bool has, const Tensor& result) { return has == result.defined(); };
  if (!std::equal(has_output.begin(), has_output.end(), results.begin(), results.end(), fits)) {
    throw Diverged{text(code.name, " gives another number of results")};
  }
  Tensor* place = outputs.begin();
  for (Tensor& result : results) {
    if (result.defined()) *place++ = std::move(result);
  }
}

const OpDef& WithRule::def() {
  return step_def<WithRule>([](OpDef& def) {
    def.refuses_values = false;
    def.is_pure = true;
    def.batch = batch_with_rule;
    def.fields = [](void* self, Fields& field) { field.identity(self); };
    def.expand = [](const void* self, const Tensors& all) {
      const auto skipped =
          static_cast<std::ptrdiff_t>(static_cast<const WithRule*>(self)->input_count);
      return Tensors(all.begin() + skipped, all.end());
    };
  });
}

void WithRule::run(Inputs inputs, Span<Tensor> outputs) const {
  Tensors results = untracked_aliases(copies_of({inputs.begin() + input_count, outputs.size()}));
  record_rule(*op, state.get(), {inputs.begin(), input_count}, results, rule);
  std::move(results.begin(), results.end(), outputs.begin());
}

const char* name_of(const Step& step) {
  if (step.def == &UsersCall::def()) return static_cast<const UsersCall*>(step.state)->code.name;
  const bool has_function = step.def->call != nullptr;
  return has_function ? step.def->function : step.def->name;
}

}  // namespace xtape::detail
