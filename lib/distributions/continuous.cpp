// The distributions of a real number.
#include "distributions/family.hpp"
#include "kernels/probability.hpp"

namespace xtape {
namespace detail {
namespace {

constexpr double pi = 3.141592653589793, log_pi = 1.1447298858494002, log_two = 0.6931471805599453;
constexpr Parameter loc_parameter = {"loc", Range::finite};
constexpr Parameter scale_parameter = {"scale", Range::positive};

// For a symmetric distribution: the standard point whose lower tail is the one that is wanted.
Tensor lower_point(const Tensor& x, const Tensor& loc, const Tensor& scale, Tail which) {
  return (which.upper ? loc - x : x - loc) / scale;
}

// The logarithm of a probability, from whichever of it and its complement is the smaller.
Tensor log_of_either(const Tensor& probability, const Tensor& complement) {
  return where(probability < 0.5, log(probability), log1p(-complement));
}

struct Normal {
  static constexpr auto name = "Normal";
  static constexpr Parameter parameters[] = {loc_parameter, scale_parameter};
  Tensor loc, scale;

  Tensor log_prob(const Tensor& x) const {
    return square((x - loc) / scale) * -0.5 - (log(scale) + kernels::log_root_two_pi);
  }
  Tensor tail(const Tensor& x, Tail which) const {
    const Tensor z = lower_point(x, loc, scale, which);
    return which.log ? log_ndtr(z) : ndtr(z);
  }
  Tensor sample(const Draws& draws) const { return draws.normal() * scale + loc; }
};

struct LogNormal {
  static constexpr auto name = "LogNormal";
  static constexpr Parameter parameters[] = {loc_parameter, scale_parameter};
  Tensor loc, scale;

  Tensor log_prob(const Tensor& x) const {
    const Tensor log_x = log(x);
    return impossible_where(x <= 0, Normal{loc, scale}.log_prob(log_x) - log_x);
  }
  Tensor tail(const Tensor& x, Tail which) const {
    return beyond_support(x <= 0, Normal{loc, scale}.tail(log(x), which), which);
  }
  Tensor sample(const Draws& draws) const { return exp(Normal{loc, scale}.sample(draws)); }
};

struct StudentT {
  static constexpr auto name = "StudentT";
  static constexpr Parameter parameters[] = {
      {"df", Range::positive}, loc_parameter, scale_parameter};
  Tensor df, loc, scale;

  Tensor log_prob(const Tensor& x) const {
    const Tensor half = df * 0.5, width = sqrt(df) * scale;
    return log1p_square((x - loc) / width) * (-0.5 - half) - (lbeta(half, 0.5) + log(width));
  }
  Tensor tail(const Tensor& x, Tail which) const {
    return tail_of(Law::student, which, {df, (x - loc) / scale});
  }
  Tensor sample(const Draws& draws) const {
    const Tensor half = df * 0.5, z = draws.normal();
    const Tensor stretch = exp(draws.log_gamma(half) * -0.5) * cast(sqrt(half), float64);
    return draws.narrowed(stretch) * z * scale + loc;
  }
};

struct Cauchy {
  static constexpr auto name = "Cauchy";
  static constexpr Parameter parameters[] = {loc_parameter, scale_parameter};
  Tensor loc, scale;

  Tensor log_prob(const Tensor& x) const {
    return (-log_pi - log(scale)) - log1p_square((x - loc) / scale);
  }
  Tensor tail(const Tensor& x, Tail which) const {
    const Tensor z = lower_point(x, loc, scale, which), lower = atan2(1, -z) / pi;
    return which.log ? log_of_either(lower, atan2(1, z) / pi) : lower;
  }
  Tensor sample(const Draws& draws) const {
    return draws.narrowed(tan((draws.uniform() - 0.5) * pi)) * scale + loc;
  }
};

struct Laplace {
  static constexpr auto name = "Laplace";
  static constexpr Parameter parameters[] = {loc_parameter, scale_parameter};
  Tensor loc, scale;

  Tensor log_prob(const Tensor& x) const { return (-log_two - log(scale)) - abs(x - loc) / scale; }
  Tensor tail(const Tensor& x, Tail which) const {
    const Tensor z = lower_point(x, loc, scale, which), is_left = z < 0;
    const Tensor lesser = exp(where(is_left, z, -z)) * 0.5;
    return which.log ? where(is_left, z - log_two, log1p(-lesser))
                     : where(is_left, lesser, 1 - lesser);
  }
  Tensor sample(const Draws& draws) const {
    const Tensor rise = draws.exponential(), fall = draws.exponential();
    return draws.narrowed(rise - fall) * scale + loc;
  }
};

struct Uniform {
  static constexpr auto name = "Uniform";
  static constexpr Parameter parameters[] = {{"low", Range::finite}, {"high", Range::finite}};
  Tensor low, high;
  Tensor width = require(name, "high - low", Range::positive, high - low);

