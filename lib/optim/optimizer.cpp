// What all optimizers share: checking gradients, counting steps, and saving state.
#include <limits>
#include <unordered_map>
#include <utility>

#include "core/handle.hpp"
#include "core/storage.hpp"
#include "dispatch/state.hpp"
#include "dispatch/variable_slot.hpp"
#include "optim/misfits.hpp"
#include "optim/settings.hpp"
#include "optim/update_rule.hpp"
#include "optim/used_rows.hpp"
#include "xtape/optim/optimizers.hpp"

namespace xtape::detail {

struct OptimizerState {
  struct History {
    Moments moments;
    std::int64_t steps = 0;  // those in which this variable had a gradient
  };

  UpdateRule rule;
  Variables variables;
  std::vector<History> histories;  // one for each variable
  optim::Schedule schedule;
  std::int64_t steps = 0;
  // The variables that this step moves, and by what. It is kept for its capacity.
  std::vector<std::pair<std::size_t, RowGradient>> due{};
  Lifetime lifetime{};
};

namespace {

constexpr const char* moment_names[] = {"first_moment", "second_moment", "velocity"};

void check_variables(const char* optimizer, const Variables& variables) {
  if (variables.empty()) fail<ValueError>(optimizer, "expected at least one variable, got none");
  std::unordered_map<const VariableSlot*, std::size_t> positions;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const VariableSlot& slot = VariableAccess::slot(variables[i]);
    if (!is_differentiable(slot.dtype)) {
      fail<TypeError>(optimizer, "variable ", i, " (", slot.name,
                      ") must be float or complex, got ", slot.dtype);
    }
    if (const std::size_t first = positions.emplace(&slot, i).first->second; first != i) {
      fail<ValueError>(optimizer, "variables ", first, " and ", i, " are the same (", slot.name,
                       "), and would be stepped twice");
    }
  }
}

void check_gradients_fit(const char* optimizer, const Variables& variables,
                         const Tensors& gradients) {
  if (gradients.size() != variables.size()) {
    fail<ValueError>(optimizer, "expected ", variables.size(),
                     " gradients, one for each variable, got ", gradients.size());
  }
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const VariableSlot& slot = VariableAccess::slot(variables[i]);
    const Node& gradient = node(gradients[i]);
    if (gradient.dtype != slot.dtype) {
      fail<TypeError>(optimizer, "gradient ", i, " must be ", slot.dtype, " like its variable (",
                      slot.name, "), got ", gradient.dtype);
    }
    if (gradient.shape != slot.shape) {
      fail<ShapeError>(optimizer, "gradient ", i, " must be ", slot.shape, " like its variable (",
                       slot.name, "), got ", gradient.shape);
    }
  }
}

// Does all of a step that can fail, and changes no value. After a gradient for each variable,
// `given` may hold the `rows` of each.
void prepare_step(OptimizerState& self, const Tensors& given) {
  const std::size_t count = self.variables.size();
  self.due.clear();
  for (std::size_t i = 0; i < count; ++i) {
    if (!given[i].defined() || !self.variables[i].trainable()) continue;
    RowGradient gradient = {given[i], given.size() > count ? given[count + i] : Tensor()};
    if (gradient.rows.defined()) gradient = with_distinct_rows(gradient);
    if (self.rule.idle_rows == UpdateRule::IdleRows::are_skipped && given[i].rank() > 1) {
      gradient = without_idle_rows(gradient);
    }
    if (!node(gradient.values).contiguous) gradient.values = packed(gradient.values);
    prepare_update(self.variables[i], self.histories[i].moments);
    self.due.emplace_back(i, std::move(gradient));
  }
}

void take_step(OptimizerState& self, double rate) {
  // Variables nearly always agree on the step, so its powers are worked out once.
  kernels::UpdateFactors factors;
  std::int64_t adapted_to = 0;
  for (const auto& [i, gradient] : self.due) {
    OptimizerState::History& history = self.histories[i];
    if (adapted_to != history.steps + 1) {
      adapted_to = history.steps + 1;
      factors = self.rule.factors;
      factors.rate = rate;
      self.rule.adapt(factors, adapted_to);
    }
    apply_update(self.rule.kernel, factors, self.variables[i], gradient.values, gradient.rows,
                 history.moments);
    ++history.steps;
  }
  ++self.steps;
  self.due.clear();
}

double rate_of(const OptimizerState& self) {
  if (!self.schedule) return self.rule.factors.rate;
  return not_negative(self.rule.name, "the schedule's rate", self.schedule(self.steps));
}

void step(OptimizerState& self, const Tensors& given) {
  const double rate = rate_of(self);
  prepare_step(self, given);
  take_step(self, rate);
}

void step_or_defer(OptimizerState& self, const Tensors& given) {
  if (is_replaying()) return;
  if (is_tracing()) {
    self.lifetime.assume_alive("an optimizer was replaced");
    const auto perform = [&self](const Tensors& later) { step(rehearsed(self), later); };
    if (defer({"an optimizer's step", given, self.variables, perform})) return;
  }
  step(self, given);
}

