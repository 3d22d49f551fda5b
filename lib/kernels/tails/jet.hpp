// Truncated Taylor series in up to three variables. A formula that runs on these in place of
// numbers gives its partial derivatives, of any order.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

namespace xtape::kernels::tails {

using Real = long double;

/// A sum ends at a step this much smaller than it.
inline constexpr double tolerance = 0x1p-54;

/// The terms of a series that has one variable, to its first power.
template <class T>
struct FirstOrder {
  using Terms = std::array<T, 2>;

  static int degree() { return 1; }
  static Terms zeros() { return {}; }
  static Terms product(const Terms& x, const Terms& y) {
    return {x[0] * y[0], x[0] * y[1] + x[1] * y[0]};
  }
};

/// The terms of a series that has each variable up to a power of its own, in row-major order.
struct AnyOrder {
  using Terms = std::vector<Real>;
  std::array<int, 3> orders;

  int degree() const { return orders[0] + orders[1] + orders[2]; }
  std::size_t place(int i, int j, int k) const {
    return (i * (orders[1] + 1) + j) * (orders[2] + 1) + k;
  }
  Terms zeros() const { return Terms(place(orders[0], orders[1], orders[2]) + 1); }
  Terms product(const Terms& x, const Terms& y) const {
    Terms result = zeros();
    for_each_term(orders, [&](int i, int j, int k) {
      const std::size_t first = place(i, j, k);
      for_each_term({orders[0] - i, orders[1] - j, orders[2] - k}, [&](int l, int m, int n) {
        result[first + place(l, m, n)] += x[first] * y[place(l, m, n)];
      });
    });
    return result;
  }

 private:
  template <class Visit>
  static void for_each_term(const std::array<int, 3>& last, const Visit& visit) {
    for (int i = 0; i <= last[0]; ++i) {
      for (int j = 0; j <= last[1]; ++j) {
        for (int k = 0; k <= last[2]; ++k) visit(i, j, k);
      }
    }
  }
};

template <class Layout>
struct Jet : Layout {
  using T = typename Layout::Terms::value_type;
  typename Layout::Terms terms;

  Jet(const Layout& layout, T value) : Layout(layout), terms(layout.zeros()) { terms[0] = value; }

  friend T value_of(const Jet& x) { return x.terms[0]; }
  friend Jet constant_like(const Jet& x, T value) { return {x, value}; }
  /// The same derivatives, about a value that is known more exactly.
  friend Jet with_value(Jet x, Real value) {
    x.terms[0] = static_cast<T>(value);
    return x;
  }
  /// Whether adding `step` to `sum` changes none of its terms. A NaN ends a loop too.
  friend bool is_negligible(const Jet& step, const Jet& sum) {
    for (std::size_t i = 0; i < sum.terms.size(); ++i) {
      if (std::abs(step.terms[i]) > tolerance * std::abs(sum.terms[i])) return false;
    }
    return true;
  }

  friend Jet operator+(Jet x, const Jet& y) {
    for (std::size_t i = 0; i < x.terms.size(); ++i) x.terms[i] += y.terms[i];
    return x;
  }
  friend Jet operator*(Jet x, const Jet& y) {
    x.terms = x.product(x.terms, y.terms);
    return x;
  }
  friend Jet operator+(Jet x, T y) {
    x.terms[0] += y;
    return x;
  }
  friend Jet operator*(Jet x, T y) {
    for (T& term : x.terms) term *= y;
    return x;
  }
  friend Jet operator/(T x, const Jet& y) {
    const T inverse = 1 / value_of(y);
    return y.expand(
               1, inverse, [](int) { return -1; }, -1) *
           (x * inverse);
  }

  friend Jet operator-(Jet x) { return std::move(x) * -1; }
  friend Jet operator+(T x, Jet y) { return std::move(y) + x; }
  friend Jet operator-(Jet x, Jet y) { return std::move(x) + -std::move(y); }
  friend Jet operator-(Jet x, T y) { return std::move(x) + -y; }
  friend Jet operator-(T x, Jet y) { return -std::move(y) + x; }
  friend Jet operator*(T x, Jet y) { return std::move(y) * x; }
  friend Jet operator/(Jet x, const Jet& y) { return std::move(x) * (1 / y); }
  friend Jet operator/(Jet x, T y) { return std::move(x) * (1 / y); }

  friend Jet exp(const Jet& x) {
    const T value = std::exp(value_of(x));
    return x.expand(value, 1, inverse_of, value);
  }
  friend Jet expm1(const Jet& x) { return with_value(exp(x), std::expm1(value_of(x))); }
  friend Jet log(const Jet& x) {
    return x.expand(std::log(value_of(x)), 1 / value_of(x), logarithms_ratio, 1);
  }
  friend Jet log1p(const Jet& x) {
    return x.expand(std::log1p(value_of(x)), 1 / (1 + value_of(x)), logarithms_ratio, 1);
  }

 private:
  static T inverse_of(int k) { return T{1} / k; }
  static T logarithms_ratio(int k) { return T{1} / k - 1; }

  // value + c(1) u + c(2) u^2 + ..., where u is `scale` times the part of this that varies, c(1) is
  // `slope`, and c(k) is c(k - 1) ratio(k).
  template <class Ratio>
  Jet expand(T value, T scale, const Ratio& ratio, T slope) const {
    const Jet u = with_value(*this, 0) * scale;
    Jet term = u * slope, sum = with_value(term, value);
    for (int k = 2; k <= this->degree(); ++k) {
      term = term * u * ratio(k);
      sum = sum + term;
    }
    return sum;
  }
};

// Plain numbers answer to the same names.

template <class T>
using IfPlain = std::enable_if_t<std::is_floating_point_v<T>, T>;

template <class T>
IfPlain<T> value_of(T x) {
  return x;
}
template <class T>
IfPlain<T> constant_like(T /*x*/, Real value) {
  return static_cast<T>(value);
}
template <class T>
IfPlain<T> with_value(T /*x*/, Real value) {
  return static_cast<T>(value);
}
template <class T>
bool is_negligible(T step, IfPlain<T> sum) {
  return !(std::abs(step) > tolerance * std::abs(sum));
}

using std::exp;
using std::expm1;
using std::log;
using std::log1p;

/// The plain type of a number's or a series' terms.
template <class N>
using Plain = decltype(value_of(std::declval<N>()));

}  // namespace xtape::kernels::tails
