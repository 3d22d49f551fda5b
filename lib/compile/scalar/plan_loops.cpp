// Merges a kernel's loops, and cuts them into parts and tiles. Nothing here may depend on the
// number of threads, since these cuts decide the order of a sum.
#include <algorithm>
#include <cstdlib>

#include "compile/scalar/eager.hpp"
#include "compile/scalar/plan.hpp"
#include "core/parallel.hpp"

namespace xtape::detail::scalar {
namespace {

constexpr std::int64_t most_parts = 64;
/// How many terms a float32 takes one after another; the eager sums are about as deep.
constexpr std::int64_t longest_float32_sum = 256;
constexpr std::int64_t most_tile_columns = 2048, largest_granule = 4 * most_lanes;
/// What a first cache holds.
constexpr std::int64_t tile_bytes = 32 << 10;

void merge_loops(Plan& plan, const Kernel& kernel) {
  plan.extents.fill(1);
  for (const Stream& stream : kernel.streams) {
    plan.walks.push_back({Walk::Space::buffer, stream.buffer, {}});
  }
  if (kernel.body.empty()) return;
  std::size_t filled = most_loops;
  for (std::size_t loop = kernel.extents.size(); loop-- > 0;) {
    if (kernel.extents[loop] == 1) continue;
    const auto stride = [&](std::size_t i) {
      return kernel.streams[i].strides[loop] * size_of(kernel.streams[i].type);
    };
    bool continues = filled < most_loops;
    for (std::size_t i = 0; continues && i < plan.walks.size(); ++i) {
      continues = stride(i) == plan.walks[i].strides[filled] * plan.extents[filled];
    }
    if (!continues) {
      --filled;
      for (std::size_t i = 0; i < plan.walks.size(); ++i) plan.walks[i].strides[filled] = stride(i);
    }
    plan.extents[filled] *= kernel.extents[loop];
  }
}

// A rough guess, for one iteration.
double nanoseconds_of(const Plan& plan, const Kernel& kernel) {
  double total = 0;
  for (const Instruction& instruction : kernel.body) {
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::call) {
      total += kernel.functions[instruction.target].nanoseconds_each;
    } else if (has_stream(opcode)) {
      const std::int64_t stride = std::abs(plan.walks[instruction.target].strides[column_loop]);
      total +=
          opcode == Opcode::gather || stride > size_of(instruction.type) ? 0.3 : 0.006 * stride;
    } else if (opcode != Opcode::constant) {
      const bool divides =
          opcode == Opcode::divide || opcode == Opcode::xdivy || opcode == Opcode::sqrt;
      total += (divides ? 0.03 : 0.003) * size_of(instruction.type);
    }
  }
  return total;
}

// Moving strided elements into lanes and back costs about as much as a few instructions each,
// unless it is done once for all rows or is a transposition.
bool pays_for_lanes(const Plan& plan, const Kernel& kernel) {
  std::size_t strided = 0;
  for (const Instruction& instruction : kernel.body) {
    if (instruction.opcode == Opcode::call || instruction.opcode == Opcode::gather) return true;
    if (instruction.opcode != Opcode::load && instruction.opcode != Opcode::store) continue;
    const Strides& strides = plan.walks[instruction.target].strides;
    const auto is_near = [&](std::int64_t stride) {
      return stride == 0 || stride == size_of(instruction.type);
    };
    const bool suits_rows = plan.extents[row_loop] >= 8 && is_near(strides[row_loop]);
    if (!is_near(strides[column_loop]) && !suits_rows) ++strided;
  }
  return plan.extents[column_loop] >= 4 && kernel.body.size() > 5 * strided;
}

// How many terms of a float32 sum a part adds one after another, and 0 for any other instruction.
std::int64_t float32_sum_length(const Plan& plan, const Instruction& instruction) {
  if (instruction.opcode != Opcode::accumulate || instruction.type != float32 ||
      instruction.reduction != Reduction::sum) {
    return 0;
  }
  std::int64_t terms = 1;
  for (std::size_t loop = 0; loop < most_loops; ++loop) {
    if (plan.moves_along(instruction.target, loop)) continue;
    // Columns are summed in lanes first, and a tile may be as narrow as one vector.
    terms *= loop == column_loop ? 1 + plan.extents[loop] / most_lanes : plan.extents[loop];
    if (loop == plan.split_loop) terms /= plan.parts;
  }
  return terms;
}

// How many elements an accumulation writes.
std::int64_t target_count(const Plan& plan, const Instruction& accumulation) {
  std::int64_t count = 1;
  for (std::size_t loop = 0; loop < most_loops; ++loop) {
    if (plan.moves_along(accumulation.target, loop)) count *= plan.extents[loop];
  }
  return count;
}

// Takes the outermost loop that gives nearly as many parts as any.
void choose_parts(Plan& plan, const Kernel& kernel) {
  double nanoseconds = nanoseconds_of(plan, kernel);
  for (const std::int64_t extent : plan.extents) nanoseconds *= static_cast<double>(extent);
  double worthwhile = 2 * nanoseconds / least_parallel_nanoseconds;
  for (const Instruction& instruction : kernel.body) {
    // Parts shorten a sum down columns, which in float64 would take twice as long.
    const std::int64_t length = float32_sum_length(plan, instruction);
    if (length > 0 && plan.moves_along(instruction.target, column_loop)) {
      worthwhile =
          std::max(worthwhile, 2.0 * static_cast<double>(length - 1) / longest_float32_sum);
    }
  }
  worthwhile = std::min<double>(worthwhile, most_parts);
  for (std::size_t loop = 0; loop < most_loops && worthwhile >= 2 * plan.parts; ++loop) {
    double copied = 1;  // the elements of which each part would need its own
    for (const Instruction& instruction : kernel.body) {
      if (instruction.opcode == Opcode::accumulate && !plan.moves_along(instruction.target, loop)) {
        copied += static_cast<double>(target_count(plan, instruction));
      }
    }
    const std::int64_t units = plan.extents[loop] / (loop == column_loop ? most_lanes : 1);
    const double most =
        std::min({worthwhile, static_cast<double>(units), nanoseconds / 8 / copied});
    if (most < (plan.parts == 1 ? 2 : 4) * plan.parts) continue;
    plan.split_loop = loop;
    while (2 * plan.parts <= most) plan.parts *= 2;
  }
  plan.part_nanoseconds = nanoseconds / static_cast<double>(plan.parts);
}

// Points an accumulation at a Partial, if it needs one.
void redirect(Plan& plan, Instruction& accumulation) {
  const Strides target = plan.walks[accumulation.target].strides;
  const bool is_shared = plan.parts > 1 && target[plan.split_loop] == 0;
  const bool is_strided =
      target[column_loop] != 0 && target[column_loop] != size_of(accumulation.type);
  const bool is_long = float32_sum_length(plan, accumulation) > longest_float32_sum;
  const DType type = is_long ? float64 : accumulation.type;
  if (!is_shared && !is_strided && type == accumulation.type) return;

  Walk walk{Walk::Space::partials, 0, {}};
  std::int64_t bytes = size_of(type);
  for (std::size_t loop = most_loops; loop-- > 0;) {
    if (target[loop] == 0) continue;
    walk.strides[loop] = bytes;
    bytes *= plan.extents[loop];
  }
  bytes = rounded_up(bytes, 64);
  walk.part_stride = is_shared ? bytes : 0;
  plan.partials.push_back(
      {accumulation, type, plan.partial_bytes, target_count(plan, accumulation), walk.part_stride});

  const Walk& previous = plan.walks.back();
  if (previous.space != walk.space || previous.strides != walk.strides ||
      previous.part_stride != walk.part_stride) {
    plan.walks.push_back(walk);
  }
  accumulation.type = type;
  accumulation.target = static_cast<std::uint32_t>(plan.walks.size() - 1);
  accumulation.immediate = plan.partial_bytes;
  plan.partial_bytes += bytes * (is_shared ? plan.parts : 1);
}

}  // namespace

