// Attention's backward pass, which computes each tile of weights again.
#include "core/parallel.hpp"
#include "ops/product/attention_band.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using kernels::Matrix;
using kernels::Update;

// One head's gradients, and the matrices that they come from.
template <class T>
struct HeadGradients {
  HeadRows<T> q, k, v;
  HeadRows<T> bias;        // with a stride of 0 if the queries share it
  std::int64_t bias_step;  // from key to key: 1, or 0 if they share it
  Matrix<T> of_output, output, softmaxes;
};

// A query whose output has a gradient of zeros, as padding has, adds to no other gradient.
template <class T>
void clear_idle_queries(const QueryBand<T>& band, T* tile, std::int64_t keys, const T* grads,
                        std::int64_t width) {
  for (std::int64_t i = 0; i < band.count; ++i, grads += width) {
    if (std::any_of(grads, grads + width, [](T grad) { return grad != 0; })) continue;
    for (std::int64_t key = 0; key < keys; ++key) tile[key * band.padded + i] = 0;
  }
}

template <class T>
void add_to_bias(const QueryBand<T>& band, const HeadGradients<T>& grads, const T* slopes,
                 std::int64_t first_key, std::int64_t keys) {
  for (std::int64_t i = 0; i < band.count; ++i) {
    T* sums = grads.bias[band.first + i] + first_key * grads.bias_step;
    for (std::int64_t key = 0; key < keys; ++key) {
      sums[key * grads.bias_step] += slopes[key * band.padded + i];
    }
  }
}

// Adds the band's terms to the gradients.
template <class T>
void differentiate_band(const AttentionProblem<T>& p, const QueryBand<T>& band,
                        const HeadGradients<T>& grads) {
  const std::int64_t depth = p.depth, width = p.width, count = band.count, padded = band.padded;
  T maxima[widest_band] = {}, totals[widest_band] = {}, means[widest_band] = {};
  for (std::int64_t i = 0; i < count; ++i) {
    maxima[i] = *grads.softmaxes.from(0, band.first + i).data;
    totals[i] = *grads.softmaxes.from(1, band.first + i).data;
  }
  const Scratch<T> rows(p.band * width), columns(width * p.band), slopes(key_block * p.band);
  const Scratch<T> query_room(p.band * round_up(depth, band.tiles.width));
  const kernels::Panels<T> q = panels_of(band.tiles, band.q, count, depth, query_room.data());
  copy_matrix(rows.data(), width, grads.of_output.from(band.first, 0), count, width);
  band.transpose(columns.data(), {rows.data(), width, 1}, width);
  band.loops.dot_rows(means, rows.data(), grads.output.from(band.first, 0).data,
                      grads.output.row_stride, count, width);

  for (std::int64_t key = 0; key < band.visible_keys; key += key_block) {
    const kernels::ScoreTile<T> tile = band.score(key);
    band.tiles.multiply({tile.keys, padded, width, band.v.from(key, 0),
                         band.in_place(columns.data(), padded), slopes.data(), padded});
    band.loops.differentiate(tile, {maxima, totals}, slopes.data(), means);
    if (p.careful) {
      for (T* terms : {tile.scores, slopes.data()}) {
        band.hide(terms, key, tile.keys, 0);
        clear_idle_queries(band, terms, tile.keys, rows.data(), width);
      }
    }
    if (grads.bias.data != nullptr) add_to_bias(band, grads, slopes.data(), key, tile.keys);
    if (tile.scale != p.scale) {  // then these were the slopes of scaled scores
      band.loops.scale_rows(slopes.data(), 0, &p.scale, 1, tile.keys * padded);
    }
    if (grads.v.data != nullptr) {
      band.weigh({tile.keys,
                  width,
                  count,
                  {tile.scores, padded, 1},
                  band.in_place(rows.data(), width),
                  grads.v[key],
                  grads.v.stride,
                  Update::add},
                 {rows.data(), width, 1});
    }
    if (grads.k.data != nullptr) {
      band.weigh({tile.keys,
                  depth,
                  count,
                  {slopes.data(), padded, 1},
                  q,
                  grads.k[key],
                  grads.k.stride,
                  Update::add},
                 band.q);
    }
    if (grads.q.data != nullptr) band.weigh_block(slopes.data(), key, band.k, depth, grads.q);
  }
}

