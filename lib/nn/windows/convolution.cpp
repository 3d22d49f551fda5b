// Convolution and its two backward ops. Each is bilinear, and has the other two for gradients.
#include "xtape/nn/convolution.hpp"

#include <algorithm>
#include <limits>

#include "dispatch/op.hpp"
#include "nn/windows/batching.hpp"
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
      window_geometry(function, images, filters[0], filters[1], options.strides,
                      {options.padding, options.margins}, options.dilations);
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
  const Edges edges = edges_attribute(call);
  return {size_attribute(call, "strides"), edges.padding, size_attribute(call, "dilations"),
          grouped ? static_cast<int>(images[3] / filters[2]) : 1, edges.margins};
}

Shape shape_input(const Call& call, std::size_t index, const char* name) {
  Shape shape = call.integers(index, name);
  checked_size(call.op(), shape);
  return shape;
}

// An input of rank 4, with its last axis laid out as [groups, rows, channels of a group].
Tensor rows_into_channels(const Batch& rows, std::size_t input, std::int64_t groups = 1) {
  const Shape& row = rows.row_shape(input);
  const std::int64_t count = rows.count();
  const Tensor apart =
      reshape(rows.mapped(input), {count, product(row, 0, 3), groups, row[3] / groups});
  return reshape(transpose(apart, {1, 2, 0, 3}), {row[0], row[1], row[2], count * row[3]});
}

// A result that is laid out so, as a mapped tensor.
Tensor rows_from_channels(const Batch& rows, const Tensor& result, std::int64_t groups = 1) {
  const Shape& row = rows.result_shape();
  const Tensor apart = reshape(result, {product(row, 0, 3), groups, rows.count(), row[3] / groups});
  return reshape(transpose(apart, {2, 0, 1, 3}), rows.with_rows(row));
}

Shape repeated_along(std::size_t axis, Shape shape, const Batch& rows) {
  shape[axis] *= rows.count();
  return shape;
}

// Rows that share their filters are more images, and rows that share their images are more filters.
// Otherwise each row has groups of its own.
struct ConvolutionOp : Op {
  static constexpr auto calculus = Calculus::bilinear;
  static constexpr auto dtypes = floats;
  static constexpr auto widens_halves = true;
  static constexpr auto saved = saves::crosswise;
  nn::ConvOptions options;

