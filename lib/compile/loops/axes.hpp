// Arithmetic on shapes, some of whose axes are loops while the rest are unrolled.
#pragma once

#include <optional>
#include <vector>

#include "core/check.hpp"
#include "core/region.hpp"

namespace xtape::detail::loops {

constexpr AxisSet only(std::size_t axis) { return AxisSet{1} << axis; }
constexpr bool has(AxisSet axes, std::size_t axis) { return (axes & only(axis)) != 0; }

inline std::int64_t size_of(const Shape& shape) { return product(shape, 0, shape.size()); }

constexpr std::int64_t element_bytes(DType type) {
  return static_cast<std::int64_t>(dtype_size(type));
}

/// The axes that are longer than `length`.
AxisSet axes_over(const Shape& shape, std::int64_t length);

/// Those entries of a list that belong to the axes.
Shape picked(const Shape& list, AxisSet axes);

/// How many positions the axes that are no loops have.
inline std::int64_t cell_count(const Shape& shape, AxisSet loops) {
  return size_of(picked(shape, ~loops));
}

/// The region's offset at each of those positions, in row-major order.
std::vector<std::int64_t> cell_offsets(const Region& region, AxisSet loops);

/// An array of shape `from`, broadcast to `to`.
Region broadcast(const Shape& from, const Shape& to);

/// The same elements with two axes swapped.
Region swapped(Region region, std::size_t first, std::size_t second);

/// A region as a slice of its array. Each list has an entry for each axis of the array.
struct Slicing {
  Shape first, step, length;
  Shape axis;  // of the region that moves along it, or -1
};

/// Nothing if an axis of the region moves along several of the array, or several along one.
std::optional<Slicing> slicing_of(const Region& region, const Shape& array);

}  // namespace xtape::detail::loops
