// Elementwise ops and reductions, and with them the choice of which axes to unroll.
#include <algorithm>
#include <cmath>

#include "compile/loops/lowering.hpp"
#include "compile/scalar/eager.hpp"

namespace xtape::detail::loops {
namespace {

using scalar::Reduction;

/// An axis that no operand has a loop along is unrolled up to this length.
constexpr std::int64_t short_axis = 12;
/// And a last axis up to this one, even then, as it would leave most lanes idle.
constexpr std::int64_t tiny_axis = 4;
/// How many elements are worth taking out of a loop, to meet some that are unrolled.
constexpr std::int64_t most_unlooped = 32;

AxisSet last_long_axis(const Shape& shape) {
  const AxisSet axes = axes_over(shape, 1);
  return axes == 0 ? 0 : only(63 - __builtin_clzll(axes));
}

// Short chains fuse with the products that they add, and a tree of them keeps the error small.
Term combined(Dataflow& flow, Opcode opcode, std::vector<Term>& terms) {
  constexpr std::size_t chain = 8;
  while (terms.size() > 1) {
    for (std::size_t i = 0; i < terms.size(); ++i) {
      Term& total = terms[i / chain];
      total = i % chain == 0 ? terms[i] : flow.apply(opcode, total, terms[i]);
    }
    terms.resize((terms.size() + chain - 1) / chain);
  }
  return terms[0];
}

}  // namespace

AxisSet reduced_axes(const Attrs& attributes) {
  AxisSet axes = 0;
  for (const std::int64_t axis : attribute<Integers>(attributes, "reduction_indices")) {
    axes |= only(axis);
  }
  return axes;
}

Term Lowering::addend(Term term, bool is_derivative) {
  return is_derivative && flow_.is_zero(term) ? flow_.absent(flow_.terms().type_of(term)) : term;
}

bool Lowering::lower_map(const Step& step) {
  const ElementRule& rule = *step_rules_[&step - program_.steps.data()];
  const Shape& shape = result_shape(step);
  // Where a formula has several functions, its op's kernel has shared their work.
  if (rule.call_count > 1 && size_of(shape) > most_dense_cells && target_ != Target::c)
    return false;
  Grid* operands[3];
  for (std::size_t i = 0; i < step.input_count; ++i) operands[i] = &input(step, i);
  return give(step, mapped(rule, shape, {operands, step.input_count}));
}

// Nothing, if more than `budget` cells are no constants.
std::optional<Grid> Lowering::mapped_with(const ElementRule& rule, const Shape& shape,
                                          Span<Grid* const> operands, AxisSet loops,
                                          std::int64_t budget) {
  Grid result{shape, float32, loops, {}, {}, rule.is_guarded};
  std::vector<Term> looked_up[3];
  const Term* cells[3] = {};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Grid& x = *operands[i];
    const bool fits = !x.cells.empty() && x.loops == loops && x.shape == shape;
    if (!fits) looked_up[i] = cells_of(flow_, x, broadcast(x.shape, shape), loops);
    cells[i] = (fits ? x.cells : looked_up[i]).data();
    result.is_derivative = result.is_derivative || x.is_derivative;
  }
  result.cells.resize(cell_count(shape, loops));
  for (std::size_t at = 0; at < result.cells.size(); ++at) {
    Number x[3];
    bool repeats = at > 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      repeats = repeats && cells[i][at] == cells[i][at - 1];
      x[i] = number(addend(cells[i][at], rule.is_sum && result.is_derivative));
    }
    result.cells[at] = repeats ? result.cells[at - 1] : rule.apply(x).term;
    if (!flow_.is_constant(result.cells[at]) && --budget < 0) return {};
  }
  result.dtype = flow_.terms().type_of(result.cells[0]);
  result.is_derivative = result.is_derivative && scalar::is_real_float(result.dtype);
  return result;
}

Grid Lowering::mapped(const ElementRule& rule, const Shape& shape, Span<Grid* const> operands) {
  const std::int64_t size = size_of(shape);
  if (is_small(shape)) return mapped_with(rule, shape, operands, 0, size).value();

  // An operand keeps its axes unrolled if loops would lose its zeros, or take a pass to make.
  AxisSet kept = 0;
  bool has_whole = false, has_sparse = false, broadcasts = false, is_same_everywhere = true;
  std::int64_t largest_dense = 0;
  for (const Grid* x : operands) {
    if (is_uniform(flow_, *x)) continue;
    const bool is_full = size_of(x->shape) == size, is_mostly_zero = is_sparse(flow_, *x);
    if (is_full || is_mostly_zero || x->loops != 0) {
      kept |= unrolled_in(*x, broadcast(x->shape, shape));
    }
    has_whole = has_whole || (is_full && x->unrolled() == 0);
    has_sparse = has_sparse || is_mostly_zero;
    broadcasts = broadcasts || !is_full;
    is_same_everywhere = false;
    if (x->unrolled() == 0) largest_dense = std::max(largest_dense, size_of(x->shape));
  }
  const AxisSet all = axes_over(shape, 1), tiny = all & ~axes_over(shape, tiny_axis);
  const AxisSet needed = broadcasts ? tiny & last_long_axis(shape) : 0;
  const AxisSet offered = has_whole || is_same_everywhere ? 0 : ~axes_over(shape, short_axis);

  for (const AxisSet unrolled : {kept | needed | offered, (kept & tiny) | needed}) {
    const AxisSet loops = all & ~unrolled;
    const std::int64_t cells = cell_count(shape, loops);
    std::int64_t budget = loops == 0 && has_whole ? most_unlooped : most_dense_cells;
    if (has_sparse && cells <= most_sparse_cells && (loops != 0 || largest_dense <= budget)) {
      budget = std::max(budget, cells / 8);
    } else if (cells > budget) {
      continue;
    }
    if (std::optional<Grid> result = mapped_with(rule, shape, operands, loops, budget)) {
      return std::move(*result);
    }
  }
  return mapped_with(rule, shape, operands, all, 1).value();
}

