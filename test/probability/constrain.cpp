#include "xtape/constrain.hpp"

#include "support/shorthands.hpp"
#include "xtape/linalg.hpp"

namespace xtape::testing {
namespace {

struct Map {
  constrain::Constrained (*forward)(const Tensor&);
  Tensor (*inverse)(const Tensor&);
  /// The elements of one value that the others follow from.
  std::vector<int> coordinates = {0, 1, 2, 3, 4, 5};
};

const Map maps[] = {{constrain::positive, unconstrain::positive},
                    {[](const Tensor& x) { return constrain::interval(x, -1, 4); },
                     [](const Tensor& x) { return unconstrain::interval(x, -1, 4); }},
                    {constrain::simplex, unconstrain::simplex},
                    {constrain::ordered, unconstrain::ordered},
                    {constrain::cholesky_factor, unconstrain::cholesky_factor, {0, 3, 4, 6, 7, 8}}};

}  // namespace

TEST_CASE("each map has its inverse, and the log-determinant of its Jacobian") {
  const Tensor batch = random::Generator(1).normal({2, 6}, float64);
  for (const Map& map : maps) {
    const auto [value, log_jacobian] = map.forward(batch);
    CHECK_TENSOR(map.inverse(value), batch, 1e-13);
    const auto coordinates = [&](const Tensor& free) {
      return gather(reshape(map.forward(free).value, {-1}), constant(map.coordinates));
    };
    CHECK_TENSOR(reduce_sum(log_jacobian[1]),
                 linalg::slogdet(jacobian(coordinates, batch[1])).log_abs_det, 1e-13);
    const auto both = [&](const Tensors& x) {
      const constrain::Constrained result = map.forward(x[0]);
      return Tensors{result.value, result.log_jacobian};
    };
    CHECK_NOTHROW(check_gradients(both, {batch}));
  }
}

TEST_CASE("the maps give the documented values") {
  const Tensor origin = zeros({3}, float64);
  CHECK_VALUES(constrain::simplex(origin).value, {0.25, 0.25, 0.25, 0.25});
  CHECK_VALUES(constrain::simplex(zeros({0})).value, {1});
  CHECK_VALUES(constrain::ordered(origin).value, {0, 1, 2});
  CHECK_VALUES(constrain::ordered(constant({5.0})).value, {5});
  CHECK_VALUES(constrain::cholesky_factor(constant({0.0, 7.0, 0.0})).value, {1, 0, 7, 1});
  const auto [value, log_jacobian] = constrain::interval(constant({-900.0, 0.0, 50.0}), -1, 0);
  CHECK_VALUES(value, {-1, -0.5, 0}, 1e-15);
  CHECK(bool(value[2] < 0));
  CHECK_VALUES(log_jacobian, {-900, -1.3862943611198906, -50}, 1e-15);
}

TEST_CASE("the maps refuse what breaks their constraints") {
  const Tensor x = constant({0.5, 0.25});
  CHECK_ERROR(ValueError, "high - low", constrain::interval(x, 1, 1));
  CHECK_ERROR(ValueError, "high - low", constrain::interval(x, 0, infinity));
  CHECK_ERROR(ShapeError, "n (n + 1) / 2", constrain::cholesky_factor(x));
  CHECK_ERROR(ShapeError, "last axis", constrain::ordered(x[0]));
  CHECK_ERROR(TypeError, "constrain::positive", constrain::positive(constant(1)));
  CHECK_ERROR(ValueError, "positive", unconstrain::positive(-x));
  CHECK_ERROR(ValueError, "high - value", unconstrain::interval(x, 0, 0.5));
  CHECK_ERROR(ValueError, "sum", unconstrain::simplex(x));
  CHECK_ERROR(ValueError, "step", unconstrain::ordered(x));
  CHECK_ERROR(ValueError, "diagonal", unconstrain::cholesky_factor(linalg::diag(-x)));
}

}  // namespace xtape::testing
