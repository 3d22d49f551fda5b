#include "optim/robust_loss.hpp"

#include <cmath>

#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {

using optim::Loss;

RobustLoss::Terms RobustLoss::at(double r) const {
  const double size = std::abs(r / scale), z = size * size;
  switch (kind) {
    case Loss::huber:
      if (size <= 1) break;
      return {scale * scale * (size - 0.5), 1 / size, 0};
    case Loss::soft_l1: {
      const double root = std::sqrt(1 + z);
      return {r * r / (1 + root), 1 / root, 1 / (root * (1 + z))};
    }
    case Loss::cauchy:
      return {scale * scale * std::log1p(z) / 2, 1 / (1 + z), (1 - z) / (1 + z) / (1 + z)};
    case Loss::squared:
      break;
  }
  return {r * r / 2, 1, 1};
}

Tensor RobustLoss::cost(const Tensor& residuals) const {
  const Tensor squares = square(residuals);
  switch (kind) {
    case Loss::huber: {
      const Tensor size = abs(residuals);
      return reduce_sum(where(size <= scale, squares / 2, scale * (size - scale / 2)));
    }
    case Loss::soft_l1:
      return reduce_sum(squares / (1 + sqrt(1 + square(residuals / scale))));
    case Loss::cauchy:
      return reduce_sum(log1p(square(residuals / scale))) * (scale * scale / 2);
    case Loss::squared:
      break;
  }
  return reduce_sum(squares) / 2;
}

Tensor RobustLoss::weighted(const Tensor& jacobian, const Tensor& residuals) const {
  if (kind == Loss::squared) return jacobian;
  const Tensor z = expand_dims(square(residuals / scale), 1);
  if (kind == Loss::huber) return where(z <= 1, jacobian, 0);
  if (kind == Loss::soft_l1) return jacobian * pow(1 + z, -0.75);
  return where(z < 1, jacobian * (sqrt(where(z < 1, 1 - z, 1)) / (1 + z)), 0);
}

}  // namespace xtape::detail