// Every band adds to the gradients of k, v and the bias. So that threads can share a head, its
// bands are dealt into `shares`, each with gradients of its own.
template <class T>
void differentiate_bands(const AttentionProblem<T>& p, const Heads<T>& grad, const Heads<T>& output,
                         std::int64_t shares, const AttentionParts& out) {
  const auto part = [&](int input, std::int64_t head) {
    const Tensor& x = out[input];
    return x.defined() ? Heads<T>(x, MatrixStack(x).batch()).rows_to_write(head) : HeadRows<T>{};
  };
  const double each = 2.5 * p.band_nanoseconds() * static_cast<double>(divide_up(p.bands, shares));
  parallel_for(shares * p.heads, each, [&](std::int64_t begin, std::int64_t end) {
    QueryBand<T> band(p);
    for (std::int64_t item = begin; item < end; ++item) {
      const std::int64_t head = item % p.heads;
      HeadRows<T> bias = part(bias_part, head);
      if (bias.data != nullptr && out[bias_part].dim(-2) == 1) bias.stride = 0;
      const std::int64_t bias_step = bias.data != nullptr && out[bias_part].dim(-1) > 1 ? 1 : 0;
      const HeadGradients<T> grads = {part(0, head), part(1, item),    part(2, item),
                                      bias,          bias_step,        grad[head],
                                      output[head],  p.softmaxes[head]};
      for (std::int64_t index = item / p.heads; index < p.bands; index += shares) {
        band.start(head, index);
        differentiate_band(p, band, grads);
      }
    }
  });
}

AttentionParts gradients_of(const AttentionInputs& inputs, const Attended& attended,
                            const Tensor& grad, NeededParts needed, bool careful) {
  const Tensor* const operands[] = {&inputs.q, &inputs.k, &inputs.v, &inputs.bias};
  const DType dtype = inputs.q.dtype();
  const auto shape_of = [&](int i, const Shape& batch) {
    return joined(batch, {operands[i]->dim(-2), operands[i]->dim(-1)});
  };
  AttentionParts out;
  if (needed[bias_part]) {
    out[bias_part] = allocate_zeros(attention_function, dtype, shape_of(bias_part, inputs.batch));
  }
  if (is_empty(inputs)) {
    for (int i = 0; i < 3; ++i) {
      if (needed[i]) out[i] = allocate_zeros(attention_function, dtype, shape_of(i, inputs.batch));
    }
    return out;
  }
  const AttentionSizes sizes(inputs);
  const std::int64_t shares =
      needed[bias_part] ? 1 : std::max<std::int64_t>(std::min(4 / sizes.heads, sizes.bands / 4), 1);
  for (int i = 0; i < 3; ++i) {
    if (!needed[i]) continue;
    out[i] = i > 0 && shares > 1
                 ? allocate_zeros(attention_function, dtype, shape_of(i, {shares, sizes.heads}))
                 : allocate_heads(*operands[i], shape_of(i, inputs.batch), i > 0);
  }
  const Tensor output =
      MatrixStack(attended.output).column_stride == 1 ? attended.output : packed(attended.output);
  visit<wide_floats>(dtype, [&](auto element) {
    using T = decltype(element);
    differentiate_bands(AttentionProblem<T>(inputs, attended.softmaxes, careful),
                        Heads<T>(grad, inputs.batch), Heads<T>(output, inputs.batch), shares, out);
  });
  for (int i = 1; i < 3 && shares > 1; ++i) {
    if (!needed[i]) continue;
    out[i] = contiguous_view(packed(reduce_sum(out[i], 0)), shape_of(i, inputs.batch));
  }
  return out;
}

}  // namespace

AttentionParts attention_gradients(const AttentionInputs& inputs, const Attended& attended,
                                   const Tensor& grad, NeededParts needed) {
  AttentionParts out = gradients_of(inputs, attended, grad, needed, false);
  const auto is_suspect = [](const Tensor& x) { return x.defined() && !has_finite_sum(x); };
  if (!is_masked(inputs) || std::none_of(out.begin(), out.end(), is_suspect)) return out;
  out = {};
  return gradients_of(inputs, attended, grad, needed, true);
}

}  // namespace xtape::detail
