// Cutting a signal into frames and adding them up again, each the other's adjoint, and the
// short-time transforms.
#include <algorithm>

#include "core/parallel.hpp"
#include "dispatch/op.hpp"
#include "kernels/elementwise.hpp"
#include "spectral/common.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape {
namespace detail {
namespace {

using spectral::StftOptions;
using std::int64_t;

void check_rank(const char* function, const Tensor& x, int least) {
  if (x.rank() < least) {
    fail<ShapeError>(function, "expected a rank of at least ", least, ", got shape ", x.shape());
  }
}

// The samples that so many frames span.
int64_t span_of_frames(const char* function, int64_t frames, int64_t length, int64_t step) {
  int64_t span = 0;
  if (frames > 0 && (__builtin_mul_overflow(frames - 1, step, &span) ||
                     __builtin_add_overflow(span, length, &span))) {
    fail<ShapeError>(function, frames, " frames of ", length, " every ", step, " span too much");
  }
  return span;
}

struct Frame : Op {
  static constexpr auto name = "Frame", function = "frame";
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::leading;
  int64_t frame_length, frame_step;

  void fields(Fields& field) {
    field("frame_length", frame_length), field("frame_step", frame_step);
  }
  Tensor forward(const Tensor& x) const {
    check_rank(function, x, 1);
    const int64_t spare = x.dim(-1) - at_least(function, "frame_length", frame_length, 0);
    at_least(function, "frame_step", frame_step);
    const std::size_t last = x.shape().size() - 1;
    Shape shape = x.shape();
    Strides strides = strides_of(x);
    shape[last] = spare < 0 ? 0 : spare / frame_step + 1;
    shape.push_back(frame_length);
    strides.push_back(strides[last]);
    strides[last] *= shape[last] > 1 ? frame_step : 1;
    checked_size(function, shape);
    return view(x, shape, strides);
  }
  void backward(Backward& step) const {
    const Tensor sum = spectral::overlap_and_add(step.grad(), frame_step);
    step.give(0, resized(sum, -1, step.input_shape(0).back()));
  }
};

struct OverlapAndAdd : Op {
  static constexpr auto name = "OverlapAndAdd", function = "overlap_and_add";
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::leading;
  static constexpr DTypeSet dtypes = inexact;
  static constexpr bool widens_halves = true;
  int64_t frame_step;

  void fields(Fields& field) { field("frame_step", frame_step); }
  Tensor forward(const Tensor& x) const {
    check_rank(function, x, 2);
    at_least(function, "frame_step", frame_step);
    const int64_t frames = x.dim(-2), length = x.dim(-1);
    const int64_t samples = span_of_frames(function, frames, length, frame_step);
    Shape shape = subshape(x.shape(), 0, x.shape().size() - 2);
    shape.push_back(samples);
    Tensor out = allocate_zeros(function, x.dtype(), shape);
    if (x.size() == 0) return out;
    const Tensor input = packed(x);
    const int64_t parts = is_complex(x.dtype()) ? 2 : 1;
    visit<wide_floats>(real_dtype(x.dtype()), [&](auto zero) {
      using T = decltype(zero);
      const auto add_signals = [&](int64_t begin, int64_t end) {
        for (int64_t i = begin * frames; i < end * frames; ++i) {
          const int64_t start = i / frames * samples + i % frames * frame_step;
          add_run(mutable_data<T>(out) + parts * start, data_of<T>(input) + parts * i * length,
                  parts * length, real_dtype(x.dtype()));
        }
      };
      parallel_for(out.size() / samples, 0.2 * static_cast<double>(frames * length), add_signals);
    });
    return out;
  }
  static void add_run(void* total, const void* terms, int64_t count, DType dtype) {
    const void* const inputs[] = {total, terms};
    kernel_for(kernels::arithmetic_kernels().add.floats, dtype)(total, count, inputs, 0);
  }
  void backward(Backward& step) const {
    const Shape& shape = step.input_shape(0);
    // With no frames there are no samples, from which one empty frame could still be cut.
    step.give(0, resized(run(Frame{{}, shape.back(), frame_step}, step.grad()), -2,
                         shape[shape.size() - 2]));
  }
};

// The arguments of a short-time transform, checked, with the defaults filled in.
struct ShortTime {
  ShortTime(const char* function, int64_t frame_length, int64_t frame_step,
            const StftOptions& options, DType dtype)
      : window(options.window) {
    at_least(function, "frame_length", frame_length);
    at_least(function, "frame_step", frame_step);
    if (!window.defined()) window = spectral::hann_window(frame_length, {true, dtype});
    if (window.shape() != Shape{frame_length}) {
      fail<ShapeError>(function, "the window must have shape [", frame_length, "], got ",
                       window.shape());
    }
    if (window.dtype() != dtype) {
      throw_mixed_dtypes(function, dtype, window.dtype(), "the signal and the window");
    }
    while (fft_length < frame_length) fft_length *= 2;
    fft_length =
        at_least(function, "fft_length", options.fft_length.value_or(fft_length), frame_length);
  }

