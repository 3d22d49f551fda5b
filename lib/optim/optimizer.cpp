// What all optimizers share: checking gradients, counting steps, and saving state.
#include <limits>
#include <unordered_map>
#include <utility>

#include "autodiff/replay.hpp"
#include "autodiff/variable_slot.hpp"
#include "core/storage.hpp"
#include "optim/misfits.hpp"
#include "optim/settings.hpp"
#include "optim/update_rule.hpp"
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
  const UpdateRule& rule = state_->rule;
  const Variables& variables = state_->variables;
  check_gradients_fit(rule.name, variables, gradients);
  if (is_replaying()) return;
  const double rate = learning_rate();

  // Variables nearly always agree on the step, so its powers are worked out once.
  kernels::UpdateFactors factors;
  std::int64_t adapted_to = 0;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (!gradients[i].defined() || !variables[i].trainable()) continue;
    OptimizerState::History& history = state_->histories[i];
    if (adapted_to != history.steps + 1) {
      adapted_to = history.steps + 1;
      factors = rule.factors;
      factors.rate = rate;
      rule.adapt(factors, adapted_to);
    }
    apply_update(rule.kernel, factors, variables[i], gradients[i], history.moments);
    ++history.steps;
  }
  ++state_->steps;
}

void Optimizer::minimize(GradientTape& tape, const Tensor& loss) {
  const Variables& all_variables = state_->variables;
  Variables thawed;
  thawed.reserve(all_variables.size());
  for (const Variable& variable : all_variables) {
    if (variable.trainable()) thawed.push_back(variable);
  }
  if (thawed.empty()) fail<ValueError>(state_->rule.name, "every variable is frozen");
  Tensors gradients = tape.gradients(loss, thawed);
  for (std::size_t i = 0; gradients.size() < all_variables.size(); ++i) {
    if (!all_variables[i].trainable()) gradients.emplace(gradients.begin() + i);
  }
  apply(gradients);
}

const Variables& Optimizer::variables() const { return state_->variables; }

std::int64_t Optimizer::steps() const { return state_->steps; }

double Optimizer::learning_rate() const {
  if (!state_->schedule) return state_->rule.factors.rate;
  return not_negative(state_->rule.name, "the schedule's rate", state_->schedule(state_->steps));
}

void Optimizer::set_learning_rate(double rate) {
  state_->rule.factors.rate = not_negative(state_->rule.name, "learning_rate", rate);
  state_->schedule = nullptr;
}

void Optimizer::set_schedule(Schedule schedule) { state_->schedule = std::move(schedule); }

TensorMap Optimizer::state() const {
  TensorMap state = {{"steps", scalar_tensor("state", state_->steps, int64)},
                     {"learning_rate", scalar_tensor("state", state_->rule.factors.rate, float64)}};
  for (std::size_t i = 0; i < state_->histories.size(); ++i) {
    const auto& [moments, steps] = state_->histories[i];
    state[text(i, "/steps")] = scalar_tensor("state", steps, int64);
    for (std::size_t kind = 0; kind < moments.size(); ++kind) {
      if (moments[kind].defined()) state[text(i, '/', moment_names[kind])] = alias(moments[kind]);
    }
  }
  return state;
}

void Optimizer::load_state(const TensorMap& state) {
  check_state_fits(state_->rule.name, this->state(), state);
  const std::int64_t steps = read_steps(state, "steps");
  const double rate =
      not_negative("load_state", "learning_rate", state.at("learning_rate").item<double>());
  std::vector<OptimizerState::History> histories = state_->histories;
  for (std::size_t i = 0; i < histories.size(); ++i) {
    histories[i].steps = read_steps(state, text(i, "/steps"));
    for (std::size_t kind = 0; kind < kernels::moment_kinds; ++kind) {
      Tensor& moment = histories[i].moments[kind];
      if (moment.defined()) moment = copy_of(state.at(text(i, '/', moment_names[kind])));
    }
  }
  state_->histories = std::move(histories);
  state_->steps = steps;
  state_->rule.factors.rate = rate;
}

}  // namespace xtape::optim
