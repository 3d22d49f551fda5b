#include "ops/array/picks.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/parallel.hpp"
#include "ops/array/movement.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {
namespace {

constexpr double nanoseconds_a_row = 0.7;

std::int64_t count_of(const Picks& picks) {
  return picks.batches == 1 ? node(picks.slots).size : node(picks.slots).size / picks.batches;
}

// The slots of group `b * outer + o`.
const std::int64_t* slots_of(const Picks& picks, std::int64_t group) {
  return data_of<std::int64_t>(picks.slots) +
         (picks.batches == 1 ? 0 : group / picks.outer * count_of(picks));
}

template <class Width>
void copy_picked(char* to, const char* table, const std::int64_t* slots, std::int64_t count,
                 Width width) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i, to += width) {
    if (__builtin_expect(slots[i] >= 0, 1)) {
      std::memcpy(to, table + slots[i] * width, width);
    } else {
      std::memset(to, 0, width);
    }
  }
}

// Without a branch, and in groups of a fixed length, which the compiler vectorises.
bool all_below(const std::int64_t* slots, std::int64_t count, std::uint64_t extent) {
  constexpr int group = 4;
  const auto sign_if_outside = [=](std::uint64_t slot) { return slot | (extent - 1 - slot); };
  std::uint64_t signs[group] = {};
  std::int64_t i = 0;
  for (; i + group <= count; i += group) {
#pragma GCC unroll 4
    for (int j = 0; j < group; ++j) signs[j] |= sign_if_outside(slots[i + j]);
  }
  for (; i < count; ++i) signs[0] |= sign_if_outside(slots[i]);
  return (signs[0] | signs[1] | signs[2] | signs[3]) >> 63 == 0;
}

// Adds the rows whose slots lie in [low, high).
template <class T>
void add_rows(T* table, const T* rows, const std::int64_t* slots, std::int64_t count,
              std::int64_t inner, std::int64_t low, std::int64_t high) {
  constexpr std::int64_t worth_a_kernel = 12;
  for (std::int64_t i = 0; i < count; ++i, rows += inner) {
    if (slots[i] < low || slots[i] >= high) continue;
    T* total = table + slots[i] * inner;
    if constexpr (std::is_integral_v<T>) {
      for (std::int64_t j = 0; j < inner; ++j) __builtin_add_overflow(total[j], rows[j], total + j);
    } else if (inner == 1) {
      *total += *rows;
    } else if (inner >= worth_a_kernel) {
      add_run(total, rows, dtype_of<T>(), inner);
    } else {
      for (std::int64_t j = 0; j < inner; ++j) total[j] += rows[j];
    }
  }
}

// Threads share out the groups or else the table's rows, so each total grows in the slots' order.
void add_in_order(const Tensor& table, const Picks& picks, const Tensor& rows) {
  const DType dtype = node(table).dtype;
  const std::int64_t inner = picks.inner * (is_complex(dtype) ? 2 : 1);
  const std::int64_t count = count_of(picks), groups = picks.batches * picks.outer;
  const auto add_group = [&](std::int64_t group, std::int64_t low, std::int64_t high) {
    visit<integers | wide_floats>(real_dtype(dtype), [&](auto zero) {
      using T = decltype(zero);
      add_rows(mutable_data<T>(table) + group * picks.extent * inner,
               data_of<T>(rows) + group * count * inner, slots_of(picks, group), count, inner, low,
               high);
    });
  };
  const double nanoseconds =
      static_cast<double>(count) * (nanoseconds_a_row + 0.2 * static_cast<double>(inner));
  constexpr std::int64_t worth_scanning_twice = 32;
  if (groups == 1 && inner >= worth_scanning_twice) {
    parallel_for(picks.extent, nanoseconds / static_cast<double>(picks.extent),
                 [&](std::int64_t low, std::int64_t high) { add_group(0, low, high); });
  } else {
    parallel_for(groups, nanoseconds, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t group = begin; group < end; ++group) add_group(group, 0, picks.extent);
    });
  }
}

// Whether one row may get so many addends that a float32 total would lose digits.
bool is_crowded(const Picks& picks) {
  constexpr std::int64_t crowd = 4096, buckets = 2039;  // a prime, against evenly spaced slots
  if (count_of(picks) <= crowd) return false;
  // Every 16th slot or so is enough to show a crowd; uneven steps keep patterns from hiding one.
  constexpr std::int64_t mean_step = 16;
  const std::int64_t size = node(picks.slots).size;
  const std::int64_t limit = (crowd + 2 * size / buckets) / mean_step;
  std::int64_t counts[buckets] = {};
  const auto* slots = data_of<std::int64_t>(picks.slots);
  std::uint32_t noise = 1;
  for (std::int64_t i = 0; i < size; i += 1 + (noise >> 27)) {
    if (slots[i] >= 0 && ++counts[slots[i] % buckets] > limit) return true;
    noise = noise * 1664525 + 1013904223;
  }
  return false;
}

}  // namespace

Tensor checked_slots(const char* function, const Tensor& indices, std::int64_t extent,
                     bool dropped) {
  check_dtype(function, node(indices).dtype, integers, "the indices' dtype");
  Tensor slots = packed(converted(indices, int64));
  const auto* first = data_of<std::int64_t>(slots);
  const auto* last = first + node(slots).size;
  if (!dropped && all_below(first, node(slots).size, extent)) return slots;
  const auto* bad = std::find_if(
      first, last, [&](std::int64_t slot) { return slot < 0 ? !dropped : slot >= extent; });
  if (bad != last) fail<ValueError>(function, "index ", *bad, " is not in [0, ", extent, ")");
  return slots;
}

