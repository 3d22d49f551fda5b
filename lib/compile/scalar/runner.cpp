// Scratch holds the partials, which threads share, and then a workspace, of which each has its own:
// the walks' pointers, the temporaries, and the segments' frame.
#include "compile/scalar/runner.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "compile/scalar/eager.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "kernels/copy.hpp"

namespace xtape::detail::scalar {
namespace {

using std::int64_t;

int64_t pointer_bytes(const Plan& plan) {
  return plan.is_straight() ? 0 : rounded_up(static_cast<int64_t>(plan.walks.size()) * 8, 64);
}

/// Moves to the next position in a box, along the loops before `loops`. False if there is none.
bool advance(Strides& at, const Strides& begin, const Strides& end, std::size_t loops) {
  while (loops-- > 0) {
    if (++at[loops] < end[loops]) return true;
    at[loops] = begin[loops];
  }
  return false;
}

int64_t offset_at(const Strides& at, const Strides& strides) {
  int64_t offset = 0;
#pragma GCC unroll 6
  for (std::size_t loop = 0; loop < most_loops; ++loop) offset += at[loop] * strides[loop];
  return offset;
}

/// The steps, on one tile.
class TileRun {
 public:
  TileRun(const Runner& runner, const Tile& tile, bool is_top)
      : runner_(runner), plan_(runner.plan), tile_(tile), is_top_(is_top) {}

  __attribute__((always_inline)) int run() const {
    for (const Step& step : plan_.steps) {
      if (const auto* segment = std::get_if<Segment>(&step)) {
        if (const int code = compute(*segment)) return code;
      } else if (const auto* calls = std::get_if<Calls>(&step)) {
        call(*calls);
      } else if (const auto* strided = std::get_if<Transfer>(&step)) {
        transfer(*strided);
      } else {
        gather(std::get<Gather>(step));
      }
    }
    return 0;
  }

 private:
  int compute(const Segment& segment) const {
    if (runner_.interpreter) return runner_.interpreter->run(plan_, segment, tile_);
    const auto code =
        reinterpret_cast<SegmentCode>(const_cast<std::byte*>(runner_.code + segment.entry));
    return code(tile_.pointers, tile_.frame, tile_.rows, tile_.columns);
  }

  std::byte* address(const Temporaries& temporaries, int64_t element = 0) const {
    return tile_.frame + temporaries.offset + element * temporaries.element_bytes;
  }

  std::byte* corner(std::uint32_t walk) const {
    return static_cast<std::byte*>(
        tile_.pointers[plan_.is_straight() ? plan_.walks[walk].buffer : walk]);
  }

  __attribute__((always_inline)) void call(const Calls& calls) const {
    const auto call_from = [&](int64_t first, int64_t count) {
      const auto& [a, b, c] = calls.arguments;
      const void* const inputs[] = {address(a, first), address(b, first), address(c, first)};
      calls.kernel(address(calls.results, first), count, inputs, 0);
    };
    const int64_t size = tile_.rows * tile_.columns;
    if (size == plan_.tile_size) return call_from(0, calls.count * size);
    for (int64_t i = 0; i < calls.count; ++i) call_from(i * plan_.tile_size, size);
  }

  void transfer(const Transfer& transfer) const {
    const int64_t size = transfer.values.element_bytes;
    const Strides& strides = plan_.walks[transfer.walk].strides;
    const int64_t down = strides[row_loop] / size, across = strides[column_loop] / size;
    const bool is_kept = down == 0 && !transfer.is_store;
    if (is_kept && !is_top_) return;
    const int64_t rows = is_kept ? 1 : tile_.rows, columns = tile_.columns;

    // The kernel transposes in registers where it reads down columns and writes along rows.
    const auto plane = kernels::copy_kernels().plane[__builtin_ctzll(size)];
    const auto move = [&](std::byte* far, int64_t far_step, std::byte* near, int64_t near_step,
                          int64_t lines) {
      if (!transfer.is_store)
        return plane(near, near_step, 1, far, far_step, across, lines, columns);
      if (lines == 1) return plane(far, 0, across, near, 0, 1, 1, columns);
      plane(far, across, far_step, near, 1, near_step, columns, lines);
    };
    std::byte* const far = corner(transfer.walk) + transfer.offset;
    if (transfer.count == 1) return move(far, down, address(transfer.values), columns, rows);
    for (int64_t row = 0; row < rows; ++row) {
      move(far + row * strides[row_loop], 1, address(transfer.values, row * columns),
           plan_.tile_size, transfer.count);
    }
  }

