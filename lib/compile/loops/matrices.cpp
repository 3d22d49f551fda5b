#include "compile/loops/matrices.hpp"

#include <cmath>
#include <limits>

#include "compile/loops/elementwise.hpp"

namespace xtape::detail::loops {
namespace {

using std::int64_t;

double epsilon_of(DType type) { return type == float32 ? 0x1p-23 : 0x1p-52; }

bool is_zero(Number x) { return x.flow->is_zero(x.term); }

Number largest_of(const std::vector<Number>& elements) {
  Number largest = abs(elements[0]);
  for (std::size_t i = 1; i < elements.size(); ++i) {
    if (!is_zero(elements[i])) largest = max(largest, abs(elements[i]));
  }
  return largest;
}

void swap_if(Number condition, Number& a, Number& b) {
  const Number first = select(condition, b, a);
  b = select(condition, a, b);
  a = first;
}

struct Triangle {
  const SmallMatrix& matrix;
  bool lower, transposed, has_unit_diagonal;
  bool is_finite;  // so that a zero on the right stays one
};

void substitute(const Triangle& triangle, Column& b) {
  const int64_t n = triangle.matrix.columns;
  const auto row = [&](int64_t k) { return triangle.lower != triangle.transposed ? k : n - 1 - k; };
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = row(step);
    for (int64_t earlier = 0; earlier < step; ++earlier) {
      const int64_t j = row(earlier);
      if (triangle.is_finite && is_zero(b[j])) continue;
      b[i] = b[i] - (triangle.transposed ? triangle.matrix(j, i) : triangle.matrix(i, j)) * b[j];
    }
    if (triangle.has_unit_diagonal || (triangle.is_finite && is_zero(b[i]))) continue;
    b[i] = b[i] / triangle.matrix(i, i);
  }
}

// The matrix whose column j is `column(j)`.
template <class Make>
SmallMatrix by_columns(int64_t n, const Make& column) {
  SmallMatrix result{n, std::vector<Number>(n * n)};
  for (int64_t j = 0; j < n; ++j) {
    const Column elements = column(j);
    for (int64_t i = 0; i < n; ++i) result(i, j) = elements[i];
  }
  return result;
}

Column row_of(const SmallMatrix& a, int64_t i) {
  return {a.elements.begin() + i * a.columns, a.elements.begin() + (i + 1) * a.columns};
}

// Pivot k, negated if its row was swapped.
Number signed_pivot(const SmallMatrix& lu, int64_t k) {
  const Number pivot = lu(k, k) / lu(lu.columns + 1, k);
  return select(lu(lu.columns, k) == pivot.like(static_cast<double>(k)), pivot, -pivot);
}

}  // namespace

void Algebra::expect_normal(Number x) {
  const double bound = x.type() == float32 ? 0x1p100 : 0x1p900;
  expected.push_back((x.like(1 / bound) < abs(x)) & (abs(x) < x.like(bound)));
}

SmallMatrix Algebra::lu(SmallMatrix a) {
  const int64_t n = a.columns;
  const Number largest = largest_of(a.elements);
  const double epsilon = epsilon_of(largest.type());
  // Above this the eager op has no doubt of a pivot. It is NaN or infinite if any element is.
  const Number least_pivot =
      largest * largest.like(32 * (can_defer_ ? std::sqrt(epsilon) : epsilon));
  a.elements.resize((n + 2) * n, largest.like(1));
  for (int64_t k = 0; k < n; ++k) {
    Number best = abs(a(k, k)), chosen = best.like(static_cast<double>(k));
    for (int64_t i = k + 1; i < n; ++i) {
      if (is_zero(a(i, k))) continue;
      const Number is_better = best < abs(a(i, k));
      best = select(is_better, abs(a(i, k)), best);
      chosen = select(is_better, best.like(static_cast<double>(i)), chosen);
    }
    expected.push_back(least_pivot < best);
    a(n, k) = chosen;
    for (int64_t i = k + 1; i < n; ++i) {
      if (is_zero(a(i, k))) continue;
      const Number is_chosen = chosen == chosen.like(static_cast<double>(i));
      for (int64_t j = 0; j < n; ++j) swap_if(is_chosen, a(k, j), a(i, j));
    }
    for (int64_t i = k + 1; i < n; ++i) {
      if (is_zero(a(i, k))) continue;
      a(i, k) = a(i, k) / a(k, k);
      for (int64_t j = k + 1; j < n; ++j) {
        if (!is_zero(a(k, j))) a(i, j) = a(i, j) - a(i, k) * a(k, j);
      }
    }
  }
  return a;
}

