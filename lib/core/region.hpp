// Strided parts of arrays.
#pragma once

#include <cstdint>

#include "core/storage.hpp"

namespace xtape::detail {

/// A strided part of some array, in elements.
struct Region {
  Shape shape;
  Strides strides;
  std::int64_t offset = 0;
};

/// The index along each axis of an element, from its position in row-major order.
Shape coordinates_of(std::int64_t position, const Shape& shape);

/// The whole of a contiguous array.
inline Region whole(const Shape& shape) { return {shape, row_major_strides(shape), 0}; }

/// Where the elements of `x` lie.
inline Region region_of(const Tensor& x) { return {node(x).shape, strides_of(x), 0}; }

/// A view of a region of `x`.
inline Tensor view(const Tensor& x, const Region& region) {
  return view(x, region.shape, region.strides, region.offset);
}

/// The part of `region` from `start` to `start + length` along `axis`.
inline Region strip(Region region, std::size_t axis, std::int64_t start, std::int64_t length) {
  region.offset += start * region.strides[axis];
  region.shape[axis] = length;
  return region;
}

/// `region`, backwards along `axis`.
inline Region flipped(Region region, std::size_t axis) {
  if (region.shape[axis] > 1) {
    region.offset += (region.shape[axis] - 1) * region.strides[axis];
    region.strides[axis] = -region.strides[axis];
  }
  return region;
}

/// Whether its elements follow one another in row-major order.
inline bool is_one_run(const Region& region) {
  std::int64_t size = 1;
  for (std::size_t axis = region.shape.size(); axis-- > 0;) {
    if (region.shape[axis] != 1 && region.strides[axis] != size) return false;
    size *= region.shape[axis];
  }
  return true;
}

/// Makes `part`, which is not empty and counts in the row-major order of `outer`, a region of the
/// array that `outer` lies in. False, with nothing changed, if no strides describe it there.
bool see_through(const Region& outer, Region& part);

}  // namespace xtape::detail