  template <std::size_t size>
  void gather_elements(const Gather& gather) const {
    const Strides& strides = plan_.walks[gather.walk].strides;
    const auto* position = reinterpret_cast<const int64_t*>(address(gather.positions));
    std::byte* to = address(gather.results);
    for (int64_t row = 0; row < tile_.rows; ++row) {
      const std::byte* from = corner(gather.walk) + gather.offset + row * strides[row_loop];
      for (int64_t column = 0; column < tile_.columns; ++column, to += size) {
        std::memcpy(to, from + column * strides[column_loop] + *position++ * gather.stride, size);
      }
    }
  }

  void gather(const Gather& gather) const {
    switch (gather.results.element_bytes) {
      case 8:
        return gather_elements<8>(gather);
      case 4:
        return gather_elements<4>(gather);
      default:
        return gather_elements<1>(gather);
    }
  }

  const Runner& runner_;
  const Plan& plan_;
  Tile tile_;
  bool is_top_;  // whether it is the first of its part with these columns
};

/// A kernel with loops, at one call.
class LoopRun {
 public:
  LoopRun(const Runner& runner, void* const* buffers, std::byte* scratch)
      : runner_(runner), plan_(runner.plan), buffers_(buffers), partials_(scratch) {}

  int run() const {
    for (const Partial& partial : plan_.partials) {
      partial.type == float32 ? start<float>(partial) : start<double>(partial);
    }
    std::atomic<int> failure{0};
    parallel_for(plan_.parts, plan_.part_nanoseconds, [&](int64_t begin, int64_t end) {
      std::optional<Scratch<std::byte>> own;
      if (begin > 0) own.emplace(runner_.scratch_bytes() - plan_.partial_bytes);
      std::byte* const workspace = own ? own->data() : partials_ + plan_.partial_bytes;
      for (int64_t part = begin; part < end; ++part) {
        if (const int code = run_part(part, workspace)) return failure.store(code);
      }
    });
    if (failure != 0) return failure;
    for (const Partial& partial : plan_.partials) {
      if (partial.type == float32) {
        deliver<float, float>(partial);
      } else {
        partial.accumulation.type == float32 ? deliver<float, double>(partial)
                                             : deliver<double, double>(partial);
      }
    }
    return 0;
  }

 private:
  int64_t edge(int64_t part) const {
    const int64_t extent = plan_.extents[plan_.split_loop];
    const int64_t unit = plan_.split_loop == column_loop ? plan_.granule : 1;
    return part == plan_.parts ? extent : part == 0 ? 0 : extent / unit * part / plan_.parts * unit;
  }

  void point(void** pointers, std::byte* frame, int64_t part, const Strides& at) const {
    for (const Walk& walk : plan_.walks) {
      std::byte* const start = walk.space == Walk::Space::buffer
                                   ? static_cast<std::byte*>(buffers_[walk.buffer])
                                   : partials_ + part * walk.part_stride;
      *pointers++ =
          walk.space == Walk::Space::temporaries ? frame : start + offset_at(at, walk.strides);
    }
  }

