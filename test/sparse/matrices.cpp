// Making sparse matrices, and their sums and products.
#include "sparse/samples.hpp"
#include "xtape/compile.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/vmap.hpp"

using namespace xtape;
using namespace xtape::testing;
using sparse::Matrix;

TEST_CASE("a matrix sorts its entries, adds repeats and keeps zeros") {
  const Tensor rows = constant({1, 0, 1, 0}), columns = constant({2, 1, 2, 0});
  const Matrix a(rows, columns, floats({1, 2, 3, 0}), {3, 3});
  CHECK_VALUES(a.rows(), {0, 0, 1});
  CHECK_VALUES(a.columns(), {0, 1, 2});
  CHECK_VALUES(a.values(), {0, 2, 4});
  CHECK_VALUES(a.to_dense(), {0, 2, 0, 0, 0, 4, 0, 0, 0});
  CHECK_VALUES(Matrix::from_dense(a.to_dense()).values(), {2, 4});
  const auto squares = [&](const Tensor& v) {
    return square(Matrix(rows, columns, v, {3, 3}).values());
  };
  CHECK_VALUES(slope(squares, floats({1, 2, 3, 0})), {8, 4, 8, 0});
}

TEST_CASE("sums and products agree with dense ones, empty shapes too") {
  random::set_seed(1);
  for (const auto& [m, k, n] :
       {std::array{13, 40, 7}, {1, 1, 1}, {0, 3, 2}, {3, 0, 2}, {3, 2, 0}}) {
    const Tensor x = thinned({m, k}, 0.3), y = thinned({m, k}, 0.2), z = thinned({k, n}, 0.3);
    const Matrix a = Matrix::from_dense(x), b = Matrix::from_dense(y), c = Matrix::from_dense(z);
    for (int again = 0; again < 2; ++again) {
      CHECK_TENSOR((a + b).to_dense(), x + y);
      CHECK_TENSOR((a - (a + b) / 2).to_dense(), x - (x + y) / 2);
      CHECK_TENSOR((constant(3.0) * -a + a).to_dense(), -3 * x + x);
      CHECK_TENSOR(transpose(a).to_dense(), transpose(x));
      CHECK_TENSOR(matmul(a, c).to_dense(), matmul(x, z), 1e-13);
    }
    CHECK_TENSOR(diag_part(a), linalg::diag_part(x));
    CHECK_TENSOR(matmul(a, z), matmul(x, z), 1e-13);
    CHECK_TENSOR(matmul(x, c), matmul(x, z), 1e-13);
    const auto through = [&](const Tensor& t) { return matmul(Matrix::from_dense(t), z); };
    const auto densely = [&](const Tensor& t) { return matmul(t, z); };
    CHECK_TENSOR(grad(through)(x), where(x != 0, grad(densely)(x), 0), 1e-13);
  }
}

TEST_CASE("sparse products give the same bits on any number of threads") {
  const Matrix pattern = laplacian(70, 1);
  const Tensor values = random::normal(pattern.values().shape(), float64);
  const Tensor b = random::normal({4900, 3}, float64);
  check_same_bits_with_threads([&] {
    const auto f = [&](const Tensors& in) {
      const Matrix a = pattern.with_values(in[0]);
      return matmul(matmul(a, a), in[1])(all, 0) * matmul(a, in[1](all, 1));
    };
    return value_and_grads(f, {values, b}).grads;
  });
}

TEST_CASE("vmap nests over values and operands") {
  const Matrix a = laplacian(2, 1);
  const Tensor values = a.values() + 0.1 * random::uniform({2, 12}, float64);
  const Tensor sides = random::normal({3, 4}, float64);
  const auto both = [&](const Tensor& v, const Tensor& b) {
    return matmul(a.with_values(v), square(solve(a.with_values(v), b)));
  };
  const auto slopes = [&](const Tensor& v, const Tensor& b) {
    return grad([&](const Tensor& at) { return both(at, b); })(v);
  };
  const VmapOptions first{{0, none}, 0, true}, second{{none, 0}, 0, true};
  const Tensor by_values = vmap(vmap(slopes, second), first)(values, sides);
  const Tensor by_sides = vmap(vmap(slopes, first), second)(values, sides);
  CHECK_TENSOR(by_values[1][2], slopes(values[1], sides[2]), 1e-12);
  CHECK_TENSOR(by_sides, transpose(by_values, {1, 0, 2}), 1e-12);
}

TEST_CASE("a compiled function follows a pattern that changes") {
  const auto f = compile([](const Tensor& a) { return matmul(Matrix::from_dense(a), ones({2})); });
  CHECK_VALUES(f(reshape(floats({1, 0, 0, 2}), {2, 2})), {1, 2});
  CHECK_VALUES(f(reshape(floats({3, 0, 0, 4}), {2, 2})), {3, 4});
  CHECK(f.recordings() == 1);
  CHECK_VALUES(f(reshape(floats({3, 4, 0, 0}), {2, 2})), {7, 0});
}

TEST_CASE("a bad sparse matrix or operand is a named error") {
  const Tensor two = floats({1, 2}), places = constant({0, 1});
  CHECK_ERROR(ValueError, "row index 2 of entry 1", Matrix(constant({0, 2}), places, two, {2, 2}));
  CHECK_ERROR(ValueError, "column index -1", Matrix(places, constant({-1, 0}), two, {2, 2}));
  CHECK_ERROR(ValueError, "4294967296",
              Matrix(places, cast(places, int64) * 4294967296, two, {2, 2}));
  CHECK_ERROR(ShapeError, "for each of the 2 values", Matrix(constant({0}), places, two, {2, 2}));
  CHECK_ERROR(ShapeError, "expected a matrix", Matrix(places, places, two, {2}));
  CHECK_ERROR(ShapeError, "expected a matrix", Matrix(places, places, two, {2, -2}));
  CHECK_ERROR(TypeError, "indices", Matrix(two, places, two, {2, 2}));
  CHECK_ERROR(TypeError, "values", Matrix(places, places, places, {2, 2}));
  const Matrix a(places, places, two, {2, 3});
  CHECK_ERROR(ShapeError, "2 stored entries", a.with_values(floats({1})));
  CHECK_ERROR(ShapeError, "one shape", a + transpose(a));
  CHECK_ERROR(ShapeError, "as many columns", matmul(a, a));
  CHECK_ERROR(ShapeError, "or [3]", matmul(a, two));
  CHECK_ERROR(ShapeError, "[..., 2]", matmul(ones({3}), a));
  CHECK_ERROR(ShapeError, "matmul gives", a * two);
  CHECK_ERROR(TypeError, "float64", matmul(a, ones({3}, float64)));
}
