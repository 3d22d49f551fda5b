#include "optim/bounds.hpp"

#include "core/check.hpp"
#include "optim/vectors.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {

Start flat_start(const char* function, const char* name, const Tensor& x, const Tensor& lower,
                 const Tensor& upper) {
  check_defined(function, x);
  check_dtype(function, x.dtype(), wide_floats, name);
  const auto flat_bound = [&](const char* side, const Tensor& bound, double otherwise) {
    if (!bound.defined()) return vector_of(Doubles(x.size(), otherwise), x.dtype());
    check_same_dtype(function, x, bound, text(name, " and its bounds").c_str());
    if (!broadcasts_to(bound.shape(), x.shape())) {
      fail<ShapeError>(function, "expected ", side, " to broadcast to ", x.shape(), ", got ",
                       bound.shape());
    }
    return reshape(broadcast_to(bound, x.shape()), {x.size()});
  };
  Start start{reshape(stop_gradient(x), {x.size()}), flat_bound("lower", lower, -HUGE_VAL),
              flat_bound("upper", upper, HUGE_VAL)};
  if (lower.defined()) start.x = where(start.x < start.lower, start.lower, start.x);
  if (upper.defined()) start.x = where(start.x > start.upper, start.upper, start.x);
  return start;
}

Bounds::Bounds(const char* function, const Start& start)
    : lower(doubles_of(start.lower)), upper(doubles_of(start.upper)) {
  for (std::size_t i = 0; i < lower.size(); ++i) {
    if (lower[i] <= upper[i]) continue;
    fail<ValueError>(function, "expected lower <= upper, got ", lower[i], " and ", upper[i],
                     " at element ", i);
  }
}

}  // namespace xtape::detail
