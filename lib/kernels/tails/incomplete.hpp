// The incomplete gamma and beta functions, on plain numbers or on Jets.
//
// Each gives the logarithm of the tail that lies away from the mean, with a small relative error.
// The other tail follows from that without loss, and nothing underflows.
#pragma once

#include "kernels/gamma.hpp"
#include "kernels/tails/jet.hpp"

namespace xtape::kernels::tails {

/// The logarithm of the probability on one side of a point.
template <class N>
struct LogTail {
  N log;
  bool is_upper;
};

/// A probability and its complement, each to full precision.
template <class N>
struct Split {
  N x, y, log_x, log_y;

  Split mirrored() const { return {y, x, log_y, log_x}; }
};

/// Above this shape the series need too many terms near the mean, and quadrature takes over.
inline constexpr double large_shape = 500;

/// A point of Gauss and Legendre's rule on [0, 1].
struct Node {
  Real place, weight;
};
const std::array<Node, 32>& quadrature_nodes();

// ---- The gamma function

inline constexpr int stirling_start = 16;

constexpr double stirling_term(int k) { return bernoulli[k - 1] / (2 * k * (2 * k - 1)); }

/// a log(a) - a - lgamma(a), from `stirling_start` up.
template <class N>
N stirling_peak(const N& a, const N& log_a) {
  constexpr auto log_root_two_pi = static_cast<Plain<N>>(0.91893853320467274178L);
  const N inverse = 1 / a, square = inverse * inverse;
  N series = constant_like(a, 0);
  for (int k = series_terms<double>; k > 0; --k) series = series * square + stirling_term(k);
  return log_a / 2 - log_root_two_pi - series * inverse;
}

using kernels::log_gamma;  // which takes a double

template <class N>
N log_gamma(const N& a) {
  N z = a, skipped = constant_like(a, 1);
  for (int steps = 1; value_of(z) < stirling_start; z = a + steps++) skipped = skipped * z;
  const N log_z = log(z);
  return z * (log_z - 1) - stirling_peak(z, log_z) - log(skipped);
}

/// lgamma(x + h) - lgamma(x) for h <= 1, with an error in proportion to h.
template <class N>
N log_rise(N x, const N& h) {
  N skipped = constant_like(x, 0);  // a product, less 1
  for (; value_of(x) < stirling_start; x = x + 1) skipped = skipped + (skipped + 1) * (h / x);
  // Horner's rule for Stirling's series at u, and for its divided difference between u and v.
  const N u = 1 / x, v = 1 / (x + h);
  N series = constant_like(x, 0), difference = series;
  for (int k = series_terms<double>; k > 0; --k) {
    difference = difference * (v * v) + series;
    series = series * (u * u) + stirling_term(k);
  }
  const N slope = series + difference * (u + v) * v;
  return (x - 0.5) * log1p(h * u) + h * (log(x + h) - 1 - slope * u * v) - log1p(skipped);
}

/// log(x^a exp(-x) / gamma(a)), given log(x) and x - a. The large terms of a large a are cancelled
/// on paper: near x = a, by the series of log(x / a) = 2 atanh(v).
template <class N>
N log_gamma_front(const N& a, const N& log_x, const N& gap) {
  if (value_of(a) < stirling_start) return a * log_x - (gap + a) - log_gamma(a);
  const N log_a = log(a), peak = stirling_peak(a, log_a);
  if (4 * std::abs(value_of(gap)) >= value_of(a)) return peak + (a * (log_x - log_a) - gap);
  const N v = gap / (2 * a + gap), square = v * v;
  N series = constant_like(a, 0);
  for (int k = 25; k > 1; k -= 2) series = (series + Plain<N>{1} / k) * square;
  return peak + (2 * a * series - gap) * v;
}

/// log(x^a y^b / B(a, b)), likewise. `gap` is a y - b x.
template <class N>
N log_beta_front(const N& a, const N& b, const Split<N>& at, const N& gap) {
  const N total = a + b;
  if (value_of(total) < stirling_start)
    return a * at.log_x + b * at.log_y + (log_gamma(total) - log_gamma(a) - log_gamma(b));
  const N log_total = log(total);
  return log_gamma_front(a, log_total + at.log_x, -gap) +
         log_gamma_front(b, log_total + at.log_y, gap) - stirling_peak(total, log_total);
}

// ---- Sums, fractions and integrals

/// The sum of t(n) / (a + n) over n >= 1, where t(0) = 1 and t(n) = t(n - 1) ratio(n).
template <class N, class Ratio>
N integrated_series(const N& a, const Ratio& ratio) {
  N power = ratio(1), sum = power / (a + 1);
  for (int n = 2;; ++n) {
    power = power * ratio(n);
    const N step = power / (a + n);
    sum = sum + step;
    if (is_negligible(step, sum)) return sum;
  }
}

/// first + p(1) / (q(1) + p(2) / (q(2) + ...)), where `level(n)` gives p(n) and q(n). Steed's
/// method makes it a sum whose steps are products, so they vanish in spite of rounding.
template <class N, class Level>
N continued_fraction(const N& first, const Level& level) {
  const std::pair<N, N> top = level(1);
  N inverse = 1 / top.second, step = top.first * inverse, sum = first + step;
  for (int n = 2; !is_negligible(step, sum); ++n) {
    const auto [p, q] = level(n);
    const N shrink = p * inverse;
    inverse = 1 / (q + shrink);
    step = -(step * shrink * inverse);
    sum = sum + step;
  }
  return sum;
}

/// exp(t) - 1 - t, for |t| < 1/2.
template <class N>
N exp_bend(const N& t) {
  N series = constant_like(t, 0);
  Plain<N> term = 1 / Plain<N>{6402373705728000};  // 18!
  for (int k = 18; k > 1; term *= k--) series = series * t + term;
  return series * t * t;
}

/// The integral of exp(-slope s - bend(s)) over s > 0, where bend(s) is about curvature s^2 / 2.
template <class N, class Bend>
N falling_integral(const N& slope, Plain<N> curvature, const Bend& bend) {
  constexpr int fall = 50;  // of the exponent, at the end of the range
  const Plain<N> rate = value_of(slope);
  const Plain<N> length = 2 * fall / (rate + std::sqrt(rate * rate + 2 * fall * curvature));
  N sum = constant_like(slope, 0);
  for (const Node& node : quadrature_nodes()) {
    const Plain<N> s = length * static_cast<Plain<N>>(node.place);
    sum = sum + static_cast<Plain<N>>(node.weight) * exp(-(slope * s) - bend(s));
  }
  return sum * length;
}

// ---- The two functions

/// For the gamma distribution of shape a, at a positive and finite x, which may have underflowed.
/// `gap` is x - a.
template <class N>
LogTail<N> gamma_tail(const N& a, const N& x, const N& log_x, const N& gap) {
  const bool is_upper = value_of(gap) > 1 && value_of(x) > 2;
  if (!is_upper && value_of(a) < 1) {
    // Each term is in proportion to a, as the other tail is.
    const N sum = integrated_series(a, [&](int n) { return x / -n; });
    return {a * log_x - log_rise(constant_like(a, 1), a) + log1p(a * sum), false};
  }
  const N log_front = log_gamma_front(a, log_x, gap);
  if (value_of(a) > large_shape) {
    const int way = is_upper ? 1 : -1;  // in which log(x) moves
    const auto bend = [&](Plain<N> s) { return x * exp_bend(way * s); };
    return {log_front + log(falling_integral(way * gap, value_of(x), bend)), is_upper};
  }
  if (is_upper) {
    const auto level = [&](int n) { return std::pair<N, N>(n * (a - n), gap + (2 * n + 1)); };
    return {log_front - log(continued_fraction(gap + 1, level)), true};
  }
  N step = 1 / a, sum = step;
  for (int n = 1; !is_negligible(step, sum); ++n) {
    step = step * (x / (a + n));
    sum = sum + step;
  }
  return {log_front + log(sum), false};
}

/// log(I(a, b, x) / x^a), for a < 1 and an x below the mean or near it.
template <class N>
N log_beta_series(const N& a, const N& b, const N& x) {
  const N sum = integrated_series(a, [&](int n) { return (n - b) * x / n; });
  return log_rise(b, a) - log_rise(constant_like(a, 1), a) + log1p(a * sum);
}

/// log(I(a, b, x)) for an x below the mean or near it. `gap` is a y - b x.
template <class N>
N log_lower_beta(const N& a, const N& b, const Split<N>& at, const N& gap) {
  const N &x = at.x, &y = at.y;
  if (value_of(a) < 1) return a * at.log_x + log_beta_series(a, b, x);
  const N total = a + b, log_front = log_beta_front(a, b, at, gap);
  if (value_of(a) > large_shape && value_of(b) > large_shape) {
    // Over the log-odds, downwards.
    const auto bend = [&](Plain<N> s) {
      return total * log1p(y * exp_bend(x * s) + x * exp_bend(y * -s));
    };
    return log_front + log(falling_integral(gap, value_of(total * x * y), bend));
  }
  // DiDonato and Morris's form of the fraction, in which nothing cancels.
  const auto level = [&](int n) {
    const N spread = x / (a + (2 * n - 1)), pull = n * (b - n) * spread;
    return std::pair<N, N>((a + (n - 1)) * (total + (n - 1)) * spread * pull,
                           n + pull + (a + n) / (a + (2 * n + 1)) * (gap + 1 + n * (1 + y)));
  };
  return log_front - log(continued_fraction(a / (a + 1) * (gap + 1), level));
}

/// For the beta distribution, strictly inside its support. `gap` is a y - b x.
template <class N>
LogTail<N> beta_tail(const N& a, const N& b, const Split<N>& at, const N& gap) {
  if (value_of(gap) >= value_of(at.x) - value_of(at.y))
    return {log_lower_beta(a, b, at, gap), false};
  return {log_lower_beta(b, a, at.mirrored(), -gap), true};
}

}  // namespace xtape::kernels::tails