  Tensor log_prob(const Tensor& x) const {
    return impossible_where(x < low || x > high, where(is_nan(x), x, -log(width)));
  }
  Tensor tail(const Tensor& x, Tail which) const {
    const Tensor below = (x - low) / width, above = (high - x) / width;
    const Tensor &wanted = which.upper ? above : below, &rest = which.upper ? below : above;
    return beyond_support(x<low, x> high, which.log ? log_of_either(wanted, rest) : wanted, which);
  }
  Tensor sample(const Draws& draws) const {
    return draws.generator.uniform(draws.shape, draws.dtype) * width + low;
  }
};

struct Exponential {
  static constexpr auto name = "Exponential";
  static constexpr Parameter parameters[] = {{"rate", Range::positive}};
  Tensor rate;

  Tensor log_prob(const Tensor& x) const { return impossible_where(x < 0, log(rate) - rate * x); }
  Tensor tail(const Tensor& x, Tail which) const {
    const Tensor log_upper = -rate * x;
    if (which.upper) return beyond_support(x < 0, which.log ? log_upper : exp(log_upper), which);
    return beyond_support(x < 0, which.log ? log1mexp(log_upper) : -expm1(log_upper), which);
  }
  Tensor sample(const Draws& draws) const { return draws.narrowed(draws.exponential()) / rate; }
};

struct Gamma {
  static constexpr auto name = "Gamma";
  static constexpr Parameter parameters[] = {{"concentration", Range::positive},
                                             {"rate", Range::positive}};
  Tensor concentration, rate;

  Tensor log_prob(const Tensor& x) const {
    return impossible_where(x < 0, gamma_log_density(concentration, rate, x));
  }
  Tensor tail(const Tensor& x, Tail which) const {
    return beyond_support(x < 0, tail_of(Law::gamma, which, {concentration, rate, x}), which);
  }
  Tensor sample(const Draws& draws) const {
    return draws.interior(exp(draws.log_gamma(concentration)) / cast(rate, float64), false);
  }
};

struct Beta {
  static constexpr auto name = "Beta";
  static constexpr Parameter parameters[] = {{"concentration1", Range::positive},
                                             {"concentration0", Range::positive}};
  Tensor a, b;

  Tensor log_prob(const Tensor& x) const {
    return impossible_where(x < 0 || x > 1, beta_log_density(a, b, x));
  }
  Tensor tail(const Tensor& x, Tail which) const {
    return beyond_support(x<0, x> 1, tail_of(Law::beta, which, {a, b, x}), which);
  }
  Tensor sample(const Draws& draws) const {
    const Tensor successes = draws.log_gamma(a), failures = draws.log_gamma(b);
    return draws.interior(sigmoid(successes - failures), true);
  }
};

}  // namespace
}  // namespace detail

namespace distributions {

using detail::family_of;

Normal::Normal(const Operand& loc, const Operand& scale)
    : ScalarDistribution(family_of<detail::Normal>, {loc, scale}) {}

LogNormal::LogNormal(const Operand& loc, const Operand& scale)
    : ScalarDistribution(family_of<detail::LogNormal>, {loc, scale}) {}

StudentT::StudentT(const Operand& df, const Operand& loc, const Operand& scale)
    : ScalarDistribution(family_of<detail::StudentT>, {df, loc, scale}) {}

Cauchy::Cauchy(const Operand& loc, const Operand& scale)
    : ScalarDistribution(family_of<detail::Cauchy>, {loc, scale}) {}

Laplace::Laplace(const Operand& loc, const Operand& scale)
    : ScalarDistribution(family_of<detail::Laplace>, {loc, scale}) {}

Uniform::Uniform(const Operand& low, const Operand& high)
    : ScalarDistribution(family_of<detail::Uniform>, {low, high}) {}

Exponential::Exponential(const Operand& rate)
    : ScalarDistribution(family_of<detail::Exponential>, {rate}) {}

Gamma::Gamma(const Operand& concentration, const Operand& rate)
    : ScalarDistribution(family_of<detail::Gamma>, {concentration, rate}) {}

Beta::Beta(const Operand& concentration1, const Operand& concentration0)
    : ScalarDistribution(family_of<detail::Beta>, {concentration1, concentration0}) {}

}  // namespace distributions
}  // namespace xtape
