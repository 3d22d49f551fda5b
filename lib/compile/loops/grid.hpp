// A tensor while it is lowered.
#pragma once

#include "compile/loops/dataflow.hpp"

namespace xtape::detail::loops {

/// Some axes are loops, and the rest are unrolled: each position along those is a cell, which holds
/// a term over the loops. With no loops the cells are the elements, and slices and stacks vanish.
/// With none unrolled there is one cell. A grid has cells, or a place in memory, or both.
struct Grid {
  Shape shape;
  DType dtype = float32;
  AxisSet loops = 0;  // none of length 1
  std::vector<Term> cells = {};
  std::optional<Place> place = {};
  /// Whether it comes from a guarded op, which leaves the signs of its zeros open.
  bool is_derivative = false;

  /// The axes that it has unrolled, but for those of length 1.
  AxisSet unrolled() const { return cells.empty() ? 0 : axes_over(shape, 1) & ~loops; }
};

/// How its cells are numbered, as a region with stride 0 along its loops.
Region cell_numbers(const Shape& shape, AxisSet loops);

/// The most cells that an elementwise op computes, and that it has if the rest are constants.
inline constexpr std::int64_t most_dense_cells = 400, most_sparse_cells = 1 << 16;

/// Whether a loop over so few elements would cost more than straight code.
bool is_small(const Shape& shape);

/// All the axes that can be loops, or none if the shape is small.
inline AxisSet usual_loops(const Shape& shape) { return is_small(shape) ? 0 : axes_over(shape, 1); }

/// The grid that is one term, with no loops, everywhere.
Grid uniform_grid(const Dataflow& flow, const Shape& shape, Term term);

Grid constant_grid(Dataflow& flow, const Tensor& constant);

/// The whole of a buffer.
Grid buffer_grid(const Dataflow& flow, BufferId buffer);

bool is_uniform(const Dataflow& flow, const Grid& x);

/// Whether it has several cells, and most are known to be 0.
bool is_sparse(const Dataflow& flow, const Grid& x);

/// The axes of a region of `x` along which it goes from one cell to another.
AxisSet unrolled_in(const Grid& x, const Region& region);

/// The cells that a region of `x` has with those loops. It counts in the row-major order of `x`.
std::vector<Term> cells_of(Dataflow& flow, Grid& x, const Region& region, AxisSet loops);

/// The region as a grid, with the loops that suit it. Nothing if that takes a copy of memory.
std::optional<Grid> view_of(Dataflow& flow, Grid& x, const Region& region);

/// Where it lies, in any layout. It is stored if it has to be.
const Place& place_of(Dataflow& flow, Grid& x);

/// A buffer that holds it in row-major order. A `new_one` holds nothing else that is known.
BufferId packed_buffer(Dataflow& flow, Grid& x, bool new_one = false);

}  // namespace xtape::detail::loops
