// Matrix products. Each is seen as a sum over the last axis of [..., m, n, k].
#include "compile/loops/lowering.hpp"
#include "compile/scalar/eager.hpp"

namespace xtape::detail::loops {
namespace {

/// The most multiplications that are unrolled for one matrix, and for a stack of them.
constexpr std::int64_t most_unrolled = 512, most_unrolled_in_all = 8192;
/// From so many on the eager op costs no more than its arithmetic, and takes any layout.
constexpr std::int64_t least_eager = 1 << 17;

// An operand as [..., length, k]. A vector is one row.
Region rows_of(const Shape& shape, bool is_transposed) {
  if (shape.size() == 1) return whole({1, shape[0]});
  return is_transposed ? swapped(whole(shape), shape.size() - 2, shape.size() - 1) : whole(shape);
}

// Those rows over all of [..., m, n, k], running along `axis`.
Region among(const Region& rows, const Shape& shape, std::size_t axis) {
  const std::size_t rank = rows.shape.size();
  Region region = broadcast({}, shape);
  for (std::size_t i = 0; i < rank - 2; ++i) {
    if (rows.shape[i] > 1) region.strides[shape.size() - 1 - rank + i] = rows.strides[i];
  }
  region.strides[axis] = rows.strides[rank - 2];
  region.strides[shape.size() - 1] = rows.strides[rank - 1];
  return region;
}

// The region with length 1 where it only repeats itself.
Region unrepeated(Region region) {
  for (std::size_t axis = 0; axis < region.shape.size(); ++axis) {
    if (region.strides[axis] == 0) region.shape[axis] = 1;
  }
  return region;
}

}  // namespace

std::optional<Grid> Lowering::unrolled_product(Grid& a, const Region& left, Grid& b,
                                               const Region& right) {
  const std::size_t rank = left.shape.size() - 1;
  const Shape shape = subshape(left.shape, 0, rank);
  const std::int64_t depth = left.shape[rank];
  const AxisSet loops =
      usual_loops(shape) & axes_over(shape, 8) & ~unrolled_in(a, left) & ~unrolled_in(b, right);
  const AxisSet batch = only(rank - 2) - 1;
  const std::int64_t cells = cell_count(shape, loops);
  // A Jacobian's columns are the rows of one tall matrix, and would have to be stored first.
  const bool is_tall = depth <= 8 && a.unrolled() != 0 && b.unrolled() != 0;
  if (cell_count(shape, loops | batch) * depth > (is_tall ? 3 : 1) * most_unrolled ||
      cells * depth > most_unrolled_in_all) {
    return {};
  }
  // One large matrix is better left to the tiles of the eager op, unless it is in lanes already.
  const auto is_at_hand = [](const Grid& x) { return x.unrolled() != 0 || is_small(x.shape); };
  const bool is_thin = loops != 0 && depth <= 4 && cells <= 4;
  const bool is_stack = loops != 0 && (loops & ~batch) == 0 && depth <= 16;
  if (!(is_at_hand(a) && is_at_hand(b)) && !is_stack && !is_thin) return {};

  Grid result{shape, a.dtype, loops, {}, {}, a.is_derivative || b.is_derivative};
  const std::vector<Term> x = cells_of(flow_, a, left, loops), y = cells_of(flow_, b, right, loops);
  // Zeros spread through a product as long as what they meet is finite.
  std::set<Term> left_out;
  for (std::int64_t cell = 0; cell < cells; ++cell) {
    Number sum = number(addend(flow_.constant(a.dtype, 0), result.is_derivative));
    for (std::int64_t i = cell * depth; i < (cell + 1) * depth; ++i) {
      const Term other = flow_.is_zero(x[i]) ? y[i] : flow_.is_zero(y[i]) ? x[i] : no_term;
      if (other != no_term && !flow_.is_constant(other) && can_assume()) {
        left_out.insert(other);
      } else {
        sum = sum + number(addend((number(x[i]) * number(y[i])).term, true));
      }
    }
    result.cells.push_back(sum.term);
  }
  assume_finite(left_out);
  return result;
}

// A sum is finite only if all its terms are, and costs less than a test of each.
void Lowering::assume_finite(const std::set<Term>& terms) {
  std::optional<Number> sum;
  for (const Term term : terms) {
    if (!known_finite_.insert(term).second) continue;
    sum = sum ? *sum + number(term) : number(term);
  }
  if (sum) assume(sum->apply(Opcode::is_finite));
}

// A call that needs no tensors, on two matrices that are [m, k] and [n, k].
std::optional<Grid> Lowering::called_product(const Step& step, const Region& left,
                                             const Region& right) {
  Call call{nullptr, {}, 0, 1, false};
  const auto add_input = [&](std::size_t i, const Region& region) {
    Grid& x = input(step, i);
    Place place{place_of(flow_, x).buffer, region};
    const bool is_seen = see_through(x.place->region, place.region);
    if (!is_seen || (i == 2 && !is_one_run(place.region)))
      place = {packed_buffer(flow_, x), region};
    call.inputs.push_back(place);
  };
  add_input(0, left);
  add_input(1, swapped(right, 0, 1));
  if (Place& b = call.inputs[1];
      is_one_block(left.shape, b.region.shape) && b.region.strides[1] != 1) {
    // All the steps of a recurrence's gradient share this copy.
    Grid transposed{b.region.shape, input(step, 1).dtype, 0, {}, b};
    b = {packed_buffer(flow_, transposed), whole(transposed.shape)};
  }
  if (step.input_count > 2) add_input(2, whole({right.shape[0]}));
  call.first_output = flow_.add_buffer({input(step, 0).dtype, result_shape(step)});
  Grid result = buffer_grid(flow_, call.first_output);
  flow_.add_call(std::move(call));
  return result;
}

bool Lowering::lower_product(const Step& step) {
  Grid &a = input(step, 0), &b = input(step, 1);
  if (!scalar::is_real_float(a.dtype)) return false;
  const Attrs attributes = attributes_of(step);
  const auto flag = [&](const char* name) {
    return attributes.count(name) != 0 && attribute<bool>(attributes, name);
  };
  const Region rows = rows_of(a.shape, flag("transpose_a"));
  const Region columns = rows_of(b.shape, !flag("transpose_b"));
  const auto batch_of = [](const Region& x) { return subshape(x.shape, 0, x.shape.size() - 2); };
  const Shape batch = broadcast_shapes("compile", batch_of(rows), batch_of(columns));
  if (batch.size() + 3 > scalar::most_loops) return false;
  const std::int64_t m = rows.shape[rows.shape.size() - 2], depth = rows.shape.back();
  const Shape shape = joined(batch, {m, columns.shape[columns.shape.size() - 2], depth});
  const Region left = among(rows, shape, batch.size());
  const Region right = among(columns, shape, batch.size() + 1);

  std::optional<Grid> result = depth > 1 ? unrolled_product(a, left, b, right) : std::nullopt;
  if (!result && (depth == 1 || target_ == Target::c)) {
    std::optional<Grid> x = view_of(flow_, a, unrepeated(left)),
                        y = view_of(flow_, b, unrepeated(right));
    if (!x || !y) return false;
    Grid* const factors[] = {&*x, &*y};
    result = mapped({[](const Number* z) { return z[0] * z[1]; }}, shape, factors);
    result = reduced(*result, only(shape.size() - 1), scalar::Reduction::sum);
  }
  if (!result) {
    if (size_of(shape) >= least_eager || columns.shape.size() > 2) return false;
    if (rows.shape.size() == 2) return give(step, called_product(step, rows, columns));
    if (!is_one_run(rows)) return false;
    return give(step, called_product(step, whole({size_of(batch) * m, depth}), columns));
  }
  result = reshaped(std::move(*result), result_shape(step));
  if (step.input_count > 2) {
    Grid* const terms[] = {&*result, &input(step, 2)};
    result = mapped({[](const Number* z) { return z[0] + z[1]; }}, result_shape(step), terms);
  }
  return give(step, std::move(result));
}

}  // namespace xtape::detail::loops
