// How a kernel runs, whether it is interpreted or machine code.
//
// One loop is cut into parts, which threads share out. A part runs a tile of rows and columns, the
// two innermost loops, at a time. A tile goes through a list of steps, which pass values on in
// temporaries that stay in the first cache. Calls, gathers and strided access are steps of their
// own, so what is left for the back ends is segments of arithmetic on contiguous memory.
#pragma once

#include <variant>
#include <vector>

#include "compile/scalar/kernel.hpp"

namespace xtape::detail::scalar {

inline constexpr std::size_t row_loop = most_loops - 2, column_loop = most_loops - 1;

/// The lanes of the widest vector.
inline constexpr std::int64_t most_lanes = 16;

constexpr std::int64_t rounded_up(std::int64_t count, std::int64_t unit) {
  return (count + unit - 1) / unit * unit;
}

constexpr std::int64_t size_of(DType type) { return static_cast<std::int64_t>(dtype_size(type)); }

/// A Stream over the plan's loops, in bytes.
struct Walk {
  enum class Space : std::uint8_t { buffer, temporaries, partials };

  Space space;
  std::uint32_t buffer;
  Strides strides;  // among the temporaries they count from the tile's corner
  std::int64_t part_stride = 0;
};

/// Where an accumulation goes that cannot go straight to its target: because parts would share an
/// element, a float32 sum is long enough to need float64, or the target is strided.
struct Partial {
  Instruction accumulation;  // as it was, in bytes
  DType type;
  std::int64_t offset, count;  // of a dense array over the loops that are not reduced
  std::int64_t part_stride;    // 0 if all parts share one array
};

/// Instructions whose operands count from the first of them, whose targets are walks, and whose
/// offsets are bytes. None is a call or a gather. Along columns an accumulation is contiguous, or
/// has stride 0 and then may be float64 and take float32. If the plan `uses_lanes`, a store is
/// contiguous, and a load is that or has stride 0.
struct Segment {
  std::size_t first, count;
  std::size_t entry = 0;  // of its machine code
};

/// Arrays of `Plan::tile_size` elements, one after another from an offset in the frame.
struct Temporaries {
  std::int64_t offset = 0, element_bytes = 0;
};

/// Independent calls of one function.
struct Calls {
  kernels::MapKernel kernel;
  std::int64_t count;
  Temporaries results, arguments[3];
};

/// Moves `count` neighbouring elements of each iteration between a strided walk and temporaries.
struct Transfer {
  bool is_store;
  std::uint32_t walk;
  std::int64_t offset, count;
  Temporaries values;
};

struct Gather {
  std::uint32_t walk;
  std::int64_t offset, stride;
  Temporaries results, positions;
};

using Step = std::variant<Segment, Calls, Transfer, Gather>;

/// The rows and columns that a segment runs over.
struct Tile {
  /// For each walk, its address at the corner. Straight code takes the table of buffers instead.
  void* const* pointers;
  /// The temporaries end here, and the segment's own working space begins.
  std::byte* frame;
  std::int64_t rows, columns;
};

struct Plan {
  Strides extents;  // with loops of one iteration in front
  std::size_t split_loop = 0;
  std::int64_t parts = 1;
  double part_nanoseconds = 0;
  std::int64_t tile_rows = 1, tile_columns = 1, tile_size = 1;
  /// Rows are cut at multiples of this, and no piece is shorter. A whole row's is its length.
  std::int64_t granule = 1;
  bool uses_lanes = false;
  bool is_one_tile = false;  // with no partials, so that a run has nothing to count or combine

  std::vector<Walk> walks;
  std::vector<Partial> partials;
  std::vector<Instruction> body;
  std::vector<Step> steps;
  std::int64_t partial_bytes = 0, temporary_bytes = 0;

  bool is_straight() const { return extents[column_loop] == 1; }
  bool moves_along(std::uint32_t walk, std::size_t loop) const {
    return walks[walk].strides[loop] != 0;
  }
};

/// Sets the plan's loops, lanes, parts, walks and partials, and rewrites the kernel's body to use
/// them.
void plan_loops(Plan& plan, Kernel& kernel);

/// Sets the plan's tile, for temporaries of so many bytes an iteration. `chores` counts its
/// stages and accumulations.
void plan_tile(Plan& plan, std::int64_t bytes_each, std::int64_t chores);

/// Sets the rest, from the kernel that `plan_loops` left.
void plan_steps(Plan& plan, Kernel kernel);

}  // namespace xtape::detail::scalar
