#include "compile/loops/axes.hpp"

#include <utility>

namespace xtape::detail::loops {
namespace {

Shape repeated(std::int64_t number, std::size_t count) {
  Shape list;
  while (list.size() < count) list.push_back(number);
  return list;
}

}  // namespace

AxisSet axes_over(const Shape& shape, std::int64_t length) {
  AxisSet axes = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > length) axes |= only(axis);
  }
  return axes;
}

Shape picked(const Shape& list, AxisSet axes) {
  Shape entries;
  for (std::size_t axis = 0; axis < list.size(); ++axis) {
    if (has(axes, axis)) entries.push_back(list[axis]);
  }
  return entries;
}

std::vector<std::int64_t> cell_offsets(const Region& region, AxisSet loops) {
  std::vector<std::int64_t> offsets(cell_count(region.shape, loops), region.offset);
  std::int64_t done = 1;
  for (std::size_t axis = region.shape.size(); axis-- > 0;) {
    if (has(loops, axis)) continue;
    const std::int64_t end = done * region.shape[axis];
    for (std::int64_t i = done; i < end; ++i) offsets[i] = offsets[i - done] + region.strides[axis];
    done = end;
  }
  return offsets;
}

Region broadcast(const Shape& from, const Shape& to) {
  Region region{to, repeated(0, to.size()), 0};
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= from.size(); ++back) {
    const std::int64_t length = from[from.size() - back];
    if (length > 1) region.strides[to.size() - back] = stride;
    stride *= length;
  }
  return region;
}

Region swapped(Region region, std::size_t first, std::size_t second) {
  std::swap(region.shape[first], region.shape[second]);
  std::swap(region.strides[first], region.strides[second]);
  return region;
}

std::optional<Slicing> slicing_of(const Region& region, const Shape& array) {
  const std::size_t rank = array.size();
  Slicing slicing{coordinates_of(region.offset, array), repeated(1, rank), repeated(1, rank),
                  repeated(-1, rank)};
  for (std::size_t along = 0; along < region.shape.size(); ++along) {
    if (region.shape[along] == 1) continue;
    const Shape next = coordinates_of(region.offset + region.strides[along], array);
    int moved = 0;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::int64_t step = next[axis] - slicing.first[axis];
      if (step == 0) continue;
      const std::int64_t last = slicing.first[axis] + step * (region.shape[along] - 1);
      if (++moved > 1 || slicing.axis[axis] >= 0 || last < 0 || last >= array[axis]) return {};
      slicing.step[axis] = step;
      slicing.length[axis] = region.shape[along];
      slicing.axis[axis] = static_cast<std::int64_t>(along);
    }
  }
  return slicing;
}

}  // namespace xtape::detail::loops
