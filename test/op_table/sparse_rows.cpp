// Rows for sparse matrices, which `call` takes as TensorFlow does: indices, values and a shape.
#include "op_table/op_case.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/sparse.hpp"

namespace xtape::testing {
namespace {

// Out of order, with one place twice. Of 3 by 4, the first has an empty row and an empty column.
const Input wide = indices({6, 2}, {2, 3, 0, 0, 0, 3, 2, 1, 0, 0, 0, 1});
const Input tall = indices({5, 2}, {3, 0, 1, 1, 0, 0, 1, 0, 2, 1});
const Input square = indices({6, 2}, {2, 0, 0, 1, 1, 0, 1, 1, 0, 1, 1, 2});

Array dense(const Array& places, const Array& values, Position shape) {
  Array a(std::move(shape));
  for (std::size_t i = 0; i < values.values.size(); ++i) {
    a.at({static_cast<std::int64_t>(places.values[2 * i].real()),
          static_cast<std::int64_t>(places.values[2 * i + 1].real())}) += values.values[i];
  }
  return a;
}

Array adjoint(const Array& a) {
  return {{a.shape[1], a.shape[0]}, [&](const Position& p) {
            return std::conj(a.at({p[1], p[0]}));
          }};
}

// `b` is a vector or a stack of matrices.
Array times(const Array& a, const Array& b) {
  const std::size_t axis = b.shape.size() > 1 ? b.shape.size() - 2 : 0;
  Position shape = b.shape;
  shape[axis] = a.shape[0];
  return {shape, [&](Position p) {
            Number sum = 0;
            const std::int64_t row = p[axis];
            for (p[axis] = 0; p[axis] < a.shape[1]; ++p[axis])
              sum += a.at({row, p[axis]}) * b.at(p);
            return sum;
          }};
}

Array combined(Array a, const Array& b, double scale) {
  for (std::size_t i = 0; i < a.values.size(); ++i) a.values[i] += scale * b.values[i];
  return a;
}

constexpr double diagonal = 12;

// The solution of (diagonal I + a) x = b, by an iteration that the large diagonal makes converge.
Array solved(const Array& a, const Array& b) {
  Array x(b.shape);
  for (int round = 0; round < 200; ++round) {
    x = combined(Array(b.shape), combined(b, times(a, x), -1), 1 / diagonal);
  }
  return x;
}

sparse::Matrix matrix_of(const Tensor& places, const Tensor& values, const Shape& shape) {
  return {places(all, 0), places(all, 1), values, shape};
}

sparse::Matrix dominant(const Tensors& in, bool hermitian) {
  const sparse::Matrix a = matrix_of(in[0], in[1], {3, 3});
  const sparse::Matrix shifted = a + diagonal * sparse::diag(ones({3}, a.dtype()));
  const bool is_complex = a.dtype() == complex64 || a.dtype() == complex128;
  return hermitian ? shifted + transpose(is_complex ? a.with_values(conj(a.values())) : a)
                   : shifted;
}

MultiFunction solving(bool positive_definite) {
  return [positive_definite](const Tensors& in) {
    return Tensors{solve(dominant(in, positive_definite), in[2], {positive_definite})};
  };
}

Reference solution(bool hermitian) {
  return [hermitian](const Arrays& in, DType /*unused*/) {
    const Array a = dense(in[0], in[1], {3, 3});
    return Arrays{solved(hermitian ? combined(a, adjoint(a), 1) : a, in[2])};
  };
}

Tensors by_conjugate_gradients(const Tensors& in) {
  const sparse::Matrix a = dominant(in, true);
  return {sparse::conjugate_gradients([&](const Tensor& x) { return matmul(a, x); }, in[2], {0.0})};
}

Arrays product(const Arrays& in, DType /*unused*/) {
  return {times(dense(in[0], in[1], {3, 4}), in[3])};
}

const Input three_by_four = indices({2}, {3, 4});

// clang-format off
const Rows rows({
    {"SparseTensorDenseMatMul", "scipy.sparse @", "sparse.mm", {wide, {{6}}, three_by_four, {{4}}}, {}, product},
    {"SparseTensorDenseMatMul", "", "", {wide, {{6}}, three_by_four, {{2, 4, 9}}}, {}, product},
    {"SparseTensorDenseMatMul", "", "", {wide, {{6}}, three_by_four, {{2, 3}}},
     {{"adjoint_a", true}, {"adjoint_b", true}}, [](const Arrays& in, DType /*unused*/) {
       return Arrays{times(adjoint(dense(in[0], in[1], {3, 4})), adjoint(in[3]))}; }},
    {"SparseTensorDenseMatMul", "", "", {wide, {{6}}, {{2, 3}}}, {},
     [](const Arrays& in, DType /*unused*/) { return Arrays{times(in[2], dense(in[0], in[1], {3, 4}))}; },
     [](const Tensors& in) { return Tensors{matmul(in[2], matrix_of(in[0], in[1], {3, 4}))}; }},
    {"SparseMatrixSparseMatMul", "scipy.sparse @", "sparse.mm", {wide, {{6}}, tall, {{5}}}, {},
     [](const Arrays& in, DType /*unused*/) {
       return Arrays{times(dense(in[0], in[1], {3, 4}), dense(in[2], in[3], {4, 2}))}; },
     [](const Tensors& in) {
       const Tensors c = call("SparseMatrixSparseMatMul", {in[0], in[1], constant({3, 4}), in[2], in[3], constant({4, 2})});
       return Tensors{scatter_nd(c[0], c[1], {3, 2})}; }},
    {"SparseSolve", "scipy.sparse.linalg.spsolve", "", {square, {{6}}, {{3}}}, {}, solution(false), solving(false)},
    {"SparseSolve", "", "", {square, {{6}}, {{2, 3, 2}}}, {}, solution(false), solving(false)},
    {"SparseSolve", "", "", {square, {{6}}, {{3, 2}}}, {}, solution(true), solving(true)},
    {"SparseSolve", "", "", {square, {{6}}, {{3}}}, {}, solution(true), by_conjugate_gradients, 1, {float32, float64}},
    {"SparseSolve", "", "", {indices({2, 2}, {1, 0, 0, 1}), {{2}, 1, 2}, {{2}}}, {},
     [](const Arrays& in, DType /*unused*/) {
       return Arrays{{{2}, [&](const Position& p) { return in[2].at({1 - p[0]}) / in[1].at(p); }}}; }},
});
// clang-format on

}  // namespace
}  // namespace xtape::testing
