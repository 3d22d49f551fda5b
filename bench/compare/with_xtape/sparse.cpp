// The work on sparse matrices, whose patterns are made before it is timed.
#include "xtape/sparse.hpp"

#include "with_xtape/steps.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"

namespace bench {
namespace {

using namespace xtape;

Tensor residual(const Tensor& u) {
  const Tensor wide = pad(u, {{1, 1}, {1, 1}});
  const Slice inner{1, -1}, before{none, -2}, after{2, none};
  return 4 * u - wide(before, inner) - wide(after, inner) - wide(inner, before) -
         wide(inner, after) + 0.01 * exp(u);
}

Step product(const Tensors& x) {
  const std::int64_t size = x[2].size();
  const Tensor rows = broadcast_to(expand_dims(cast(range(size), int64), 1), x[0].shape());
  const sparse::Matrix a(reshape(rows, {-1}), reshape((rows + x[1]) % size, {-1}),
                         reshape(x[0], {-1}), {size, size});
  return [a, b = x[2]] { return matmul(a, b); };
}

Step solving(const Tensor& u, bool positive_definite, bool with_gradient) {
  const sparse::Matrix a = sparse::jacobian(residual)(u);
  Function f = [a, b = reshape(u, {-1}), positive_definite](const Tensor& values) {
    return solve(a.with_values(values), b, {positive_definite});
  };
  if (with_gradient) f = grad(f);
  return [f, a] { return f(a.values()); };
}

}  // namespace

Step sparse_step(const std::string& work, const Tensors& inputs) {
  const Tensor& u = inputs[0];
  if (work == "sparse_matvec") return product(inputs);
  if (work == "sparse_residual") return [u] { return residual(u); };
  if (work == "sparse_pattern") return [u] { return sparse::jacobian(residual)(u).values(); };
  if (work == "sparse_jacobian") {
    return [u, derivative = sparse::jacobian(residual)] { return derivative(u).values(); };
  }
  if (work == "sparse_cholesky") return solving(u, true, false);
  if (work == "sparse_cholesky_gradient") return solving(u, true, true);
  if (work == "sparse_lu") return solving(u, false, false);
  if (work == "sparse_lu_gradient") return solving(u, false, true);
  return nullptr;
}

}  // namespace bench
