/// \file
/// Optimizers, with the update rules and defaults of PyTorch's `torch.optim`.
#pragma once

#include <cstdint>
#include <memory>

#include "xtape/optim/schedules.hpp"
#include "xtape/tape.hpp"
#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {
struct OptimizerState;
struct UpdateRule;
}  // namespace xtape::detail

namespace xtape::optim {

/// What every optimizer does. Variables may be float or complex. A half's state is float32, and
/// the parts of a complex number are two reals. Any use of one that was moved from is a ValueError.
class XTAPE_API Optimizer {
 public:
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// Takes one step. The gradients are in the variables' order; an undefined one is skipped, and
  /// so is a frozen variable. If any has the wrong dtype or shape, or memory runs out, nothing
  /// changes.
  void apply(const Tensors& gradients);
  /// Takes one step down the gradient of `loss`, which `tape` recorded. Plain SGD and a lazy Adam
  /// step a table that was only looked up, as an Embedding's is, at the cost of the rows used.
  void minimize(GradientTape& tape, const Tensor& loss);

  /// The variables that it updates.
  const Variables& variables() const;
  /// How many steps it has taken.
  std::int64_t steps() const;
  /// The rate that the next step will use.
  double learning_rate() const;
  /// Fixes the rate, and drops any schedule.
  void set_learning_rate(double rate);
  /// From now on, each step's rate is `schedule(steps())`.
  void set_schedule(Schedule schedule);

  /// The moments, step counts and fixed learning rate, as they are now: later steps never alter
  /// these tensors. A variable's entries start with its position: "0/first_moment".
  TensorMap state() const;
  /// Continues from a `state()`. A ValueError lists every missing, extra or misshapen name, and
  /// then nothing changes.
  void load_state(const TensorMap& state);

 protected:
  Optimizer(Variables variables, const detail::UpdateRule& rule);

 private:
  std::unique_ptr<detail::OptimizerState> state_;
};

/// The settings of SGD.
struct SGDOptions {
  double learning_rate = 1e-3;  ///< The step's scale.
  double momentum = 0;          ///< The share of the velocity that a step keeps.
  bool nesterov = false;        ///< Whether to look ahead. It needs momentum and no dampening.
  double weight_decay = 0;      ///< This times the variable is added to its gradient.
  double dampening = 0;         ///< The share of the gradient that the velocity leaves out.
};

/// Stochastic gradient descent: `v = momentum * v + g; x -= rate * v`.
class XTAPE_API SGD : public Optimizer {
 public:
  /// Will update `variables`.
  explicit SGD(Variables variables, SGDOptions options = {});
};

/// The settings of Adam.
struct AdamOptions {
  double learning_rate = 1e-3;  ///< The step's scale.
  double beta1 = 0.9;           ///< The decay of the gradient's running mean.
  double beta2 = 0.999;         ///< The decay of its running mean square.
  double epsilon = 1e-8;        ///< Added to the root mean square.
  double weight_decay = 0;      ///< This times the variable is added to its gradient.
  /// Whether a matrix's row whose gradient is all zeros is left alone, moments and all.
  bool lazy = false;
};

/// Adam: `x -= rate * m / (sqrt(v) + epsilon)`, where the running means `m` of the gradient and `v`
/// of its square are corrected for having started at 0.
class XTAPE_API Adam : public Optimizer {
 public:
  /// Will update `variables`.
  explicit Adam(Variables variables, AdamOptions options = {});
};

/// The settings of AdamW.
struct AdamWOptions {
  double learning_rate = 1e-3;  ///< The step's scale.
  double beta1 = 0.9;           ///< The decay of the gradient's running mean.
  double beta2 = 0.999;         ///< The decay of its running mean square.
  double epsilon = 1e-8;        ///< Added to the root mean square.
  double weight_decay = 1e-2;   ///< Each step shrinks the variable by this times the rate.
};

/// Adam, with a weight decay that does not pass through the running means.
class XTAPE_API AdamW : public Optimizer {
 public:
  /// Will update `variables`.
  explicit AdamW(Variables variables, AdamWOptions options = {});
};

/// The settings of RMSprop.
struct RMSpropOptions {
  double learning_rate = 1e-2;  ///< The step's scale.
  double alpha = 0.99;          ///< The decay of the gradient's running mean square.
  double epsilon = 1e-8;        ///< Added to the root mean square.
  double weight_decay = 0;      ///< This times the variable is added to its gradient.
  double momentum = 0;          ///< The share of the velocity that a step keeps.
  bool centered = false;        ///< Whether to divide by the running standard deviation instead.
};

/// RMSprop: `x -= rate * g / (sqrt(v) + epsilon)`, where `v` is the running mean of `g * g`.
class XTAPE_API RMSprop : public Optimizer {
 public:
  /// Will update `variables`.
  explicit RMSprop(Variables variables, RMSpropOptions options = {});
};

/// The Euclidean norm of all the tensors' elements together, as a float64 scalar. Undefined tensors
/// are skipped.
XTAPE_API Tensor global_norm(const Tensors& tensors);

/// Scales all the tensors alike, so that their global norm is at most `max_norm`. Undefined ones
/// stay so. If the norm is not finite the results are NaN, as in TensorFlow.
XTAPE_API Tensors clip_by_global_norm(const Tensors& tensors, double max_norm);

}  // namespace xtape::optim
