#include "xtape/interpolate.hpp"

#include "core/check.hpp"
#include "dispatch/operands.hpp"
#include "ops/probability/require.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/reduction.hpp"

namespace xtape::interpolate {
namespace {

using detail::fail;

Tensor but_first(const Tensor& x) { return x(Slice{1, x.shape()[0]}); }
Tensor but_last(const Tensor& x) { return x(Slice{0, x.shape()[0] - 1}); }
Tensor differences(const Tensor& x) { return but_first(x) - but_last(x); }

// With axes of length 1 behind it, to broadcast against slices of `values`.
Tensor beside(const Tensor& x, const Tensor& values) {
  Shape shape = x.shape();
  for (int axis = 1; axis < values.rank(); ++axis) shape.push_back(1);
  return reshape(x, shape);
}

// The distances between the knots.
Tensor checked_steps(const char* function, const Tensor& knots, const Tensor& values) {
  detail::check_defined(function, knots);
  detail::check_defined(function, values);
  detail::check_dtype(function, knots.dtype(), detail::wide_floats, "the knots' dtype");
  detail::check_same_dtype(function, knots, values, "knots and values");
  if (knots.rank() != 1 || knots.size() < 2)
    fail<ShapeError>(function, "knots must be a vector of two or more, got ", knots.shape());
  if (values.rank() == 0 || values.shape()[0] != knots.size()) {
    fail<ShapeError>(function, "values needs a first axis of length ", knots.size(), ", got ",
                     values.shape());
  }
  return detail::require(function, "each step from one knot to the next", detail::Range::positive,
                         differences(knots));
}

// The piece that each point falls in. The end pieces take the points beyond them.
struct Pieces {
  Tensor first, next;  // the indices of its knots
  Tensor width;
  Tensor fraction, rest;  // of the width, before and after the point

  Pieces(const char* function, const Operand& points, const Tensor& knots, const Tensor& steps,
         const Tensor& values) {
    const Tensor x = detail::resolve_operands(function, {points, knots})[0];
    detail::check_same_dtype(function, x, knots, "x and knots");
    first = searchsorted(but_first(but_last(knots)), x, true);
    next = first + 1;
    width = beside(gather(steps, first), values);
    fraction = beside(x - gather(knots, first), values) / width;
    rest = beside(gather(knots, next) - x, values) / width;
  }
};

// The diagonals have an element for each row, and `right` a slice.
Tensor solve_rows(const Tensor& below, const Tensor& middle, const Tensor& above,
                  const Tensor& right) {
  const std::int64_t rows = right.shape()[0];
  const Tensor solution = linalg::tridiagonal_solve(reshape(below, {rows}), reshape(middle, {rows}),
                                                    reshape(above, {rows}),
                                                    reshape(right, {rows, right.size() / rows}));
  return reshape(solution, right.shape());
}

// The second derivative at each knot.
Tensor curvatures_of(const Tensor& steps, const Tensor& values, Ends ends) {
  const std::int64_t inner = values.shape()[0] - 2;
  if (inner == 0) return zeros_like(values);
  const Tensor before = but_last(steps), after = but_first(steps), span = before + after;
  const Tensor right = differences(differences(values) / steps) * 6;
  if (ends == Ends::natural) {
    const Tensor end = zeros_like(values(Slice{0, 1}));
    return concat({end, solve_rows(before, span * 2, after, right), end}, 0);
  }
  if (inner == 1) return broadcast_to(right / (span * 3), values.shape());  // a parabola

  // The curvature is straight across the second knot and the last but one, which removes the ends.
  const Tensor row = beside(range(inner), values), is_first = row == 0, is_last = row == inner - 1;
  const Tensor lead = where(is_first, before / after, 0), trail = where(is_last, after / before, 0);
  const Tensor found =
      solve_rows(before - after * trail, span * (2 + lead + trail), after - before * lead, right);
  const auto beyond = [&](std::int64_t end, std::int64_t neighbour, const Tensor& ratio) {
    return expand_dims(found[end] + (found[end] - found[neighbour]) * ratio[end], 0);
  };
  return concat({beyond(0, 1, lead), found, beyond(inner - 1, inner - 2, trail)}, 0);
}

}  // namespace

Tensor linear(const Operand& x, const Tensor& knots, const Tensor& values) {
  constexpr auto function = "interpolate::linear";
  const Pieces at(function, x, knots, checked_steps(function, knots, values), values);
  const Tensor start = gather(values, at.first), end = gather(values, at.next), rise = end - start;
  // From the nearer knot, so that a knot gives its value exactly, and so does a level stretch.
  return where(at.fraction < 0.5, start + rise * maximum(at.fraction, 0),
               end - rise * maximum(at.rest, 0));
}

CubicSpline::CubicSpline(const Tensor& knots, const Tensor& values, Ends ends)
    : knots_(knots),
      values_(values),
      steps_(checked_steps("CubicSpline", knots, values)),
      curvatures_(curvatures_of(beside(steps_, values), values, ends)) {}

Tensor CubicSpline::operator()(const Operand& x) const {
  const Pieces at("CubicSpline", x, knots_, steps_, values_);
  const Tensor sag = (at.rest + 1) * gather(curvatures_, at.first) +
                     (at.fraction + 1) * gather(curvatures_, at.next);
  return at.rest * gather(values_, at.first) + at.fraction * gather(values_, at.next) -
         sag * (at.rest * at.fraction * square(at.width) / 6);
}

}  // namespace xtape::interpolate
