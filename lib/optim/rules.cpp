// Each optimizer's options, as the factors of its kernel.
#include <cmath>
#include <utility>

#include "optim/settings.hpp"
#include "optim/update_rule.hpp"
#include "xtape/optim/optimizers.hpp"

namespace xtape::optim {
namespace {

using detail::below_one;
using detail::not_negative;
using detail::UpdateRule;
using kernels::UpdateFactors;
using IdleRows = UpdateRule::IdleRows;

template <class Options>
UpdateFactors common_factors(const char* name, const Options& options) {
  UpdateFactors factors;
  factors.rate = not_negative(name, "learning_rate", options.learning_rate);
  factors.weight_decay = not_negative(name, "weight_decay", options.weight_decay);
  return factors;
}

void keep_running_mean(UpdateFactors& factors, kernels::Moment kind, double decay) {
  factors.decay[kind] = decay;
  factors.share[kind] = 1 - decay;
}

void keep_velocity(UpdateFactors& factors, double momentum, double share) {
  factors.decay[kernels::velocity] = momentum;
  factors.share[kernels::velocity] = momentum == 0 ? 0 : share;
}

UpdateRule sgd_rule(const SGDOptions& options) {
  const char* name = "SGD";
  UpdateFactors factors = common_factors(name, options);
  keep_velocity(factors, not_negative(name, "momentum", options.momentum),
                1 - below_one(name, "dampening", options.dampening));
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    detail::fail<ValueError>(name, "nesterov needs momentum and no dampening, got momentum ",
                             options.momentum, " and dampening ", options.dampening);
  }
  factors.nesterov = options.nesterov;
  const auto start_undamped = [](UpdateFactors& current, std::int64_t step) {
    if (step == 1) current.share[kernels::velocity] = 1;
  };
  const bool is_plain = options.momentum == 0 && options.weight_decay == 0;
  return {name, kernels::update_kernels().sgd, factors, start_undamped,
          is_plain ? IdleRows::stay : IdleRows::move};
}

void correct_bias(UpdateFactors& factors, std::int64_t step) {
  const auto weight_so_far = [&](kernels::Moment kind) {
    return 1 - std::pow(factors.decay[kind], static_cast<double>(step));
  };
  factors.rate /= weight_so_far(kernels::first_moment);
  factors.root_scale = 1 / std::sqrt(weight_so_far(kernels::second_moment));
}

void decouple_decay_and_correct_bias(UpdateFactors& factors, std::int64_t step) {
  factors.shrink = 1 - factors.rate * std::exchange(factors.weight_decay, 0);
  correct_bias(factors, step);
}

template <class Options>
UpdateRule adam_rule(const char* name, const Options& options, decltype(UpdateRule::adapt) adapt,
                     bool lazy = false) {
  UpdateFactors factors = common_factors(name, options);
  keep_running_mean(factors, kernels::first_moment, below_one(name, "beta1", options.beta1));
  keep_running_mean(factors, kernels::second_moment, below_one(name, "beta2", options.beta2));
  factors.epsilon = not_negative(name, "epsilon", options.epsilon);
  return {name, kernels::update_kernels().adam, factors, adapt,
          lazy ? IdleRows::are_skipped : IdleRows::move};
}

UpdateRule rmsprop_rule(const RMSpropOptions& options) {
  const char* name = "RMSprop";
  UpdateFactors factors = common_factors(name, options);
  keep_running_mean(factors, kernels::second_moment, below_one(name, "alpha", options.alpha));
  if (options.centered) keep_running_mean(factors, kernels::first_moment, options.alpha);
  keep_velocity(factors, not_negative(name, "momentum", options.momentum), 1);
  factors.epsilon = not_negative(name, "epsilon", options.epsilon);
  return {name, kernels::update_kernels().rmsprop, factors, [](UpdateFactors&, std::int64_t) {}};
}

}  // namespace

SGD::SGD(Variables variables, SGDOptions options)
    : Optimizer(std::move(variables), sgd_rule(options)) {}

Adam::Adam(Variables variables, AdamOptions options)
    : Optimizer(std::move(variables), adam_rule("Adam", options, correct_bias, options.lazy)) {}

AdamW::AdamW(Variables variables, AdamWOptions options)
    : Optimizer(std::move(variables),
                adam_rule("AdamW", options, decouple_decay_and_correct_bias)) {}

RMSprop::RMSprop(Variables variables, RMSpropOptions options)
    : Optimizer(std::move(variables), rmsprop_rule(options)) {}

}  // namespace xtape::optim
