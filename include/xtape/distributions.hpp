/// \file
/// Probability distributions, with TensorFlow Probability's names and order of parameters.
///
/// Parameters broadcast against each other and against `x`, and one outside its range is a
/// ValueError that names it. Numbers and integer tensors take the dtype of the float tensors beside
/// them; with none, that of the widest float number, or else float64.
#pragma once

#include <initializer_list>
#include <vector>

#include "xtape/random.hpp"
#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape {
namespace detail {
struct DistributionFamily;
}  // namespace detail

namespace distributions {

/// Any distribution. It reads a Variable among its parameters at each call, and a copy made as this
/// type loses nothing.
class XTAPE_API Distribution {
 public:
  /// The logarithm of the density or mass at `x`, which is minus infinity outside the support.
  Tensor log_prob(const Operand& x) const;
  /// Draws in `shape`, followed by the shape of one draw for all the parameters. Continuous ones
  /// are differentiable in the parameters.
  Tensor sample(const Shape& shape = {}) const;
  /// The same, from `generator` and not from this thread's default one.
  Tensor sample(const Shape& shape, random::Generator& generator) const;

 protected:
  /// Checks the parameters, and keeps them.
  Distribution(const detail::DistributionFamily& family, std::initializer_list<Operand> parameters);

 private:
  friend class ScalarDistribution;
  const detail::DistributionFamily* family_;
  std::vector<Operand> parameters_;
};

/// A distribution of single numbers. Each of its four functions is accurate in both tails.
class XTAPE_API ScalarDistribution : public Distribution {
 public:
  /// The probability of `x` or less.
  Tensor cdf(const Operand& x) const;
  /// Its logarithm, which is finite where it underflows.
  Tensor log_cdf(const Operand& x) const;
  /// The probability of more than `x`.
  Tensor survival_function(const Operand& x) const;
  /// Its logarithm, which is finite where it underflows.
  Tensor log_survival_function(const Operand& x) const;

 protected:
  using Distribution::Distribution;

 private:
  Tensor tail(const Operand& x, bool upper, bool log) const;
};

// ---- Continuous

/// The bell curve.
struct XTAPE_API Normal : ScalarDistribution {
  /// Its mean and its standard deviation.
  Normal(const Operand& loc, const Operand& scale);
};

/// The exponential of a normal variable.
struct XTAPE_API LogNormal : ScalarDistribution {
  /// The mean and the standard deviation of its logarithm.
  LogNormal(const Operand& loc, const Operand& scale);
};

/// Student's t, moved and stretched.
struct XTAPE_API StudentT : ScalarDistribution {
  /// `df`, the degrees of freedom, need not be whole.
  StudentT(const Operand& df, const Operand& loc, const Operand& scale);
};

/// A density in proportion to 1 / (1 + z^2).
struct XTAPE_API Cauchy : ScalarDistribution {
  /// z is (x - loc) / scale.
  Cauchy(const Operand& loc, const Operand& scale);
};

/// A density in proportion to exp(-|z|).
struct XTAPE_API Laplace : ScalarDistribution {
  /// z is (x - loc) / scale.
  Laplace(const Operand& loc, const Operand& scale);
};

/// An even density.
struct XTAPE_API Uniform : ScalarDistribution {
  /// Both bounds are in the support.
  Uniform(const Operand& low, const Operand& high);
};

/// The wait for an event.
struct XTAPE_API Exponential : ScalarDistribution {
  /// Its mean is 1 / rate.
  explicit Exponential(const Operand& rate);
};

/// A density in proportion to x^(concentration - 1) exp(-rate x).
struct XTAPE_API Gamma : ScalarDistribution {
  /// Its mean is concentration / rate.
  Gamma(const Operand& concentration, const Operand& rate);
};

/// A density in proportion to x^(concentration1 - 1) (1 - x)^(concentration0 - 1).
struct XTAPE_API Beta : ScalarDistribution {
  /// They are often called alpha and beta.
  Beta(const Operand& concentration1, const Operand& concentration0);
};

// ---- Counts, which are drawn as whole floats

/// 1 for a success, and 0 for a failure.
struct XTAPE_API Bernoulli : ScalarDistribution {
  /// From the log-odds of a success.
  explicit Bernoulli(const Operand& logits);
  /// From its probability.
  static Bernoulli from_probs(const Operand& probs);

 private:
  using ScalarDistribution::ScalarDistribution;
};

/// The successes in `total_count` trials.
struct XTAPE_API Binomial : ScalarDistribution {
  /// From the log-odds of a success.
  Binomial(const Operand& total_count, const Operand& logits);
  /// From its probability.
  static Binomial from_probs(const Operand& total_count, const Operand& probs);

 private:
  using ScalarDistribution::ScalarDistribution;
};

/// The successes before `total_count` failures, which need not be whole.
struct XTAPE_API NegativeBinomial : ScalarDistribution {
  /// From the log-odds of a success. The mean is total_count * exp(logits).
  NegativeBinomial(const Operand& total_count, const Operand& logits);
  /// From its probability.
  static NegativeBinomial from_probs(const Operand& total_count, const Operand& probs);

 private:
  using ScalarDistribution::ScalarDistribution;
};

/// The events in a unit of time.
struct XTAPE_API Poisson : ScalarDistribution {
  /// `rate` is the mean, and may be 0.
  explicit Poisson(const Operand& rate);
};

// ---- With parameters along the last axis

/// A class, which is drawn as an int64.
struct XTAPE_API Categorical : Distribution {
  /// With the probabilities `softmax(logits)`.
  explicit Categorical(const Operand& logits);
  /// With these, whose sum is 1.
  static Categorical from_probs(const Operand& probs);

 private:
  using Distribution::Distribution;
};

/// A vector of fractions whose sum is 1.
struct XTAPE_API Dirichlet : Distribution {
  /// Its mean is in proportion to `concentration`.
  explicit Dirichlet(const Operand& concentration);
};

/// A normal vector.
struct XTAPE_API MultivariateNormalTriL : Distribution {
  /// Its mean, and the Cholesky factor of its covariance. That has a positive diagonal, and what
  /// lies above it is not read.
  MultivariateNormalTriL(const Operand& loc, const Operand& scale_tril);
};

}  // namespace distributions
}  // namespace xtape
