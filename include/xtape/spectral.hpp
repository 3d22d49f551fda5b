/// \file
/// Fourier and cosine transforms of any length, with NumPy's conventions, and the short-time
/// functions of `tf.signal`. They take float32, float64 and the complex dtypes, and keep the
/// precision.
#pragma once

#include <cstdint>
#include <optional>

#include "xtape/tensor.hpp"

namespace xtape::spectral {

/// Which of a transform and its inverse divides by the length.
enum class Norm {
  backward,  ///< The inverse.
  ortho,     ///< Each by its square root, so that both keep the sum of squares.
  forward    ///< The transform.
};

// ---- Along one axis

/// What a transform along one axis covers.
struct FftOptions {
  /// The signal's, to which the input is cropped or padded with zeros. By default the input's.
  std::optional<std::int64_t> length = none;
  int axis = -1;               ///< The other axes are batches.
  Norm norm = Norm::backward;  ///< Give a transform and its inverse the same.
};

/// Term k is the sum of `x[j] exp(-2 pi i j k / n)`. `x` is real or complex.
XTAPE_API Tensor fft(const Tensor& x, FftOptions options = {});

/// The inverse of `fft`.
XTAPE_API Tensor ifft(const Tensor& x, FftOptions options = {});

/// The first `n / 2 + 1` terms of the `fft` of a real `x`. The rest are their conjugates.
XTAPE_API Tensor rfft(const Tensor& x, FftOptions options = {});

/// The inverse of `rfft`. From m terms it gives `2 (m - 1)` reals, so pass an odd signal's length.
/// It ignores the imaginary parts at frequency zero and at the Nyquist frequency.
XTAPE_API Tensor irfft(const Tensor& x, FftOptions options = {});

// ---- Along several axes

/// What a transform along several axes covers.
struct FftnOptions {
  /// By default every axis or, if there are `lengths`, as many of the last.
  Axes axes = all;
  Shape lengths = {};          ///< If not empty, the signal's along each of the axes.
  Norm norm = Norm::backward;  ///< Give a transform and its inverse the same.
};

/// `fft` along each of the axes: `fftn(images, {{-2, -1}})`.
XTAPE_API Tensor fftn(const Tensor& x, const FftnOptions& options = {});

/// The inverse of `fftn`.
XTAPE_API Tensor ifftn(const Tensor& x, const FftnOptions& options = {});

/// `rfft` along the axis that is listed last, and `fft` along the others.
XTAPE_API Tensor rfftn(const Tensor& x, const FftnOptions& options = {});

/// The inverse of `rfftn`.
XTAPE_API Tensor irfftn(const Tensor& x, const FftnOptions& options = {});

// ---- Frequencies

/// The frequency of each term of an `fft` of `n` samples `spacing` apart, in cycles a unit: zero,
/// the positive ones, then the negative ones.
XTAPE_API Tensor fftfreq(std::int64_t n, double spacing = 1, DType dtype = float32);

/// The same for `rfft`: `n / 2 + 1` of them, none negative.
XTAPE_API Tensor rfftfreq(std::int64_t n, double spacing = 1, DType dtype = float32);

/// Rolls frequency zero to the middle of `axes`. It takes any dtype.
XTAPE_API Tensor fftshift(const Tensor& x, const Axes& axes = all);

/// The inverse of `fftshift`, from which it differs at odd lengths.
XTAPE_API Tensor ifftshift(const Tensor& x, const Axes& axes = all);

// ---- Cosine transforms

/// Which cosine transform, and along what.
struct DctOptions {
  int type = 2;                               ///< 1, 2, 3 or 4.
  std::optional<std::int64_t> length = none;  ///< What the input is cropped or padded to.
  int axis = -1;                              ///< The other axes are batches.
  Norm norm = Norm::backward;                 ///< With `ortho` the transform is orthogonal.
};

/// The discrete cosine transform of a real `x`, as SciPy scales it. Term k of type 2 is twice the
/// sum of `x[j] cos(pi k (2 j + 1) / (2 n))`.
XTAPE_API Tensor dct(const Tensor& x, DctOptions options = {});

/// The inverse of `dct` with the same options.
XTAPE_API Tensor idct(const Tensor& x, DctOptions options = {});

// ---- Short-time transforms, along the last axis

/// A view of `[..., samples]` as `[..., frames, frame_length]`, with a frame every `frame_step`
/// samples. A frame that would pass the end is left out or, with `pad_end`, filled with zeros.
XTAPE_API Tensor frame(const Tensor& x, std::int64_t frame_length, std::int64_t frame_step,
                       bool pad_end = false);

/// Lays `[..., frames, frame_length]` out `frame_step` apart, and adds them where they overlap.
XTAPE_API Tensor overlap_and_add(const Tensor& frames, std::int64_t frame_step);

/// How `stft` treats each frame.
struct StftOptions {
  /// At least the frame's length. By default the least such power of two.
  std::optional<std::int64_t> fft_length = none;
  Tensor window = {};    ///< `[frame_length]`. By default `hann_window`.
  bool pad_end = false;  ///< As for `frame`.
};

/// The `rfft` of each windowed frame of a real `x`: `[..., frames, fft_length / 2 + 1]`.
XTAPE_API Tensor stft(const Tensor& x, std::int64_t frame_length, std::int64_t frame_step,
                      const StftOptions& options = {});

/// The inverse of `stft` with the same arguments, as TensorFlow's is with `inverse_stft_window_fn`.
/// The first and last `frame_length - frame_step` samples lie in too few frames, and fade. A sample
/// that every window leaves out is 0.
XTAPE_API Tensor inverse_stft(const Tensor& spectra, std::int64_t frame_length,
                              std::int64_t frame_step, const StftOptions& options = {});

/// The form of a window.
struct WindowOptions {
  /// Whether an even length leaves off the last point of a symmetric window that is one longer, so
  /// that frames tile. As in TensorFlow, an odd length is always symmetric.
  bool periodic = true;
  DType dtype = float32;  ///< The result's.
};

/// A raised cosine, from 0 at the ends to 1.
XTAPE_API Tensor hann_window(std::int64_t length, WindowOptions options = {});

/// A raised cosine, from 0.08 at the ends to 1.
XTAPE_API Tensor hamming_window(std::int64_t length, WindowOptions options = {});

/// A symmetric window whose side lobes fall, and whose main lobe widens, as `beta` grows.
XTAPE_API Tensor kaiser_window(std::int64_t length, double beta = 12, DType dtype = float32);

/// `[num_spectrogram_bins, num_mel_bins]`, to multiply the magnitudes of an `stft` by. Its columns
/// are triangles of height 1, evenly spaced in `1127 log(1 + hertz / 700)` between the two edges.
XTAPE_API Tensor linear_to_mel_weight_matrix(std::int64_t num_mel_bins,
                                             std::int64_t num_spectrogram_bins, double sample_rate,
                                             double lower_edge_hertz, double upper_edge_hertz,
                                             DType dtype = float32);

}  // namespace xtape::spectral
