#include "compile/x86/lanes.hpp"

#include <algorithm>

namespace xtape::detail::scalar::x86 {
namespace {

using std::int64_t;

/// One wide instruction slows some processors' clocks for a while, so short work does without.
constexpr double least_wide_work = 2048;

/// A load that straddles two recent stores waits about as long as so many instructions take.
constexpr int64_t stall = 80;

/// A processor overlaps the turns of a loop by itself while their chains are shorter than this.
constexpr int least_long_chain = 12;

double iterations_of(const Plan& plan) {
  double iterations = 1;
  for (const int64_t extent : plan.extents) iterations *= static_cast<double>(extent);
  return iterations;
}

// How many vectors side by side would keep the processor busy.
int wanted_ways(const Routine& routine, const Plan& plan) {
  std::vector<int> depths(routine.code.size());
  int count = 0, depth = 0, totals = 0;
  for (Value position = routine.loop_start; position < routine.code.size(); ++position) {
    const Instruction& instruction = routine.code[position];
    if (is_resident(instruction)) continue;
    for (const Value operand : instruction.operands) {
      if (operand != no_value) depths[position] = std::max(depths[position], depths[operand] + 1);
    }
    ++count;
    depth = std::max(depth, depths[position]);
    const bool accumulates = instruction.opcode == Opcode::accumulate;
    if (accumulates && !plan.moves_along(instruction.target, column_loop)) ++totals;
  }
  // A running total is a chain from turn to turn, but each way's costs a reduction a row.
  if (totals > 0 && count < 8) return plan.tile_columns >= 32 * routine.layout.lanes ? 4 : 1;
  if (depth < least_long_chain || count > 5 * depth) return 1;
  return 2 * count > 5 * depth ? 2 : 4;
}

}  // namespace

Layout layout_of(const Plan& plan, const Segment& segment, bool has_avx512) {
  Layout layout{1, 4, !plan.is_straight()};
  bool rereads_stores = false;
  std::size_t accumulations = 0;
  for (std::size_t i = segment.first; i < segment.first + segment.count; ++i) {
    const Instruction& instruction = plan.body[i];
    if (instruction.opcode == Opcode::accumulate) {
      ++accumulations;
      rereads_stores = rereads_stores || plan.moves_along(instruction.target, column_loop);
    } else if (dtype_size(instruction.type) == 8) {
      layout.mask_bytes = 8;
    }
  }
  if (!plan.uses_lanes) return layout;

  const int64_t columns = plan.extents[column_loop];
  const auto row_cost = [&](int lanes) {
    const bool overlaps = columns % lanes != 0;
    const auto turn = static_cast<int64_t>(segment.count + 2 + (overlaps ? 4 * accumulations : 0));
    return rounded_up(columns, lanes) / lanes * turn + (overlaps && rereads_stores ? stall : 0);
  };
  const bool is_long =
      iterations_of(plan) * static_cast<double>(plan.body.size()) >= least_wide_work;
  const int most = (has_avx512 && is_long ? 64 : 32) / layout.mask_bytes;
  for (int lanes = 4; lanes <= most && lanes <= columns; lanes *= 2) {
    if (row_cost(lanes) < row_cost(layout.lanes)) layout.lanes = lanes;
  }
  return layout;
}

void interleave(Routine& routine, const Plan& plan) {
  Layout& layout = routine.layout;
  if (layout.lanes == 1 || iterations_of(plan) < 256) return;
  const int64_t columns = plan.extents[column_loop];
  layout.ways = wanted_ways(routine, plan);
  while (layout.ways > 1 &&
         (layout.step() > plan.granule || 2 * rounded_up(columns, layout.step()) > 3 * columns)) {
    layout.ways /= 2;
  }
  if (layout.ways == 1) return;

  const Value start = routine.loop_start;
  const std::vector<Instruction> turn(routine.code.begin() + start, routine.code.end());
  routine.code.resize(start);
  for (const Instruction& original : turn) {
    for (int way = 0; way < layout.ways; ++way) {
      Instruction& copy = routine.code.emplace_back(original);
      for (Value& operand : copy.operands) {
        if (operand == no_value || operand < start) continue;
        operand = start + (operand - start) * layout.ways + way;
      }
      if (!has_stream(copy.opcode)) continue;
      copy.immediate += plan.walks[copy.target].strides[column_loop] * layout.lanes * way;
    }
  }
}

}  // namespace xtape::detail::scalar::x86
