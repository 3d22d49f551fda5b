// Sparse systems, by factoring and by conjugate gradients.
#include <thread>

#include "sparse/samples.hpp"
#include "xtape/compile.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"

using namespace xtape;
using namespace xtape::testing;
using sparse::conjugate_gradients;
using sparse::Matrix;

namespace {

Matrix matrix(const std::vector<double>& elements, std::int64_t side) {
  return Matrix::from_dense(reshape(floats(elements, float64), {side, side}));
}

}  // namespace

TEST_CASE("LU pivots, and solves whatever the scales of rows and columns") {
  random::set_seed(2);
  const Tensor x = random::normal({60}, float64);
  const Tensor plain = thinned({60, 60}, 0.05) + roll(3 * eye(60, float64), 7, 0);
  const Tensor rows = exp(60 * random::normal({60, 1}, float64));
  const Tensor columns = exp(3 * random::normal({60}, float64));
  const Matrix a = Matrix::from_dense(rows * plain * columns);
  CHECK_TENSOR(solve(a, matmul(a, x / columns)) * columns, x, 1e-9);
  const auto sparsely = [&](const Tensor& b) { return solve(Matrix::from_dense(plain), b) * x; };
  CHECK_TENSOR(grad(sparsely)(x), linalg::solve(transpose(plain), x), 1e-10);
  CHECK(solve(sparse::diag(zeros({0})), zeros({0, 2})).shape() == Shape{0, 2});
}

TEST_CASE("Cholesky and LU give one solution and one gradient") {
  const Matrix a = laplacian(12, 0.1);
  const Tensor b = random::normal({144, 2}, float64);
  const auto loss = [&](bool positive_definite) {
    return value_and_grad([&, positive_definite](const Tensor& values) {
      return square(solve(a.with_values(values), b, {positive_definite}));
    })(a.values());
  };
  CHECK_TENSOR(loss(true).value, square(linalg::solve(a.to_dense(), b)), 1e-11);
  CHECK_TENSOR(loss(true).grad, loss(false).grad, 1e-10);
  // A finite difference leaves the matrix a little off symmetric.
  const Matrix small = laplacian(2, 1);
  const auto f = [&](const Tensors& in) {
    return Tensors{solve(small.with_values(in[0]), in[1], {true})};
  };
  CHECK_NOTHROW(check_gradients(f, {small.values(), floats({1, 2, 3, 5}, float64)}));
}

TEST_CASE("Cholesky's panels hold any pattern") {
  random::set_seed(6);
  for (int round = 0; round < 30; ++round) {
    const std::int64_t n = 1 + round * 7;
    const Matrix root =
        Matrix::from_dense(thinned({n, n}, (0.3 + round % 6) / static_cast<double>(n)));
    const Matrix a = matmul(transpose(root), root) + sparse::diag(ones({n}, float64));
    const Tensor x = random::normal({n}, float64);
    CHECK_TENSOR(solve(a, matmul(a, x), {true}), x, 1e-12);
  }
}