void plan_loops(Plan& plan, Kernel& kernel) {
  merge_loops(plan, kernel);
  std::vector<Instruction>& body = kernel.body;
  for (Instruction& instruction : body) {
    if (has_stream(instruction.opcode)) instruction.immediate *= size_of(instruction.type);
  }
  if (plan.is_straight()) return;
  plan.uses_lanes = pays_for_lanes(plan, kernel);
  choose_parts(plan, kernel);
  for (std::size_t i = 0, count = body.size(); i < count; ++i) {
    if (body[i].opcode != Opcode::accumulate) continue;
    Instruction accumulation = body[i];
    redirect(plan, accumulation);
    if (accumulation.type == body[i].type || !plan.moves_along(accumulation.target, column_loop)) {
      body[i] = accumulation;
    } else {
      body[i] = {Opcode::cast, float64, {}, accumulation.operands};
      accumulation.operands[0] = static_cast<Value>(i);
      body.push_back(accumulation);
    }
  }
}

void plan_tile(Plan& plan, std::int64_t bytes_each, std::int64_t chores) {
  const std::int64_t rows = plan.extents[row_loop], columns = plan.extents[column_loop];
  const std::int64_t part_columns = columns / (plan.split_loop == column_loop ? plan.parts : 1);
  // A short last tile borrows a granule from the one before it, so that must have two.
  std::int64_t size = columns % most_lanes == 0 ? most_lanes : 2 * most_lanes;
  // A sum along a tile is one chain in each lane, so with no lanes the tile is shorter.
  const std::int64_t most = plan.uses_lanes ? most_tile_columns : most_tile_columns / 4;
  while (size < most && 2 * size * bytes_each <= tile_bytes) size *= 2;
  // So many that come once a tile cost more than the second cache does.
  while (chores >= 24 && size < 8 * most_lanes && 2 * size * bytes_each <= 8 * tile_bytes)
    size *= 2;
  plan.tile_columns = std::min(columns, size);

  const bool has_whole_rows = columns <= std::min(size, part_columns);
  plan.granule = has_whole_rows ? columns : most_lanes;
  while (!has_whole_rows && plan.granule < largest_granule &&
         4 * plan.granule <= std::min(size, part_columns)) {
    plan.granule *= 2;
  }
  plan.tile_rows = bytes_each == 0 ? rows : has_whole_rows ? std::min(size / columns, rows) : 1;
  plan.tile_size = plan.tile_rows * plan.tile_columns;
  std::int64_t iterations = 1;
  for (const std::int64_t extent : plan.extents) iterations *= extent;
  plan.is_one_tile = iterations == plan.tile_size && plan.parts == 1 && plan.partials.empty();
  // Padding aligns the temporaries, but only those with no gaps between them share one call.
  if (plan.tile_size > 8 * most_lanes) plan.tile_size = rounded_up(plan.tile_size, most_lanes);
  plan.temporary_bytes = rounded_up(bytes_each * plan.tile_size, 64);
}

}  // namespace xtape::detail::scalar
