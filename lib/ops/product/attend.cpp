// A band of queries meets the keys a block at a time, under a running softmax. The backward pass
// computes each tile of weights again, so only two numbers a query are kept for it.
//
// A masked weight is 0, but 0 times a NaN or an infinity is NaN. So a result that is not finite is
// computed again, `careful` to leave the masked terms out. Both ways give the rest the same bits.
#include "ops/product/attend.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/check.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "kernels/attention.hpp"
#include "ops/product/blocking.hpp"
#include "ops/product/stack.hpp"
#include "ops/reduction/fold.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using kernels::Matrix;
using kernels::Panels;
using kernels::Update;

constexpr auto function = "nn::attention";
constexpr std::int64_t key_block = 96, widest_band = 64;

// Contiguous rows to write, or null.
template <class T>
struct Rows {
  T* data;
  std::int64_t stride;

  T* operator[](std::int64_t row) const { return data + row * stride; }
};

// One operand's matrix for each head, which here is any place in the batch.
template <class T>
class Heads {
 public:
  Heads(const Tensor& x, const Shape& batch)
      : stack_(x), batch_(batch), strides_(stack_.batch_strides(batch)) {}

  Matrix<T> operator[](std::int64_t head) const { return stack_.matrix<T>(offset_of(head)); }
  Rows<T> rows_to_write(std::int64_t head) const {
    return {mutable_data<T>(*stack_.tensor) + offset_of(head), stack_.row_stride};
  }

 private:
  std::int64_t offset_of(std::int64_t head) const {
    std::int64_t offset = 0;
    for (std::size_t axis = batch_.size(); axis-- > 0; head /= batch_[axis]) {
      offset += head % batch_[axis] * strides_[axis];
    }
    return offset;
  }

  MatrixStack stack_;
  Shape batch_;
  Strides strides_;
};

struct Sizes {
  std::int64_t heads, queries, keys, depth, width;
  std::int64_t band, bands;  // of queries

  explicit Sizes(const AttentionInputs& in)
      : heads(product(in.batch, 0, in.batch.size())),
        queries(in.q.dim(-2)),
        keys(in.k.dim(-2)),
        depth(in.q.dim(-1)),
        width(in.v.dim(-1)),
        // Narrow bands skip more of a short causal triangle.
        band(queries <= 16                       ? 16
             : queries <= (in.causal ? 256 : 32) ? 32
                                                 : widest_band),
        bands(divide_up(queries, band)) {}
};

template <class T>
struct Problem : Sizes {
  bool causal, careful;
  std::int64_t offset;
  T scale;
  Heads<T> q, k, v;
  Tensor whole_bias, whole_mask;  // views with a row for each query and a column for each key
  Heads<T> bias;
  Heads<std::uint8_t> mask;
  Heads<T> softmaxes;

  Problem(const AttentionInputs& in, const Tensor& kept, bool takes_care)
      : Sizes(in),
        causal(in.causal),
        careful(takes_care),
        offset(in.offset),
        scale(static_cast<T>(attention_scale(depth))),
        q(in.q, in.batch),
        k(in.k, in.batch),
        v(in.v, in.batch),
        whole_bias(for_each_score(in.bias, in.batch)),
        whole_mask(for_each_score(in.mask, in.batch)),
        bias(whole_bias.defined() ? whole_bias : in.q, in.batch),
        mask(whole_mask.defined() ? whole_mask : in.q, in.batch),
        softmaxes(kept, in.batch) {}

  Tensor for_each_score(const Tensor& x, const Shape& batch) const {
    if (!x.defined()) return {};
    const Shape shape = joined(batch, {queries, keys});
    checked_size(function, shape);
    return view(x, shape, broadcast_strides(x, shape));
  }

  double band_nanoseconds() const { return product_nanoseconds<T>(band, keys, depth + width + 16); }
};