std::int64_t read_steps(const TensorMap& state, const std::string& name) {
  const auto steps = state.at(name).item<std::int64_t>();
  if (steps < 0 || steps > std::numeric_limits<std::int64_t>::max() / 2) {
    fail<ValueError>("load_state", name, " must be a count of steps, got ", steps);
  }
  return steps;
}

}  // namespace
}  // namespace xtape::detail

namespace xtape::optim {

using namespace detail;

Optimizer::Optimizer(Variables variables, const UpdateRule& rule)
    : state_(std::make_unique<OptimizerState>()) {
  untraceable("it makes an optimizer");
  check_variables(rule.name, variables);
  for (const Variable& variable : variables) {
    const DType dtype = working_dtype(variable.dtype());
    Moments& moments = state_->histories.emplace_back().moments;
    for (std::size_t kind = 0; kind < moments.size(); ++kind) {
      if (rule.factors.share[kind] == 0) continue;
      moments[kind] = allocate_zeros(rule.name, dtype, variable.shape());
    }
  }
  state_->rule = rule;
  state_->variables = std::move(variables);
}

Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::apply(const Tensors& gradients) {
  OptimizerState& self = held("apply", state_, "Optimizer");
  check_gradients_fit(self.rule.name, self.variables, gradients);
  step_or_defer(self, gradients);
}

void Optimizer::minimize(GradientTape& tape, const Tensor& loss) {
  OptimizerState& self = held("minimize", state_, "Optimizer");
  Variables thawed;
  thawed.reserve(self.variables.size());
  for (const Variable& variable : self.variables) {
    if (variable.trainable()) thawed.push_back(variable);
  }
  if (thawed.empty()) fail<ValueError>(self.rule.name, "every variable is frozen");
  const bool by_rows = self.rule.idle_rows != UpdateRule::IdleRows::move;
  std::vector<RowGradient> gradients = gradients_of(tape, loss, thawed, by_rows);
  const std::size_t count = self.variables.size();
  Tensors given(by_rows ? 2 * count : count);
  for (std::size_t to = 0, from = 0; from < thawed.size(); ++to) {
    if (!self.variables[to].is(thawed[from])) continue;
    given[to] = std::move(gradients[from].values);
    if (by_rows) given[count + to] = std::move(gradients[from].rows);
    ++from;
  }
  step_or_defer(self, given);
}

const Variables& Optimizer::variables() const {
  return held("variables", state_, "Optimizer").variables;
}

std::int64_t Optimizer::steps() const {
  untraceable("it reads an optimizer's step count");
  return held("steps", state_, "Optimizer").steps;
}

double Optimizer::learning_rate() const {
  untraceable("it reads a learning rate");
  return rate_of(held("learning_rate", state_, "Optimizer"));
}

void Optimizer::set_learning_rate(double rate) {
  untraceable("it sets a learning rate");
  OptimizerState& self = held("set_learning_rate", state_, "Optimizer");
  self.rule.factors.rate = not_negative(self.rule.name, "learning_rate", rate);
  self.schedule = nullptr;
}

void Optimizer::set_schedule(Schedule schedule) {
  untraceable("it sets a schedule");
  held("set_schedule", state_, "Optimizer").schedule = std::move(schedule);
}

TensorMap Optimizer::state() const {
  untraceable("it reads an optimizer's state");
  const OptimizerState& self = held("state", state_, "Optimizer");
  TensorMap state = {{"steps", scalar_tensor("state", self.steps, int64)},
                     {"learning_rate", scalar_tensor("state", self.rule.factors.rate, float64)}};
  for (std::size_t i = 0; i < self.histories.size(); ++i) {
    const auto& [moments, steps] = self.histories[i];
    state[text(i, "/steps")] = scalar_tensor("state", steps, int64);
    for (std::size_t kind = 0; kind < moments.size(); ++kind) {
      if (moments[kind].defined()) state[text(i, '/', moment_names[kind])] = alias(moments[kind]);
    }
  }
  return state;
}

void Optimizer::load_state(const TensorMap& state) {
  OptimizerState& self = held("load_state", state_, "Optimizer");
  check_state_fits(self.rule.name, this->state(), state);
  const std::int64_t steps = read_steps(state, "steps");
  const double rate =
      not_negative("load_state", "learning_rate", state.at("learning_rate").item<double>());
  std::vector<OptimizerState::History> histories = self.histories;
  for (std::size_t i = 0; i < histories.size(); ++i) {
    histories[i].steps = read_steps(state, text(i, "/steps"));
    for (std::size_t kind = 0; kind < kernels::moment_kinds; ++kind) {
      Tensor& moment = histories[i].moments[kind];
      if (moment.defined()) moment = copy_of(state.at(text(i, '/', moment_names[kind])));
    }
  }
  self.histories = std::move(histories);
  self.steps = steps;
  self.rule.factors.rate = rate;
}

}  // namespace xtape::optim