  Tensor window;
  int64_t fft_length = 1;
};

// Divides by the sum of the squares of all the frames' windows that cover each sample.
Tensor synthesis_window(const Tensor& window, int64_t step) {
  const int64_t length = window.size();
  step = std::min(step, length);
  const int64_t overlaps = (length + step - 1) / step;
  const Tensor squares = reshape(resized(square(window), -1, overlaps * step), {overlaps, step});
  return div_no_nan(window, resized(tile(reduce_sum(squares, 0), {overlaps}), -1, length));
}

}  // namespace

void list_framing_ops(OpList& ops) { ops.add<Frame, OverlapAndAdd>(); }

}  // namespace detail

namespace spectral {

Tensor frame(const Tensor& x, std::int64_t frame_length, std::int64_t frame_step, bool pad_end) {
  const char* function = "frame";
  detail::check_defined(function, x);
  detail::check_rank(function, x, 1);
  detail::at_least(function, "frame_length", frame_length);
  detail::at_least(function, "frame_step", frame_step);
  const detail::Frame op{{}, frame_length, frame_step};
  if (!pad_end || x.dim(-1) == 0) return run(op, x);
  const std::int64_t frames = (x.dim(-1) - 1) / frame_step + 1;
  return run(op, detail::resized(
                     x, -1, detail::span_of_frames(function, frames, frame_length, frame_step)));
}

Tensor overlap_and_add(const Tensor& frames, std::int64_t frame_step) {
  return run(detail::OverlapAndAdd{{}, frame_step}, frames);
}

Tensor stft(const Tensor& x, std::int64_t frame_length, std::int64_t frame_step,
            const StftOptions& options) {
  const char* function = "stft";
  detail::check_signal(function, x, detail::wide_floats);
  detail::check_rank(function, x, 1);
  const detail::ShortTime setting(function, frame_length, frame_step, options, x.dtype());
  return rfft(frame(x, frame_length, frame_step, options.pad_end) * setting.window,
              {setting.fft_length});
}

Tensor inverse_stft(const Tensor& spectra, std::int64_t frame_length, std::int64_t frame_step,
                    const StftOptions& options) {
  const char* function = "inverse_stft";
  detail::check_signal(function, spectra, detail::transformable);
  detail::check_rank(function, spectra, 2);
  const detail::ShortTime setting(function, frame_length, frame_step, options,
                                  detail::real_dtype(spectra.dtype()));
  if (spectra.dim(-1) != setting.fft_length / 2 + 1) {
    detail::fail<ShapeError>(function, "an fft_length of ", setting.fft_length, " gives ",
                             setting.fft_length / 2 + 1, " frequencies, got shape ",
                             spectra.shape());
  }
  const Tensor frames = detail::resized(irfft(spectra, {setting.fft_length}), -1, frame_length);
  return overlap_and_add(frames * detail::synthesis_window(setting.window, frame_step), frame_step);
}

}  // namespace spectral
}  // namespace xtape