// Runs `block`, whose B is `b`, but a 0 in A leaves out a row of B that is not finite.
template <class T>
void multiply_but_for_zeros(const TileKernels<T>& tiles, kernels::Block<T> block, Matrix<T> b) {
  const std::int64_t n = block.n;
  const Scratch<T> finite(block.k * n);
  copy_matrix(finite.data(), n, b, block.k, n);
  std::vector<std::int64_t> set_aside;
  for (std::int64_t p = 0; p < block.k; ++p) {
    T* row = finite.data() + p * n;
    if (std::all_of(row, row + n, [](T x) { return std::isfinite(x); })) continue;
    std::fill_n(row, n, T{0});
    set_aside.push_back(p);
  }
  block.b = {finite.data(), n, tiles.width};
  tiles.multiply(block);
  for (const std::int64_t p : set_aside) {
    for (std::int64_t i = 0; i < block.m; ++i) {
      const T factor = *block.a.from(i, p).data;
      if (factor == 0) continue;
      T* sums = block.c + i * block.c_stride;
      for (std::int64_t j = 0; j < n; ++j) sums[j] += factor * *b.from(p, j).data;
    }
  }
}

// One thread's walk over bands of queries, and the tiles of scores that each has.
template <class T>
class Band {
 public:
  explicit Band(const Problem<T>& problem)
      : p_(problem),
        columns_(p_.depth * p_.band),
        scores_(key_block * p_.band),
        room_(key_block * round_up(std::max(p_.depth, p_.width), tiles_.width)) {}

  // Writes the band's rows of the output.
  void attend(std::int64_t head, std::int64_t index, Rows<T> output) {
    start(head, index);
    std::fill_n(maxima_, p_.band, -std::numeric_limits<T>::infinity());
    std::fill_n(totals_, p_.band, T{0});
    T* out = output[first_];
    T factors[widest_band];
    for (std::int64_t key = 0; key < keys_; key += key_block) {
      const kernels::ScoreTile<T> tile = score(key);
      loops_.exponentiate(tile, {maxima_, totals_}, factors);
      if (key > 0) loops_.scale_rows(out, output.stride, factors, count_, p_.width);
      weigh({count_, p_.width, tile.keys, by_query(tile.scores),
             panels_of(tiles_, v_.from(key, 0), tile.keys, p_.width, room_.data()), out,
             output.stride, key > 0 ? Update::add : Update::assign},
            v_.from(key, 0));
    }
    const Rows<T> kept = p_.softmaxes.rows_to_write(head);
    for (std::int64_t i = 0; i < count_; ++i) {
      const bool sees = totals_[i] != 0;
      kept[0][first_ + i] = sees ? maxima_[i] : 0;
      kept[1][first_ + i] = totals_[i];
      factors[i] = sees ? 1 / totals_[i] : 0;
    }
    loops_.scale_rows(out, output.stride, factors, count_, p_.width);
  }

  // One head's gradients, and the matrices that they come from.
  struct Gradients {
    Rows<T> q, k, v;
    Rows<T> bias;            // with a stride of 0 if the queries share it
    std::int64_t bias_step;  // from key to key: 1, or 0 if they share it
    Matrix<T> of_output, output;
  };

  // Adds the band's terms to the gradients.
  void differentiate(std::int64_t head, std::int64_t index, const Gradients& grads) {
    start(head, index);
    const Matrix<T> kept = p_.softmaxes[head].from(0, first_);
    for (std::int64_t i = 0; i < padded_; ++i) {
      maxima_[i] = i < count_ ? *kept.from(0, i).data : 0;
      totals_[i] = i < count_ ? *kept.from(1, i).data : 0;
    }
    const std::int64_t depth = p_.depth, width = p_.width;
    const Scratch<T> rows(p_.band * width), columns(width * p_.band), slopes(key_block * p_.band);
    const Scratch<T> query_room(p_.band * round_up(depth, tiles_.width));
    const Panels<T> q = panels_of(tiles_, q_, count_, depth, query_room.data());
    copy_matrix(rows.data(), width, grads.of_output.from(first_, 0), count_, width);
    transpose(columns.data(), {rows.data(), width, 1}, width);
    T means[widest_band] = {};
    loops_.dot_rows(means, rows.data(), grads.output.from(first_, 0).data, grads.output.row_stride,
                    count_, width);

    for (std::int64_t key = 0; key < keys_; key += key_block) {
      const kernels::ScoreTile<T> tile = score(key);
      tiles_.multiply({tile.keys, padded_, width, v_.from(key, 0),
                       in_place(columns.data(), padded_), slopes.data(), padded_});
      loops_.differentiate(tile, {maxima_, totals_}, slopes.data(), means);
      if (p_.careful) {
        for (T* terms : {tile.scores, slopes.data()}) {
          hide(terms, key, tile.keys, 0);
          clear_idle_queries(terms, tile.keys, rows.data());
        }
      }
      if (grads.bias.data != nullptr) add_to_bias(grads, slopes.data(), key, tile.keys);
      if (grads.v.data != nullptr) {
        weigh({tile.keys, width, count_, by_key(tile.scores), in_place(rows.data(), width),
               grads.v[key], grads.v.stride, Update::add},
              {rows.data(), width, 1});
      }
      if (grads.k.data != nullptr) {
        weigh({tile.keys, depth, count_, by_key(slopes.data()), q, grads.k[key], grads.k.stride,
               Update::add},
              q_);
      }
      if (grads.q.data != nullptr) {
        weigh({count_, depth, tile.keys, by_query(slopes.data()),
               panels_of(tiles_, k_.from(key, 0), tile.keys, depth, room_.data()), grads.q[first_],
               grads.q.stride, key > 0 ? Update::add : Update::assign},
              k_.from(key, 0));
      }
    }
  }

