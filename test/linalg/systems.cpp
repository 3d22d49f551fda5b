// Complex and tridiagonal systems.
#include <cmath>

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

Tensor wide(const Literal& values) { return constant(values, float64); }
Tensor adjoint(const Tensor& a) { return conj(matrix_transpose(a)); }

Tensor complex_normal(random::Generator& generator, const Shape& shape) {
  const Tensor parts = generator.normal(shape, float64);
  return complex(parts, generator.normal(shape, float64));
}

Tensor dense(const Tensor& lower, const Tensor& diagonal, const Tensor& upper) {
  return pad(diag(lower), {{1, 0}, {0, 1}}) + diag(diagonal) + pad(diag(upper), {{0, 1}, {1, 0}});
}

}  // namespace

TEST_CASE("complex matrices are factored and solved, on both sides of every block size") {
  random::Generator generator(1);
  for (const DType dtype : {complex64, complex128}) {
    for (const int n : {1, 2, 8, 9, 17, 33, 70}) {
      INFO(dtype << ", n = " << n);
      const double tolerance = dtype == complex64 ? 2e-4 : 1e-12;
      const Tensor noise = cast(complex_normal(generator, {n, n}), dtype) / (4 * std::sqrt(n));
      const Tensor lower = band_part(noise, -1, 0) + eye(n, dtype);
      const Tensor a = matmul(lower, transpose(lower));
      const Tensor b = cast(complex_normal(generator, {2, n, 3}), dtype);
      const Tensor shuffled = roll(a, 1, 0);
      const Tensor determinant = square(reduce_prod(diag_part(lower))) * (n % 2 == 0 ? -1 : 1);
      CHECK_TENSOR(matmul(shuffled, solve(shuffled, b)), b, tolerance);
      CHECK_TENSOR(matmul(shuffled, inv(shuffled)), eye(n, dtype), tolerance);
      CHECK_TENSOR(det(shuffled), determinant, tolerance);
      CHECK_TENSOR(slogdet(shuffled).sign, sign(determinant), tolerance);
      CHECK_TENSOR(slogdet(shuffled).log_abs_det, log(abs(determinant)), tolerance);
      CHECK_TENSOR(grad(det)(shuffled), conj(determinant) * adjoint(inv(shuffled)), tolerance);

      const Tensor hermitian = matmul(lower, adjoint(lower));
      const Tensor l = cholesky(band_part(hermitian, -1, 0));
      CHECK_TENSOR(l, lower * conj(sign(diag_part(lower))), tolerance);
      CHECK_VALUES(reduce_max(abs(imag(diag_part(l)))), {0});
      CHECK_TENSOR(matmul(hermitian, cholesky_solve(l, b)), b, tolerance);
    }
  }
}

TEST_CASE("a singular complex matrix is refused, and its determinant has derivatives") {
  const Tensor a = complex(wide({{1, 0}, {0, 1}}), wide({{0, 1}, {-1, 0}}));
  CHECK_ERROR(ValueError, "inv: the matrix is singular: pivot 1", inv(a));
  CHECK_ERROR(ValueError, "not positive definite: pivot 1", cholesky(a));
  CHECK_ERROR(ValueError, "singular: pivot 1",
              triangular_solve(a * cast(wide({1, 0}), complex128), a));
  CHECK_ERROR(ValueError, "has a NaN or an infinity", solve(a / 0, a));
  CHECK_VALUES(abs(det(a)), {0});
  CHECK_NOTHROW(
      check_gradients([](const Tensors& in) { return Tensors{det(in[0]) * exp(in[0])}; }, {a}, 3));
  for (const Function& f : std::vector<Function>{cholesky, inv, det}) {
    for (const Shape& shape : {Shape{0, 2, 2}, Shape{2, 0, 0}}) {
      CHECK(grad(f)(zeros(shape, complex64)).shape() == shape);
    }
  }

  random::Generator generator(2);
  for (const DType dtype : {complex64, complex128}) {
    for (const int n : {2, 3, 6, 20}) {
      for (int trial = 0; trial < 40; ++trial) {
        const Tensor z = complex_normal(generator, {2, n, n - 1}) * 6;
        const Tensor whole = cast(complex(round(real(z)), round(imag(z))), dtype);
        CHECK_ERROR(ValueError, "singular", inv(matmul(whole[0], whole[1], {false, true})));
      }
    }
  }
}