Picks picks_at_coordinates(const char* function, const Shape& shape, const Tensor& indices) {
  check_dtype(function, node(indices).dtype, integers, "the indices' dtype");
  const Shape& dims = node(indices).shape;
  if (dims.empty() || dims.back() > static_cast<std::int64_t>(shape.size())) {
    fail<ShapeError>(function, "the last dimension of the indices must be at most the rank of ",
                     shape, ", got indices of shape ", dims);
  }
  const auto depth = static_cast<std::size_t>(dims.back());
  const Shape listed = subshape(dims, 0, dims.size() - 1);
  Picks picks{{},
              joined(listed, subshape(shape, depth, shape.size())),
              product(shape, 0, depth),
              product(shape, depth, shape.size())};
  const Tensor wide = packed(converted(indices, int64));
  picks.slots = allocate(function, int64, listed);
  const auto* coordinate = data_of<std::int64_t>(wide);
  const std::int64_t* lengths = shape.begin();
  auto* slots = mutable_data<std::int64_t>(picks.slots);
  for (std::int64_t i = 0, count = node(picks.slots).size; i < count; ++i) {
    std::int64_t slot = 0;
    for (std::size_t axis = 0; axis < depth; ++axis, ++coordinate) {
      if (*coordinate < 0 || *coordinate >= lengths[axis]) {
        fail<ValueError>(function, "index ", *coordinate, " is not in [0, ", lengths[axis],
                         "), on axis ", axis, " of shape ", shape);
      }
      slot = slot * lengths[axis] + *coordinate;
    }
    slots[i] = slot;
  }
  return picks;
}

Tensor with_row_coordinate(const Tensor& indices) {
  Shape column = indices.shape(), upright = column;
  column[column.size() - 1] = 1;
  for (std::size_t axis = 1; axis < upright.size(); ++axis) upright[axis] = 1;
  const Tensor rows = broadcast_to(reshape(range(indices.dim(0)), upright), column);
  return concat({rows, cast(indices, int64)}, -1);
}

Tensor pick(const char* function, const Tensor& table, const Picks& picks) {
  Tensor out = allocate(function, node(table).dtype, picks.shape);
  if (node(out).size == 0) return out;
  const Tensor source = packed(table);
  const std::int64_t bytes = picks.inner * element_size(out), count = count_of(picks);
  const auto copy_rows = [&](std::int64_t begin, std::int64_t end) {
    with_size(bytes, [&](auto width) {
      for (std::int64_t group = begin / count, row = begin; row < end; ++group) {
        const std::int64_t stop = std::min(end, (group + 1) * count);
        copy_picked(address(out) + row * bytes, address(source) + group * picks.extent * bytes,
                    slots_of(picks, group) + (row - group * count), stop - row, width);
        row = stop;
      }
    });
  };
  parallel_for(picks.batches * picks.outer * count,
               nanoseconds_a_row + static_cast<double>(bytes) * nanoseconds_a_byte, copy_rows);
  return out;
}

void put(const Tensor& table, const Picks& picks, const Tensor& rows) {
  if (node(rows).size == 0) return;
  const Tensor source = packed(rows), flat = flat_slots(picks);
  const auto* slots = data_of<std::int64_t>(flat);
  with_size(picks.inner * element_size(table), [&](auto width) {
    char* to = address(table);
    const char* from = address(source);
    for (std::int64_t i = 0, count = node(flat).size; i < count; ++i, from += width) {
      if (slots[i] >= 0) std::memcpy(to + slots[i] * width, from, width);
    }
  });
}

void add_at(const Tensor& table, const Picks& picks, const Tensor& rows) {
  if (node(rows).size == 0 || node(table).size == 0) return;
  const DType dtype = node(table).dtype;
  DType wide = working_dtype(dtype);
  if (real_dtype(wide) == float32 && is_crowded(picks)) {
    wide = is_complex(dtype) ? complex128 : float64;
  }
  if (wide == dtype) return add_in_order(table, picks, packed(rows));
  if (node(picks.slots).size == 1 && picks.outer == 1) {
    // One row is rounded once in any case, and a loop over rows must not convert the whole table.
    const std::int64_t slot = *data_of<std::int64_t>(picks.slots);
    if (slot < 0) return;
    return add_run(address(table, slot * picks.inner), data_of(packed(rows)), dtype, picks.inner);
  }
  const Tensor totals = converted(table, wide);
  add_in_order(totals, picks, converted(rows, wide));
  convert(mutable_data(table), dtype, data_of(totals), wide, node(table).size);
}

Tensor flat_slots(const Picks& picks) {
  const std::int64_t groups = picks.batches * picks.outer;
  if (groups == 1) return contiguous_view(picks.slots, {node(picks.slots).size});
  const std::int64_t count = groups == 0 ? 0 : count_of(picks);
  Tensor flat = allocate("gather", int64, {groups * count});
  auto* out = mutable_data<std::int64_t>(flat);
  for (std::int64_t group = 0; count > 0 && group < groups; ++group) {
    const std::int64_t* slots = slots_of(picks, group);
    for (std::int64_t i = 0; i < count; ++i) {
      *out++ = slots[i] < 0 ? -1 : group * picks.extent + slots[i];
    }
  }
  return flat;
}

}  // namespace xtape::detail
