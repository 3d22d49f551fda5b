// Running an entry's rule, and what a user's rule sees of it.
#include "autodiff/algebra.hpp"
#include "autodiff/registered.hpp"
#include "core/check.hpp"

namespace xtape {
namespace detail {

void throw_missing_rule(const char* op) {
  fail<GradientError>(op,
                      "the op has no gradient, and the path runs through it; give it one with "
                      "register_gradient, or cut the path with stop_gradient");
}

void Backward::run() {
  const Entry& op = entry();
  if (op.rule) return run_users_rule();
  if (op.def->backward == nullptr) throw_missing_rule(op.def->name);
  op.def->backward(op.state, *this);
}

void Backward::run_users_rule() {
  Tensors grads(output_count());
  for (int i = 0; i < output_count(); ++i) {
    if (!is_differentiable(output_dtype(i))) continue;
    // Contiguous, so that the rule can read it with data<T>().
    const Tensor& flowed = grad(i);
    grads[i] = !flowed.defined() ? allocate_zeros("gradient", output_dtype(i), output_shape(i))
               : flowed.is_contiguous() ? flowed
                                        : algebra::fresh(flowed);
  }
  Tensors results = (*entry().rule)(Operation(*this), grads);
  if (results.size() != entry().input_count) {
    fail<GradientError>(entry().def->name, "the rule must give a gradient for each of the ",
                        input_count(), " inputs, but gave ", results.size());
  }
  for (int i = 0; i < input_count(); ++i) {
    if (!needs(i)) continue;
    if (results[i].defined()) {
      give(i, std::move(results[i]));
    } else if (Value* value = entry().edges[i].value) {
      value->cut_by = entry().def;
    }
  }
}

namespace {

void check_index(const Backward& step, const char* kind, int index, int count) {
  if (index < 0 || index >= count) {
    fail<ValueError>(step.entry().def->name, "there is no ", kind, ' ', index, ": the op has ",
                     count);
  }
}

}  // namespace
}  // namespace detail

std::string Operation::name() const { return step_->entry().def->name; }
int Operation::num_inputs() const { return step_->input_count(); }
int Operation::num_outputs() const { return step_->output_count(); }

const Tensor& Operation::input(int index) const {
  detail::check_index(*step_, "input", index, num_inputs());
  return step_->input(index);
}

const Tensor& Operation::output(int index) const {
  detail::check_index(*step_, "output", index, num_outputs());
  return step_->output(index);
}

bool Operation::needs_gradient(int input) const {
  detail::check_index(*step_, "input", input, num_inputs());
  return step_->needs(input);
}

Attr Operation::attr(const std::string& name) const {
  const detail::Entry& entry = step_->entry();
  Attrs attrs;
  if (entry.def->attributes != nullptr) {
    attrs = entry.def->attributes(entry.state);
  }
  if (const auto found = attrs.find(name); found != attrs.end()) return found->second;
  std::string known;
  for (const auto& attr : attrs) known += (known.empty() ? "'" : ", '") + attr.first + "'";
  detail::fail<ValueError>(entry.def->name, "there is no attribute '", name, "': the op has ",
                           known.empty() ? "none" : known);
}

}  // namespace xtape