Column Algebra::lu_solve(const SmallMatrix& lu, Column b, bool adjoint) {
  const int64_t n = lu.columns;
  const auto swap_row = [&](int64_t k) {
    for (int64_t i = k + 1; i < n; ++i) {
      swap_if(lu(n, k) == lu(n, k).like(static_cast<double>(i)), b[k], b[i]);
    }
  };
  const auto scale_rows = [&] {
    for (int64_t i = 0; i < n; ++i) b[i] = b[i] * lu(n + 1, i);
  };
  for (int64_t k = 0; k < n; ++k) expected.push_back(lu(k, k).like(0) < abs(lu(k, k)));
  const Triangle l{lu, true, adjoint, true, true}, u{lu, false, adjoint, false, true};
  if (adjoint) {
    substitute(u, b);
    substitute(l, b);
    for (int64_t k = n; k-- > 0;) swap_row(k);
    scale_rows();
  } else {
    scale_rows();
    for (int64_t k = 0; k < n; ++k) swap_row(k);
    substitute(l, b);
    substitute(u, b);
  }
  return b;
}

Column Algebra::triangular_solve(const SmallMatrix& a, Column b, bool lower, bool adjoint) {
  for (int64_t k = 0; k < a.columns; ++k) {
    expected.push_back(a(k, k).apply(Opcode::not_equal, a(k, k).like(0)));
  }
  substitute({a, lower, adjoint, false, false}, b);
  return b;
}

SmallMatrix Algebra::inverse(const SmallMatrix& lu, bool adjoint) {
  return by_columns(lu.columns, [&](int64_t j) {
    Column unit(lu.columns, lu(0, 0).like(0));
    unit[j] = lu(0, 0).like(1);
    return lu_solve(lu, unit, adjoint);
  });
}

Number Algebra::determinant(const SmallMatrix& lu) {
  Number product = signed_pivot(lu, 0);
  for (int64_t k = 1; k < lu.columns; ++k) {
    if (k % 2 == 0) expect_normal(product);
    product = product * signed_pivot(lu, k);
  }
  expect_normal(product);
  return product;
}

Column Algebra::log_determinant(const SmallMatrix& lu) {
  const Number value = determinant(lu);
  return {value.apply(Opcode::sign), log(abs(value))};
}

SmallMatrix Algebra::cofactors(const SmallMatrix& lu, const SmallMatrix* direction) {
  const int64_t n = lu.columns;
  const Number value = determinant(lu);
  SmallMatrix plain = inverse(lu, true);
  for (Number& element : plain.elements) element = element * value;
  expected.push_back(largest_of(plain.elements).apply(Opcode::is_finite));
  if (direction == nullptr) return plain;

  // It is tr(W) C - W C, with W = A'^-1 E'. Those nearly cancel if the pivots differ widely.
  Column pivots;
  for (int64_t k = 0; k < n; ++k) pivots.push_back(lu(k, k));
  const Number least = largest_of(pivots) * value.like(value.type() == float32 ? 1e-2 : 1e-4);
  for (const Number pivot : pivots) expected.push_back(least < abs(pivot));
  SmallMatrix w =
      by_columns(n, [&](int64_t j) { return lu_solve(lu, row_of(*direction, j), true); });
  Number trace = w(0, 0);
  for (int64_t k = 1; k < n; ++k) trace = trace + w(k, k);
  SmallMatrix result = plain;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      result(i, j) = trace * plain(i, j);
      for (int64_t k = 0; k < n; ++k) result(i, j) = result(i, j) - w(i, k) * plain(k, j);
    }
  }
  expected.push_back(largest_of(result.elements).apply(Opcode::is_finite));
  return result;
}

SmallMatrix Algebra::cholesky(const SmallMatrix& a) {
  const int64_t n = a.columns;
  expected.push_back(largest_of(a.elements).apply(Opcode::is_finite));
  SmallMatrix l{n, std::vector<Number>(n * n, a(0, 0).like(0))};
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = j; i < n; ++i) {
      Number rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) {
        if (!is_zero(l(i, k)) && !is_zero(l(j, k))) rest = rest - l(i, k) * l(j, k);
      }
      if (i == j) {
        // Rounding must not be what decides that it is positive.
        expected.push_back(abs(a(j, j)) * rest.like(64 * epsilon_of(rest.type())) < rest);
        l(j, j) = sqrt(rest);
      } else if (!is_zero(rest)) {
        l(i, j) = rest / l(j, j);
      }
    }
  }
  return l;
}

// L'^-1 M L^-1, where M is symmetric and its lower triangle is half that of L'G.
SmallMatrix Algebra::cholesky_gradient(const SmallMatrix& l, const SmallMatrix& grad) {
  const int64_t n = l.columns;
  SmallMatrix m = l;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      Number sum = l(0, i) * grad(0, j);
      for (int64_t k = 1; k < n; ++k) sum = sum + l(k, i) * grad(k, j);
      m(i, j) = m(j, i) = sum * sum.like(0.5);
    }
  }
  for (int side = 0; side < 2; ++side) {
    m = by_columns(n, [&](int64_t j) {
      Column column = row_of(m, j);
      substitute({l, true, true, false, false}, column);
      return column;
    });
  }
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < i; ++j) m(j, i) = m(i, j);
  }
  return m;
}

}  // namespace xtape::detail::loops
