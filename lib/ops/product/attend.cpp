// Attention's forward pass, under a running softmax. It keeps two numbers a query for the backward.
#include "ops/product/attend.hpp"

#include "core/parallel.hpp"
#include "ops/product/attention_band.hpp"
#include "ops/reduction/fold.hpp"

namespace xtape::detail {
namespace {

// Writes the band's rows of the output, and its two rows of `kept`.
template <class T>
void attend_band(const QueryBand<T>& band, std::int64_t width, HeadRows<T> output,
                 HeadRows<T> kept) {
  T maxima[widest_band], totals[widest_band] = {}, factors[widest_band];
  std::fill_n(maxima, widest_band, -std::numeric_limits<T>::infinity());
  const auto rescale = [&] {
    band.loops.scale_rows(output[band.first], output.stride, factors, band.count, width);
  };
  for (std::int64_t key = 0; key < band.visible_keys; key += key_block) {
    const kernels::ScoreTile<T> tile = band.score(key);
    band.loops.exponentiate(tile, {maxima, totals}, factors);
    if (key > 0) rescale();
    band.weigh_block(tile.scores, key, band.v, width, output);
  }
  for (std::int64_t i = 0; i < band.count; ++i) {
    const bool sees = totals[i] != 0;
    kept[0][band.first + i] = sees ? maxima[i] : 0;
    kept[1][band.first + i] = totals[i];
    factors[i] = sees ? 1 / totals[i] : 0;
  }
  rescale();
}

template <class T>
void attend_bands(const AttentionProblem<T>& p, const Heads<T>& output) {
  parallel_for(p.heads * p.bands, p.band_nanoseconds(), [&](std::int64_t begin, std::int64_t end) {
    QueryBand<T> band(p);
    for (std::int64_t item = begin; item < end; ++item) {
      // Later causal bands cost more, so they alternate with earlier ones to even out the threads.
      const std::int64_t head = item / p.bands, turn = item % p.bands;
      band.start(head, turn % 2 == 0 ? turn / 2 : p.bands - 1 - turn / 2);
      attend_band(band, p.width, output.rows_to_write(head), p.softmaxes.rows_to_write(head));
    }
  });
}

// Whether `x` is heads that were split from the last axis of a [..., time, heads * depth] array.
bool interleaves_heads(const Tensor& x) {
  if (x.rank() < 3 || x.is_contiguous()) return false;
  const Strides strides = strides_of(x);
  const std::size_t last = strides.size() - 1;
  return strides[last] == 1 && strides[last - 2] == x.dim(-1) &&
         strides[last - 1] == x.dim(-3) * x.dim(-1);
}

}  // namespace

Tensor allocate_heads(const Tensor& like, const Shape& shape, bool zeros) {
  const auto make = zeros ? allocate_zeros : allocate;
  Tensor room = make(attention_function, like.dtype(), shape);
  if (!interleaves_heads(like)) return room;
  Strides strides = row_major_strides(shape);
  const std::size_t last = shape.size() - 1;
  strides[last - 2] = shape[last];
  strides[last - 1] = shape[last - 2] * shape[last];
  return view(room, shape, strides);
}

double attention_scale(std::int64_t depth) {
  return depth == 0 ? 1 : 1 / std::sqrt(static_cast<double>(depth));
}

bool has_finite_sum(const Tensor& x) {
  const Tensor sum =
      fold(attention_function, view(x, {x.size()}, {1}), {1, false}, {Fold::sum, x.dtype()});
  return visit<wide_floats>(
      x.dtype(), [&](auto zero) { return std::isfinite(*data_of<decltype(zero)>(sum)); });
}

Attended attend(const AttentionInputs& inputs) {
  const DType dtype = inputs.q.dtype();
  const Shape shape = joined(inputs.batch, {inputs.q.dim(-2), inputs.v.dim(-1)});
  const Shape kept = joined(inputs.batch, {2, inputs.q.dim(-2)});
  if (checked_size(attention_function, shape) == 0 || is_empty(inputs)) {
    return {allocate_zeros(attention_function, dtype, shape),
            allocate_zeros(attention_function, dtype, kept)};
  }
  Attended result = {allocate_heads(inputs.q, shape, false),
                     allocate(attention_function, dtype, kept)};
  const auto compute = [&](bool careful) {
    visit<wide_floats>(dtype, [&](auto element) {
      using T = decltype(element);
      attend_bands(AttentionProblem<T>(inputs, result.softmaxes, careful),
                   Heads<T>(result.output, inputs.batch));
    });
  };
  compute(false);
  if (is_masked(inputs) && !has_finite_sum(result.output)) compute(true);
  return result;
}

}  // namespace xtape::detail
