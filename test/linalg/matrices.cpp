// Linear algebra where the op table does not reach: large, batched, singular and empty matrices.
#include <cmath>

#include "linalg/samples.hpp"
#include "support/shorthands.hpp"
#include "support/testing.hpp"
#include "support/views.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/runtime.hpp"
#include "xtape/tape.hpp"

namespace xtape::testing {
namespace {

using namespace linalg;

Tensor definite(int n, DType dtype = float64) {
  const Tensor a = normal({n, n}, 1, dtype);
  return matmul(a, a, {false, true}) / n + eye(n, dtype);
}

// u diag(values) v', for random rotations u and v.
Tensor with_spectrum(const Tensor& values, bool symmetric) {
  const std::int64_t n = values.size();
  const Tensor u = qr(normal({n, n})).q;
  return matmul(u * values, symmetric ? u : qr(normal({n, n}, 2)).q, {false, true});
}

void check_derivatives(const Function& f, const Tensor& x, int order = 2) {
  CHECK_NOTHROW(check_gradients([&](const Tensors& in) { return Tensors{f(in[0])}; }, {x}, order));
}

bool is_all_finite(const Tensor& x) { return static_cast<bool>(reduce_all(is_finite(x))); }

}  // namespace

TEST_CASE("factorisations and solves are right on both sides of every block size") {
  for (const DType dtype : {float32, float64}) {
    for (const int n : {1, 2, 7, 16, 17, 32, 33, 49, 65, 128, 150}) {
      INFO(dtype << ", n = " << n);
      const double tolerance = dtype == float32 ? 2e-4 : 1e-12;
      const Tensor a = definite(n, dtype);
      const Tensor l = cholesky(a);
      CHECK_TENSOR(matmul(l, l, {false, true}), a, tolerance);
      CHECK_TENSOR(band_part(l, -1, 0), l);

      const Tensor general = matmul(qr(normal({n, n}, 3, dtype)).q, a);
      CHECK_TENSOR(matmul(general, inv(general)), eye(n, dtype), tolerance);
      CHECK_TENSOR(slogdet(general).log_abs_det, 2 * reduce_sum(log(diag_part(l))), tolerance);
      for (const int columns : {1, 5, 75}) {
        const Tensor b = normal({n, columns}, 4, dtype);
        CHECK_TENSOR(matmul(general, solve(general, b)), b, tolerance);
        CHECK_TENSOR(call("MatrixSolve", {general, b}, {{"adjoint", true}})[0],
                     solve(transpose(general), b), tolerance);
        CHECK_TENSOR(matmul(a, cholesky_solve(in_layout(l, Layout::reversed), b)), b, tolerance);
      }
    }
  }
}

TEST_CASE("the fused gradient of cholesky matches the recorded one") {
  for (const int n : {5, 64, 65, 160}) {
    const Tensor a = definite(n);
    const Tensor weights = normal({n, n});
    const Tensor fused = vjp(cholesky, a, weights).grad;
    const GradientTape outer;
    CHECK_TENSOR(fused, vjp(cholesky, a, weights).grad, 1e-12);
    CHECK_TENSOR(fused, transpose(fused));
  }
}

TEST_CASE("threads do not change a bit") {
  check_same_bits_with_threads([] {
    const Function f = [](const Tensor& a) { return solve(a, cholesky(a)); };
    return Tensors{grad(f)(definite(300)), grad(f)(definite(6) * (1 + abs(normal({500, 1, 1}))))};
  });
}

TEST_CASE("batches broadcast, and a vector is one right-hand side") {
  const Tensor a = normal({2, 1, 3, 3}) + 4 * eye(3, float64);
  const Tensor b = normal({4, 3, 2});
  using Solver = std::function<Tensor(const Tensor&, const Tensor&)>;
  const Solver triangular = [](const Tensor& x, const Tensor& y) { return triangular_solve(x, y); };
  for (const Solver& f : {Solver(solve), Solver(lstsq), Solver(cholesky_solve), triangular}) {
    CHECK(f(a, b).shape() == Shape{2, 4, 3, 2});
    CHECK_TENSOR(f(a, b)(1, 2), f(a(1, 0), b[2]), 1e-14);
    CHECK_TENSOR(f(a, b(2, all, 1)), f(a, b[2])(ellipsis, 1), 1e-14);
    CHECK_NOTHROW(
        check_gradients([&](const Tensors& in) { return Tensors{f(in[0], in[1])}; }, {a, b}));
  }
}

TEST_CASE("size-0 dimensions work, gradients included") {
  const std::vector<Function> functions = {cholesky,
                                           inv,
                                           det,
                                           expm,
                                           trace,
                                           [](const Tensor& a) { return slogdet(a).log_abs_det; },
                                           [](const Tensor& a) { return solve(a, a); },
                                           [](const Tensor& a) { return lstsq(a, a); },
                                           [](const Tensor& a) { return qr(a).q; },
                                           [](const Tensor& a) { return svd(a).u; },
                                           [](const Tensor& a) { return eigh(a).vectors; }};
  for (const Shape& shape : {Shape{0, 0}, Shape{0, 3, 3}, Shape{2, 0, 0}}) {
    for (const Function& f : functions) CHECK(grad(f)(zeros(shape)).shape() == shape);
  }
  CHECK_VALUES(det(zeros({2, 0, 0})), {1, 1});
  CHECK(solve(eye(3), zeros({3, 0})).shape() == Shape{3, 0});
  CHECK(svd(zeros({0, 3})).v.shape() == Shape{3, 0});
  CHECK_VALUES(lstsq(zeros({0, 2}), zeros({0})), {0, 0});
  for (const Shape& shape : {Shape{0, 3}, Shape{3, 0}}) {
    CHECK(grad([](const Tensor& a) { return qr(a).r; })(zeros(shape)).shape() == shape);
    CHECK(grad([](const Tensor& a) { return svd(a).v; })(zeros(shape)).shape() == shape);
  }
}

TEST_CASE("a matrix that cannot be factored is named, with its pivot") {
  const Tensor batch = matrix({{{2, 0}, {0, 2}}, {{1, 2}, {2, 4}}});
  CHECK_ERROR(ValueError, "cholesky: the matrix at batch index 1 is not positive definite: pivot 1",
              cholesky(batch));
  CHECK_ERROR(ValueError, "solve: the matrix at batch index 1 is singular: pivot 1",
              solve(batch, ones({2}, float64)));
  CHECK_ERROR(ValueError, "inv: the matrix at batch index [0, 1]", inv(batch(newaxis)));
  CHECK_ERROR(ValueError, "lstsq: the matrix at batch index 1 does not have full rank: column 1",
              lstsq(batch, batch));
  CHECK_ERROR(ValueError, "singular: pivot 0", triangular_solve(zeros({2, 2}), ones({2})));
  CHECK_ERROR(ValueError, "pivot 40 is -1", cholesky(diag(where(range(50) == 40, -1.0, 1.0))));
  CHECK_ERROR(ValueError, "pivot 40", inv(diag(where(range(50) == 40, 0.0, 1.0))));
}

TEST_CASE("a pivot that is all rounding error is singular, and a small one is not") {
  CHECK_ERROR(ValueError, "singular", inv(reshape(range(1.0, 10.0), {3, 3})));
  CHECK_ERROR(ValueError, "singular", inv(reshape(range(1.F, 10.F), {3, 3})));
  CHECK_VALUES(solve(matrix({{1, 1}, {1e-30, 2e-30}}), matrix({3, 5e-30})), {1, 2}, 1e-14);
}

TEST_CASE("a NaN or an infinity is refused") {
  for (const double bad : {std::nan(""), HUGE_VAL}) {
    const Tensor a = matrix({{{1, 0}, {0, 1}}, {{1, bad}, {0, 1}}});
    const char* message = "batch index 1 has a NaN or an infinity";
    for (const Function& f : std::vector<Function>{cholesky, inv, det, expm}) {
      CHECK_ERROR(ValueError, message, f(a));
    }
    CHECK_ERROR(ValueError, message, solve(a, a));
    CHECK_ERROR(ValueError, message, lstsq(a, a));
    CHECK_ERROR(ValueError, message, slogdet(a));
    CHECK_ERROR(ValueError, message, qr(a));
    CHECK_ERROR(ValueError, message, svd(a));
    CHECK_ERROR(ValueError, message, eigh(a));
  }
}

TEST_CASE("wrong shapes, dtypes and attributes are refused") {
  CHECK_ERROR(ShapeError, "inv: expected a square matrix", inv(ones({2, 3})));
  CHECK_ERROR(ShapeError, "qr: expected a matrix", qr(ones({2})));
  CHECK_ERROR(ShapeError, "diag: expected rank 1", diag(ones({})));
  CHECK_ERROR(ShapeError, "expected b of shape [..., 2, k] or [2] for a of shape [2, 2], got [3]",
              solve(eye(2), ones({3})));
  CHECK_ERROR(ShapeError, "do not broadcast", solve(ones({2, 1, 1}), ones({3, 1, 1})));
  CHECK_ERROR(TypeError, "same dtype", cholesky_solve(eye(2), eye(2, float64)));
  CHECK_ERROR(ValueError, "full_matrices", call("Qr", {eye(2)}, {{"full_matrices", true}}));
  CHECK_ERROR(ValueError, "k to be 0", call("MatrixDiagV3", {ones({2}), constant(1)}));
}

TEST_CASE("the derivatives of det are right at singular matrices") {
  CHECK_VALUES(grad(det)(matrix({{1, 2}, {2, 4}})), {4, -2, -2, 1}, 1e-14);
  CHECK_VALUES(grad(det)(constant({{1.F, 2.F}, {2.F, 4.F}})), {4, -2, -2, 1}, 1e-5);
  CHECK_VALUES(hessian(det, zeros({2, 2}, float64)),
               {0, 0, 0, 1, 0, 0, -1, 0, 0, -1, 0, 0, 1, 0, 0, 0}, 1e-14);
  for (const Tensor& values : {matrix({0}), matrix({2, 1, 0}), matrix({3, 2, 1, 1, 1e-12}),
                               matrix({3, 2, 1, 0, 0}), matrix({2, 1, 0, 0, 0, 0})}) {
    INFO(values);
    // The second term gives finite differences a scale where those of det vanish.
    check_derivatives([](const Tensor& a) { return det(a) + reduce_mean(exp(a)); },
                      with_spectrum(values, false), 3);
  }
  check_derivatives(det, matrix({{{2, 1}, {0, 3}}, {{1, 2}, {2, 4}}}));
}

TEST_CASE("results that fit do not overflow on the way") {
  CHECK_VALUES(det(diag(matrix({1e200, 1e200, -1e-200, 1e-200}))), {-1}, 1e-14);
  CHECK_VALUES(slogdet(eye(3, float64) * 1e200).log_abs_det, {600 * std::log(10)}, 1e-14);
  CHECK_VALUES(grad(det)(eye(2, float64) * 1e-200) * 1e200, {1, 0, 0, 1}, 1e-14);
  CHECK_VALUES(slogdet(zeros({2, 2})).sign, {0});
  for (const double scale : {1e-200, 1e200}) {
    const Tensor a = matrix({{3}, {4}}) * scale;
    CHECK_VALUES(abs(qr(a).r) / scale, {5}, 1e-14);
    CHECK_VALUES(svd(a).s / scale, {5}, 1e-14);
  }
}

TEST_CASE("gradients stay finite where eigenvalues and singular values repeat") {
  for (const Tensor& values : {matrix({1, 1, 1}), matrix({2, 2, 1}), matrix({0, 0, 0})}) {
    const Tensor a = with_spectrum(values, true);
    const Function energy = [](const Tensor& x) { return square(eigh(x).values); };
    const Function singular_energy = [](const Tensor& x) { return square(svd(x).s); };
    CHECK_TENSOR(grad(energy)(a), 2 * a, 1e-13);
    CHECK_TENSOR(grad(singular_energy)(a), 2 * a, 1e-13);
    const Function vectors = [](const Tensor& x) { return eigh(x).vectors + svd(x).u + svd(x).v; };
    for (const Function& f : {energy, singular_energy, vectors}) {
      CHECK(reduce_max(abs(hessian(f, a))).item<double>() < 1e3);
      CHECK(is_all_finite(jvp(f, a, normal({3, 3})).tangent));
    }
  }
}

TEST_CASE("what does not depend on the vectors of repeated values has its true gradient") {
  const Function nearest_rotation = [](const Tensor& a) {
    const SVD f = svd(a);
    return matmul(f.u, f.v, {false, true});
  };
  check_derivatives(nearest_rotation, with_spectrum(matrix({1, 1, 1}), false), 1);
  const Function leading_vector = [](const Tensor& a) {
    return square(eigh(a + transpose(a)).vectors(all, -1));
  };
  check_derivatives(leading_vector, with_spectrum(matrix({1, 1, 3}), true), 1);
}

TEST_CASE("large orthogonal decompositions multiply out, in order") {
  const Tensor clustered = with_spectrum(floor(linspace(0.0, 2.9, 60)), false);
  for (const Tensor& a : {normal({90, 40}), normal({40, 90}), clustered}) {
    const SVD f = svd(a);
    CHECK_TENSOR(matmul(f.u * f.s, f.v, {false, true}), a, 1e-12);
    CHECK_TENSOR(matmul(f.u, f.u, {true, false}), eye(f.s.size(), float64), 1e-12);
    CHECK_TENSOR(f.s, -sort(-f.s));
    CHECK_TENSOR(matmul(qr(a).q, qr(a).r), a, 1e-12);
  }
  const Tensor values = linspace(-1.0, 2.0, 70);
  CHECK_TENSOR(eigh(band_part(with_spectrum(values, true), -1, 0)).values, values, 1e-12);
}

TEST_CASE("expm scales each matrix of a batch by itself") {
  const Tensor angles = matrix({0, 1e-3, 1, 200});
  const Tensor turns = expm(angles(all, newaxis, newaxis) * matrix({{0, -1}, {1, 0}}));
  CHECK_TENSOR(turns(all, 0, 0), cos(angles), 1e-13);
  CHECK_TENSOR(turns(all, 1, 0), sin(angles), 1e-13);
  CHECK(same_bits(turns[2], expm(matrix({{0, -1}, {1, 0}}))));
  check_derivatives(expm, normal({2, 2, 2}) * matrix({{{0}}, {{2}}}));
}

TEST_CASE("einsum contracts in a cheap order") {
  // Left to right, these would make matrices of 10^12 elements.
  const Tensor wide = ones({1000000}, float64);
  CHECK_VALUES(einsum("i,j,i,j->", {wide, wide, wide, wide}), {1e12});
  CHECK_VALUES(einsum("i,j,k,l,i,j,k,l->", Tensors(8, wide)), {1e24}, 1e-15);

  const Tensor a = normal({300, 300});
  const Tensor v = normal({300});
  Tensor chained;
  CHECK(peak_of([&] { chained = einsum("ij,jk,k->i", {a, a, v}); }) < a.size() * 4);
  CHECK_TENSOR(chained, matmul(a, matmul(a, v)), 1e-12);
}

TEST_CASE("einsum follows NumPy's notation") {
  const Tensor a = reshape(range(8), {2, 2, 2});
  CHECK_VALUES(einsum("iii->i", {a}), {0, 7});
  CHECK_VALUES(einsum("i...i", {a}), {5, 9});
  CHECK_VALUES(einsum("...i->i", {a}), {12, 16});
  CHECK_VALUES(einsum("aB", {a[0]}), {0, 2, 1, 3});
  CHECK_VALUES(einsum("i,i->", {constant({2}), constant({1, 2, 3})}), {12});
  CHECK_VALUES(einsum(",->", {constant(2), constant(3)}), {6});
  CHECK(einsum("i,i->i", {ones({1}), ones({0})}).shape() == Shape{0});
}

TEST_CASE("einsum says what is wrong with an equation") {
  const Tensor a = ones({2, 3});
  CHECK_ERROR(ValueError, "has 2 input terms, but there are 1 operands", einsum("ij,jk", {a}));
  CHECK_ERROR(ValueError, "has '1' where", einsum("i1", {a}));
  CHECK_ERROR(ValueError, "has '.' where", einsum("...i...", {a}));
  CHECK_ERROR(ValueError, "has '-' where", einsum("ij->i->j", {a}));
  CHECK_ERROR(ValueError, "'k' in its output, but in no input", einsum("ij->k", {a}));
  CHECK_ERROR(ValueError, "repeats 'i'", einsum("ij->ii", {a}));
  CHECK_ERROR(ValueError, "at least 1", einsum("", {}));
  CHECK_ERROR(ShapeError, "names 3 axes of operand 0", einsum("ijk", {a}));
  CHECK_ERROR(ShapeError, "gives 'j' the lengths 3 and 2", einsum("ij,jk", {a, a}));
  CHECK_ERROR(ShapeError, "gives 'i' the lengths 1 and 3", einsum("ii", {ones({1, 3})}));
  CHECK_ERROR(TypeError, "same dtype", einsum("ij,ij", {a, ones({2, 3}, float64)}));
}

}  // namespace xtape::testing
