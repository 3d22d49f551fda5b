#include "core/region.hpp"

namespace xtape::detail {

Shape coordinates_of(std::int64_t position, const Shape& shape) {
  Shape coordinates = shape;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    coordinates[axis] = position % shape[axis];
  }
  return coordinates;
}

// One step along an axis of the part moves some way along each axis of `outer`. Every step moves
// the same way unless one carries, which would put a corner of the part out of bounds.
bool see_through(const Region& outer, Region& part) {
  if (is_one_run(outer)) {
    part.offset += outer.offset;
    return true;
  }
  const std::size_t rank = outer.shape.size();
  const Shape first = coordinates_of(part.offset, outer.shape);
  Shape lowest = first, highest = first;
  Strides strides = part.strides;
  for (std::size_t along = 0; along < strides.size(); ++along) {
    strides[along] = 0;
    if (part.shape[along] == 1) continue;
    const Shape next = coordinates_of(part.offset + part.strides[along], outer.shape);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::int64_t step = next[axis] - first[axis];
      (step < 0 ? lowest : highest)[axis] += step * (part.shape[along] - 1);
      if (lowest[axis] < 0 || highest[axis] >= outer.shape[axis]) return false;
      strides[along] += step * outer.strides[axis];
    }
  }
  part.strides = std::move(strides);
  part.offset = outer.offset;
  for (std::size_t axis = 0; axis < rank; ++axis) part.offset += first[axis] * outer.strides[axis];
  return true;
}

}  // namespace xtape::detail