  void fields(Fields& field) {
    field.derived("strides", attribute_of(options.strides));
    Edges{options.padding, options.margins}.fields(field);
    field.derived("dilations", attribute_of(options.dilations));
    field.identity(options.groups);
  }
  // More groups than an int holds no longer suit the channels, which `forward` reports.
  ConvolutionOp with_groups_for(const Batch& rows) const {
    ConvolutionOp op = *this;
    op.options.groups = static_cast<int>(
        std::min<std::int64_t>(rows.count() * options.groups, std::numeric_limits<int>::max()));
    return op;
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
  Tensor batch(Batch& rows) const {
    if (!rows.is_mapped(1)) {
      return rows_from_images(rows, run(*this, rows_into_images(rows, 0), rows[1]));
    }
    if (!rows.is_mapped(0)) {
      const Tensor filters = rows_into_channels(rows, 1, options.groups);
      return rows_from_channels(rows, run(*this, rows[0], filters), options.groups);
    }
    const Tensor x = rows_into_channels(rows, 0), filters = rows_into_channels(rows, 1);
    return rows_from_channels(rows, run(Conv2D{with_groups_for(rows)}, x, filters));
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

  void fields(Fields& field) {
    ConvolutionOp::fields(field);
    field("input_sizes", images);
  }
  Tensor forward(const Tensor& filters, const Tensor& grad) const {
    const Convolution conv = checked_convolution(function, images, filters.shape(), options);
    check_grad(function, conv, filters, grad);
    return input_gradient(conv, filters, grad);
  }
  void backward(Backward& step) const {
    if (step.needs(0)) step.give(0, to_filters(step.input_shape(0), step.grad(), step.input(1)));
    if (step.needs(1)) step.give(1, nn::conv2d(step.grad(), step.input(0), options));
  }
  Tensor batch(Batch& rows) const {
    if (!rows.is_mapped(0)) {
      const Tensor grad = rows_into_images(rows, 1);
      return rows_from_images(rows, to_images(repeated_along(0, images, rows), rows[0], grad));
    }
    const Tensor filters = rows_into_channels(rows, 0), grad = rows_into_channels(rows, 1);
    const Shape shape = repeated_along(3, images, rows);
    return rows_from_channels(rows, with_groups_for(rows).to_images(shape, filters, grad));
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

  void fields(Fields& field) {
    ConvolutionOp::fields(field);
    field("filter_sizes", filters);
  }
  Tensor forward(const Tensor& x, const Tensor& grad) const {
    const Convolution conv = checked_convolution(function, x.shape(), filters, options);
    check_grad(function, conv, x, grad);
    return filter_gradient(conv, x, grad);
  }
  void backward(Backward& step) const {
    if (step.needs(0)) step.give(0, to_images(step.input_shape(0), step.grad(), step.input(1)));
    if (step.needs(1)) step.give(1, nn::conv2d(step.input(0), step.grad(), options));
  }
  Tensor batch(Batch& rows) const {
    const Shape shape = repeated_along(3, filters, rows);
    if (!rows.is_mapped(0)) {
      const Tensor grad = rows_into_channels(rows, 1, options.groups);
      return rows_from_channels(rows, to_filters(shape, rows[0], grad), options.groups);
    }
    const Tensor x = rows_into_channels(rows, 0), grad = rows_into_channels(rows, 1);
    return rows_from_channels(rows, with_groups_for(rows).to_filters(shape, x, grad));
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

// The length that a convolution takes to `length`. One that overflows is too long for any tensor.
std::int64_t transposed_length(std::int64_t length, std::int64_t window, std::int64_t stride,
                               std::int64_t dilation, nn::Padding padding, std::int64_t margins,
                               std::int64_t extra) {
  constexpr auto function = "nn::conv2d_transpose";
  if (stride < 1 || dilation < 1 || extra < 0 ||
      extra >= (padding == nn::Padding::same ? 1 : stride)) {
    fail<ValueError>(function, "expected a positive stride and dilation, and an output_padding ",
                     "below the stride, or none with Padding::same, got ", stride, ", ", dilation,
                     " and ", extra);
  }
  const std::int64_t stretched = checked_size(function, {length, stride});
  if (length == 0 || padding == nn::Padding::same) return stretched;
  const std::int64_t reach = checked_size(function, {window, dilation}) - dilation + 1;
  if (padding == nn::Padding::centered) margins = reach / 2 * 2;
  const std::int64_t whole = stretched - stride + reach + extra;
  if (whole <= margins) {
    fail<ShapeError>(function, "margins of ", margins, " leave nothing of ", whole, " pixels");
  }
  return whole - margins;
}

}  // namespace

void list_convolution_ops(OpList& ops) {
  ops.add<Conv2D, Conv2DBackpropInput, Conv2DBackpropFilter>();
}

}  // namespace detail

Tensor nn::conv2d(const Tensor& x, const Tensor& filters, ConvOptions options) {
  return detail::run(detail::Conv2D{{{}, options}}, x, filters);
}

Tensor nn::conv2d_transpose(const Tensor& x, const Tensor& filters, ConvTransposeOptions options) {
  using namespace detail;
  constexpr auto function = "nn::conv2d_transpose";
  check_defined(function, x);
  check_defined(function, filters);
  check_dtype(function, x.dtype(), floats);
  check_same_dtype(function, x, filters, "x and filters");
  if (x.rank() != 4 || filters.rank() != 4 || x.dim(3) != filters.dim(3)) {
    fail<ShapeError>(function, "expected x [batch, height, width, in] and filters ",
                     "[height, width, out / groups, in], got ", x.shape(), " and ",
                     filters.shape());
  }
  const auto& [strides, padding, dilations, groups, margins, extra] = options;
  const Shape images = {
      x.dim(0),
      transposed_length(x.dim(1), filters.dim(0), strides.height, dilations.height, padding,
                        std::int64_t{margins.top} + margins.bottom, extra.height),
      transposed_length(x.dim(2), filters.dim(1), strides.width, dilations.width, padding,
                        std::int64_t{margins.left} + margins.right, extra.width),
      checked_size(function, {filters.dim(2), std::max(groups, 0)})};
  const ConvolutionOp convolution{{}, {strides, padding, dilations, groups, margins}};
  checked_convolution(function, images, filters.shape(), convolution.options);
  return convolution.to_images(images, filters, x);
}

Tensor nn::conv1d(const Tensor& x, const Tensor& filters, Conv1DSteps options) {
  constexpr auto function = "nn::conv1d";
  detail::check_defined(function, x);
  detail::check_defined(function, filters);
  if (x.rank() != 3 || filters.rank() != 3) {
    detail::fail<ShapeError>(function, "expected x [batch, time, in] and filters ",
                             "[window, in / groups, out], got ", x.shape(), " and ",
                             filters.shape());
  }
  const ConvOptions along_rows = {{1, options.stride},
                                  options.padding,
                                  {1, options.dilation},
                                  options.groups,
                                  {0, 0, options.before, options.after}};
  return squeeze(conv2d(expand_dims(x, 1), expand_dims(filters, 0), along_rows), 1);
}

}  // namespace xtape
