// qr, svd, eigh, eig and pinv on matrices of many kinds, on both sides of every block size.
#include <cmath>

#include "linalg/samples.hpp"
#include "support/shorthands.hpp"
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

Tensor wide(const Tensor& x) { return cast(x, float64); }
double largest(const Tensor& x) { return reduce_max(abs(x)).item<double>(); }

// Named matrices that stress deflation, shifts and scaling.
std::vector<std::pair<std::string, Tensor>> kinds(int m, int n) {
  const int k = std::min(m, n);
  const Tensor i = wide(range(m))(all, newaxis), j = wide(range(n)), steps = wide(range(k));
  const Tensor u = qr(normal({m, k})).q, v = qr(normal({n, k})).q, noise = normal({m, n}, 2);
  const auto with_values = [&](const Tensor& s) { return matmul(u * s, v, {false, true}); };
  const Tensor on = wide(i == j), beside = wide(abs(i - j) == 1);
  const Tensor glue = where(floormod(maximum(i, j), 21) == 0, 1e-7, ones({m, n}, float64));
  return {{"random", noise},
          {"constant", ones({m, n}, float64)},
          {"Hilbert", 1 / (1 + i + j)},
          {"glued Wilkinson", on * abs(floormod(i, 21) - 10) + beside * glue},
          {"three values", with_values(floormod(steps + 1, 3))},
          {"values a rounding apart", with_values(1 + 1e-15 * steps)},
          {"values a float32 rounding apart", with_values(1 + 2e-7 * steps)},
          {"falling values", with_values(pow(1e-20, steps / k))},
          {"falling elements", noise * pow(1e-15, (i + j) / k)},
          {"rising elements", noise * pow(1e-80, (m + n - 2 - i - j) / k)},
          {"no diagonal", beside + wide(i + j == 0)},
          {"a wild band", (on + beside) * exp(8 * noise)},
          {"sparse", wide(noise > 2 || i + j == 0)}};
}

// The error of `left right'`, in epsilons of the size of `a`.
double misfit(const Tensor& left, const Tensor& right, const Tensor& a) {
  const double epsilon = a.dtype() == float32 ? 0x1p-23 : 0x1p-52;
  const Tensor error = matmul(wide(left), wide(right), {false, true}) - wide(a);
  return (norm(error) / norm(wide(a))).item<double>() / epsilon;
}

double misfit_of_basis(const Tensor& q) {
  return misfit(transpose(q), transpose(q), eye(q.dim(1), q.dtype()));
}

}  // namespace

TEST_CASE("qr, svd and eigh are backward stable on hard matrices") {
  constexpr double bound = 50;
  for (const auto& [m, n] : {std::pair{2, 2},
                             {5, 3},
                             {1, 7},
                             {16, 16},
                             {17, 17},
                             {35, 35},
                             {20, 50},
                             {70, 64},
                             {150, 33},
                             {131, 131}}) {
    for (const auto& [kind, exact] : kinds(m, n)) {
      for (const DType dtype : {float32, float64}) {
        INFO(kind << ", " << m << " by " << n << ", " << dtype);
        const Tensor a = cast(exact, dtype);
        const QR g = qr(a);
        CHECK(misfit(g.q, transpose(band_part(g.r, 0, -1)), a) < bound);
        CHECK(misfit_of_basis(g.q) < bound);
        const SVD f = svd(a);
        CHECK(misfit(wide(f.u) * wide(f.s), f.v, a) < bound);
        CHECK(misfit_of_basis(f.u) < bound);
        CHECK(misfit_of_basis(f.v) < bound);
        CHECK_TENSOR(f.s, -sort(-abs(f.s)));
        CHECK_TENSOR(reduce_max(f.v, 0), reduce_max(abs(f.v), 0));
        if (m != n) continue;
        const Eigh e = eigh(a);
        const Tensor symmetric =
            band_part(a, -1, 0) + transpose(band_part(a, -1, 0) - band_part(a, 0, 0));
        CHECK(misfit(wide(e.vectors) * wide(e.values), e.vectors, symmetric) < bound);
        CHECK(misfit_of_basis(e.vectors) < bound);
        CHECK_TENSOR(e.values, sort(e.values));
        CHECK_TENSOR(reduce_max(e.vectors, 0), reduce_max(abs(e.vectors), 0));
      }
    }
  }
}

