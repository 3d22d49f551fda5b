// Matrices that are singular, badly scaled, or of low rank.
#include <pthread.h>

#include <cmath>

#include "linalg/samples.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"

namespace xtape::testing {
namespace {

using namespace linalg;

void check_orthonormal(const Tensor& q) {
  CHECK_TENSOR(matmul(q, q, {true, false}), eye(q.dim(1), float64), 1e-11);
}

bool is_refused(const Function& f, const Tensor& a) {
  try {
    f(a);
  } catch (const ValueError&) {
    return true;
  }
  return false;
}

Tensor fit_ones(const Tensor& a) { return lstsq(a, ones({a.dim(0)}, a.dtype())); }

}  // namespace

TEST_CASE("decompositions are orthonormal at any rank") {
  random::Generator generator(1);
  for (const int n : {5, 16, 33, 48, 67, 100}) {
    const Tensor thin = round(generator.normal({n, 2}, float64));
    const Tensor steps = cast(range(n), float64);
    for (const Tensor& a :
         {ones({n, n}, float64), ones({n, n + 9}, float64), zeros({n, n}, float64),
          matmul(thin, thin, {false, true}), steps + steps(all, newaxis)}) {
      INFO("shape " << a.shape());
      const SVD f = svd(a);
      check_orthonormal(f.u);
      check_orthonormal(f.v);
      CHECK_TENSOR(matmul(f.u * f.s, f.v, {false, true}), a, 1e-9);
      check_orthonormal(qr(a).q);
      CHECK_TENSOR(matmul(qr(a).q, qr(a).r), a, 1e-9);
      if (a.dim(1) != n) continue;
      const Eigh e = eigh(a);
      check_orthonormal(e.vectors);
      CHECK_TENSOR(matmul(e.vectors * e.values, e.vectors, {false, true}), a, 1e-9);
    }
  }
}

#ifndef XTAPE_USE_BLAS  // OpenBLAS needs more
TEST_CASE("decompositions fit in a stack of 128 KiB") {
  struct Work {
    Tensor a;
    Tensors rebuilt;
  } work;
  const Tensor root = random::Generator(2).normal({300, 300}, float64);
  work.a = matmul(root, root, {false, true}) / 300 + eye(300, float64);
  const auto decompose = [](void* argument) -> void* {
    auto& [a, rebuilt] = *static_cast<Work*>(argument);
    const SVD f = svd(a);
    const QR g = qr(a);
    const Eigh e = eigh(a);
    const Tensor l = cholesky(a);
    const Eig h = eig(a);
    rebuilt = {matmul(f.u * f.s, f.v, {false, true}),
               matmul(g.q, g.r),
               matmul(e.vectors * e.values, e.vectors, {false, true}),
               matmul(l, l, {false, true}),
               real(matmul(h.vectors * h.values, inv(h.vectors))),
               inv(inv(a)),
               solve(expm(a), matmul(a, expm(a)))};
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, std::size_t{128} * 1024) == 0);
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, decompose, &work) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  for (const Tensor& rebuilt : work.rebuilt) CHECK_TENSOR(rebuilt, work.a, 1e-10);
}
#endif

TEST_CASE("a singular matrix is refused, however its errors grow") {
  const Tensor a = matrix({{70, 24, -8}, {40, 6, 28}, {-87, -27, -2}}, float32);
  CHECK_ERROR(ValueError, "inv: the matrix is singular", inv(a));
  CHECK_ERROR(ValueError, "solve: the matrix is singular", solve(a, ones({3})));
  CHECK_VALUES(det(a), {0});
  const Tensor years = range(1.0, 6.0);
  CHECK_ERROR(ValueError, "column 2 depends",
              fit_ones(stack({years + 2000, ones_like(years), years}, 1)));

  random::Generator generator(3);
  for (const DType dtype : {float32, float64}) {
    for (const int n : {2, 3, 4, 6, 10, 20, 70}) {
      int missed = 0;
      for (int trial = 0; trial < 4000 / (n * n) + 10; ++trial) {
        const auto integers = [&](const Shape& shape) {
          return round(generator.normal(shape, dtype) * 6);
        };
        const Tensor singular = matmul(integers({n, n - 1}), integers({n - 1, n}));
        const Tensor scales = pow(2, integers({n, 1}));
        for (const Tensor& m : {singular, singular * scales, singular * transpose(scales)}) {
          missed += is_refused(inv, m) && is_refused(fit_ones, m) ? 0 : 1;
        }
      }
      INFO(dtype << ", n = " << n);
      CHECK(missed == 0);
    }
  }
}

