// Running an entry's rule, and what a user's rule sees of it.
#include "dispatch/rule.hpp"

#include "core/check.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/fields.hpp"
#include "dispatch/registered.hpp"
#include "dispatch/tracer.hpp"

namespace xtape {
namespace detail {
namespace {

class NoSink final : public Backward::Sink {
  void take(const Entry& /*entry*/, int /*input*/, Tensor&& /*gradient*/) override {}
  Tensor& total(const Entry& /*entry*/, int /*input*/, Region* /*part*/) override { return none_; }

  Tensor none_;
};

void check_index(const Backward& step, const char* kind, int index, int count) {
  if (index < 0 || index >= count) {
    fail<ValueError>(step.entry().def->name, "there is no ", kind, ' ', index, ": the op has ",
                     count);
  }
}

}  // namespace

void throw_missing_rule(const char* op) {
  fail<GradientError>(op,
                      "the op has no gradient, and the path runs through it; give it one with "
                      "register_gradient, or cut the path with stop_gradient");
}

void Backward::give_part(int input, Region part, const Tensor& gradient) const {
  Tensor& total = sink_.total(entry(), input, node(gradient).size > 0 ? &part : nullptr);
  algebra::add_to_part(total, std::move(part), gradient);
}

void Backward::run() {
  const Entry& op = entry();
  if (op.rule) return run_users_rule();
  if (op.def->backward == nullptr) throw_missing_rule(op.def->name);
  op.def->backward(op.state, *this);
}

Tensors Backward::call_users_rule(const Tensors& grads) const {
  const Operation op(*this);
  Tensors known;
  for (int i = 0; i < op.num_outputs(); ++i) {
    // Contiguous, so that the rule can read it with data<T>().
    const bool is_ready = !grads[i].defined() || grads[i].is_contiguous();
    known.push_back(is_ready ? grads[i] : algebra::fresh(grads[i]));
  }
  Tensors results = entry().rule->function(op, known);
  if (static_cast<int>(results.size()) != op.num_inputs()) {
    fail<GradientError>(entry().def->name, "the rule must give a gradient for each of the ",
                        op.num_inputs(), " inputs, but gave ", results.size());
  }
  results.resize(entry().input_count);
  return results;
}

void Backward::run_users_rule() {
  Tensors grads(output_count());
  for (int i = 0; i < output_count(); ++i) {
    if (!is_differentiable(output_dtype(i))) continue;
    grads[i] =
        grad(i).defined() ? grad(i) : allocate_zeros("gradient", output_dtype(i), output_shape(i));
  }
  Tensors results;
  if (is_tracing()) {
    Tensors all;
    for (int i = 0; i < input_count() + output_count(); ++i) all.push_back(input(i));
    all.insert(all.end(), grads.begin(), grads.end());
    const std::vector<bool> needed(needed_, needed_ + input_count());
    results = run_users_code(
        {entry().def->name, entry().rule->born, false, detached_rule(entry(), needed)}, all);
  } else {
    results = call_users_rule(grads);
  }
  for (int i = 0; i < input_count(); ++i) {
    if (!needs(i)) continue;
    if (results[i].defined()) {
      give(i, std::move(results[i]));
    } else {
      cut(i, *entry().def);
    }
  }
}

MultiFunction detached_rule(const Entry& entry, const std::vector<bool>& needed) {
  return
      [state = shared_state(*entry.def, entry.state), model = entry, needed](const Tensors& all) {
        const std::size_t edge_count = model.input_count + model.output_count;
        std::vector<Edge> edges;
        edges.reserve(edge_count);
        for (std::size_t i = 0; i < edge_count; ++i) edges.push_back({nullptr, all[i]});
        SmallArray<bool> needs(needed.size());
        std::copy(needed.begin(), needed.end(), needs.data());
        Entry copy = model;
        copy.state = state.get();
        copy.edges = edges.data();
        NoSink sink;
        return Backward(copy, nullptr, needs.data(), sink)
            .call_users_rule({all.begin() + static_cast<std::ptrdiff_t>(edge_count), all.end()});
      };
}

}  // namespace detail

std::string Operation::name() const { return step_->entry().def->name; }
int Operation::num_inputs() const { return step_->input_count() - step_->entry().def->own_inputs; }
int Operation::num_outputs() const {
  return step_->output_count() - step_->entry().def->own_outputs;
}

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
  const Attrs attrs = detail::attributes_of(*entry.def, entry.state);
  if (const auto found = attrs.find(name); found != attrs.end()) return found->second;
  std::string known;
  for (const auto& attr : attrs) known += (known.empty() ? "'" : ", '") + attr.first + "'";
  detail::fail<ValueError>(entry.def->name, "there is no attribute '", name, "': the op has ",
                           known.empty() ? "none" : known);
}

}  // namespace xtape
