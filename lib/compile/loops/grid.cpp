#include "compile/loops/grid.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/array/movement.hpp"

namespace xtape::detail::loops {
namespace {

/// A region of a grid, as the cells that it meets and the points that it meets in each.
struct Parting {
  Region cells, points;
};

std::optional<Parting> parted(const Grid& x, const Region& region) {
  // Neighbouring axes of one kind count as one, so that a reshape among them is a view.
  Shape lengths;
  AxisSet loops = 0;
  for (std::size_t axis = 0; axis < x.shape.size(); ++axis) {
    if (x.shape[axis] == 1) continue;
    if (lengths.empty() || has(loops, lengths.size() - 1) != has(x.loops, axis)) {
      if (has(x.loops, axis)) loops |= only(lengths.size());
      lengths.push_back(1);
    }
    lengths[lengths.size() - 1] *= x.shape[axis];
  }
  Parting parting{region, region};
  if (!see_through(cell_numbers(lengths, loops), parting.cells) ||
      !see_through(cell_numbers(lengths, ~loops), parting.points)) {
    return {};
  }
  return parting;
}

AxisSet moving_axes(const Region& region) {
  AxisSet axes = 0;
  for (std::size_t axis = 0; axis < region.shape.size(); ++axis) {
    if (region.shape[axis] > 1 && region.strides[axis] != 0) axes |= only(axis);
  }
  return axes;
}

// Calls `f` with each cell's part of the region.
template <class F>
std::vector<Term> for_each_cell(const Region& region, AxisSet loops, const F& f) {
  const std::vector<std::int64_t> offsets = cell_offsets(region, loops);
  Region part{picked(region.shape, loops), picked(region.strides, loops), 0};
  std::vector<Term> cells(offsets.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    part.offset = offsets[i];
    cells[i] = f(i, part);
  }
  return cells;
}

// The first position of each axis along which the elements only repeat, as they do under `vmap`.
Tensor core_of(Tensor x) {
  Region core = region_of(x);
  for (std::size_t axis = 0; axis < core.shape.size(); ++axis) {
    if (core.strides[axis] == 0) core.shape[axis] = 1;
  }
  x = view(x, core);
  if (x.size() <= most_sparse_cells) x = packed(x);
  for (std::size_t axis = 0; axis < core.shape.size() && x.is_contiguous(); ++axis) {
    const std::int64_t length = x.dim(static_cast<int>(axis));
    const std::int64_t inner = product(x.shape(), axis + 1, core.shape.size());
    bool repeats = length > 1;
    for (std::int64_t at = 0; repeats && at < x.size(); at += length * inner) {
      repeats = std::memcmp(address(x, at), address(x, at + inner),
                            (length - 1) * inner * element_size(x)) == 0;
    }
    if (repeats) x = packed(view(x, strip(region_of(x), axis, 0, 1)));
  }
  return x;
}

bool is_mostly_zeros(const Tensor& x) {
  if (x.size() > most_sparse_cells || !contains(wide_floats, x.dtype())) return false;
  const Tensor elements = converted(x, float64);
  const auto* first = data_of<double>(elements);
  return 3 * std::count(first, first + x.size(), 0.0) >= 2 * x.size();
}

// The strides of one cell's loops, as those of its grid.
Region spread_over(const Grid& x, const scalar::Index& index) {
  Region region{x.shape, {}, index.offset};
  for (std::size_t axis = 0, loop = 0; axis < x.shape.size(); ++axis) {
    region.strides.push_back(has(x.loops, axis) ? index.strides[loop++] : 0);
  }
  return region;
}

}  // namespace

Region cell_numbers(const Shape& shape, AxisSet loops) {
  Region numbers{shape, shape, 0};
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    numbers.strides[axis] = has(loops, axis) ? 0 : std::exchange(stride, stride * shape[axis]);
  }
  return numbers;
}

bool is_small(const Shape& shape) {
  const std::int64_t size = size_of(shape);
  return size < 16 || (size <= 64 && axes_over(shape, 8) == 0);
}

Grid uniform_grid(const Dataflow& flow, const Shape& shape, Term term) {
  return {shape, flow.terms().type_of(term), axes_over(shape, 1), {term}};
}

Grid buffer_grid(const Dataflow& flow, BufferId buffer) {
  const Buffer& all = flow.buffers[buffer];
  return {all.shape, all.dtype, 0, {}, Place{buffer, whole(all.shape)}};
}

Grid constant_grid(Dataflow& flow, const Tensor& constant) {
  Grid grid = buffer_grid(flow, flow.add_buffer({constant.dtype(), constant.shape(), constant}));
  grid.place->region = region_of(constant);
  if (!scalar::is_supported(grid.dtype) || constant.size() == 0) return grid;
  const bool is_tiny = is_small(grid.shape);
  const Tensor core = constant.size() > 1 ? core_of(constant) : constant;
  if (core.size() > 1 && !is_tiny && !is_mostly_zeros(core)) return grid;
  const Tensor& elements = is_tiny && core.size() > 1 ? constant : core;
  grid.loops = axes_over(grid.shape, 1) & ~axes_over(elements.shape(), 1);
  for (const std::int64_t offset : cell_offsets(region_of(elements), 0)) {
    grid.cells.push_back(flow.constant_at(grid.dtype, address(elements, offset)));
  }
  return grid;
}

