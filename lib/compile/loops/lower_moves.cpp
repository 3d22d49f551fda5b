// The ops that move elements: views, and those that put a tensor together from parts.
#include <algorithm>
#include <numeric>

#include "compile/loops/lowering.hpp"
#include "compile/scalar/eager.hpp"

namespace xtape::detail::loops {
namespace {

/// An axis that is cut into parts is unrolled up to this length.
constexpr std::int64_t short_axis = 16;
/// Each part along a loop is a kernel of its own.
constexpr std::int64_t most_parts = 12;

// The block of that shape at the corner of an array.
Slicing block_of(const Shape& shape) { return slicing_of(whole(shape), shape).value(); }

std::size_t axis_in(const Attrs& attributes, const Shape& shape) {
  const auto axis = attribute<std::int64_t>(attributes, "axis");
  return static_cast<std::size_t>(normalize_axis("compile", axis, static_cast<int>(shape.size())));
}

std::int64_t cells_with(const Shape& shape, AxisSet unrolled) {
  return cell_count(shape, ~unrolled);
}

std::int64_t count_of(const std::vector<Term>& cells) {
  return std::max<std::int64_t>(static_cast<std::int64_t>(cells.size()), 1);
}

}  // namespace

bool Lowering::give_view(const Step& step, Grid& x, const Region& region, std::size_t i) {
  std::optional<Grid> view = view_of(flow_, x, region);
  if (!view && (target_ == Target::c || !x.cells.empty() || is_small(x.shape))) {
    const Place copy{packed_buffer(flow_, x), region};
    view = Grid{region.shape, x.dtype, 0, {}, copy, x.is_derivative};
  }
  return give(step, std::move(view), i);
}

bool Lowering::lower_view(const Step& step) {
  Grid& x = input(step, 0);
  const Shape& shape = result_shape(step);
  if (step.def->region != nullptr) {
    return give_view(step, x, step.def->region(step.state, x.shape, shape));
  }
  if (is_named(step, "BroadcastTo")) return give_view(step, x, broadcast(x.shape, shape));
  const Region all = whole(x.shape);
  const std::size_t last = x.shape.size() - 1;
  if (is_named(step, "MatrixTranspose")) return give_view(step, x, swapped(all, last - 1, last));
  Region diagonal{shape, subshape(all.strides, 0, last), 0};
  ++diagonal.strides[last - 1];
  return give_view(step, x, diagonal);
}

bool Lowering::lower_spread(const Step& step) {
  const Attrs attributes = attributes_of(step);
  const AxisSet axes = reduced_axes(attributes);
  const Region region = cell_numbers(result_shape(step), axes);
  Grid* const operands[] = {&input(step, 0)};
  if (!attribute<bool>(attributes, "averages")) return give_view(step, *operands[0], region);
  const auto count = static_cast<double>(size_of(picked(region.shape, axes)));
  const ElementRule divide{[&](const Number* x) { return *x / x->like(count); }};
  Grid share = mapped(divide, operands[0]->shape, operands);
  return give_view(step, share, region);
}

bool Lowering::lower_split(const Step& step) {
  Grid& x = input(step, 0);
  const std::size_t axis = axis_in(attributes_of(step), x.shape);
  const AxisSet kept = is_named(step, "Unpack") ? ~only(axis) : ~AxisSet{0};
  const Region all = whole(x.shape);
  std::int64_t start = 0;
  for (std::size_t i = 0; i < step.output_count; ++i) {
    const Shape& shape = result_shape(step, i);
    if (size_of(shape) == 0) {
      give(step, constant_grid(flow_, allocate("compile", x.dtype, shape)), i);
      continue;
    }
    if (!give_view(step, x, {shape, picked(all.strides, kept), start * all.strides[axis]}, i)) {
      return false;
    }
    start += has(kept, axis) ? shape[axis] : 1;
  }
  return true;
}

Grid Lowering::canvas(const Shape& shape, AxisSet unrolled, Term background) {
  Grid grid{shape, flow_.terms().type_of(background), usual_loops(shape) & ~unrolled};
  grid.cells.assign(cell_count(shape, grid.loops), background);
  return grid;
}

// `part` is a region of `value` with the slice's lengths. Along a loop the slice's step is 1.
void Lowering::paste(Grid& canvas, const Slicing& where, Grid& value, const Region& part,
                     bool adds) {
  const Shape extents = picked(canvas.shape, canvas.loops);
  Box box;
  Region targets = cell_numbers(canvas.shape, canvas.loops);
  targets.shape = where.length;
  for (std::size_t axis = 0, loop = 0; axis < canvas.shape.size(); ++axis) {
    targets.offset += where.first[axis] * targets.strides[axis];
    targets.strides[axis] *= where.step[axis];
    if (!has(canvas.loops, axis)) continue;
    box.begin[loop] = where.first[axis];
    box.end[loop++] = where.first[axis] + where.length[axis];
  }
  canvas.is_derivative = canvas.is_derivative || value.is_derivative;
  const std::vector<Term> cells =
      cells_of(flow_, value, part, canvas.loops & axes_over(part.shape, 1));
  const Term* next = cells.data();
  for (const std::int64_t target : cell_offsets(targets, canvas.loops)) {
    Term& cell = canvas.cells[target];
    if (adds) {
      const Term term = flow_.overlaid(flow_.absent(canvas.dtype), extents, box,
                                       addend(*next++, canvas.is_derivative));
      cell = flow_.apply(Opcode::add, addend(cell, canvas.is_derivative), term);
    } else {
      cell = flow_.overlaid(cell, extents, box, *next++);
    }
    if (count_of(canvas.cells) > most_dense_cells) flow_.share(cell);
  }
}

bool Lowering::lower_join(const Step& step) {
  const Shape& shape = result_shape(step);
  const std::size_t axis = axis_in(attributes_of(step), shape);
  const auto region_for = [&](const Grid& x) {
    Shape part = shape;
    part[axis] = x.shape.size() < shape.size() ? 1 : x.shape[axis];
    return whole(part);
  };
  AxisSet wanted = 0;
  std::int64_t given_cells = 0;
  for (std::size_t i = 0; i < step.input_count; ++i) {
    const Grid& x = input(step, i);
    wanted |= unrolled_in(x, region_for(x));
    given_cells += count_of(x.cells);
  }
  const std::int64_t count = step.input_count;
  AxisSet unrolled = shape[axis] <= std::max(short_axis, 4 * count) ? only(axis) : 0;
  if (cells_with(shape, unrolled | wanted) <= std::max(short_axis, 4 * given_cells)) {
    unrolled |= wanted;
  }
  if (!has(unrolled, axis) && count > most_parts && target_ != Target::c) return false;

  Grid result = canvas(shape, unrolled, flow_.absent(input(step, 0).dtype));
  std::int64_t start = 0;
  for (std::size_t i = 0; i < step.input_count; ++i) {
    const Region part = region_for(input(step, i));
    if (part.shape[axis] == 0) continue;
    Slicing where = block_of(part.shape);
    where.first[axis] = std::exchange(start, start + part.shape[axis]);
    paste(result, where, input(step, i), part);
  }
  return give(step, std::move(result));
}

bool Lowering::lower_pad(const Step& step) {
  Grid& x = input(step, 0);
  const Shape& shape = result_shape(step);
  const Attrs attributes = attributes_of(step);
  const auto value = attribute<double>(attributes, "constant_values");
  if (!scalar::is_real_float(x.dtype) && std::abs(value) >= 0x1p53) return false;
  const bool stays_unrolled = cells_with(shape, x.unrolled()) <= 4 * count_of(x.cells);
  Grid result = canvas(shape, stays_unrolled ? x.unrolled() : 0, flow_.constant(x.dtype, value));
  Slicing where = block_of(x.shape);
  const auto widths = attribute<Integers>(attributes, "paddings");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) where.first[axis] = widths[2 * axis];
  paste(result, where, x, whole(x.shape));
  return give(step, std::move(result));
}