// The reduced axes stay, with length 1.
std::optional<Grid> Lowering::reduced(Grid& x, AxisSet axes, Reduction reduction) {
  AxisSet loops = usual_loops(x.shape) & ~x.unrolled();
  const AxisSet last = last_long_axis(x.shape) & axes & ~axes_over(x.shape, 2 * tiny_axis);
  if ((loops & ~axes) != 0) loops &= ~last;
  if (!scalar::is_real_float(x.dtype)) {
    if (size_of(picked(x.shape, axes & loops)) > most_unlooped) return {};
    loops &= ~axes;
  }
  const std::vector<Term> cells = cells_of(flow_, x, whole(x.shape), loops);
  const Region numbers = cell_numbers(x.shape, loops);
  const std::vector<std::int64_t> members = cell_offsets(numbers, loops | ~axes);

  Grid result{x.shape, x.dtype, loops & ~axes, {}, {}, x.is_derivative};
  for (std::size_t axis = 0; axis < x.shape.size(); ++axis) {
    if (has(axes, axis)) result.shape[axis] = 1;
  }
  const Opcode of_bools = reduction == Reduction::max ? Opcode::logical_or : Opcode::logical_and;
  const Opcode opcode = x.dtype == boolean ? of_bools : scalar::opcode_of(reduction);
  std::vector<Term> terms;
  for (const std::int64_t first : cell_offsets(numbers, loops | axes)) {
    terms.clear();
    for (const std::int64_t member : members) {
      terms.push_back(addend(cells[first + member], opcode == Opcode::add && x.is_derivative));
    }
    result.cells.push_back(combined(flow_, opcode, terms));
  }
  if ((loops & axes) == 0) return result;

  // The cells' totals lie one after another, so that each is contiguous.
  const Term identity = flow_.constant(x.dtype, scalar::identity_of(reduction));
  const BufferId buffer = flow_.add_buffer({x.dtype, result.shape, {}, no_term, identity});
  const std::int64_t each = size_of(picked(x.shape, result.loops));
  Region layout = cell_numbers(result.shape, ~result.loops);
  Region points{picked(x.shape, loops), picked(layout.strides, loops), 0};
  for (const Term cell : std::exchange(result.cells, {})) {
    flow_.store(buffer, points, cell, reduction);
    points.offset += each;
  }
  const Region among_cells = cell_numbers(result.shape, result.loops);
  for (std::size_t axis = 0; axis < x.shape.size(); ++axis) {
    layout.strides[axis] += each * among_cells.strides[axis];
  }
  result.place = Place{buffer, layout};
  result.loops = 0;
  return result;
}

bool Lowering::lower_reduction(const Step& step) {
  Grid& x = input(step, 0);
  const AxisSet axes = reduced_axes(attributes_of(step));
  const Reduction reduction = is_named(step, "Max") || is_named(step, "Any")   ? Reduction::max
                              : is_named(step, "Min") || is_named(step, "All") ? Reduction::min
                                                                               : Reduction::sum;
  const auto each = [&](Grid& of, const ElementRule& rule) {
    Grid* const operands[] = {&of};
    return mapped(rule, of.shape, operands);
  };
  std::optional<Grid> result = reduced(x, axes, reduction);
  if (!result && x.dtype == boolean) {
    Grid numbers = each(x, {[&](const Number* y) { return number(flow_.cast(y->term, float32)); }});
    result = reduced(numbers, axes, reduction).value();
    result = each(*result, {[&](const Number* y) { return number(flow_.cast(y->term, boolean)); }});
  }
  if (!result || (is_named(step, "Mean") && !scalar::is_real_float(x.dtype))) return false;
  if (is_named(step, "Mean")) {
    // A sum may overflow where the mean does not. One of elements that are scaled down cannot.
    const auto count = static_cast<double>(size_of(picked(x.shape, axes)));
    const double scale = std::ldexp(1.0, -std::ilogb(count) - 2);
    for (const Term cell : x.cells) flow_.share(cell);
    Grid scaled = each(x, {[&](const Number* y) { return *y * y->like(scale); }});
    Grid careful = reduced(scaled, axes, reduction).value();
    Grid* const sums[] = {&*result, &careful};
    const auto mean = [&](const Number* sum) {
      const Number is_finite = sum->apply(Opcode::is_finite);
      return select(is_finite, sum[0], sum[1]) /
             select(is_finite, sum->like(count), sum->like(count * scale));
    };
    result = mapped({mean}, careful.shape, sums);
  }
  if (result->place) flow_.buffers[result->place->buffer].shape = result_shape(step);
  return give(step, reshaped(std::move(*result), result_shape(step)));
}

}  // namespace xtape::detail::loops