 private:
  void start(std::int64_t head, std::int64_t index) {
    first_ = index * p_.band;
    count_ = std::min(p_.band, p_.queries - first_);
    padded_ = round_up(count_, tiles_.lanes);
    keys_ = p_.causal ? std::min(p_.keys, first_ + count_ + p_.offset) : p_.keys;
    q_ = p_.q[head].from(first_, 0);
    k_ = p_.k[head];
    v_ = p_.v[head];
    if (p_.whole_bias.defined()) bias_ = p_.bias[head].from(first_, 0);
    if (p_.whole_mask.defined()) mask_ = p_.mask[head].from(first_, 0);
    transpose(columns_.data(), q_, p_.depth);
  }

  // Makes the band's rows, each `length` long, the columns of `to`.
  void transpose(T* to, Matrix<T> rows, std::int64_t length) const {
    if (count_ < padded_) std::fill_n(to, length * padded_, T{0});
    copy_matrix(to, padded_, rows.transposed(), length, count_);
  }

  kernels::ScoreTile<T> score(std::int64_t first_key) const {
    const std::int64_t keys = std::min(key_block, keys_ - first_key);
    tiles_.multiply({keys, padded_, p_.depth, k_.from(first_key, 0),
                     in_place(columns_.data(), padded_), scores_.data(), padded_});
    if (p_.whole_bias.defined()) add_bias(first_key, keys);
    if (p_.whole_mask.defined() || (p_.causal && first_key + keys > first_ + p_.offset)) {
      hide(scores_.data(), first_key, keys, -std::numeric_limits<T>::infinity());
    }
    return {scores_.data(), keys, padded_, p_.scale};
  }

  // The scores are not yet scaled, nor the slopes those of scaled scores, so both undo the scale.
  void add_bias(std::int64_t first_key, std::int64_t keys) const {
    const T unscale = 1 / p_.scale;
    for (std::int64_t i = 0; i < count_; ++i) {
      const T* bias = bias_.from(i, first_key).data;
      for (std::int64_t key = 0; key < keys; ++key) {
        scores_[key * padded_ + i] += bias[key * bias_.column_stride] * unscale;
      }
    }
  }

  void add_to_bias(const Gradients& grads, const T* slopes, std::int64_t first_key,
                   std::int64_t keys) const {
    const T unscale = 1 / p_.scale;
    for (std::int64_t i = 0; i < count_; ++i) {
      T* sums = grads.bias[first_ + i] + first_key * grads.bias_step;
      for (std::int64_t key = 0; key < keys; ++key) {
        sums[key * grads.bias_step] += slopes[key * padded_ + i] * unscale;
      }
    }
  }

  // Writes `hidden` at the masked places of a tile.
  void hide(T* tile, std::int64_t first_key, std::int64_t keys, T hidden) const {
    for (std::int64_t key = first_key; key < first_key + keys; ++key) {
      T* scores = tile + (key - first_key) * padded_;
      const std::int64_t too_early = key - first_ - p_.offset;
      if (p_.causal && too_early > 0) std::fill_n(scores, too_early, hidden);
      if (!p_.whole_mask.defined()) continue;
      const std::uint8_t* allowed = mask_.from(0, key).data;
      if (mask_.row_stride == 0 && *allowed != 0) continue;
      for (std::int64_t i = 0; i < count_; ++i) {
        const T choices[] = {hidden, scores[i]};  // a branch would be unpredictable
        scores[i] = choices[allowed[i * mask_.row_stride] != 0];
      }
    }
  }

