#include "xtape/nn/initializers.hpp"

#include <cmath>

#include "core/check.hpp"
#include "core/storage.hpp"
#include "ops/casts.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/random.hpp"

namespace xtape::nn {
namespace {

enum class Fan : std::uint8_t { in, mean };
enum class Spread : std::uint8_t { uniform, normal };

// Values of variance 2 / fan_in, or else 1 over the mean of the two fans.
Tensor draw(const char* function, const Shape& shape, DType dtype, Fan fan, Spread spread) {
  detail::check_dtype(function, dtype, detail::floats);
  if (shape.size() < 2) {
    detail::fail<ShapeError>(function, "expected a shape [..., inputs, outputs], got ", shape);
  }
  const auto size = static_cast<double>(detail::checked_size(function, shape));
  if (size == 0) return detail::allocate(function, dtype, shape);
  const double fan_in = size / static_cast<double>(shape.back());
  const double fan_out = size / static_cast<double>(shape[shape.size() - 2]);
  const double deviation = std::sqrt(2 / (fan == Fan::in ? fan_in : fan_in + fan_out));
  const DType wide = dtype == float64 ? float64 : float32;
  const Tensor values = spread == Spread::normal
                            ? random::normal(shape, wide) * deviation
                            : (random::uniform(shape, wide) - 0.5) * (std::sqrt(12.0) * deviation);
  return detail::in_dtype(values, dtype);
}

}  // namespace

Tensor glorot_uniform(const Shape& shape, DType dtype) {
  return draw("glorot_uniform", shape, dtype, Fan::mean, Spread::uniform);
}

Tensor glorot_normal(const Shape& shape, DType dtype) {
  return draw("glorot_normal", shape, dtype, Fan::mean, Spread::normal);
}

Tensor he_uniform(const Shape& shape, DType dtype) {
  return draw("he_uniform", shape, dtype, Fan::in, Spread::uniform);
}

Tensor he_normal(const Shape& shape, DType dtype) {
  return draw("he_normal", shape, dtype, Fan::in, Spread::normal);
}

}  // namespace xtape::nn