TEST_CASE("factors serve only the values that they came from") {
  const Matrix a = laplacian(6, 1);
  const Tensor b = random::normal({36}, float64), expected = solve(a, b);
  const auto scaled = compile([&](const Tensor& scale) { return solve(a * scale, b); });
  std::vector<std::thread> threads;
  threads.reserve(3);
  bool agrees[3] = {true, true, true};
  for (int k = 0; k < 3; ++k) {
    threads.emplace_back([&, k] {
      for (double scale = k + 1; scale < 30; scale += 0.5) {
        agrees[k] = agrees[k] && allclose(scaled(constant(scale)) * scale, expected);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK((agrees[0] && agrees[1] && agrees[2]));
  CHECK(scaled.recordings() == 1);
  CHECK_ERROR(ValueError, "singular", scaled(constant(0.0)));
  const Function inverse = factorized(a, {true});
  CHECK_TENSOR(matmul(a, matmul(a, inverse(inverse(b)))), b, 1e-12);
}

TEST_CASE("a matrix that cannot be solved with is a named error") {
  const Tensor b = ones({2}, float64);
  CHECK_ERROR(ValueError, "singular: row 1 is all zeros", solve(matrix({1, 2, 0, 0}, 2), b));
  CHECK_ERROR(ValueError, "singular: column 0", solve(matrix({0, 2, 0, 1}, 2), b));
  CHECK_ERROR(ValueError, "singular", solve(matrix({1, 2, 2, 4}, 2), b));
  CHECK_ERROR(ValueError, "singular",
              solve(matrix({1, 1, 1, 1, 0, 0, 1, 0, 0}, 3), ones({3}, float64)));
  CHECK_ERROR(ValueError, "singular",
              solve(matrix({.1, .2, .3, .4, .5, .6, .7, .8, .9}, 3), ones({3}, float64)));
  CHECK_ERROR(ValueError, "not positive definite", solve(matrix({1, 2, 2, 1}, 2), b, {true}));
  CHECK_ERROR(ValueError, "diagonal has -1 at row 1", solve(matrix({1, 0, 0, -1}, 2), b, {true}));
  CHECK_ERROR(ValueError, "needs both triangles", solve(matrix({2, 0, 1, 2}, 2), b, {true}));
  CHECK_ERROR(ValueError, "must be finite", solve(matrix({1, not_a_number, 0, 1}, 2), b));
  CHECK_ERROR(ShapeError, "square", solve(grid_differences(3), ones({9}, float64)));
}

TEST_CASE("a Laplacian with no fixed node is singular, and one that is barely held is not") {
  random::set_seed(3);
  for (const std::int64_t side : {3, 10, 17, 60}) {
    const Matrix d = grid_differences(side);
    const Tensor weights = exp(random::normal({d.shape()[0]}, float64)),
                 b = ones({side * side}, float64);
    for (const Matrix& a :
         {laplacian(side, 0), matmul(transpose(d), matmul(sparse::diag(weights), d))}) {
      for (const bool positive_definite : {false, true}) {
        CHECK_ERROR(ValueError, "singular", solve(a, b, {positive_definite}));
        CHECK_TENSOR(solve(a + sparse::diag(1e-11 * b), 1e-11 * b, {positive_definite}), b, 1e-3);
      }
    }
  }
}

TEST_CASE("conjugate gradients differentiate in what their function captures") {
  const Matrix a = laplacian(3, 0);
  const Tensors inputs = {1 + random::uniform({9}, float64), random::normal({9}, float64)};
  for (const bool branches : {false, true}) {
    const auto f = [&](const Tensors& in) {
      const auto apply = [&](const Tensor& x) {
        if (branches && reduce_any(is_nan(x))) return x;
        return matmul(a, x) + in[0] * x;
      };
      return Tensors{conjugate_gradients(
          apply, in[1], {1e-14, none, [&](const Tensor& r) { return r / (in[0] + 3); }})};
    };
    CHECK_TENSOR(f(inputs)[0], solve(a + sparse::diag(inputs[0]), inputs[1]), 1e-12);
    CHECK_NOTHROW(check_gradients(f, inputs));
    // No iteration is needed for 0, and yet it has a derivative.
    const auto of_side = [&](const Tensor& b) { return f({inputs[0], b})[0]; };
    CHECK_TENSOR(grad(of_side)(zeros({9}, float64)), of_side(ones({9}, float64)), 1e-12);
  }
}

TEST_CASE("conjugate gradients take any shape and scale, in float32 too") {
  const Matrix a = laplacian(30, 0.01), narrow = a.with_values(cast(a.values(), float32));
  const auto apply = [&](const Tensor& x) {
    return reshape(matmul(narrow, reshape(x, {-1})), {30, 30});
  };
  const Tensor b = random::normal({30, 30});
  for (const double scale : {1e-30, 1.0, 1e30}) {
    CHECK_TENSOR(apply(conjugate_gradients(apply, b * scale) / scale), b, 1e-3);
  }
}

TEST_CASE("conjugate gradients refuse what they cannot solve") {
  const Tensor b = floats({1, 2, 4}, float64), signs = floats({1, 1, -1}, float64);
  const Function weighted = [&](const Tensor& x) { return x * b; };
  CHECK_ERROR(ValueError, "not positive definite",
              conjugate_gradients([&](const Tensor& x) { return x * signs; }, b));
  CHECK_ERROR(ValueError, "symmetric",
              conjugate_gradients([](const Tensor& x) { return cumsum(x, 0); }, b));
  CHECK_ERROR(ValueError, "linear", conjugate_gradients([](const Tensor& x) { return x + 1; }, b));
  CHECK_ERROR(ValueError, "did not converge", conjugate_gradients(weighted, b, {none, 1}));
  CHECK_ERROR(ValueError, "preconditioner",
              conjugate_gradients(weighted, b, {none, none, [](const Tensor& x) { return -x; }}));
  CHECK_ERROR(ValueError, "finite", conjugate_gradients(weighted, b / 0));
  CHECK_ERROR(ShapeError, "the function's result",
              conjugate_gradients([](const Tensor& x) { return x[0]; }, b));
  const Matrix singular = laplacian(4, 0);
  CHECK_THROWS_AS(
      conjugate_gradients([&](const Tensor& x) { return matmul(singular, x); }, range(16.0)),
      ValueError);
}
