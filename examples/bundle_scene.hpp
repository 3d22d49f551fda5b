// Cameras that look at a cloud of points, and where they see them.
#pragma once

#include <xtape/xtape.hpp>

namespace bundle {

using namespace xtape;

/// The unknowns are the cameras and then the points. A camera is a rotation vector, a translation,
/// a focal length and two coefficients of distortion.
struct Scene {
  std::int64_t cameras, points;
  Tensor camera_of, point_of;  // for each observation
  Tensor seen = {}, start = {};

  /// The two pixel coordinates of each observation.
  Tensor project(const Tensor& x) const {
    const Tensors parts = split_sizes(x, {9 * cameras, 3 * points});
    const auto columns = [](const Tensor& table, std::int64_t width, const Tensor& rows) {
      return unstack(gather(transpose(reshape(table, {-1, width})), rows, 1));
    };
    const Tensors c = columns(parts[0], 9, camera_of), p = columns(parts[1], 3, point_of);
    // Rodrigues' formula.
    const Tensor squared = square(c[0]) + square(c[1]) + square(c[2]), angle = sqrt(squared);
    const Tensor cosine = cos(angle), across = sin(angle) / angle;
    const Tensor along = (c[0] * p[0] + c[1] * p[1] + c[2] * p[2]) * (1 - cosine) / squared;
    const auto moved = [&](int i, int j, int k) {
      return p[i] * cosine + (c[j] * p[k] - c[k] * p[j]) * across + c[i] * along + c[3 + i];
    };
    const Tensor depth = -moved(2, 0, 1), u = moved(0, 1, 2) / depth, v = moved(1, 2, 0) / depth;
    const Tensor radius = square(u) + square(v);
    const Tensor scale = c[6] * (1 + radius * (c[7] + radius * c[8]));
    return stack({scale * u, scale * v});
  }
};

/// Each point is seen by `views` cameras, with half a pixel of noise.
inline Scene make_scene(std::int64_t cameras, std::int64_t points, std::int64_t views) {
  const Tensor chosen = argsort(random::uniform({points, cameras}))(all, Slice{0, views});
  Scene scene{cameras, points, reshape(chosen, {-1}), floordiv(range(points * views), views)};
  const auto noise = [](const Shape& shape) { return random::normal(shape, float64); };
  const auto joined = [](const Tensor& a, const Tensor& b) {
    return concat({reshape(a, {-1}), reshape(b, {-1})}, 0);
  };
  const Tensor usual = constant({0.0, 0.0, 0.0, 0.0, 0.0, -10.0, 800.0, 0.0, 0.0});
  const Tensor spread = constant({0.4, 0.4, 0.4, 1.0, 1.0, 1.0, 50.0, 0.02, 0.002});
  const Tensor truth = joined(usual + spread * noise({cameras, 9}), noise({points, 3}));
  scene.seen = scene.project(truth) + 0.5 * noise({2, points * views});
  scene.start = truth + joined(0.03 * spread * noise({cameras, 9}), 0.05 * noise({points, 3}));
  return scene;
}

}  // namespace bundle
