// Least squares with sparse Jacobians, against dense ones.
#include "sparse/samples.hpp"
#include "xtape/compile.hpp"
#include "xtape/optim.hpp"

using namespace xtape;
using namespace xtape::testing;
using optim::least_squares;
using optim::LeastSquaresOptions;

namespace {

LeastSquaresOptions sparsely(LeastSquaresOptions options = {}) {
  options.sparse = true;
  return options;
}

// Links that would each be 1 long, and joints that would be where `wanted` says.
Function chain(const Tensor& wanted) {
  return [wanted](const Tensor& x) {
    return concat({square(x(Slice{1, none}) - x(Slice{none, -1})) - 1, x - wanted}, 0);
  };
}

}  // namespace

TEST_CASE("a sparse fit is the dense one, with bounds and robust losses") {
  random::set_seed(7);
  const Tensor start = range(12.0), wanted = start + 0.3 * random::normal({12}, float64);
  for (const LeastSquaresOptions& options : {LeastSquaresOptions{},
                                             {none, constant(0.5), constant(10.0)},
                                             {none, {}, {}, optim::Loss::soft_l1, 0.2}}) {
    const optim::Fit dense = least_squares(chain(wanted), start, options);
    const optim::Fit fit = least_squares(chain(wanted), start, sparsely(options));
    CHECK(fit.converged);
    CHECK_TENSOR(fit.x, dense.x, 1e-7);
    CHECK_TENSOR(fit.covariance(), dense.covariance(), 1e-6);
    const auto moves = [&](const LeastSquaresOptions& how) {
      return grad([&](const Tensor& w) { return square(least_squares(chain(w), start, how).x); })(
          wanted);
    };
    CHECK_TENSOR(moves(sparsely(options)), moves(options), 1e-6);
  }
}

TEST_CASE("a sparse fit goes far, and leaves alone what has no effect") {
  const auto valley = [](const Tensor& x) {
    const Tensor a = x(Slice{0, -1, 2}), b = x(Slice{1, none, 2});
    return stack({10 * (b - square(a)), 1 - a});
  };
  const optim::Fit fit = least_squares(valley, fill({4001}, -1.2), sparsely());
  CHECK(fit.converged);
  CHECK_TENSOR(fit.x, concat({ones({4000}, float64), -1.2}, 0), 1e-10);
  CHECK_ERROR(ValueError, "too large", fit.covariance());

  const sparse::Matrix d = grid_differences(20);
  const Tensor gaps = random::normal({d.shape()[0]}, float64);
  const optim::Fit level = least_squares([&](const Tensor& x) { return matmul(d, x) - gaps; },
                                         zeros({400}, float64), sparsely());
  CHECK(level.converged);
  CHECK(norm(matmul(matmul(d, level.x) - gaps, d)).item<double>() < 1e-9);
  CHECK(reduce_max(abs(level.x)).item<double>() < 10);
}

TEST_CASE("a sparse fit is one op to compile, in float32 too") {
  LeastSquaresOptions options = sparsely();
  options.tensors_only = true;
  const Tensor start = cast(range(6), float32);
  const auto fitted = [&](const Tensor& wanted) {
    return least_squares(chain(wanted), start, options).x;
  };
  const auto compiled = compile(fitted);
  for (const double stretch : {1.1, 0.8}) {
    CHECK_TENSOR(compiled(start * stretch), least_squares(chain(start * stretch), start).x, 2e-3);
  }
  CHECK(compiled.recordings() == 1);
}
