// The four Fourier ops, and the transforms along several axes that are made of them.
#include "dispatch/op.hpp"
#include "ops/casts.hpp"
#include "spectral/common.hpp"
#include "spectral/transform.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

using spectral::FftnOptions;
using spectral::FftOptions;
using spectral::Norm;
using std::int64_t;

struct Fft;
struct Ifft;
struct Rfft;
struct Irfft;

template <class D, class Opposite, bool real_signal, bool inverse>
struct FourierOp : Op {
  static constexpr bool is_real = real_signal, is_inverse = inverse;
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::leading;
  static constexpr DTypeSet dtypes = is_real && !inverse ? wide_floats : transformable;
  int64_t length;  // of the signal
  int axis;        // negative
  Norm norm;

  void fields(Fields& field) {
    field("fft_length", length), field("axis", axis);
    field.choice("norm", norm, {"backward", "ortho", "forward"});
  }

  static Tensor apply(const char* function, const Tensor& x, const FftOptions& options) {
    check_signal(function, x, dtypes);
    const int axis = axis_from_back(function, x, options.axis);
    const int64_t given = x.dim(axis);
    const int64_t length = options.length.value_or(is_real && inverse ? 2 * (given - 1) : given);
    return run(D{{{}, at_least(function, "the signal's length", length), axis, options.norm}}, x);
  }

  Tensor forward(const Tensor& x) const {
    Tensor input = resized(x, axis, is_real && inverse ? length / 2 + 1 : length);
    if (!is_real || inverse) input = converted(input, complex_dtype(x.dtype()));
    return transform_axis({D::function, static_cast<std::size_t>(axis + x.rank()), length, is_real,
                           inverse, scale_of(norm, inverse, length)},
                          input);
  }

  // The adjoint is the opposite transform with the same factor. In a real signal's spectrum, each
  // term between zero and the Nyquist frequency stands for two.
  void backward(Backward& step) const {
    const Norm same_factor = norm == Norm::ortho      ? norm
                             : norm == Norm::backward ? Norm::forward
                                                      : Norm::backward;
    Tensor grad = step.grad();
    if (is_real && !inverse) grad = weigh_pairs(grad, 0.5);
    grad = run(Opposite{{{}, length, axis, same_factor}}, grad);
    if (is_real && inverse) grad = weigh_pairs(grad, 2);
    const Shape& shape = step.input_shape(0);
    step.give(0, in_dtype(resized(grad, axis, shape[shape.size() + axis]), step.input_dtype(0)));
  }

  Tensor weigh_pairs(const Tensor& spectrum, double weight) const {
    const auto weight_of = [&](int64_t k) { return k == 0 || 2 * k == length ? 1 : weight; };
    const Tensor weights = tabulate(D::function, length / 2 + 1, float64, weight_of);
    return spectrum * along(axis, converted(weights, spectrum.dtype()));
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(1, 2);
    FftOptions options;
    options.axis = normalize_axis(D::function, call.integer("axis", -1), call.input(0).rank());
    const std::string norm = call.string("norm", "backward");
    if (norm != "backward" && norm != "ortho" && norm != "forward") {
      fail<ValueError>(D::function, "norm must be backward, ortho or forward, got ", norm);
    }
    options.norm = norm == "ortho"     ? Norm::ortho
                   : norm == "forward" ? Norm::forward
                                       : Norm::backward;
    if (call.inputs().size() == 2 || call.has("fft_length")) {
      options.length = call.integer(1, "fft_length");
    }
    return {apply(D::function, call.input(0), options)};
  }
};

struct Fft : FourierOp<Fft, Ifft, false, false> {
  static constexpr auto name = "FFT", function = "fft";
};

struct Ifft : FourierOp<Ifft, Fft, false, true> {
  static constexpr auto name = "IFFT", function = "ifft";
};

struct Rfft : FourierOp<Rfft, Irfft, true, false> {
  static constexpr auto name = "RFFT", function = "rfft";
};

struct Irfft : FourierOp<Irfft, Rfft, true, true> {
  static constexpr auto name = "IRFFT", function = "irfft";
};

