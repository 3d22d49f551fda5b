// Factorisations and solves of small matrices. Those of a long stack run in lanes.
#include "compile/loops/lowering.hpp"
#include "compile/loops/matrices.hpp"

namespace xtape::detail::loops {
namespace {

constexpr std::int64_t longest_side = 8, longest_exported_side = 24;
/// A longer axis of a stack is a loop.
constexpr std::int64_t longest_unrolled_stack = 16;
constexpr std::int64_t most_operations = 40'000;

Shape batch_of(const Shape& matrices) { return subshape(matrices, 0, matrices.size() - 2); }

Shape matrix_of(const Shape& matrices) {
  return subshape(matrices, matrices.size() - 2, matrices.size());
}

// The matrices of `x`, for each position of a stack that they broadcast to.
Region each_of(const Grid& x, const Shape& stack, std::size_t added_axes = 0) {
  Shape own = batch_of(x.shape);
  for (std::size_t i = 0; i < added_axes; ++i) own.push_back(1);
  return broadcast(joined(own, matrix_of(x.shape)), joined(stack, matrix_of(x.shape)));
}

// The cells of a region, as so many lists.
std::vector<Column> lists_of(Dataflow& flow, Grid& x, const Region& region, AxisSet loops,
                             std::int64_t count) {
  std::vector<Column> lists(count);
  const std::vector<Term> cells = cells_of(flow, x, region, loops);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    lists[i / (cells.size() / count)].push_back({&flow, cells[i]});
  }
  return lists;
}

void append(Grid& grid, const Column& numbers) {
  for (const Number number : numbers) grid.cells.push_back(number.term);
}

bool is_worth_unrolling(std::int64_t side, std::int64_t operations, Target target) {
  if (target == Target::c) return side <= longest_exported_side;
  return side <= longest_side && operations <= most_operations;
}

}  // namespace

bool Lowering::lower_factoring(const Step& step) {
  const Grid& first = input(step, 0);
  const Shape stack = batch_of(first.shape);
  const AxisSet loops = axes_over(stack, longest_unrolled_stack) & ~first.unrolled();
  const std::int64_t n = first.shape.back(), count = cell_count(stack, loops);
  if (!may_start_over_ || step.input_count > 3 ||
      !is_worth_unrolling(n, count * n * n * n, target_)) {
    return false;
  }
  std::vector<std::vector<Column>> operands;
  bool is_derivative = false;
  for (std::size_t i = 0; i < step.input_count; ++i) {
    Grid& x = input(step, i);
    operands.push_back(lists_of(flow_, x, each_of(x, stack), loops, count));
    is_derivative = is_derivative || x.is_derivative;
  }
  std::vector<Grid> results;
  results.reserve(step.output_count);
  for (std::size_t i = 0; i < step.output_count; ++i) {
    results.push_back({result_shape(step, i), first.dtype, loops, {}, {}, is_derivative});
  }
  Algebra algebra(target_ != Target::c);
  for (std::int64_t at = 0; at < count; ++at) {
    std::vector<SmallMatrix> x;
    x.reserve(operands.size());
    for (const std::vector<Column>& operand : operands) x.push_back({n, operand[at]});
    if (is_named(step, "Lu")) {
      append(results[0], algebra.lu(x[0]).elements);
    } else if (is_named(step, "LuDeterminant")) {
      append(results[0], {algebra.determinant(x[1])});
    } else if (is_named(step, "LuLogDeterminant")) {
      const Column both = algebra.log_determinant(x[1]);
      for (std::size_t i = 0; i < 2; ++i) append(results[i], {both[i]});
    } else if (is_named(step, "Cofactors")) {
      append(results[0], algebra.cofactors(x[1], x.size() > 2 ? &x[2] : nullptr).elements);
    } else if (is_named(step, "MatrixInverse")) {
      const bool adjoint = attribute<bool>(attributes_of(step), "adjoint");
      append(results[0], algebra.inverse(algebra.lu(x[0]), adjoint).elements);
    } else if (is_named(step, "Cholesky")) {
      append(results[0], algebra.cholesky(x[0]).elements);
    } else {
      append(results[0], algebra.cholesky_gradient(x[0], x[1]).elements);
    }
  }
  for (const Number condition : algebra.expected) expect(condition);
  for (std::size_t i = 0; i < results.size(); ++i) give(step, std::move(results[i]), i);
  return true;
}

// Each column of the right side counts as one more system of the stack.
bool Lowering::lower_solve(const Step& step) {
  const bool has_lu = step.input_count > 2;
  Grid &a = input(step, has_lu ? 2 : 0), &b = input(step, 1);
  const Shape& shape = result_shape(step);
  const std::size_t last = shape.size() - 1;
  const Region sides = swapped(broadcast(b.shape, shape), last - 1, last);
  const Shape stack = subshape(sides.shape, 0, last);
  const AxisSet loops = axes_over(stack, longest_unrolled_stack) & ~unrolled_in(b, sides);
  const std::int64_t n = shape[last - 1], count = cell_count(stack, loops);
  if (!may_start_over_ || !is_worth_unrolling(n, count * n * n, target_)) return false;

  const Attrs attributes = attributes_of(step);
  const bool adjoint = attribute<bool>(attributes, "adjoint");
  const bool lower = !has_lu && attribute<bool>(attributes, "lower");
  const std::vector<Column> matrices = lists_of(flow_, a, each_of(a, stack, 1), loops, count);
  const std::vector<Column> columns = lists_of(flow_, b, sides, loops, count);
  Grid result{sides.shape, b.dtype, loops, {}, {}, b.is_derivative};
  Algebra algebra(target_ != Target::c);
  for (std::int64_t at = 0; at < count; ++at) {
    const SmallMatrix matrix{n, matrices[at]};
    append(result, has_lu ? algebra.lu_solve(matrix, columns[at], adjoint)
                          : algebra.triangular_solve(matrix, columns[at], lower, adjoint));
  }
  for (const Number condition : algebra.expected) expect(condition);
  for (const Term cell : result.cells) flow_.share(cell);
  return give_view(step, result, swapped(whole(result.shape), last - 1, last));
}

}  // namespace xtape::detail::loops