  // A query whose output has a gradient of zeros, as padding has, adds to no other gradient.
  void clear_idle_queries(T* tile, std::int64_t keys, const T* grads) const {
    for (std::int64_t i = 0; i < count_; ++i, grads += p_.width) {
      if (std::any_of(grads, grads + p_.width, [](T grad) { return grad != 0; })) continue;
      for (std::int64_t key = 0; key < keys; ++key) tile[key * padded_ + i] = 0;
    }
  }

  // Runs a product whose A is a tile, and whose B is `rows` in panels.
  void weigh(const kernels::Block<T>& block, Matrix<T> rows) const {
    p_.careful ? multiply_but_for_zeros(tiles_, block, rows) : tiles_.multiply(block);
  }

  Matrix<T> by_key(const T* tile) const { return {tile, padded_, 1}; }
  Matrix<T> by_query(const T* tile) const { return {tile, 1, padded_}; }
  Panels<T> in_place(const T* rows, std::int64_t stride) const {
    return {rows, stride, tiles_.width};
  }

  const Problem<T>& p_;
  const Width width_ = p_.queries > 16 ? Width::wide : Width::narrow;
  const TileKernels<T>& tiles_ = tile_kernels<T>(width_);
  const kernels::AttentionLoops<T>& loops_ = kernels::attention_kernels(width_).template of<T>();
  Scratch<T> columns_, scores_, room_;  // the queries transposed; a tile; packed keys or values
  std::int64_t first_ = 0, count_ = 0;  // of the queries
  std::int64_t padded_ = 0;             // their count in whole vectors
  std::int64_t keys_ = 0;               // how many any of them may see
  Matrix<T> q_{}, k_{}, v_{}, bias_{};
  Matrix<std::uint8_t> mask_{};
  T maxima_[widest_band] = {}, totals_[widest_band] = {};  // each query's running softmax
};

template <class T>
void attend_bands(const Problem<T>& p, const Heads<T>& output) {
  parallel_for(p.heads * p.bands, p.band_nanoseconds(), [&](std::int64_t begin, std::int64_t end) {
    Band<T> band(p);
    for (std::int64_t item = begin; item < end; ++item) {
      // Later causal bands cost more, so they alternate with earlier ones to even out the threads.
      const std::int64_t head = item / p.bands, turn = item % p.bands;
      band.attend(head, turn % 2 == 0 ? turn / 2 : p.bands - 1 - turn / 2,
                  output.rows_to_write(head));
    }
  });
}