bool Lowering::lower_roll(const Step& step) {
  Grid& x = input(step, 0);
  const Attrs attributes = attributes_of(step);
  const std::size_t axis = axis_in(attributes, x.shape);
  const std::int64_t length = x.shape[axis];
  const std::int64_t shift =
      (attribute<std::int64_t>(attributes, "shift") % length + length) % length;
  for (const Term cell : x.cells) flow_.share(cell);
  const AxisSet tiny = length <= 4 ? only(axis) : 0;
  Grid result = canvas(x.shape, x.unrolled() | tiny, flow_.absent(x.dtype));
  const auto move = [&](std::int64_t from, std::int64_t to, std::int64_t count) {
    const Region part = strip(whole(x.shape), axis, from, count);
    Slicing where = block_of(part.shape);
    where.first[axis] = to;
    paste(result, where, x, part);
  };
  move(0, shift, length - shift);
  if (shift > 0) move(length - shift, 0, shift);
  return give(step, std::move(result));
}

bool Lowering::lower_patch(const Step& step) {
  const Slot base = program_.inputs_of(step)[0];
  Grid &x = grid_of(base), &value = input(step, 1);
  const Attrs attributes = attributes_of(step);
  const Region place{attribute<Integers>(attributes, "shape"),
                     attribute<Integers>(attributes, "strides"),
                     attribute<std::int64_t>(attributes, "offset")};
  if (size_of(place.shape) == 0) return give(step, x);
  const std::optional<Slicing> where = slicing_of(place, x.shape);
  if (!where) return false;
  const Region spread = broadcast(value.shape, place.shape);
  Region part{where->length, {}, 0};
  AxisSet stepped = 0, cut = 0;
  for (std::size_t axis = 0; axis < x.shape.size(); ++axis) {
    part.strides.push_back(where->axis[axis] >= 0 ? spread.strides[where->axis[axis]] : 0);
    if (where->step[axis] != 1) stepped |= only(axis);
    if (part.shape[axis] < x.shape[axis] && part.shape[axis] <= short_axis) cut |= only(axis);
  }

  // A run of patches that fills much of a tensor pays for unrolling it, and then each is O(1).
  const std::int64_t run = facts_[facts_[step.first_output].first_patch].patch_count;
  const auto pays = [&](AxisSet axes) {
    const std::int64_t least = run > most_parts || target_ == Target::c ? 4096 : short_axis;
    const std::int64_t most =
        std::max({least, count_of(x.cells), 8 * run * cells_with(part.shape, axes)});
    return is_small(x.shape) || cells_with(x.shape, axes) <= most;
  };
  AxisSet unrolled = x.unrolled() | stepped | cut | unrolled_in(value, part);
  if (!pays(unrolled)) unrolled = x.unrolled() | stepped | cut;
  if (!pays(unrolled)) unrolled = x.unrolled() | stepped;
  if (!pays(unrolled)) return false;
  const AxisSet loops = usual_loops(x.shape) & ~unrolled;
  const bool cuts_loops = picked(part.shape, loops) != picked(x.shape, loops);
  const bool is_in_memory =
      x.cells.empty() || (facts_[base].first_patch != no_slot && facts_[base].uses_but_views > 1);
  const bool is_better_in_place = is_in_memory && size_of(x.shape) > 512 + 4 * size_of(part.shape);
  if (cuts_loops && (run > most_parts || is_better_in_place) && target_ != Target::c) return false;

  Grid result{x.shape, x.dtype, loops, {}, {}, x.is_derivative};
  const bool dies = program_.last_uses[base] == step.first_operand;
  if (dies && x.loops == loops && !x.cells.empty()) {
    result.cells = std::move(x.cells);
    cells_made_ -= count_of(result.cells);
  } else {
    result.cells = cells_of(flow_, x, whole(x.shape), loops);
  }
  paste(result, *where, value, part, attribute<bool>(attributes, "adds"));
  return give(step, std::move(result));
}

