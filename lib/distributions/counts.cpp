// The distributions of a count.
#include "distributions/family.hpp"
#include "xtape/creation.hpp"

namespace xtape {
namespace detail {
namespace {

// NaN is not among these, so that it stays NaN.
Tensor is_no_count(const Tensor& x) { return x < 0 || floor(x) < x || is_inf(x); }

// ---- The chance of a success, in the two forms that it is given in

struct Probs {
  static constexpr Parameter any = {"probs", Range::fraction}, unsure = {"probs", Range::below_one};
  Tensor probs;

  Tensor success() const { return probs; }
  Tensor failure() const { return 1 - probs; }
  Tensor log_success() const { return log(probs); }
  Tensor log_failure() const { return log1p(-probs); }
  Tensor beta_log_prob(const Tensor& a, const Tensor& b) const {
    return beta_log_density(a, b, probs);
  }
  Tensor beta_tail(const Tensor& a, const Tensor& b, Tail which) const {
    return tail_of(Law::beta, which, {a, b, probs});
  }
};

struct Logits {
  static constexpr Parameter any = {"logits", Range::any_number};
  static constexpr Parameter unsure = {"logits", Range::below_infinity};
  Tensor logits;

  Tensor success() const { return sigmoid(logits); }
  Tensor failure() const { return sigmoid(-logits); }
  Tensor log_success() const { return log_sigmoid(logits); }
  Tensor log_failure() const { return log_sigmoid(-logits); }
  // From the rarer outcome's side. Before its chance underflows, the density is a power of it.
  Tensor beta_log_prob(const Tensor& a, const Tensor& b) const {
    const Tensor is_rare = logits < 0, rare = where(is_rare, a, b);
    const Tensor log_odds = where(is_rare, logits, -logits);
    const Tensor held = maximum(log_odds, logits.dtype() == float32 ? -30 : -300);
    return beta_log_density(rare, where(is_rare, b, a), sigmoid(held)) +
           mul_no_nan(where(log_odds < held, log_odds - held, 0), rare - 1);
  }
  Tensor beta_tail(const Tensor& a, const Tensor& b, Tail which) const {
    return tail_of(Law::beta_by_logit, which, {a, b, logits});
  }
};

// The log-probability of so many successes and failures, in any order. Only a run of one kind can
// be nearly sure, and its plain formula keeps the digits of a result near 0.
template <class Chance>
Tensor log_outcomes(const Chance& chance, const Tensor& successes, const Tensor& failures) {
  const Tensor a = successes + 1, mixed = chance.beta_log_prob(a, failures + 1) - log(a + failures);
  return where(successes == 0, mul_no_nan(chance.log_failure(), failures),
               where(failures == 0, chance.log_success() * successes, mixed));
}

// ---- The families

template <class Chance>
struct Bernoulli {
  static constexpr auto name = "Bernoulli";
  static constexpr Parameter parameters[] = {Chance::any};
  Tensor given;
  Chance chance = {given};

  Tensor log_prob(const Tensor& x) const {
    return where(x == 1, chance.log_success(),
                 where(x == 0, chance.log_failure(), impossible_where(!is_nan(x), x)));
  }
  Tensor tail(const Tensor& x, Tail which) const {
    const Tensor between = which.upper ? (which.log ? chance.log_success() : chance.success())
                                       : (which.log ? chance.log_failure() : chance.failure());
    return beyond_support(x < 0, x >= 1, where(is_nan(x), x, between), which);
  }
  Tensor sample(const Draws& draws) const {
    return cast(draws.uniform() < Chance{cast(given, float64)}.success(), draws.dtype);
  }
};

template <class Chance>
struct Binomial {
  static constexpr auto name = "Binomial";
  static constexpr Parameter parameters[] = {{"total_count", Range::count}, Chance::any};
  Tensor trials, given;
  Chance chance = {given};