TEST_CASE("long columns lose no digits") {
  const Tensor a = 1 + normal({30000, 20}, 1, float32) / 4;
  const QR g = qr(a);
  CHECK(misfit(g.q, transpose(g.r), a) < 10);
  CHECK(misfit_of_basis(g.q) < 10);
  CHECK_TENSOR(lstsq(a, reduce_sum(a, 1)), ones({20}), 2e-5);
}

TEST_CASE("a spectrum is right at any scale, and that of a diagonal matrix is exact") {
  const Tensor angles = wide(range(1, 41)) * (M_PI / 82);
  const Tensor laplacian = 3 * eye(40, float64) - band_part(ones({40, 40}, float64), 1, 1);
  for (const auto& [dtype, scale] :
       {std::pair{float32, 1e-36}, {float32, 1e37}, {float64, 1e-305}, {float64, 1e307}}) {
    const Tensor a = cast(laplacian * scale, dtype);
    const double tolerance = dtype == float32 ? 2e-6 : 1e-14;
    CHECK_TENSOR(wide(eigh(a).values) / scale, 4 * square(sin(angles)), tolerance);
    CHECK_TENSOR(wide(sort(svd(a).s)) / scale, 4 * square(sin(angles)), tolerance);
    CHECK_TENSOR(wide(real(eig(a).values)) / scale, 4 * square(sin(angles)), 4 * tolerance);
  }
  const Tensor values = round(normal({50}) * 3) * exp(normal({50}, 2) * 20);
  CHECK_TENSOR(eigh(diag(values)).values, sort(values));
  CHECK_TENSOR(sort(svd(diag(values)).s), sort(abs(values)));
}

TEST_CASE("threads do not change a bit of a decomposition") {
  check_same_bits_with_threads([] {
    const Tensor a = normal({200, 200}, 1, float32), many = normal({300, 5, 5});
    return Tensors{qr(a).q, svd(a).u, eigh(a).vectors, lstsq(a, a), svd(many).v, eig(many).vectors};
  });
}

TEST_CASE("float32 least squares refuses only what float32 cannot tell from singular") {
  const Tensor u = qr(normal({400, 30})).q, v = qr(normal({30, 30}, 2)).q;
  const auto with_last = [&](double last) {
    return cast(matmul(u * where(range(30) == 29, last, ones({30}, float64)), v), float32);
  };
  const Tensor a = with_last(3e-6);
  CHECK(largest(matmul(a, lstsq(a, reduce_sum(a, 1))) - reduce_sum(a, 1)) < 1e-5);
  CHECK_ERROR(ValueError, "column 29 depends", lstsq(with_last(0), ones({400})));
}

TEST_CASE("pinv meets Penrose's conditions at any rank") {
  for (const DType dtype : {float32, float64}) {
    for (const auto& [m, n, rank] : {std::array{3, 3, 2}, {9, 4, 1}, {30, 70, 12}, {60, 40, 40}}) {
      INFO(dtype << ", " << m << " by " << n << " of rank " << rank);
      const double tolerance = dtype == float32 ? 1e-4 : 1e-12;
      const Tensor a = cast(matmul(qr(normal({m, rank})).q * linspace(1.0, 9.0, rank),
                                   qr(normal({n, rank}, 2)).q, {false, true}),
                            dtype);
      const Tensor p = pinv(a), b = normal({m}, 3, dtype);
      CHECK_TENSOR(matmul(a, matmul(p, a)), a, tolerance);
      CHECK_TENSOR(matmul(p, matmul(a, p)), p, tolerance);
      CHECK_TENSOR(matmul(a, p), transpose(matmul(a, p)), tolerance);
      CHECK_TENSOR(matmul(p, a), transpose(matmul(p, a)), tolerance);
      CHECK_TENSOR(min_norm_lstsq(a, b), matmul(p, b), tolerance);
    }
  }
  CHECK_TENSOR(pinv(zeros({2, 3})), zeros({3, 2}));
  CHECK_VALUES(min_norm_lstsq(ones({3, 2}), constant({1.F, 2.F, 3.F})), {1, 1}, 1e-6);
  CHECK_VALUES(min_norm_lstsq(zeros({0, 2}), zeros({0})), {0, 0});
  CHECK(grad(pinv)(zeros({2, 0, 3})).shape() == Shape{2, 0, 3});
}