TEST_CASE("a regular matrix is solved at any scale of its rows and columns") {
  CHECK_VALUES(solve(matrix({{1, 1e20, 1e20}, {1, 1, 2}, {1, 3, 1}}), matrix({5e20, 9, 10})),
               {1, 2, 3}, 1e-14);
  CHECK_VALUES(det(matrix({{1e30, 1e30}, {1e-30, 2e-30}}, float32)), {1}, 1e-6);
  random::Generator generator(4);
  for (const DType dtype : {float32, float64}) {
    for (const int n : {2, 3, 8, 40}) {
      for (int trial = 0; trial < 10; ++trial) {
        INFO(dtype << ", n = " << n);
        const Tensor q = qr(generator.normal({n, n}, dtype)).q;
        const Tensor rows = exp(generator.normal({n, 1}, dtype) * 6);
        const Tensor columns = exp(generator.normal({n}, dtype) * 6);
        CHECK_TENSOR(transpose(inv(q * rows * columns)) * rows * columns, q, 2e-3);
        CHECK_TENSOR(fit_ones(q * columns) * columns, reduce_sum(q, 0), 1e-4);
      }
    }
  }
  CHECK_VALUES(fit_ones(matrix({{1e200, 0}, {0, 1e-200}, {0, 1e-200}})) * matrix({1e200, 1e-200}),
               {1, 1}, 1e-14);
}

TEST_CASE("an ill-conditioned matrix is solved while digits are left") {
  for (const auto& [dtype, n] : {std::pair{float32, 5}, std::pair{float64, 11}}) {
    const Tensor steps = cast(range(n), dtype);
    const Tensor hilbert = 1 / (1 + steps + steps(all, newaxis));
    CHECK_TENSOR(solve(hilbert, reduce_sum(hilbert, 1)), ones({n}, dtype), 0.1);
  }
  const Tensor doubling = 3 * eye(60) - 2 * band_part(ones({60, 60}), 0, 1);
  CHECK_VALUES(inv(doubling)(0, -1), {0x1p59});
}

TEST_CASE("the derivatives of det survive zeros beside huge values") {
  CHECK_TENSOR(grad(det)(diag(matrix({0, 0, 1e20, 1e20}, float32))), zeros({4, 4}));
  CHECK_TENSOR(grad(det)(diag(matrix({1e200, 0, 1e200, 0}))), zeros({4, 4}, float64));
  CHECK_TENSOR(grad(det)(diag(matrix({1e20, 1e20}, float32))), diag(matrix({1e20, 1e20}, float32)));
  CHECK_TENSOR(grad(det)(diag(matrix({1e200, 1e200, 0, 1e-200}))), diag(matrix({0, 0, 1e200, 0})),
               1e-14);
  CHECK_TENSOR(grad(det)(diag(matrix({1e200, 1e200, 1e-200}))), diag(matrix({1, 1, HUGE_VAL})),
               1e-14);
  CHECK_VALUES(hessian(det, diag(matrix({0, 1e30, 0}, float32)))(0, 0, 2, 2) / 1e30, {1}, 1e-6);
}

TEST_CASE("a large element does not wipe out the rest of expm") {
  const double e = std::exp(1.0);
  for (const DType dtype : {float32, float64}) {
    const double tolerance = dtype == float32 ? 2e-6 : 1e-13;
    for (const double b : {1e2, 1e8, 1e37}) {
      const Tensor a = matrix({{1, b}, {0, -1}}, dtype);
      const Tensor expected = matrix({{e, b * std::sinh(1.0)}, {0, 1 / e}}, dtype);
      CHECK_TENSOR(expm(a), expected, tolerance);
      CHECK_TENSOR(expm(transpose(a)), transpose(expected), tolerance);
      CHECK_VALUES(expm(matrix({{-b, 0}, {0, 1}}, dtype)), {0, 0, 0, e}, tolerance);
      const Function corner = [](const Tensor& x) { return expm(x)(0, 0); };
      CHECK_VALUES(grad(corner)(a)[0], {e, 0}, tolerance);
    }
    CHECK_VALUES(expm(matrix({{-50}}, dtype)) * std::exp(50.0), {1}, 50 * tolerance);
  }
  CHECK_VALUES(diag_part(expm(matrix({{0, 1e200}, {1e-200, 0}}))), {std::cosh(1.0), std::cosh(1.0)},
               1e-13);
  CHECK_NOTHROW(check_gradients([](const Tensors& in) { return Tensors{expm(in[0])}; },
                                {matrix({{0.5, 2}, {-1, -3}})}, 3));
}

}  // namespace xtape::testing