  int run_part(int64_t part, std::byte* workspace) const {
    auto** const pointers = reinterpret_cast<void**>(workspace);
    Tile tile{pointers, workspace + pointer_bytes(plan_) + plan_.temporary_bytes, 0, 0};
    Strides begin{}, end = plan_.extents;
    begin[plan_.split_loop] = edge(part);
    end[plan_.split_loop] = edge(part + 1);
    Strides at = begin;
    int64_t &row = at[row_loop], &column = at[column_loop];
    do {
      for (column = begin[column_loop]; column < end[column_loop]; column += tile.columns) {
        const int64_t left = end[column_loop] - column;
        tile.columns = std::min(left, plan_.tile_columns);
        if (left > tile.columns && left < tile.columns + plan_.granule) {
          tile.columns -= plan_.granule;
        }
        for (row = begin[row_loop]; row < end[row_loop]; row += tile.rows) {
          tile.rows = std::min(end[row_loop] - row, plan_.tile_rows);
          point(pointers, tile.frame, part, at);
          if (const int code = TileRun(runner_, tile, row == begin[row_loop]).run()) return code;
        }
      }
    } while (advance(at, begin, end, row_loop));
    return 0;
  }

  int64_t copies_of(const Partial& partial) const {
    return partial.part_stride == 0 ? 1 : plan_.parts;
  }

  template <class T>
  T* array_of(const Partial& partial, int64_t copy) const {
    return reinterpret_cast<T*>(partials_ + partial.offset + copy * partial.part_stride);
  }

  template <class T>
  void start(const Partial& partial) const {
    const auto identity = static_cast<T>(identity_of(partial.accumulation.reduction));
    for (int64_t copy = 0; copy < copies_of(partial); ++copy) {
      std::fill_n(array_of<T>(partial, copy), partial.count, identity);
    }
  }

  template <class T>
  static T combined(Reduction reduction, T a, T b) {
    if (reduction == Reduction::sum) return a + b;
    if (reduction == Reduction::product) return a * b;
    return std::isnan(b) || (reduction == Reduction::max ? b > a : b < a) ? b : a;
  }

  /// Combines the parts' results in their order, and then with what the target holds.
  template <class Target, class T>
  void deliver(const Partial& partial) const {
    const Reduction reduction = partial.accumulation.reduction;
    T* totals = array_of<T>(partial, 0);
    const kernels::MapKernel kernel = eager_kernel(opcode_of(reduction), partial.type);
    for (int64_t copy = 1; copy < copies_of(partial); ++copy) {
      const void* const inputs[] = {totals, array_of<T>(partial, copy)};
      kernel(totals, partial.count, inputs, 0);
    }
    const Walk& walk = plan_.walks[partial.accumulation.target];
    auto* const start =
        static_cast<std::byte*>(buffers_[walk.buffer]) + partial.accumulation.immediate;
    Strides at{}, end;
    for (std::size_t loop = 0; loop < most_loops; ++loop) {
      end[loop] = walk.strides[loop] == 0 ? 1 : plan_.extents[loop];
    }
    do {
      std::byte* row = start + offset_at(at, walk.strides);
      for (int64_t column = 0; column < end[column_loop]; ++column) {
        auto& target = *reinterpret_cast<Target*>(row + column * walk.strides[column_loop]);
        target = static_cast<Target>(combined<T>(reduction, target, *totals++));
      }
    } while (advance(at, {}, end, column_loop));
  }

  const Runner& runner_;
  const Plan& plan_;
  void* const* buffers_;
  std::byte* partials_;
};

}  // namespace

int64_t Runner::scratch_bytes() const {
  return plan.partial_bytes + pointer_bytes(plan) + plan.temporary_bytes + frame_bytes;
}

int Runner::run(void* const* buffers, std::byte* scratch) const {
  if (plan.is_straight()) {
    return TileRun(*this, {buffers, scratch + plan.temporary_bytes, 1, 1}, true).run();
  }
  if (!plan.is_one_tile) return LoopRun(*this, buffers, scratch).run();
  std::byte* const frame = scratch + pointer_bytes(plan) + plan.temporary_bytes;
  auto** pointer = reinterpret_cast<void**>(scratch);
  for (const Walk& walk : plan.walks) {
    *pointer++ = walk.space == Walk::Space::buffer ? buffers[walk.buffer] : frame;
  }
  const Tile tile{reinterpret_cast<void**>(scratch), frame, plan.tile_rows, plan.tile_columns};
  return TileRun(*this, tile, true).run();
}

}  // namespace xtape::detail::scalar
