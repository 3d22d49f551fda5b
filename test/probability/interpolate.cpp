#include "xtape/interpolate.hpp"

#include "support/shorthands.hpp"

namespace xtape::testing {

using interpolate::CubicSpline;
using interpolate::Ends;

TEST_CASE("linear interpolation joins the points, and stays level beyond them") {
  const Tensor knots = constant({0.0, 1.0, 3.0}), values = constant({2.0, 4.0, 0.0});
  const Tensor x =
      constant({-infinity, -1.0, 0.0, 0.25, 1.0, 2.5, 3.0, 9.0, infinity, not_a_number});
  const Function line = [&](const Tensor& at) { return interpolate::linear(at, knots, values); };
  CHECK_VALUES(line(x), {2, 2, 2, 2.5, 4, 1, 0, 0, 0, not_a_number});
  CHECK_VALUES(slope(line, x(Slice{0, -1})), {0, 0, 2, 2, -2, -2, -2, 0, 0});
  CHECK_TENSOR(interpolate::linear(2, knots, stack({values, knots}, 1)), constant({2.0, 2.0}));
}

TEST_CASE("a not-a-knot spline is the polynomial that its points lie on") {
  random::Generator generator(1);
  for (const int count : {2, 3, 4, 5, 6, 40, 1000}) {
    INFO(count);
    const auto curve = [&](const Tensor& x) {
      return stack({1 + x + (count > 2) * square(x) - (count > 3) * pow(x, 3), 2 * x}, -1);
    };
    const Tensor steps = exp(generator.normal({count}, float64));
    const Tensor knots = cumsum(steps, 0) / reduce_sum(steps);
    const Tensor x = knots[0] + generator.uniform({7, 9}, float64) * (1.001 - knots[0]);
    CHECK_TENSOR(CubicSpline(knots, curve(knots))(x), curve(x), 1e-12);
  }
}

TEST_CASE("a spline passes through its points with no jump in slope, however uneven its knots") {
  random::Generator generator(2);
  const Tensor knots = cumsum(exp(generator.normal({300}, float64) * 1.5), 0);
  const Tensor values = generator.normal({300}, float64);
  for (const Ends ends : {Ends::not_a_knot, Ends::natural}) {
    const Function spline = CubicSpline(knots, values, ends);
    CHECK_TENSOR(spline(knots), values, 1e-15);
    // A piece's slope is a parabola, so its derivatives at its start give it at its end.
    const Tensor starts = knots(Slice{0, -1}), width = knots(Slice{1, 300}) - starts;
    const Tensor arriving = grad(spline)(starts) + grad(grad(spline))(starts) * width +
                            grad(grad(grad(spline)))(starts) * square(width) / 2;
    CHECK_TENSOR(arriving, grad(spline)(knots(Slice{1, 300})), 1e-10);
    if (ends == Ends::natural)
      CHECK_VALUES(grad(grad(spline))(stack({knots[0], knots[299]})), {0, 0}, 1e-12);
  }
}

TEST_CASE("interpolation is differentiable in the points, the knots and the values") {
  const auto f = [](const Tensors& in) {
    return Tensors{interpolate::linear(in[0], in[1], in[2]), CubicSpline(in[1], in[2])(in[0]),
                   CubicSpline(in[1], in[2], Ends::natural)(in[0])};
  };
  CHECK_NOTHROW(check_gradients(
      f, {constant({-0.5, 0.3, 2.2, 4.9, 5.5}), constant({0.0, 1.0, 1.5, 3.0, 4.0, 5.0}),
          random::Generator(3).normal({6, 2}, float64)}));
}

TEST_CASE("interpolation refuses knots that are too few, out of order or unmatched") {
  const Tensor three = constant({0.0, 1.0, 2.0});
  CHECK_ERROR(ValueError, "from one knot to the next", interpolate::linear(0, -three, three));
  CHECK_ERROR(ValueError, "got 0", CubicSpline(floor(three / 2), three));
  CHECK_ERROR(ShapeError, "two or more", CubicSpline(three(Slice{0, 1}), three));
  CHECK_ERROR(ShapeError, "length 3", CubicSpline(three, three(Slice{0, 2})));
  CHECK_ERROR(TypeError, "x and knots", CubicSpline(three, three)(ones({})));
}

}  // namespace xtape::testing