// These ops are linear, and only move and add. Running one on each unit input shows how.
bool Lowering::lower_by_probing(const Step& step) {
  const Shape& shape = result_shape(step);
  const DType dtype = program_.slots[step.first_output].dtype;
  const std::size_t batch_rank = step.def->batching == Batching::leading ? shape.size() - 2 : 0;
  const auto row_of = [&](const Shape& all) { return subshape(all, batch_rank, all.size()); };
  const std::int64_t row_size = size_of(row_of(shape)), most = target_ == Target::c ? 2048 : 100;
  Tensors probes;
  std::vector<std::size_t> moved;
  std::int64_t moved_size = 0;
  for (const Slot slot : program_.inputs_of(step)) {
    const Program::SlotInfo& info = program_.slots[slot];
    if (info.dtype == dtype) {
      moved.push_back(probes.size());
      moved_size += size_of(row_of(info.shape));
    } else if (!info.constant.defined()) {
      return false;
    }
    probes.push_back(info.constant);
  }
  const AxisSet loops = axes_over(subshape(shape, 0, batch_rank), short_axis);
  if (!scalar::is_real_float(dtype) || std::max(row_size, moved_size) > most ||
      cell_count(shape, loops) > short_axis * most) {
    return false;
  }
  for (const std::size_t i : moved) {
    probes[i] = allocate_zeros("compile", float64, row_of(input(step, i).shape));
  }

  Grid result{shape, dtype, loops, std::vector<Term>(cell_count(shape, loops), no_term)};
  const std::int64_t rows = count_of(result.cells) / row_size;
  for (const std::size_t i : moved) {
    Grid& x = input(step, i);
    const std::vector<Term> cells = cells_of(flow_, x, whole(x.shape), loops);
    result.is_derivative = result.is_derivative || x.is_derivative;
    for (std::int64_t from = 0, count = probes[i].size(); from < count; ++from) {
      mutable_data<double>(probes[i])[from] = 1;
      Tensor image;
      step.def->run(step.state, Addresses(probes), {&image, 1}, nullptr);
      image = copy_of(image);
      mutable_data<double>(probes[i])[from] = 0;
      for (std::int64_t to = 0; to < row_size; ++to) {
        for (auto times = static_cast<int>(data_of<double>(image)[to]); times > 0; --times) {
          for (std::int64_t row = 0; row < rows; ++row) {
            Term& total = result.cells[row * row_size + to];
            const Term term = addend(cells[row * count + from], result.is_derivative);
            total = total == no_term
                        ? term
                        : flow_.apply(Opcode::add, addend(total, result.is_derivative), term);
          }
        }
      }
    }
  }
  std::replace(result.cells.begin(), result.cells.end(), no_term, flow_.constant(dtype, 0));
  return give(step, std::move(result));
}

}  // namespace xtape::detail::loops
