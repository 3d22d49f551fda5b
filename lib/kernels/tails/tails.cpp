#include "kernels/tails/tails.hpp"

#include <algorithm>
#include <limits>

#include "kernels/tails/incomplete.hpp"

namespace xtape::kernels {
namespace tails {

const std::array<Node, 32>& quadrature_nodes() {
  static const auto nodes = [] {
    std::array<Node, 32> found{};
    constexpr int count = found.size();
    for (int i = 0; i < count; ++i) {
      // Newton's method, on Legendre's polynomial.
      Real root = std::cos(std::acos(Real{-1}) * (i + 0.75) / (count + 0.5)), slope = 0;
      for (int step = 0; step < 6; ++step) {
        Real value = 1, before = 0;
        for (int n = 1; n <= count; ++n)
          before = std::exchange(value, ((2 * n - 1) * root * value - (n - 1) * before) / n);
        slope = count * (before - root * value) / ((1 - root) * (1 + root));
        root -= value / slope;
      }
      found[i] = {(1 - root) / 2, 1 / ((1 - root) * (1 + root) * slope * slope)};
    }
    return found;
  }();
  return nodes;
}

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// A peak of a large shape is so narrow that the rounding of a product would show in the gap between
// the point and the mean. These two therefore take that gap from a fused product.

template <class N>
LogTail<N> gamma_at_point(const N& a, const N& rate, const N& point) {
  const N x = rate * point;
  N gap = x - a;
  if (value_of(a) > large_shape)
    gap = with_value(gap, std::fma(value_of(rate), value_of(point), -value_of(a)));
  return gamma_tail(a, x, log(x), gap);
}

template <class N>
LogTail<N> beta_at_point(const N& a, const N& b, const N& x) {
  const N y = 1 - x;
  N gap = a * y - b * x;
  const Real low = std::min(value_of(a), value_of(b)), high = std::max(value_of(a), value_of(b));
  if (low > large_shape) {
    const Real total = low + high, lost = low - (total - high), at = value_of(x);
    gap = with_value(gap, std::fma(-total, at, Real{value_of(a)}) - lost * at);
  }
  return beta_tail(a, b, {x, y, log(x), log1p(-x)}, gap);
}

template <class N>
LogTail<N> beta_at_logit(const N& a, const N& b, const N& logit) {
  const bool is_low = value_of(logit) < 0;
  const N log_odds = is_low ? logit : -logit, odds = exp(log_odds), log_sum = log1p(odds);
  const Split<N> low = {odds / (1 + odds), 1 / (1 + odds), log_odds - log_sum, -log_sum};
  const Split<N> at = is_low ? low : low.mirrored();
  return beta_tail(a, b, at, a * at.y - b * at.x);
}

template <class N>
LogTail<N> student_tail(const N& freedom, const N& t) {
  const N a = freedom / 2, half = constant_like(t, 0.5), square = t * t, total = freedom + square;
  const N x = freedom / total, y = square / total, gap = a * y - x / 2;
  if (value_of(gap) < value_of(x) - value_of(y)) {
    // The series is in t^2, and its factor sqrt(y) is smooth in t alone.
    const N within = t * exp(log_beta_series(half, a, y) - log(total) / 2);
    return {log((1 + within) / 2), false};
  }
  const Split<N> at = {x, y, -log1p(square / freedom), -log1p(freedom / square)};
  return {log_lower_beta(a, half, at, gap) - std::log(Plain<N>{2}), value_of(t) > 0};
}

template <class N>
LogTail<N> log_tail(Law law, const std::array<N, 3>& in) {
  switch (law) {
    case Law::gamma:
      return gamma_at_point(in[0], in[1], in[2]);
    case Law::gamma_by_log: {
      const N x = exp(in[1]);
      return gamma_tail(in[0], x, in[1], x - in[0]);
    }
    case Law::beta:
      return beta_at_point(in[0], in[1], in[2]);
    case Law::beta_by_logit:
      return beta_at_logit(in[0], in[1], in[2]);
    case Law::student:
      break;
  }
  return student_tail(in[0], in[1]);
}

template <class N>
N evaluate(Law law, Tail tail, const std::array<N, 3>& in) {
  const LogTail<N> found = log_tail(law, in);
  if (found.is_upper == tail.upper) return tail.log ? found.log : exp(found.log);
  if (!tail.log) return -expm1(found.log);
  return value_of(found.log) < -1 ? log1p(-exp(found.log)) : log(-expm1(found.log));
}

template <class Layout, class T>
auto last_term(Law law, Tail tail, const std::array<T, 3>& at, const Orders& orders,
               const Layout& layout) {
  std::array<Jet<Layout>, 3> in = {{{layout, at[0]}, {layout, at[1]}, {layout, at[2]}}};
  const AnyOrder all{orders};
  const std::size_t first_powers[] = {all.place(1, 0, 0), all.place(0, 1, 0), all.place(0, 0, 1)};
  for (std::size_t i = 0; i < in.size(); ++i) {
    if (orders[i] > 0) in[i].terms[first_powers[i]] = 1;
  }
  return evaluate(law, tail, in).terms.back();
}

// The value or a first derivative, computed in T.
template <class T>
T low_order(Law law, Tail tail, const std::array<T, 3>& at, const Orders& orders) {
  if (orders == Orders{}) return evaluate(law, tail, at);
  return last_term(law, tail, at, orders, FirstOrder<T>{});
}

Real high_order(Law law, Tail tail, const std::array<Real, 3>& at, const Orders& orders) {
  Real result = last_term(law, tail, at, orders, AnyOrder{orders});
  for (const int order : orders) {
    for (int k = 2; k <= order; ++k) result *= k;
  }
  return result;
}

// Whether a double has the digits and the range that the steps need. A long double is much slower.
bool is_ordinary(double a, double b, double point) {
  return std::min(a, b) > 0x1p-20 && std::max(a, b) < 64 && std::abs(point) > 0x1p-100 &&
         std::abs(point) < 0x1p100;
}

// At an end of the support, where the density goes as factor * distance^(shape - 1).
double at_end(Tail tail, bool is_upper_end, double shape, double factor, int by_point, int by_all) {
  const bool is_empty = tail.upper == is_upper_end;
  if (by_all == 0) return tail.log ? (is_empty ? -infinity : 0) : (is_empty ? 0 : 1);
  if (by_point == 0 || (shape > by_point && !(is_empty && tail.log))) return 0;
  if (by_all > 1) return not_a_number;
  const double slope = shape < 1 || (is_empty && tail.log) ? infinity : factor;
  return tail.upper ? -slope : slope;
}

}  // namespace
}  // namespace tails