// The listed axes, or else the last `count`. None may be out of range or repeated.
Axes listed(const char* function, const Tensor& x, const Axes& axes, std::size_t count) {
  Axes list = axes.is_all() ? Axes() : axes;
  for (auto axis = -static_cast<int>(count); axes.is_all() && axis < 0; ++axis)
    list.push_back(axis);
  axis_set(function, list, x.rank());
  return list;
}

// `Last` transforms the axis that is listed last, on the signal's side, and `Others` the rest.
template <class Last, class Others>
Tensor transform_axes(const char* function, Tensor x, const FftnOptions& options) {
  check_signal(function, x, Last::dtypes);
  const Shape& lengths = options.lengths;
  const Axes axes =
      listed(function, x, options.axes, lengths.empty() ? x.shape().size() : lengths.size());
  if (!lengths.empty() && lengths.size() != axes.size()) {
    fail<ShapeError>(function, "expected a length for each of ", axes.size(), " axes, got ",
                     lengths);
  }
  if (axes.size() == 0) {
    if (Last::is_real) fail<ShapeError>(function, "expected at least one axis, got none");
    return cast(x, complex_dtype(x.dtype()));
  }
  for (std::size_t step = 0; step < axes.size(); ++step) {
    const std::size_t i = Last::is_inverse ? step : axes.size() - 1 - step;
    FftOptions one{none, static_cast<int>(axes.begin()[i]), options.norm};
    if (!lengths.empty()) one.length = lengths[i];
    x = (i + 1 == axes.size() ? Last::apply : Others::apply)(function, x, one);
  }
  return x;
}

Tensor roll_by_half(const char* function, Tensor x, const Axes& axes, int direction) {
  check_defined(function, x);
  for (const int64_t listed_axis : listed(function, x, axes, x.shape().size())) {
    const auto axis = static_cast<int>(listed_axis);
    x = roll(x, direction * (x.dim(axis) / 2), axis);
  }
  return x;
}

Tensor frequencies(const char* function, int64_t n, int64_t count, int64_t first_negative,
                   double spacing, DType dtype) {
  at_least(function, "n", n);
  if (spacing == 0) fail<ValueError>(function, "expected a spacing other than 0");
  return tabulate(function, count, dtype, [&](int64_t k) {
    return static_cast<double>(k < first_negative ? k : k - n) / (static_cast<double>(n) * spacing);
  });
}

}  // namespace

void list_fourier_ops(OpList& ops) { ops.add<Fft, Ifft, Rfft, Irfft>(); }

}  // namespace detail

namespace spectral {

using detail::Fft;
using detail::Ifft;
using detail::Irfft;
using detail::Rfft;

Tensor fft(const Tensor& x, FftOptions options) { return Fft::apply("fft", x, options); }
Tensor ifft(const Tensor& x, FftOptions options) { return Ifft::apply("ifft", x, options); }
Tensor rfft(const Tensor& x, FftOptions options) { return Rfft::apply("rfft", x, options); }
Tensor irfft(const Tensor& x, FftOptions options) { return Irfft::apply("irfft", x, options); }

Tensor fftn(const Tensor& x, const FftnOptions& options) {
  return detail::transform_axes<Fft, Fft>("fftn", x, options);
}
Tensor ifftn(const Tensor& x, const FftnOptions& options) {
  return detail::transform_axes<Ifft, Ifft>("ifftn", x, options);
}
Tensor rfftn(const Tensor& x, const FftnOptions& options) {
  return detail::transform_axes<Rfft, Fft>("rfftn", x, options);
}
Tensor irfftn(const Tensor& x, const FftnOptions& options) {
  return detail::transform_axes<Irfft, Ifft>("irfftn", x, options);
}

Tensor fftfreq(std::int64_t n, double spacing, DType dtype) {
  return detail::frequencies("fftfreq", n, n, n - n / 2, spacing, dtype);
}
Tensor rfftfreq(std::int64_t n, double spacing, DType dtype) {
  return detail::frequencies("rfftfreq", n, n / 2 + 1, n, spacing, dtype);
}

Tensor fftshift(const Tensor& x, const Axes& axes) {
  return detail::roll_by_half("fftshift", x, axes, 1);
}
Tensor ifftshift(const Tensor& x, const Axes& axes) {
  return detail::roll_by_half("ifftshift", x, axes, -1);
}

}  // namespace spectral
}  // namespace xtape
