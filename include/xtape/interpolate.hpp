/// \file
/// Curves through points, differentiable in where they are read, in the knots and in the values.
///
/// `knots` is a vector of two or more increasing floats, and `values` has an element, or a slice,
/// for each. A result has the shape of `x`, followed by that of a slice.
#pragma once

#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape::interpolate {

/// Straight lines between the points. Beyond the knots it stays level, as NumPy's `interp` does.
XTAPE_API Tensor linear(const Operand& x, const Tensor& knots, const Tensor& values);

/// The conditions that fix a spline's two ends.
enum class Ends {
  not_a_knot,  ///< The first two pieces are one cubic, and so are the last two.
  natural      ///< The second derivative is 0.
};

/// Cubic pieces with continuous second derivatives. Beyond the knots the end pieces go on.
class XTAPE_API CubicSpline {
 public:
  /// Solves for the pieces, in time proportional to their number. A tape that is to differentiate
  /// by the knots or the values must see this.
  CubicSpline(const Tensor& knots, const Tensor& values, Ends ends = Ends::not_a_knot);

  /// The spline at `x`.
  Tensor operator()(const Operand& x) const;

 private:
  Tensor knots_, values_, steps_, curvatures_;
};

}  // namespace xtape::interpolate