// Every band adds to the gradients of k, v and the bias. So that threads can share a head, its
// bands are dealt into `shares`, each with gradients of its own.
template <class T>
void differentiate_bands(const Problem<T>& p, const Heads<T>& grad, const Heads<T>& output,
                         std::int64_t shares, const AttentionParts& out) {
  const auto part = [&](int input, std::int64_t head) {
    const Tensor& x = out[input];
    return x.defined() ? Heads<T>(x, MatrixStack(x).batch()).rows_to_write(head) : Rows<T>{};
  };
  const double each = 2.5 * p.band_nanoseconds() * static_cast<double>(divide_up(p.bands, shares));
  parallel_for(shares * p.heads, each, [&](std::int64_t begin, std::int64_t end) {
    Band<T> band(p);
    for (std::int64_t item = begin; item < end; ++item) {
      const std::int64_t head = item % p.heads;
      Rows<T> bias = part(bias_part, head);
      if (bias.data != nullptr && out[bias_part].dim(-2) == 1) bias.stride = 0;
      const std::int64_t bias_step = bias.data != nullptr && out[bias_part].dim(-1) > 1 ? 1 : 0;
      const typename Band<T>::Gradients grads = {part(0, head), part(1, item), part(2, item), bias,
                                                 bias_step,     grad[head],    output[head]};
      for (std::int64_t index = item / p.heads; index < p.bands; index += shares) {
        band.differentiate(head, index, grads);
      }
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

// Room for a result. If `like` interleaves its heads so does this, and merging them copies nothing.
Tensor allocate_heads(const Tensor& like, const Shape& shape, bool zeros) {
  const auto make = zeros ? allocate_zeros : allocate;
  Tensor room = make(function, like.dtype(), shape);
  if (!interleaves_heads(like)) return room;
  Strides strides = row_major_strides(shape);
  const std::size_t last = shape.size() - 1;
  strides[last - 2] = shape[last];
  strides[last - 1] = shape[last - 2] * shape[last];
  return view(room, shape, strides);
}

bool is_masked(const AttentionInputs& in) { return in.causal || in.mask.defined(); }

bool is_empty(const AttentionInputs& in) {
  return product(in.batch, 0, in.batch.size()) == 0 || in.q.dim(-2) == 0 || in.k.dim(-2) == 0 ||
         in.v.dim(-1) == 0;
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
    out[bias_part] = allocate_zeros(function, dtype, shape_of(bias_part, inputs.batch));
  }
  if (is_empty(inputs)) {
    for (int i = 0; i < 3; ++i) {
      if (needed[i]) out[i] = allocate_zeros(function, dtype, shape_of(i, inputs.batch));
    }
    return out;
  }
  const Sizes sizes(inputs);
  const std::int64_t shares =
      needed[bias_part] ? 1 : std::max<std::int64_t>(std::min(4 / sizes.heads, sizes.bands / 4), 1);
  for (int i = 0; i < 3; ++i) {
    if (!needed[i]) continue;
    out[i] = i > 0 && shares > 1
                 ? allocate_zeros(function, dtype, shape_of(i, {shares, sizes.heads}))
                 : allocate_heads(*operands[i], shape_of(i, inputs.batch), i > 0);
  }
  const Tensor output =
      MatrixStack(attended.output).column_stride == 1 ? attended.output : packed(attended.output);
  visit<wide_floats>(dtype, [&](auto element) {
    using T = decltype(element);
    differentiate_bands(Problem<T>(inputs, attended.softmaxes, careful),
                        Heads<T>(grad, inputs.batch), Heads<T>(output, inputs.batch), shares, out);
  });
  for (int i = 1; i < 3 && shares > 1; ++i) {
    if (!needed[i]) continue;
    out[i] = contiguous_view(packed(reduce_sum(out[i], 0)), shape_of(i, inputs.batch));
  }
  return out;
}

}  // namespace

double attention_scale(std::int64_t depth) {
  return depth == 0 ? 1 : 1 / std::sqrt(static_cast<double>(depth));
}

bool has_finite_sum(const Tensor& x) {
  const Tensor sum = fold(function, view(x, {x.size()}, {1}), {1, false}, {Fold::sum, x.dtype()});
  return visit<wide_floats>(
      x.dtype(), [&](auto zero) { return std::isfinite(*data_of<decltype(zero)>(sum)); });
}

Attended attend(const AttentionInputs& inputs) {
  const DType dtype = inputs.q.dtype();
  const Shape shape = joined(inputs.batch, {inputs.q.dim(-2), inputs.v.dim(-1)});
  const Shape kept = joined(inputs.batch, {2, inputs.q.dim(-2)});
  if (checked_size(function, shape) == 0 || is_empty(inputs)) {
    return {allocate_zeros(function, dtype, shape), allocate_zeros(function, dtype, kept)};
  }
  Attended result = {allocate_heads(inputs.q, shape, false), allocate(function, dtype, kept)};
  const auto compute = [&](bool careful) {
    visit<wide_floats>(dtype, [&](auto element) {
      using T = decltype(element);
      attend_bands(Problem<T>(inputs, result.softmaxes, careful),
                   Heads<T>(result.output, inputs.batch));
    });
  };
  compute(false);
  if (is_masked(inputs) && !has_finite_sum(result.output)) compute(true);
  return result;
}

AttentionParts attention_gradients(const AttentionInputs& inputs, const Attended& attended,
                                   const Tensor& grad, NeededParts needed) {
  AttentionParts out = gradients_of(inputs, attended, grad, needed, false);
  const auto is_suspect = [](const Tensor& x) { return x.defined() && !has_finite_sum(x); };
  if (!is_masked(inputs) || std::none_of(out.begin(), out.end(), is_suspect)) return out;
  out = {};
  return gradients_of(inputs, attended, grad, needed, true);
}

}  // namespace xtape::detail
