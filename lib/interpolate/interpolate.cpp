#include "xtape/interpolate.hpp"

#include "core/check.hpp"
#include "dispatch/operands.hpp"
#include "ops/probability/require.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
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

// Row i is x[i + shift], or 0 where there is none.
Tensor shifted(const Tensor& x, std::int64_t shift) {
  const std::int64_t length = x.shape()[0];
  std::vector<PadWidth> widths(x.rank());
  (shift < 0 ? widths[0].before : widths[0].after) = std::abs(shift);
  return pad(x(shift < 0 ? Slice{0, length + shift} : Slice{shift, length}), widths);
}

// Solves below[i] x[i - 1] + x[i] + above[i] x[i + 1] = right[i], by cyclic reduction: each round
// makes a row refer to rows twice as far away. A spline's rows have off-diagonals that add up to a
// half, and each round at least squares that sum, so a few rounds leave nothing of them.
Tensor solve_tridiagonal(Tensor below, Tensor above, Tensor right) {
  constexpr std::int64_t farthest = 64;
  for (std::int64_t reach = 1; reach < right.shape()[0] && reach <= farthest; reach *= 2) {
    const Tensor pivot = 1 - below * shifted(above, -reach) - above * shifted(below, reach);
    right = (right - below * shifted(right, -reach) - above * shifted(right, reach)) / pivot;
    below = -below * shifted(below, -reach) / pivot;
    above = -above * shifted(above, reach) / pivot;
  }
  return right;
}

// The second derivative at each knot.
Tensor curvatures_of(const Tensor& steps, const Tensor& values, Ends ends) {
  const std::int64_t inner = values.shape()[0] - 2;
  if (inner == 0) return zeros_like(values);
  const Tensor before = but_last(steps), after = but_first(steps), span = before + after;
  const Tensor right = differences(differences(values) / steps) * 6;
  if (ends == Ends::natural) {
    const Tensor middle = span * 2, end = zeros_like(values(Slice{0, 1}));
    return concat({end, solve_tridiagonal(before / middle, after / middle, right / middle), end},
                  0);
  }
  if (inner == 1) return broadcast_to(right / (span * 3), values.shape());  // a parabola

  // The curvature is straight across the second knot and the last but one, which removes the ends.
  const Tensor row = beside(range(inner), values), is_first = row == 0, is_last = row == inner - 1;
  const Tensor lead = where(is_first, before / after, 0), trail = where(is_last, after / before, 0);
  const Tensor middle = span * (2 + lead + trail);
  const Tensor found = solve_tridiagonal((before - after * trail) / middle,
                                         (after - before * lead) / middle, right / middle);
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
