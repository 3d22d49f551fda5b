// The matrix exponential, after Higham, "The scaling and squaring method revisited" (2005).
#include <algorithm>
#include <cmath>
#include <limits>

#include "autodiff/op.hpp"
#include "core/doubles.hpp"
#include "linalg/batches.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

// An odd degree, and the largest 1-norm at which its error is below the rounding of a dtype.
struct Pade {
  int degree;
  double reach;
};

Pade pade_for(DType dtype) { return dtype == float32 ? Pade{7, 3.92} : Pade{9, 2.09}; }

// p(A) / p(-A).
Tensor approximate(const Tensor& a, int degree) {
  double coefficient = 1;
  const auto next_coefficient = [&](int k) {
    return coefficient *= static_cast<double>(degree - k + 1) / (k * (2 * degree - k + 1));
  };
  const Tensor squared = matmul(a, a);
  Tensor even = eye(a.dim(-1), a.dtype());
  Tensor odd = even * next_coefficient(1);
  Tensor power;
  for (int k = 2; k < degree; k += 2) {
    power = k == 2 ? squared : matmul(power, squared);
    even += power * next_coefficient(k);
    odd += power * next_coefficient(k + 1);
  }
  odd = matmul(a, odd);
  return linalg::solve(even - odd, even + odd);
}

// How often to halve each matrix. Each has its own count, as needless squarings lose accuracy.
Doubles halvings_of(const Tensor& a, double reach) {
  const Unobserved unobserved;
  Doubles counts = doubles_of(reduce_max(reduce_sum(abs(converted(a, float64)), -2), -1));
  for (double& count : counts) {
    const double norm = std::min(count, std::numeric_limits<double>::max());
    count = norm > reach ? std::ceil(std::log2(norm / reach)) : 0;
  }
  return counts;
}

struct MatrixExponential : Op {
  static constexpr auto name = "MatrixExponential";
  static constexpr auto function = "expm";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = wide_floats;

  static Tensor forward(const Tensor& a) {
    square_side(function, a);
    check_finite(function, a);
    if (a.size() == 0) return a;
    const Pade pade = pade_for(a.dtype());
    const Doubles counts = halvings_of(a, pade.reach);
    const auto [fewest, most] = std::minmax_element(counts.begin(), counts.end());
    if (*most == 0) return approximate(a, pade.degree);

    const Shape one_each = joined(batch_shape(a), {1, 1});
    Doubles scales = counts;
    for (double& scale : scales) scale = std::exp2(-scale);
    const Tensor halvings = tensor_of(function, counts, a.dtype(), one_each);
    Tensor result = approximate(a * tensor_of(function, scales, a.dtype(), one_each), pade.degree);
    for (int done = 0; done < *most; ++done) {
      const Tensor squared = matmul(result, result);
      result = done < *fewest ? squared : where(halvings > done, squared, result);
    }
    return result;
  }
};

}  // namespace

void list_expm_ops(OpList& ops) { ops.add<MatrixExponential>(); }

}  // namespace xtape::detail

xtape::Tensor xtape::linalg::expm(const Tensor& a) {
  return detail::run(detail::MatrixExponential{}, a);
}