  Tensor log_prob(const Tensor& x) const {
    return impossible_where(is_no_count(x) || x > trials, log_outcomes(chance, x, trials - x));
  }
  Tensor tail(const Tensor& x, Tail which) const {
    const Tensor count = floor(x);
    return beyond_support(x < 0, x >= trials,
                          chance.beta_tail(count + 1, trials - count, which.opposite()), which);
  }
  // It counts the rarer outcome, whose chance has all its digits.
  Tensor sample(const Draws& draws) const {
    const Chance wide = {cast(given, float64)};
    const Tensor total = cast(trials, float64), success = wide.success(), failure = wide.failure();
    const Tensor rare = binomial_variates(draws.seeds(), total, minimum(success, failure));
    return draws.narrowed(where(success <= failure, rare, stop_gradient(total) - rare));
  }
};

template <class Chance>
struct NegativeBinomial {
  static constexpr auto name = "NegativeBinomial";
  static constexpr Parameter parameters[] = {{"total_count", Range::positive}, Chance::unsure};
  Tensor failures, given;
  Chance chance = {given};

  // Of all the orders, those that end in a failure.
  Tensor log_prob(const Tensor& x) const {
    const Tensor share = log(failures) - log(x + failures);
    return impossible_where(is_no_count(x), log_outcomes(chance, x, failures) + share);
  }
  Tensor tail(const Tensor& x, Tail which) const {
    return beyond_support(x < 0, x == infinity,
                          chance.beta_tail(floor(x) + 1, failures, which.opposite()), which);
  }
  Tensor sample(const Draws& draws) const {
    const Chance wide = {cast(given, float64)};
    const Tensor rate = exp(draws.log_gamma(failures) + (wide.log_success() - wide.log_failure()));
    return draws.narrowed(poisson_variates(draws.seeds(), rate));
  }
};

struct Poisson {
  static constexpr auto name = "Poisson";
  static constexpr Parameter parameters[] = {{"rate", Range::nonnegative}};
  Tensor rate;
  Tensor one = constant(1, rate.dtype());

  Tensor log_prob(const Tensor& x) const {
    return impossible_where(is_no_count(x),
                            where(x == 0, -rate, gamma_log_density(x + 1, one, rate)));
  }
  Tensor tail(const Tensor& x, Tail which) const {
    return beyond_support(x < 0, x == infinity,
                          tail_of(Law::gamma, which.opposite(), {floor(x) + 1, one, rate}), which);
  }
  Tensor sample(const Draws& draws) const {
    return draws.narrowed(poisson_variates(draws.seeds(), cast(rate, float64)));
  }
};

}  // namespace
}  // namespace detail

namespace distributions {

using detail::family_of;
using detail::Logits;
using detail::Probs;

Bernoulli::Bernoulli(const Operand& logits)
    : ScalarDistribution(family_of<detail::Bernoulli<Logits>>, {logits}) {}

Bernoulli Bernoulli::from_probs(const Operand& probs) {
  return {family_of<detail::Bernoulli<Probs>>, {probs}};
}

Binomial::Binomial(const Operand& total_count, const Operand& logits)
    : ScalarDistribution(family_of<detail::Binomial<Logits>>, {total_count, logits}) {}

Binomial Binomial::from_probs(const Operand& total_count, const Operand& probs) {
  return {family_of<detail::Binomial<Probs>>, {total_count, probs}};
}

NegativeBinomial::NegativeBinomial(const Operand& total_count, const Operand& logits)
    : ScalarDistribution(family_of<detail::NegativeBinomial<Logits>>, {total_count, logits}) {}

NegativeBinomial NegativeBinomial::from_probs(const Operand& total_count, const Operand& probs) {
  return {family_of<detail::NegativeBinomial<Probs>>, {total_count, probs}};
}

Poisson::Poisson(const Operand& rate) : ScalarDistribution(family_of<detail::Poisson>, {rate}) {}

}  // namespace distributions
}  // namespace xtape