template <class T>
T tail_probability(Law law, Tail tail, const std::array<T, 3>& arguments, const Orders& orders) {
  using namespace tails;
  const int last = law == Law::gamma_by_log || law == Law::student ? 1 : 2;
  const int degree = orders[0] + orders[1] + orders[2];
  const double a = arguments[0], b = last == 2 ? arguments[1] : 1, point = arguments[last];
  const double low = law == Law::gamma || law == Law::beta ? 0 : -infinity;
  const double high = law == Law::beta ? 1 : infinity;
  if (!(a > 0 && a < infinity && b > 0 && b < infinity && point >= low && point <= high))
    return static_cast<T>(not_a_number);
  if (point == low || point == high) {
    const double shape = point == 0 ? a : point == 1 ? b : infinity, factor = point == 0 ? b : a;
    return static_cast<T>(at_end(tail, point == high, shape, factor, orders[last], degree));
  }
  const auto [first, second, third] = arguments;
  if (degree > 1) return static_cast<T>(high_order(law, tail, {first, second, third}, orders));
  const bool is_easy = law == Law::gamma ? is_ordinary(a, a, b * point) : is_ordinary(a, b, point);
  if (is_easy || std::is_same_v<T, float>)
    return static_cast<T>(low_order<double>(law, tail, {first, second, third}, orders));
  return static_cast<T>(low_order<Real>(law, tail, {first, second, third}, orders));
}

template float tail_probability(Law, Tail, const std::array<float, 3>&, const Orders&);
template double tail_probability(Law, Tail, const std::array<double, 3>&, const Orders&);

}  // namespace xtape::kernels