TEST_CASE("rcond drops small singular values, and those that stay leave no residual") {
  const Tensor a = diag(matrix({2, 1e-3}));
  CHECK_VALUES(truncated_pinv(a, 1e-2), {0.5, 0, 0, 0});
  CHECK_VALUES(min_norm_lstsq(a, matrix({1, 1}), 1e-4), {0.5, 1000}, 1e-15);
  CHECK_VALUES(min_norm_lstsq(a, matrix({1, 1}), 1e-2), {0.5, 0});
  CHECK_ERROR(ValueError, "truncated_pinv: expected rcond >= 0", truncated_pinv(a, -1));
  CHECK_ERROR(ValueError, "min_norm_lstsq: expected rcond >= 0", min_norm_lstsq(a, a, NAN));
  CHECK_ERROR(ValueError, "pinv: expected finite", pinv(a / 0));

  const Tensor x = linspace(0.0, 1.0, 50), powers = pow(x(all, newaxis), wide(range(12)));
  CHECK_TENSOR(matmul(powers, min_norm_lstsq(powers, exp(x))), exp(x), 1e-13);
}

TEST_CASE("pinv has derivatives where singular values repeat") {
  const MultiFunction f = [](const Tensors& in) { return Tensors{pinv(in[0])}; };
  CHECK_NOTHROW(check_gradients(f, {qr(normal({4, 3})).q}, 3));
}

TEST_CASE("eig finds real values as real, and complex ones in pairs") {
  const Eig turn = eig(matrix({{0, -2, 0}, {2, 0, 0}, {0, 0, -1}}));
  CHECK_VALUES(real(turn.values), {-1, 0, 0});
  CHECK_VALUES(imag(turn.values), {0, -2, 2}, 1e-15);
  CHECK_VALUES(real(eig(matrix({{1, 1e12}, {6e-12, 2}})).values), {-1, 4}, 1e-14);
  for (const int n : {1, 2, 4, 7, 40}) {
    const Tensor cycle = roll(eye(n, float64), 1, 0), noise = normal({2, n, n});
    for (const Tensor& a : {noise, complex(noise, normal({2, n, n}, 2)), cycle,
                            cast(cycle, complex128), ones({n, n}, float64), 0 * cycle,
                            band_part(ones({n, n}, float64), 0, 1), band_part(cycle, 1, 0)}) {
      INFO(a);
      const Eig e = eig(a);
      CHECK_TENSOR(matmul(cast(a, complex128), e.vectors), e.vectors * expand_dims(e.values, -2),
                   1e-12);
      CHECK(largest(norm(abs(e.vectors), -2) - 1) < 1e-14);
      CHECK_TENSOR(reduce_max(real(e.vectors), -2), reduce_max(abs(e.vectors), -2), 1e-14);
      CHECK_TENSOR(real(e.values), sort(real(e.values)));
    }
  }
}

TEST_CASE("eig is right on matrices of small integers, many of which are defective") {
  random::Generator generator(5);
  for (const int n : {3, 4, 6}) {
    const Tensor a = round(generator.normal({2000, n, n}, float64) * 0.6);
    const Eig e = eig(a);
    CHECK(largest(matmul(cast(a, complex128), e.vectors) - e.vectors * expand_dims(e.values, -2)) <
          1e-11);
  }
  const Tensor paired = matrix({{0, 0, 0, 0, 0, 0},
                                {1, 1, 0, 0, 0, -1},
                                {0, 0, 0, -1, 0, 0},
                                {1, -1, 1, 0, 0, 1},
                                {0, 0, 1, -1, 0, 1},
                                {0, 0, 0, 1, 0, 0}});
  const Eig e = eig(paired);
  CHECK_TENSOR(matmul(cast(paired, complex128), e.vectors), e.vectors * e.values, 1e-13);
}

TEST_CASE("the derivatives of eig follow its scaling of the vectors") {
  const MultiFunction f = [](const Tensors& in) {
    const Eig e = eig(in[0]);
    return Tensors{e.values, e.vectors};
  };
  CHECK_NOTHROW(check_gradients(f, {normal({2, 4, 4})}, 2));
  CHECK_NOTHROW(check_gradients(f, {complex(normal({3, 3}), normal({3, 3}, 2))}, 2));
  const Function radius = [](const Tensor& a) { return abs(eig(a).values); };
  CHECK_ERROR(ValueError, "needs independent vectors", grad(radius)(matrix({{2, 1}, {0, 2}})));
  CHECK_TENSOR(grad(radius)(eye(3, float64)), eye(3, float64));
  CHECK(grad(radius)(zeros({2, 0, 0})).shape() == Shape{2, 0, 0});
  CHECK_ERROR(ValueError, "eig: expected finite", eig(complex(eye(2), eye(2) / 0)));
}

}  // namespace xtape::testing
