// The layers that treat each example, or each position, alike.
#include "xtape/nn/layers.hpp"

#include <utility>

#include "nn/layers/initial_value.hpp"
#include "nn/layers/module_access.hpp"
#include "ops/casts.hpp"
#include "ops/product/weights.hpp"
#include "ops/reduction/dispersion.hpp"
#include "optim/settings.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/convolution.hpp"
#include "xtape/nn/dense.hpp"
#include "xtape/nn/dropout.hpp"
#include "xtape/nn/normalization.hpp"
#include "xtape/nn/pooling.hpp"
#include "xtape/tape.hpp"

namespace xtape::nn {

using namespace detail;

namespace {

Shape filter_shape(const char* layer, std::int64_t channels, std::int64_t filters, Size2D window,
                   int groups) {
  at_least(1, layer, "groups", groups);
  if (channels % groups != 0 || filters % groups != 0) {
    fail<ValueError>(layer, "groups must divide the channels and the filters, got ", groups,
                     " for ", channels, " and ", filters);
  }
  return {at_least(1, layer, "the window's height", window.height),
          at_least(1, layer, "the window's width", window.width), channels / groups, filters};
}

DType statistics_dtype(DType dtype) {
  check_dtype("BatchNorm", dtype, floats);
  return working_dtype(dtype);
}

// A step towards `now` leaves an average that has reached it where it is, but is NaN from infinity.
void update_average(Variable& average, const Tensor& now, double momentum) {
  const Tensor old = average;
  const Tensor stepped = old + (now - old) * momentum;
  average.assign(where(is_finite(stepped), stepped,
                       mul_no_nan(old, 1 - momentum) + mul_no_nan(now, momentum)));
}

}  // namespace

Dense::Dense(std::int64_t inputs, std::int64_t outputs, const DenseOptions& options)
    : Module("Dense"),
      kernel_(add_parameter("kernel", initial_value("Dense", options.initializer, {inputs, outputs},
                                                    options.dtype))) {
  if (options.use_bias) bias_ = add_parameter("bias", zeros({outputs}, options.dtype));
}

Tensor Dense::operator()(const Tensor& x) const try {
  if (!bias_) return times_weights(x, kernel_, false);
  if (!is_wider_than_weights(x, kernel_.dtype())) return dense(x, kernel_, *bias_);
  return times_weights(x, kernel_, false) + widened(*bias_);
} catch (const Error& error) {
  rethrow_from(*this, error);
}

Conv2D::Conv2D(std::int64_t channels, std::int64_t filters, Size2D window, Conv2DOptions options)
    : Module("Conv2D"),
      options_(std::move(options)),
      kernel_(add_parameter("kernel", initial_value("Conv2D", options_.initializer,
                                                    filter_shape("Conv2D", channels, filters,
                                                                 window, options_.groups),
                                                    options_.dtype))) {
  if (options_.use_bias) bias_ = add_parameter("bias", zeros({filters}, options_.dtype));
}

Tensor Conv2D::operator()(const Tensor& x) const try {
  Tensor y = conv2d(
      x, kernel_,
      {options_.strides, options_.padding, options_.dilations, options_.groups, options_.margins});
  if (bias_) y += *bias_;
  return y;
} catch (const Error& error) {
  rethrow_from(*this, error);
}

Conv1D::Conv1D(std::int64_t channels, std::int64_t filters, int window, Conv1DSteps steps,
               const DenseOptions& options)
    : Module("Conv1D"),
      steps_(steps),
      kernel_(add_parameter(
          "kernel",
          initial_value(
              "Conv1D", options.initializer,
              subshape(filter_shape("Conv1D", channels, filters, {1, window}, steps.groups), 1, 4),
              options.dtype))) {
  if (options.use_bias) bias_ = add_parameter("bias", zeros({filters}, options.dtype));
}

Tensor Conv1D::operator()(const Tensor& x) const try {
  Tensor y = conv1d(x, kernel_, steps_);
  if (bias_) y += *bias_;
  return y;
} catch (const Error& error) {
  rethrow_from(*this, error);
}

Conv2DTranspose::Conv2DTranspose(std::int64_t channels, std::int64_t filters, Size2D window,
                                 ConvTransposeOptions steps, const DenseOptions& options)
    : Module("Conv2DTranspose"),
      steps_(steps),
      kernel_(add_parameter("kernel", initial_value("Conv2DTranspose", options.initializer,
                                                    filter_shape("Conv2DTranspose", filters,
                                                                 channels, window, steps.groups),
                                                    options.dtype))) {
  if (options.use_bias) bias_ = add_parameter("bias", zeros({filters}, options.dtype));
}

Tensor Conv2DTranspose::operator()(const Tensor& x) const try {
  Tensor y = conv2d_transpose(x, kernel_, steps_);
  if (bias_) y += *bias_;
  return y;
} catch (const Error& error) {
  rethrow_from(*this, error);
}

MaxPool2D::MaxPool2D(Size2D window, std::optional<Size2D> strides, Padding padding, Margins margins)
    : Module("MaxPool2D"),
      window_(window),
      strides_(strides.value_or(window)),
      padding_(padding),
      margins_(margins) {}

Tensor MaxPool2D::operator()(const Tensor& x) const try {
  return max_pool(x, {window_, strides_, margins_, padding_});
} catch (const Error& error) {
  rethrow_from(*this, error);
}

Tensor flatten(const Tensor& x) {
  check_defined("flatten", x);
  const Shape& shape = x.shape();
  if (shape.empty()) fail<ShapeError>("flatten", "expected a batch, got a scalar");
  return reshape(x, {shape[0], checked_size("flatten", subshape(shape, 1, shape.size()))});
}

Embedding::Embedding(std::int64_t count, std::int64_t width, const EmbeddingOptions& options)
    : Module("Embedding"),
      embeddings_(add_parameter("embeddings", initial_value("Embedding", options.initializer,
                                                            {count, width}, options.dtype))) {}

Tensor Embedding::operator()(const Tensor& ids) const try {
  return gather(embeddings_, ids);
} catch (const Error& error) {
  rethrow_from(*this, error);
}

Tensor Embedding::logits(const Tensor& x) const try {
  return times_weights(x, embeddings_, true);
} catch (const Error& error) {
  rethrow_from(*this, error);
}

LayerNorm::LayerNorm(std::int64_t width, LayerNormOptions options)
    : Module("LayerNorm"),
      epsilon_(not_negative("LayerNorm", "epsilon", options.epsilon)),
      scale_(add_parameter("scale", ones({width}, options.dtype))),
      offset_(add_parameter("offset", zeros({width}, options.dtype))) {}

Tensor LayerNorm::operator()(const Tensor& x) const try {
  return layer_norm(x, scale_, offset_, epsilon_);
} catch (const Error& error) {
  rethrow_from(*this, error);
}

RMSNorm::RMSNorm(std::int64_t width, RMSNormOptions options)
    : Module("RMSNorm"),
      epsilon_(not_negative("RMSNorm", "epsilon", options.epsilon)),
      scale_(add_parameter("scale", ones({width}, options.dtype))) {}

Tensor RMSNorm::operator()(const Tensor& x) const try {
  return rms_norm(x, scale_, epsilon_);
} catch (const Error& error) {
  rethrow_from(*this, error);
}

GroupNorm::GroupNorm(std::int64_t groups, std::int64_t channels, LayerNormOptions options)
    : Module("GroupNorm"),
      groups_(at_least(1, "GroupNorm", "groups", groups)),
      epsilon_(not_negative("GroupNorm", "epsilon", options.epsilon)),
      scale_(add_parameter("scale", ones({channels}, options.dtype))),
      offset_(add_parameter("offset", zeros({channels}, options.dtype))) {
  if (channels % groups != 0) {
    fail<ValueError>("GroupNorm", "groups must divide the channels, got ", groups, " and ",
                     channels);
  }
}

Tensor GroupNorm::operator()(const Tensor& x) const try {
  return group_norm(x, groups_, scale_, offset_, epsilon_);
} catch (const Error& error) {
  rethrow_from(*this, error);
}

BatchNorm::BatchNorm(std::int64_t channels, BatchNormOptions options)
    : Module("BatchNorm"),
      options_(options),
      scale_(add_parameter("scale", ones({channels}, options.dtype))),
      offset_(add_parameter("offset", zeros({channels}, options.dtype))),
      running_mean_(add_buffer("running_mean", zeros({channels}, statistics_dtype(options.dtype)))),
      running_variance_(add_buffer("running_variance", ones({channels}, running_mean_.dtype()))) {
  not_negative("BatchNorm", "epsilon", options.epsilon);
  if (not_negative("BatchNorm", "momentum", options.momentum) > 1) {
    fail<ValueError>("BatchNorm", "momentum must be at most 1, got ", options.momentum);
  }
}

Tensor BatchNorm::operator()(const Tensor& x) const try {
  check_defined("BatchNorm", x);
  if (x.rank() < 2 || x.shape().back() != scale_.size()) {
    fail<ShapeError>("BatchNorm", "expected [batch, ..., ", scale_.size(), "], got ", x.shape());
  }
  if (x.dtype() != options_.dtype) {
    throw_mixed_dtypes("BatchNorm", x.dtype(), options_.dtype, "x and the layer");
  }
  const DType wide = running_mean_.dtype();
  const Tensor values = in_dtype(x, wide);
  const Tensor scale = in_dtype(scale_, wide), offset = in_dtype(offset_, wide);
  if (!training()) {
    const Tensor gain = scale * rsqrt(running_variance_ + options_.epsilon);
    return in_dtype((values - running_mean_) * gain + offset, x.dtype());
  }

  const Reduction examples = {(AxisSet{1} << (x.rank() - 1)) - 1, true};
  const double count = examples.count_in(x.shape());
  if (count < 2) {
    fail<ValueError>("BatchNorm", "training needs two values of each channel, got ", x.shape());
  }
  Standardized batch = standardize(values, examples.axes, options_.epsilon);
  Tensor y = in_dtype(std::move(batch.unit) * scale + offset, x.dtype());

  const NoGrad unrecorded;
  const Tensor unbiased = batch.variance * (count / (count - 1));
  update_average(running_mean_, reshape(batch.mean, scale.shape()), options_.momentum);
  update_average(running_variance_, reshape(unbiased, scale.shape()), options_.momentum);
  return y;
} catch (const Error& error) {
  rethrow_from(*this, error);
}

Dropout::Dropout(double rate) : Module("Dropout"), rate_(below_one("Dropout", "rate", rate)) {}

Tensor Dropout::operator()(const Tensor& x) const try {
  return training() && rate_ > 0 ? dropout(x, rate_) : x;
} catch (const Error& error) {
  rethrow_from(*this, error);
}

}  // namespace xtape::nn
