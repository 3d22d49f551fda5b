// Windows and the mel matrix, computed in float64.
#include <algorithm>
#include <cmath>

#include "core/storage.hpp"
#include "spectral/common.hpp"

namespace xtape {
namespace detail {
namespace {

using std::int64_t;

// `shape` takes the distance from the nearer end, from 0 there to 1 in the middle.
Tensor symmetric_window(const char* function, int64_t length, bool periodic, DType dtype,
                        FunctionRef<double(double)> shape) {
  at_least(function, "length", length);
  const int64_t period = periodic && length % 2 == 0 ? length : length - 1;
  return tabulate(function, length, dtype, [&](int64_t i) {
    if (period == 0) return 1.0;
    return shape(2 * static_cast<double>(std::min(i, period - i)) / static_cast<double>(period));
  });
}

Tensor raised_cosine(const char* function, int64_t length, spectral::WindowOptions options,
                     double at_ends) {
  return symmetric_window(function, length, options.periodic, options.dtype, [&](double distance) {
    const double sine = std::sin(M_PI_2 * distance);
    return at_ends + (1 - at_ends) * sine * sine;
  });
}

// The modified Bessel function of order 0. libc++ has no `std::cyl_bessel_i`.
double bessel_i0(double x) {
  double sum = 1, term = 1;
  for (int k = 1; term > 0x1p-54 * sum; ++k) {
    term *= x * x / (4.0 * k * k);
    sum += term;
  }
  return sum;
}

double mel_of(double hertz) { return 1127 * std::log1p(hertz / 700); }

}  // namespace
}  // namespace detail

namespace spectral {

Tensor hann_window(std::int64_t length, WindowOptions options) {
  return detail::raised_cosine("hann_window", length, options, 0);
}

Tensor hamming_window(std::int64_t length, WindowOptions options) {
  return detail::raised_cosine("hamming_window", length, options, 0.08);
}

Tensor kaiser_window(std::int64_t length, double beta, DType dtype) {
  const char* function = "kaiser_window";
  constexpr double overflowing = 700;
  if (!(std::abs(beta) <= overflowing)) {
    detail::fail<ValueError>(function, "beta must be within ", overflowing, " of 0, got ", beta);
  }
  const double peak = detail::bessel_i0(beta);
  return detail::symmetric_window(function, length, false, dtype, [&](double distance) {
    return detail::bessel_i0(beta * std::sqrt(distance * (2 - distance))) / peak;
  });
}

Tensor linear_to_mel_weight_matrix(std::int64_t num_mel_bins, std::int64_t num_spectrogram_bins,
                                   double sample_rate, double lower_edge_hertz,
                                   double upper_edge_hertz, DType dtype) {
  const char* function = "linear_to_mel_weight_matrix";
  detail::check_dtype(function, dtype, detail::floats);
  detail::at_least(function, "num_mel_bins", num_mel_bins);
  detail::at_least(function, "num_spectrogram_bins", num_spectrogram_bins, 2);
  const double nyquist = sample_rate / 2;
  if (!(0 <= lower_edge_hertz && lower_edge_hertz < upper_edge_hertz &&
        upper_edge_hertz <= nyquist && std::isfinite(nyquist))) {
    detail::fail<ValueError>(function,
                             "expected 0 <= lower edge < upper edge <= sample_rate / 2, got ",
                             lower_edge_hertz, ", ", upper_edge_hertz, " and ", nyquist);
  }
  const double lowest = detail::mel_of(lower_edge_hertz);
  const double spacing =
      (detail::mel_of(upper_edge_hertz) - lowest) / (static_cast<double>(num_mel_bins) + 1);
  const Tensor matrix = detail::allocate(function, float64, {num_spectrogram_bins, num_mel_bins});
  auto* weight = detail::mutable_data<double>(matrix);
  for (std::int64_t row = 0; row < num_spectrogram_bins; ++row) {
    const double hertz =
        nyquist * static_cast<double>(row) / static_cast<double>(num_spectrogram_bins - 1);
    const double position = (detail::mel_of(hertz) - lowest) / spacing;
    for (std::int64_t peak = 1; peak <= num_mel_bins; ++peak) {
      *weight++ = std::max(0.0, 1 - std::abs(position - static_cast<double>(peak)));
    }
  }
  return detail::converted(matrix, dtype);
}

}  // namespace spectral
}  // namespace xtape
