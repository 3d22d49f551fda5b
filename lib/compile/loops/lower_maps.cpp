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
constexpr std::size_t least_in_a_family = 12;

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

// A Jacobian divides each of its columns by the same numbers, and a division takes ten products'
// time. So from the second quotient on, a derivative's is a product with the reciprocal.
Term Lowering::with_shared_reciprocal(Term term) {
  const scalar::Instruction made = flow_.terms()[term];
  if (made.opcode == Opcode::negative) {
    return (-number(with_shared_reciprocal(made.operands[0]))).term;
  }
  if (made.opcode != Opcode::xdivy && made.opcode != Opcode::divide) return term;
  const Number x = number(made.operands[0]), y = number(made.operands[1]);
  if (const std::optional<double> divisor = flow_.terms().constant_of(y.term)) {
    const bool is_tame = std::abs(*divisor) > 0x1p-100 && std::abs(*divisor) < 0x1p100;
    return is_tame ? (x * (y.like(1) / y)).term : term;
  }
  const bool is_repeated = flow_.domain_of(y.term) != flow_.domain_of(term) ||
                           first_quotients_.try_emplace(y.term, term).first->second != term;
  if (!is_repeated || !can_assume()) return term;
  const auto [entry, is_new] = reciprocals_.try_emplace(y.term);
  if (is_new) {
    entry->second = (y.like(1) / y).term;
    flow_.share(entry->second);  // a copy would not keep the check alive
    const Number least = y.like(y.type() == float32 ? 0x1p-126 : 0x1p-1022);
    const Number is_subnormal = (abs(y) < least) & y.apply(Opcode::not_equal, y.like(0));
    assume(is_subnormal.apply(Opcode::logical_not), entry->second);
  }
  const Opcode product = made.opcode == Opcode::xdivy ? Opcode::mul_no_nan : Opcode::multiply;
  return flow_.apply(product, entry->second, x.term);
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

Term Lowering::applied(const ElementRule& rule, const Term* operands, std::size_t count,
                       bool is_derivative) {
  Number x[3];
  for (std::size_t i = 0; i < count; ++i)
    x[i] = number(addend(operands[i], rule.is_sum && is_derivative));
  const Term term = rule.apply(x).term;
  return rule.is_quotient ? with_shared_reciprocal(term) : term;
}

// Remembers the loop that the elements of `x` come from, before it is unrolled.
void Lowering::note_elements(Grid& x) {
  const AxisSet loops = usual_loops(x.shape);
  if (loops == 0 || x.unrolled() != 0 || is_uniform(flow_, x)) return;
  const Term all = cells_of(flow_, x, whole(x.shape), loops)[0];
  if (flow_.extents_of(flow_.domain_of(all)) != picked(x.shape, loops)) return;
  flow_.share(all);
  std::int64_t position = 0;
  for (const Term cell : cells_of(flow_, x, whole(x.shape), 0)) elements_[cell] = {all, position++};
}

// The cells along a band of a sparse Hessian do the same to one position after another of some
// loops. Such a family of cells is computed in a loop, and each reads its element of that.
void Lowering::map_in_loops(const ElementRule& rule, Span<const Term* const> operands,
                            Grid& result) {
  using Family = std::array<Term, 3>;
  std::map<Family, std::vector<std::pair<std::size_t, std::int64_t>>> families;
  for (std::size_t at = 0; at < result.cells.size(); ++at) {
    Family family{no_term, no_term, no_term};
    std::optional<Element> shared;
    std::size_t i = 0;
    for (; i < operands.size(); ++i) {
      family[i] = operands[i][at];
      if (flow_.is_constant(family[i])) continue;
      const auto found = elements_.find(family[i]);
      if (found == elements_.end()) break;
      const Element element = found->second;
      if (shared && (shared->position != element.position ||
                     flow_.domain_of(shared->of) != flow_.domain_of(element.of))) {
        break;
      }
      family[i] = element.of;
      shared = element;
    }
    if (i == operands.size() && shared) families[family].emplace_back(at, shared->position);
  }
  for (const auto& [family, members] : families) {
    if (members.size() < least_in_a_family) continue;
    const Term all = applied(rule, family.data(), operands.size(), result.is_derivative);
    const std::int64_t size = size_of(flow_.extents_of(flow_.domain_of(all)));
    if (size > 4 * static_cast<std::int64_t>(members.size())) continue;
    flow_.share(all);
    for (const auto& [at, position] : members) {
      result.cells[at] = flow_.reindexed(all, {{}, {}, position});
      if (size > 1) elements_[result.cells[at]] = {all, position};
    }
  }
}

// Nothing, if more than `budget` cells are no constants.
std::optional<Grid> Lowering::mapped_with(const ElementRule& rule, const Shape& shape,
                                          Span<Grid* const> operands, AxisSet loops,
                                          std::int64_t budget) {
  Grid result{shape, float32, loops, {}, {}, rule.is_guarded};
  result.cells.assign(cell_count(shape, loops), no_term);
  const bool is_sparse = loops == 0 && result.cells.size() > most_dense_cells;
  std::vector<Term> looked_up[3];
  const Term* cells[3] = {};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Grid& x = *operands[i];
    if (is_sparse) note_elements(x);
    const bool fits = !x.cells.empty() && x.loops == loops && x.shape == shape;
    if (!fits) looked_up[i] = cells_of(flow_, x, broadcast(x.shape, shape), loops);
    cells[i] = (fits ? x.cells : looked_up[i]).data();
    result.is_derivative = result.is_derivative || x.is_derivative;
  }
  if (is_sparse && !elements_.empty()) map_in_loops(rule, {cells, operands.size()}, result);
  for (std::size_t at = 0; at < result.cells.size(); ++at) {
    Term x[3], &cell = result.cells[at];
    bool repeats = at > 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      x[i] = cells[i][at];
      repeats = repeats && x[i] == cells[i][at - 1];
    }
    if (repeats) cell = result.cells[at - 1];
    if (cell == no_term) cell = applied(rule, x, operands.size(), result.is_derivative);
    if (!flow_.is_constant(cell) && --budget < 0) return {};
  }
  result.dtype = flow_.terms().type_of(result.cells[0]);
  result.is_derivative = result.is_derivative && scalar::is_real_float(result.dtype);
  return result;
}

