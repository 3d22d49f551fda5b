// Clipping by global norm, in recordable ops, so that a training step can be differentiated.
#include <cmath>
#include <limits>

#include "core/check.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/optim/optimizers.hpp"
#include "xtape/reduction.hpp"

namespace xtape::optim {
namespace {

// The norm of a float16 tensor, and the factor that clips it, may lie outside float16's range.
using detail::widened;

Tensor joint_norm(const char* function, const Tensors& tensors) {
  Tensors norms;
  norms.reserve(tensors.size());
  for (const Tensor& x : tensors) {
    if (!x.defined()) continue;
    detail::check_dtype(function, x.dtype(), detail::inexact);
    norms.push_back(cast(norm(detail::is_complex(x.dtype()) ? abs(x) : widened(x)), float64));
  }
  return norms.empty() ? zeros({}, float64) : norm(stack(norms));
}

}  // namespace

Tensor global_norm(const Tensors& tensors) { return joint_norm("global_norm", tensors); }

Tensors clip_by_global_norm(const Tensors& tensors, double max_norm) {
  const char* function = "clip_by_global_norm";
  if (std::isnan(max_norm) || max_norm <= 0) {
    detail::fail<ValueError>(function, "max_norm must be positive, got ", max_norm);
  }
  const Tensor size = joint_norm(function, tensors);
  const Tensor factor =
      where(is_finite(size), minimum(max_norm / size, 1), std::numeric_limits<double>::quiet_NaN());
  Tensors clipped = tensors;
  for (Tensor& x : clipped) {
    if (!x.defined()) continue;
    const Tensor wide = widened(x);
    x = detail::in_dtype(wide * cast(factor, wide.dtype()), x.dtype());
  }
  return clipped;
}

}  // namespace xtape::optim
