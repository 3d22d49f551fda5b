#include "xtape/constrain.hpp"

#include <cmath>

#include "core/check.hpp"
#include "dispatch/operands.hpp"
#include "distributions/event_axes.hpp"
#include "ops/probability/require.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/reduction.hpp"
#include "xtape/special.hpp"

namespace xtape {
namespace {

using detail::batch_of;
using detail::fail;
using detail::Range;
using detail::require;

void check_floats(const char* function, const Tensor& x) {
  detail::check_defined(function, x);
  detail::check_dtype(function, x.dtype(), detail::wide_floats);
}

// The length of the last axis, which is not empty.
std::int64_t checked_length(const char* function, const char* what, const Tensor& x) {
  check_floats(function, x);
  return detail::last_length(function, what, x);
}

struct Interval {
  Tensor low, high, width;

  Interval(const char* function, const Tensor& point, const Operand& from, const Operand& to) {
    check_floats(function, point);
    const Tensors all = detail::resolve_operands(function, {point, from, to});
    for (const Tensor& bound : all)
      detail::check_same_dtype(function, point, bound, "all arguments");
    low = all[1];
    high = all[2];
    width = require(function, "high - low", Range::positive, high - low);
  }
};

}  // namespace

namespace constrain {

Constrained positive(const Tensor& free) {
  check_floats("constrain::positive", free);
  return {exp(free), free};
}

// Measuring from the nearer bound keeps the digits of a value that is close to it.
Constrained interval(const Tensor& free, const Operand& low, const Operand& high) {
  const Interval in("constrain::interval", free, low, high);
  const Tensor is_low = free < 0, margin = sigmoid(where(is_low, free, -free)) * in.width;
  return {where(is_low, in.low + margin, in.high - margin),
          log_sigmoid(free) + log_sigmoid(-free) + log(in.width)};
}

Constrained simplex(const Tensor& free) {
  constexpr auto function = "constrain::simplex";
  check_floats(function, free);
  if (free.rank() == 0) fail<ShapeError>(function, "free needs a last axis, got a scalar");
  const Tensor last = zeros(detail::joined(batch_of(free, 1), {1}), free.dtype());
  const Tensor logits = concat({free, last}, -1);
  return {nn::softmax(logits), reduce_sum(nn::log_softmax(logits), -1)};
}

Constrained ordered(const Tensor& free) {
  checked_length("constrain::ordered", "free", free);
  const Tensors parts = split_sizes(free, {1, -1}, -1);
  return {cumsum(concat({parts[0], exp(parts[1])}, -1), -1), reduce_sum(parts[1], -1)};
}

Constrained cholesky_factor(const Tensor& free) {
  constexpr auto function = "constrain::cholesky_factor";
  const std::int64_t count = checked_length(function, "free", free);
  const auto side = static_cast<std::int64_t>(std::sqrt(2 * static_cast<double>(count)));
  if (side * (side + 1) / 2 != count)
    fail<ShapeError>(function, "free needs n (n + 1) / 2 numbers on its last axis, got ", count);
  // Above the diagonal this picks elements of later rows, which are then cleared.
  const Tensor steps = range(side), starts = cumsum(steps, 0);
  const Tensor filled = gather(free, expand_dims(starts, 1) + steps, -1);
  const Tensor logs = linalg::diag_part(filled);
  return {detail::lower_triangle(filled, exp(logs)), reduce_sum(logs, -1)};
}

}  // namespace constrain

namespace unconstrain {

Tensor positive(const Tensor& value) {
  constexpr auto function = "unconstrain::positive";
  check_floats(function, value);
  return log(require(function, "value", Range::positive, value));
}

Tensor interval(const Tensor& value, const Operand& low, const Operand& high) {
  constexpr auto function = "unconstrain::interval";
  const Interval in(function, value, low, high);
  return log(require(function, "value - low", Range::positive, value - in.low)) -
         log(require(function, "high - value", Range::positive, in.high - value));
}

Tensor simplex(const Tensor& value) {
  constexpr auto function = "unconstrain::simplex";
  checked_length(function, "value", value);
  const Tensor total =
      require(function, "the sum of value", Range::about_one, reduce_sum(value, -1, true));
  const Tensors parts =
      split_sizes(log(require(function, "value", Range::positive, value) / total), {-1, 1}, -1);
  return parts[0] - parts[1];
}

Tensor ordered(const Tensor& value) {
  constexpr auto function = "unconstrain::ordered";
  checked_length(function, "value", value);
  const Tensors parts = split_sizes(value, {1, -1}, -1);
  const Tensor steps = parts[1] - split_sizes(value, {-1, 1}, -1)[0];
  return concat({parts[0], log(require(function, "each step of value", Range::positive, steps))},
                -1);
}

Tensor cholesky_factor(const Tensor& value) {
  constexpr auto function = "unconstrain::cholesky_factor";
  check_floats(function, value);
  const std::int64_t side = detail::square_side(function, "value", value);
  const Tensor logs =
      log(require(function, "the diagonal of value", Range::positive, linalg::diag_part(value)));
  std::vector<std::int64_t> places;
  for (std::int64_t row = 0; row < side; ++row) {
    for (std::int64_t column = 0; column <= row; ++column) places.push_back(row * side + column);
  }
  const Tensor filled = detail::lower_triangle(value, logs);
  return gather(reshape(filled, detail::joined(batch_of(value, 2), {side * side})),
                constant(places), -1);
}

}  // namespace unconstrain
}  // namespace xtape
