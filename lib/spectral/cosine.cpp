// Cosine transforms, as real Fourier transforms of twice the length.
#include <cmath>

#include "core/storage.hpp"
#include "ops/casts.hpp"
#include "spectral/common.hpp"
#include "spectral/passes.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"

namespace xtape {
namespace detail {
namespace {

using spectral::DctOptions;
using spectral::Norm;
using std::int64_t;

// `scale` times exp(-2 pi i (first + step k) / period), for k below `count`. Each is the product of
// two roots from short tables, as a sine apiece would take longer than the transform.
Tensor phases(int64_t count, int64_t first, int64_t step, int64_t period, double scale,
              DType part) {
  using Root = std::complex<double>;
  const auto side = static_cast<int64_t>(std::sqrt(static_cast<double>(count))) + 1;
  const Tensor coarse = allocate("dct", complex128, {side, 1});
  const Tensor fine = allocate("dct", complex128, {side});
  for (int64_t i = 0; i < side; ++i) {
    mutable_data<Root>(coarse)[i] = scale * root_of_unity(first + step * side * i, period);
    mutable_data<Root>(fine)[i] = root_of_unity(step * i, period);
  }
  return cast(resized(reshape(coarse * fine, {-1}), -1, count), complex_dtype(part));
}

// These work along the last axis, and multiply by `scale`.

Tensor first_type(const Tensor& x, double scale) {
  const Tensor mirrored = x(ellipsis, Slice{-2, 0, -1});
  return real(spectral::rfft(concat({x, mirrored}, -1))) * scale;
}

Tensor second_type(const Tensor& x, double scale) {
  const int64_t n = x.dim(-1);
  const Tensor spectrum = resized(spectral::rfft(x, {2 * n}), -1, n);
  return real(spectrum * phases(n, 0, 1, 4 * n, 2 * scale, x.dtype()));
}

Tensor third_type(const Tensor& x, double scale) {
  const int64_t n = x.dim(-1);
  const Tensor spectrum = x * conj(phases(n, 0, 1, 4 * n, scale, x.dtype()));
  return resized(spectral::irfft(spectrum, {2 * n, -1, Norm::forward}), -1, n);
}

Tensor fourth_type(const Tensor& x, double scale) {
  const int64_t n = x.dim(-1);
  const Tensor odd_terms = spectral::rfft(x, {4 * n})(ellipsis, Slice{1, none, 2});
  return real(odd_terms * phases(n, 1, 2, 8 * n, 2 * scale, x.dtype()));
}

// The first element times `weight`, and the last too if `both`.
Tensor weigh_ends(const Tensor& x, double weight, bool both) {
  const int64_t n = x.dim(-1);
  return x * tabulate("dct", n, x.dtype(),
                      [&](int64_t k) { return k == 0 || (both && k == n - 1) ? weight : 1; });
}

Tensor swapped_with_last(const Tensor& x, int axis) {
  if (axis == -1) return x;
  Axes order;
  for (int i = -x.rank(); i < 0; ++i) order.push_back(i == axis ? -1 : i == -1 ? axis : i);
  return transpose(x, order);
}

Tensor cosine_transform(const char* function, const Tensor& x, const DctOptions& options,
                        bool inverse) {
  check_signal(function, x, wide_floats);
  int type = options.type;
  if (type < 1 || type > 4) fail<ValueError>(function, "type must be 1, 2, 3 or 4, got ", type);
  if (inverse && (type == 2 || type == 3)) type = 5 - type;
  const int axis = axis_from_back(function, x, options.axis);
  const int64_t n = at_least(function, "the signal's length", options.length.value_or(x.dim(axis)),
                             type == 1 ? 2 : 1);

  // An end that lies on a mirror counts half, which an orthogonal transform has to undo.
  const bool is_orthogonal = options.norm == Norm::ortho;
  Tensor y = resized(swapped_with_last(x, axis), -1, n);
  if (is_orthogonal && (type == 1 || type == 3)) y = weigh_ends(y, M_SQRT2, type == 1);
  constexpr decltype(&first_type) types[] = {first_type, second_type, third_type, fourth_type};
  y = types[type - 1](y, scale_of(options.norm, inverse, 2 * (type == 1 ? n - 1 : n)));
  if (is_orthogonal && (type == 1 || type == 2)) y = weigh_ends(y, M_SQRT1_2, type == 1);
  return swapped_with_last(y, axis);
}

}  // namespace
}  // namespace detail

Tensor spectral::dct(const Tensor& x, DctOptions options) {
  return detail::cosine_transform("dct", x, options, false);
}

Tensor spectral::idct(const Tensor& x, DctOptions options) {
  return detail::cosine_transform("idct", x, options, true);
}

}  // namespace xtape