Grid Lowering::mapped(const ElementRule& rule, const Shape& shape, Span<Grid* const> operands) {
  const std::int64_t size = size_of(shape);
  if (is_small(shape)) return mapped_with(rule, shape, operands, 0, size).value();

  // An operand keeps its axes unrolled if loops would lose its zeros, or take a pass to make.
  AxisSet kept = 0, of_matrices = 0;
  bool has_whole = false, has_sparse = false, broadcasts = false, is_same_everywhere = true;
  std::int64_t largest_dense = 0;
  for (const Grid* x : operands) {
    if (is_uniform(flow_, *x)) continue;
    const bool is_full = size_of(x->shape) == size, is_mostly_zero = is_sparse(flow_, *x);
    const AxisSet own = unrolled_in(*x, broadcast(x->shape, shape));
    if (is_full || is_mostly_zero || x->loops != 0) kept |= own;
    if (__builtin_popcountll(own) > 1) of_matrices |= own;
    const bool is_scattered = x->cells.empty() && !is_one_run(x->place->region);
    has_whole = has_whole || (is_full && x->unrolled() == 0 && !is_scattered);
    has_sparse = has_sparse || is_mostly_zero;
    broadcasts = broadcasts || !is_full;
    is_same_everywhere = false;
    if (x->unrolled() == 0) largest_dense = std::max(largest_dense, size_of(x->shape));
  }
  const AxisSet all = axes_over(shape, 1), tiny = all & ~axes_over(shape, tiny_axis);
  const AxisSet needed = broadcasts ? tiny & last_long_axis(shape) : 0;
  const AxisSet offered =
      has_whole || is_same_everywhere ? 0 : ~axes_over(shape, short_axis) | of_matrices;

  for (const AxisSet unrolled : {kept | needed | offered, (kept & tiny) | needed}) {
    const AxisSet loops = all & ~unrolled;
    const std::int64_t cells = cell_count(shape, loops);
    // Loops would be short too, and the products and solves that follow would leave the lanes.
    const bool is_stubby = (unrolled & axes_over(shape, 2 * short_axis)) == 0 &&
                           __builtin_popcountll(unrolled & all) > 2;
    std::int64_t budget =
        loops == 0 && has_whole ? most_unlooped : (is_stubby ? 3 : 1) * most_dense_cells;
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
  // An eager sum starts from 0, and so is never -0.
  const bool starts_from_zero =
      opcode == Opcode::add && !x.is_derivative && axes != 0 && (loops & axes) == 0;
  std::vector<Term> terms;
  for (const std::int64_t first : cell_offsets(numbers, loops | axes)) {
    terms.clear();
    if (starts_from_zero) terms.push_back(flow_.constant(x.dtype, 0));
    for (const std::int64_t member : members) {
      terms.push_back(addend(cells[first + member], opcode == Opcode::add && x.is_derivative));
    }
    result.cells.push_back(combined(flow_, opcode, terms));
  }
  if ((loops & axes) == 0) return result;

  // The cells' totals lie one after another, so that each is contiguous.
  const Term identity =
      flow_.constant(x.dtype, opcode == Opcode::add ? 0 : scalar::identity_of(reduction));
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