TEST_CASE("tridiagonal_solve pivots, and is backward stable") {
  random::Generator generator(3);
  for (const int n : {1, 2, 3, 10, 200}) {
    for (const double weight : {0.0, 1e-9, 1.0, 5.0}) {
      if (weight < 1 && n % 2 == 1) continue;
      INFO("n = " << n << ", a diagonal of size " << weight);
      const Tensor lower = 2 + generator.uniform({n - 1}, float64);
      const Tensor upper = -lower, b = generator.normal({n, 3}, float64);
      const Tensor diagonal = generator.normal({n}, float64) * weight;
      const Tensor x = tridiagonal_solve(lower, diagonal, upper, b);
      const double size = reduce_max(abs(x)).item<double>();
      CHECK_TENSOR(matmul(dense(lower, diagonal, upper), x), b, 1e-13 * size);
    }
  }
  const int n = 100000;
  const Tensor t = cast(range(1, n + 1), float64) / (n + 1);
  const Tensor bent = tridiagonal_solve(-ones({n}), 2 * ones({n}), -ones({n}), ones({n}));
  CHECK_TENSOR(cast(bent, float64) / std::pow(n + 1, 2), t * (1 - t) / 2, 1e-7);
}

TEST_CASE("tridiagonal_solve broadcasts, and skips the ends of padded diagonals") {
  const Tensor diagonal = wide({{4, 5, 6}, {0, 1, 2}}), b = wide({1, 2, 3});
  const Tensor x = tridiagonal_solve(wide({1, 2}), diagonal, wide({3, -1}), b);
  CHECK_TENSOR(x[1], solve(dense(wide({1, 2}), diagonal[1], wide({3, -1})), b), 1e-14);
  CHECK_TENSOR(tridiagonal_solve(wide({NAN, 1.0, 2.0}), diagonal, wide({3.0, -1.0, NAN}), b), x);
  const MultiFunction f = [](const Tensors& in) {
    return Tensors{tridiagonal_solve(in[0], in[1], in[2], in[3])};
  };
  CHECK_NOTHROW(check_gradients(f, {wide({9, 1, 2}), diagonal, wide({3, -1}), b}, 3));
  CHECK_NOTHROW(check_gradients(f, {wide({9}), wide({2}), zeros({0}, float64), wide({3})}));
  CHECK(grad([&](const Tensor& e) { return f({e, e, e, e})[0]; })(zeros({0})).size() == 0);
  CHECK_ERROR(ShapeError, "with lower and upper [..., n - 1]", f({wide({1}), diagonal, b, b}));
  CHECK_ERROR(ShapeError, "expected b of shape [..., 3, k] or [3]", f({b, diagonal, b, wide({1})}));
  CHECK_ERROR(TypeError, "same dtype", f({b, diagonal, b, ones({3})}));
  CHECK_ERROR(ValueError, "batch index 1 has a NaN", f({b, log(diagonal), b, b}));
}

TEST_CASE("a singular tridiagonal matrix is refused, though rounding hides it") {
  random::Generator generator(4);
  for (const DType dtype : {float32, float64}) {
    for (const int n : {2, 3, 10, 1000}) {
      for (int trial = 0; trial < 20; ++trial) {
        // A rod with both ends insulated has no steady temperature, and one with an end held has.
        const Tensor k = 0.5 + generator.uniform({n - 1}, dtype), b = ones({n}, dtype);
        const Tensor insulated = pad(k, {{1, 0}}) + pad(k, {{0, 1}});
        CHECK_ERROR(ValueError, "is singular", tridiagonal_solve(-k, insulated, -k, b));
        CHECK_NOTHROW(tridiagonal_solve(-k, insulated + cast(range(n) == 0, dtype), -k, b));
      }
    }
  }
  CHECK_ERROR(ValueError, "pivot 2 is 0",
              tridiagonal_solve(ones({2}), zeros({3}), ones({2}), ones({3})));
  CHECK_VALUES(tridiagonal_solve(ones({2}), ones({3}), ones({2}), ones({3})), {0, 1, 0});
}

}  // namespace xtape::testing