bool is_uniform(const Dataflow& flow, const Grid& x) {
  if (x.cells.empty()) return moving_axes(x.place->region) == 0;
  return x.cells.size() == 1 && flow.domain_of(x.cells[0]) == no_loops;
}

bool is_sparse(const Dataflow& flow, const Grid& x) {
  const auto zeros =
      std::count_if(x.cells.begin(), x.cells.end(), [&](Term cell) { return flow.is_zero(cell); });
  return x.cells.size() > 1 && 2 * static_cast<std::size_t>(zeros) >= x.cells.size();
}

AxisSet unrolled_in(const Grid& x, const Region& region) {
  if (x.cells.size() <= 1) return 0;
  if (x.loops == 0) return moving_axes(region);
  const std::optional<Parting> parting = parted(x, region);
  return parting ? moving_axes(parting->cells) : 0;
}

std::vector<Term> cells_of(Dataflow& flow, Grid& x, const Region& region, AxisSet loops) {
  if (!x.cells.empty() && is_uniform(flow, x)) {
    return std::vector<Term>(cell_count(region.shape, loops), x.cells[0]);
  }
  if (!x.cells.empty() && x.loops == 0 && (moving_axes(region) & loops) == 0) {
    std::vector<Term> cells;
    const std::vector<std::int64_t> offsets = cell_offsets(region, loops);
    cells.reserve(offsets.size());
    for (const std::int64_t offset : offsets) cells.push_back(x.cells[offset]);
    return cells;
  }
  const std::optional<Parting> parting = x.cells.empty() ? std::nullopt : parted(x, region);
  if (parting && (moving_axes(parting->cells) & loops) == 0) {
    const std::vector<std::int64_t> met = cell_offsets(parting->cells, loops);
    return for_each_cell(parting->points, loops, [&](std::size_t i, const Region& points) {
      return flow.reindexed(x.cells[met[i]], points);
    });
  }
  Place place{place_of(flow, x).buffer, region};
  if (!see_through(x.place->region, place.region)) place.buffer = packed_buffer(flow, x);
  return for_each_cell(place.region, loops, [&](std::size_t /*i*/, const Region& points) {
    return flow.read(place.buffer, points);
  });
}

std::optional<Grid> view_of(Dataflow& flow, Grid& x, const Region& region) {
  Grid view{region.shape, x.dtype, usual_loops(region.shape), {}, {}, x.is_derivative};
  if (!x.cells.empty()) {
    const std::optional<Parting> parting = view.loops == 0 ? std::nullopt : parted(x, region);
    if (parting) view.loops &= ~moving_axes(parting->cells);
    if (parting || view.loops == 0) {
      view.cells = cells_of(flow, x, region, view.loops);
      return view;
    }
  }
  view.loops = 0;
  view.place = Place{place_of(flow, x).buffer, region};
  if (!see_through(x.place->region, view.place->region)) return {};
  return view;
}

const Place& place_of(Dataflow& flow, Grid& x) {
  if (x.place) return *x.place;
  const Term first = x.cells[0];
  if (x.cells.size() == 1 && flow.is_read(first) && flow.patches_of(first).size() == 1) {
    const Patch& patch = flow.patches_of(first)[0];
    x.place = Place{patch.buffer, spread_over(x, patch.index)};
  } else if (x.loops != 0 && is_uniform(flow, x)) {
    x.place = Place{flow.home_of(first), spread_over(x, {})};
  } else {
    x.place = Place{packed_buffer(flow, x), whole(x.shape)};
  }
  return *x.place;
}

BufferId packed_buffer(Dataflow& flow, Grid& x, bool new_one) {
  const AxisSet loops = x.cells.empty() ? usual_loops(x.shape) : x.loops;
  const Region all = whole(x.shape);
  const std::vector<Term> cells = x.cells.empty() ? cells_of(flow, x, all, loops) : x.cells;
  const bool is_one_term =
      cells.size() == 1 && flow.extents_of(flow.domain_of(cells[0])) == picked(x.shape, loops);
  if (is_one_term && !new_one) return flow.home_of(cells[0], &x.shape);

  // One sweep writes zeros faster than a store for each.
  const auto is_blank = [&](Term cell) {
    return flow.is_constant(cell) && flow.terms()[cell].immediate == 0;
  };
  const auto blanks = static_cast<std::size_t>(std::count_if(cells.begin(), cells.end(), is_blank));
  const bool has_background = loops == 0 && blanks > 32 && 4 * blanks > cells.size();
  const BufferId buffer = flow.add_buffer(
      {x.dtype, x.shape, {}, no_term, has_background ? flow.constant(x.dtype, 0) : no_term});
  for_each_cell(all, loops, [&](std::size_t i, const Region& points) {
    // A buffer is made for its first store, so it keeps one.
    if (i == 0 || !has_background || !is_blank(cells[i])) flow.store(buffer, points, cells[i]);
    return cells[i];
  });
  return buffer;
}

}  // namespace xtape::detail::loops
