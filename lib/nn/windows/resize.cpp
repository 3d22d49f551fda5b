// Resizing works on one axis at a time, by gathering the old pixels that the new ones come from.
#include "xtape/nn/resize.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "dispatch/op.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"

namespace xtape {
namespace detail {
namespace {

using nn::PixelGrid;
using std::int64_t;

// How many old pixels lie between two new ones.
template <class T>
T spacing(int64_t from, int64_t to, PixelGrid grid) {
  const int ends = grid == PixelGrid::corners && to > 1 ? 1 : 0;
  return static_cast<T>(from - ends) / static_cast<T>(to - ends);
}

template <class Definition>
struct Resize : Op {
  static constexpr auto calculus = Calculus::composite;
  nn::Size2D size;
  PixelGrid grid;

  void fields(Fields& field) const {
    field.derived("size", Call::Integers{size.height, size.width});
    field.derived("align_corners", grid == PixelGrid::corners);
    field.derived("half_pixel_centers", grid == PixelGrid::centers);
  }
  void check_sizes(const Tensor& x) const {
    if (x.rank() != 4 || x.dim(1) == 0 || x.dim(2) == 0) {
      fail<ShapeError>(Definition::function, "expected images of shape ",
                       "[batch, height, width, channels] that have pixels, got ", x.shape());
    }
    if (size.height < 1 || size.width < 1) {
      fail<ValueError>(Definition::function, "the size must be positive, got ", size.height, " by ",
                       size.width);
    }
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 2);
    const Shape size = call.integers(1, "size");
    const auto fits = [](int64_t side) {
      return side > 0 && side <= std::numeric_limits<int>::max();
    };
    if (size.size() != 2 || !fits(size[0]) || !fits(size[1])) {
      fail<ValueError>(call.op(), "size must be a positive height and width, got ", size);
    }
    const bool corners = call.flag("align_corners"), centers = call.flag("half_pixel_centers");
    if (corners && centers) {
      fail<ValueError>(call.op(), "expected align_corners or half_pixel_centers, got both");
    }
    const PixelGrid grid = corners   ? PixelGrid::corners
                           : centers ? PixelGrid::centers
                                     : PixelGrid::origin;
    const nn::Size2D sides(static_cast<int>(size[0]), static_cast<int>(size[1]));
    return {run(Definition{{{}, sides, grid}}, call.input(0))};
  }
};

struct ResizeNearest : Resize<ResizeNearest> {
  static constexpr auto name = "ResizeNearestNeighbor";
  static constexpr auto function = "nn::resize_nearest";

  // In float, so that a place on the border of two pixels falls as in TensorFlow and PyTorch.
  Tensor along(int axis, int64_t length, const Tensor& x) const {
    const auto step = spacing<float>(x.dim(axis), length, grid);
    std::vector<int64_t> sources(length);
    for (int64_t i = 0; i < length; ++i) {
      const float place = (static_cast<float>(i) + (grid == PixelGrid::centers ? 0.5F : 0)) * step;
      const float pixel = grid == PixelGrid::corners ? std::round(place) : place;
      sources[i] = std::min(static_cast<int64_t>(pixel), x.dim(axis) - 1);
    }
    return gather(x, constant(sources), axis);
  }
  Tensor forward(const Tensor& x) const {
    check_sizes(x);
    return along(1, size.height, along(2, size.width, x));
  }
};

struct ResizeBilinear : Resize<ResizeBilinear> {
  static constexpr auto name = "ResizeBilinear";
  static constexpr auto function = "nn::resize_bilinear";
  static constexpr auto dtypes = floats;

  Tensor along(int axis, int64_t length, const Tensor& x) const {
    if (length == x.dim(axis)) return x;
    const auto step = spacing<double>(x.dim(axis), length, grid);
    const double half = grid == PixelGrid::centers ? 0.5 : 0;
    std::vector<int64_t> lows(length), highs(length);
    std::vector<double> shares(length);
    for (int64_t i = 0; i < length; ++i) {
      const double place = std::clamp((static_cast<double>(i) + half) * step - half, 0.0,
                                      static_cast<double>(x.dim(axis) - 1));
      lows[i] = static_cast<int64_t>(place);
      highs[i] = static_cast<int64_t>(std::ceil(place));
      shares[i] = place - std::floor(place);
    }
    const Tensor low = gather(x, constant(lows), axis);
    const Tensor share =
        constant(shares, x.dtype(), axis == 1 ? Shape{length, 1, 1} : Shape{length, 1});
    return (gather(x, constant(highs), axis) - low) * share + low;
  }
  Tensor forward(const Tensor& x) const {
    check_sizes(x);
    return in_dtype(along(1, size.height, along(2, size.width, widened(x))), x.dtype());
  }
};

}  // namespace

void list_resize_ops(OpList& ops) { ops.add<ResizeNearest, ResizeBilinear>(); }

}  // namespace detail

Tensor nn::resize_nearest(const Tensor& x, Size2D size, PixelGrid grid) {
  return detail::run(detail::ResizeNearest{{{}, size, grid}}, x);
}

Tensor nn::resize_bilinear(const Tensor& x, Size2D size, PixelGrid grid) {
  return detail::run(detail::ResizeBilinear{{{}, size, grid}}, x);
}

}  // namespace xtape
