// Convolution and its two backward ops. Each is bilinear, and has the other two for gradients.
#include "xtape/nn/convolution.hpp"

#include <limits>

#include "autodiff/op.hpp"
#include "nn/windows/correlation.hpp"

namespace xtape {
namespace detail {
namespace {

Convolution checked_convolution(const char* function, const Shape& images, const Shape& filters,
                                const nn::ConvOptions& options) {
  if (filters.size() != 4) {
    fail<ShapeError>(function, "expected filters of shape [height, width, in / groups, out], got ",
                     filters);
  }
  const WindowGeometry geometry =
      window_geometry(function, images, filters[0], filters[1], options.strides, options.padding,
                      options.dilations);
  const int groups = options.groups;
  if (groups < 1) fail<ValueError>(function, "groups must be positive, got ", groups);
  if (geometry.channels % groups != 0 || filters[3] % groups != 0) {
    fail<ShapeError>(function, groups, " groups must divide the ", geometry.channels,
                     " input channels and the ", filters[3], " output channels");
  }
  if (geometry.channels / groups != filters[2]) {
    fail<ShapeError>(function, "images ", images, " with groups = ", groups, " need filters of ",
                     geometry.channels / groups, " input channels, got ", filters);
  }
  return {geometry, filters[3], groups};
}

void check_grad(const char* function, const Convolution& conv, const Tensor& other,
                const Tensor& grad) {
  check_same_dtype(function, other, grad);
  if (grad.shape() != conv.output_shape()) {
    fail<ShapeError>(function, "expected a gradient of shape ", conv.output_shape(), ", got ",
                     grad.shape());
  }
}

// TensorFlow has no attribute for the groups: the channels imply them.
nn::ConvOptions options_of(const Call& call, const Shape& images, const Shape& filters) {
  const bool grouped = images.size() == 4 && filters.size() == 4 && filters[2] > 0 &&
                       images[3] > filters[2] && images[3] <= std::numeric_limits<int>::max();
  return {size_attribute(call, "strides"), padding_attribute(call),
          size_attribute(call, "dilations"),
          grouped ? static_cast<int>(images[3] / filters[2]) : 1};
}

Shape shape_input(const Call& call, std::size_t index, const char* name) {
  Shape shape = call.integers(index, name);
  checked_size(call.op(), shape);
  return shape;
}

struct ConvolutionOp : Op {
  static constexpr auto calculus = Calculus::bilinear;
  static constexpr auto dtypes = floats;
  static constexpr auto widens_halves = true;
  static constexpr auto saved = saves::crosswise;
  nn::ConvOptions options;

  Attrs attributes() const {
    return {{"strides", attribute_of(options.strides)},
            {"padding", attribute_of(options.padding)},
            {"dilations", attribute_of(options.dilations)}};
  }
  Tensor to_images(const Shape& shape, const Tensor& filters, const Tensor& grad) const;
  Tensor to_filters(const Shape& shape, const Tensor& x, const Tensor& grad) const;
};

struct Conv2D : ConvolutionOp {
  static constexpr auto name = "Conv2D";
  static constexpr auto function = "nn::conv2d";

  Tensor forward(const Tensor& x, const Tensor& filters) const {
    check_same_dtype(function, x, filters, "x and filters");
    return convolve(checked_convolution(function, x.shape(), filters.shape(), options), x, filters);
  }
  void backward(Backward& step) const {
    const Tensor& grad = step.grad();
    if (step.needs(1)) step.give(1, to_filters(step.input_shape(1), step.input(0), grad));
    step.done_with(0);
    if (step.needs(0)) step.give(0, to_images(step.input_shape(0), step.input(1), grad));
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 2);
    const Tensor &x = call.input(0), &filters = call.input(1);
    return {nn::conv2d(x, filters, options_of(call, x.shape(), filters.shape()))};
  }
};

struct Conv2DBackpropInput : ConvolutionOp {
  static constexpr auto name = "Conv2DBackpropInput";
  static constexpr auto function = name;
  Shape images;

  Tensor forward(const Tensor& filters, const Tensor& grad) const {
    const Convolution conv = checked_convolution(function, images, filters.shape(), options);
    check_grad(function, conv, filters, grad);
    return input_gradient(conv, filters, grad);
  }
  void backward(Backward& step) const {
    if (step.needs(0)) step.give(0, to_filters(step.input_shape(0), step.grad(), step.input(1)));
    if (step.needs(1)) step.give(1, nn::conv2d(step.grad(), step.input(0), options));
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(3, 3);
    const Shape shape = shape_input(call, 0, "input_sizes");
    const ConvolutionOp op{{}, options_of(call, shape, call.input(1).shape())};
    return {op.to_images(shape, call.input(1), call.input(2))};
  }
};

struct Conv2DBackpropFilter : ConvolutionOp {
  static constexpr auto name = "Conv2DBackpropFilter";
  static constexpr auto function = name;
  Shape filters;

  Tensor forward(const Tensor& x, const Tensor& grad) const {
    const Convolution conv = checked_convolution(function, x.shape(), filters, options);
    check_grad(function, conv, x, grad);
    return filter_gradient(conv, x, grad);
  }
  void backward(Backward& step) const {
    if (step.needs(0)) step.give(0, to_images(step.input_shape(0), step.grad(), step.input(1)));
    if (step.needs(1)) step.give(1, nn::conv2d(step.input(0), step.grad(), options));
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(3, 3);
    const Shape shape = shape_input(call, 1, "filter_sizes");
    const ConvolutionOp op{{}, options_of(call, call.input(0).shape(), shape)};
    return {op.to_filters(shape, call.input(0), call.input(2))};
  }
};

Tensor ConvolutionOp::to_images(const Shape& shape, const Tensor& filters,
                                const Tensor& grad) const {
  return run(Conv2DBackpropInput{*this, shape}, filters, grad);
}

Tensor ConvolutionOp::to_filters(const Shape& shape, const Tensor& x, const Tensor& grad) const {
  return run(Conv2DBackpropFilter{*this, shape}, x, grad);
}

}  // namespace

void list_convolution_ops(OpList& ops) {
  ops.add<Conv2D, Conv2DBackpropInput, Conv2DBackpropFilter>();
}

}  // namespace detail

Tensor nn::conv2d(const Tensor& x, const Tensor& filters, ConvOptions options) {
  return detail::run(detail::Conv2D{{{}, options}}, x, filters);
}

}  // namespace xtape
