// A band of queries meets the keys a block at a time, under a running softmax. The backward pass
// computes each tile of weights again, so only two numbers a query are kept for it.
#include "ops/product/attend.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/check.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "kernels/attention.hpp"
#include "ops/product/blocking.hpp"
#include "ops/product/stack.hpp"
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
  bool causal;
  T scale;
  Heads<T> q, k, v;
  Tensor whole_mask;  // a view with a row for each query and a column for each key
  Heads<std::uint8_t> mask;
  T* softmaxes;

  Problem(const AttentionInputs& in, const Tensor& kept)
      : Sizes(in),
        causal(in.causal),
        scale(static_cast<T>(attention_scale(depth))),
        q(in.q, in.batch),
        k(in.k, in.batch),
        v(in.v, in.batch),
        whole_mask(broadcast_mask(in)),
        mask(whole_mask.defined() ? whole_mask : in.q, in.batch),
        softmaxes(mutable_data<T>(kept)) {}

  Tensor broadcast_mask(const AttentionInputs& in) const {
    if (!in.mask.defined()) return {};
    const Shape shape = joined(in.batch, {queries, keys});
    checked_size(function, shape);
    return view(in.mask, shape, broadcast_strides(in.mask, shape));
  }

  double band_nanoseconds() const { return product_nanoseconds<T>(band, keys, depth + width + 16); }
};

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
    std::fill_n(softmax_.maximum, p_.band, -std::numeric_limits<T>::infinity());
    std::fill_n(softmax_.total, p_.band, T{0});
    T* out = output[first_];
    T factors[widest_band];
    for (std::int64_t key = 0; key < keys_; key += key_block) {
      const kernels::ScoreTile<T> tile = score(key);
      loops_.exponentiate(tile, softmax_, factors);
      if (key > 0) loops_.scale_rows(out, output.stride, factors, count_, p_.width);
      tiles_.multiply({count_, p_.width, tile.keys, by_query(tile.scores),
                       panels_of(tiles_, v_.from(key, 0), tile.keys, p_.width, room_.data()), out,
                       output.stride, key > 0 ? Update::add : Update::assign});
    }
    for (std::int64_t i = 0; i < count_; ++i) {
      factors[i] = softmax_.total[i] == 0 ? 0 : 1 / softmax_.total[i];
    }
    loops_.scale_rows(out, output.stride, factors, count_, p_.width);
  }

  // One head's gradients, and the matrices that they come from.
  struct Gradients {
    Rows<T> q, k, v;
    Matrix<T> of_output, output;
  };

  // Adds the band's terms to the gradients.
  void differentiate(std::int64_t head, std::int64_t index, const Gradients& grads) {
    start(head, index);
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
      loops_.differentiate(tile, softmax_, slopes.data(), means);
      if (grads.v.data != nullptr) {
        tiles_.multiply({tile.keys, width, count_, by_key(tile.scores),
                         in_place(rows.data(), width), grads.v[key], grads.v.stride, Update::add});
      }
      if (grads.k.data != nullptr) {
        tiles_.multiply({tile.keys, depth, count_, by_key(slopes.data()), q, grads.k[key],
                         grads.k.stride, Update::add});
      }
      if (grads.q.data != nullptr) {
        tiles_.multiply({count_, depth, tile.keys, by_query(slopes.data()),
                         panels_of(tiles_, k_.from(key, 0), tile.keys, depth, room_.data()),
                         grads.q[first_], grads.q.stride, key > 0 ? Update::add : Update::assign});
      }
    }
  }

 private:
  void start(std::int64_t head, std::int64_t index) {
    first_ = index * p_.band;
    count_ = std::min(p_.band, p_.queries - first_);
    padded_ = round_up(count_, tiles_.lanes);
    keys_ = p_.causal ? std::min(p_.keys, first_ + count_) : p_.keys;
    q_ = p_.q[head].from(first_, 0);
    k_ = p_.k[head];
    v_ = p_.v[head];
    if (p_.whole_mask.defined()) mask_ = p_.mask[head].from(first_, 0);
    softmax_.maximum = p_.softmaxes + (head * p_.bands + index) * 2 * p_.band;
    softmax_.total = softmax_.maximum + p_.band;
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
    if (p_.whole_mask.defined() || (p_.causal && first_key + keys > first_)) hide(first_key, keys);
    return {scores_.data(), keys, padded_, p_.scale};
  }

  void hide(std::int64_t first_key, std::int64_t keys) const {
    constexpr T hidden = -std::numeric_limits<T>::infinity();
    for (std::int64_t key = first_key; key < first_key + keys; ++key) {
      T* scores = scores_.data() + (key - first_key) * padded_;
      if (p_.causal && key > first_) std::fill_n(scores, key - first_, hidden);
      if (!p_.whole_mask.defined()) continue;
      const std::uint8_t* allowed = mask_.from(0, key).data;
      if (mask_.row_stride == 0 && *allowed != 0) continue;
      for (std::int64_t i = 0; i < count_; ++i) {
        const T choices[] = {hidden, scores[i]};  // a branch would be unpredictable
        scores[i] = choices[allowed[i * mask_.row_stride] != 0];
      }
    }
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
  Matrix<T> q_{}, k_{}, v_{};
  Matrix<std::uint8_t> mask_{};
  kernels::RunningSoftmax<T> softmax_{};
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

// Every band adds to the gradients of k and v. So that threads can share a head, its bands are
// dealt into `shares`, each with gradients of its own.
template <class T>
void differentiate_bands(const Problem<T>& p, const Heads<T>& grad, const Heads<T>& output,
                         std::int64_t shares, const AttentionGradients& out) {
  const auto part = [&](int input, std::int64_t head) {
    const Tensor& x = out.of[input];
    return x.defined() ? Heads<T>(x, MatrixStack(x).batch()).rows_to_write(head) : Rows<T>{};
  };
  const double each = 2.5 * p.band_nanoseconds() * static_cast<double>(divide_up(p.bands, shares));
  parallel_for(shares * p.heads, each, [&](std::int64_t begin, std::int64_t end) {
    Band<T> band(p);
    for (std::int64_t item = begin; item < end; ++item) {
      const std::int64_t head = item % p.heads;
      const typename Band<T>::Gradients grads = {part(0, head), part(1, item), part(2, item),
                                                 grad[head], output[head]};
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

}  // namespace

double attention_scale(std::int64_t depth) {
  return depth == 0 ? 1 : 1 / std::sqrt(static_cast<double>(depth));
}

Attended attend(const AttentionInputs& inputs) {
  const DType dtype = inputs.q.dtype();
  const Shape shape = joined(inputs.batch, {inputs.q.dim(-2), inputs.v.dim(-1)});
  if (checked_size(function, shape) == 0 || inputs.k.dim(-2) == 0) {
    return {allocate_zeros(function, dtype, shape), {}};
  }
  const Sizes sizes(inputs);
  Attended result = {allocate_heads(inputs.q, shape, false),
                     allocate(function, dtype, {sizes.heads, sizes.bands, 2, sizes.band})};
  visit<wide_floats>(dtype, [&](auto element) {
    using T = decltype(element);
    attend_bands(Problem<T>(inputs, result.softmaxes), Heads<T>(result.output, inputs.batch));
  });
  return result;
}

AttentionGradients attention_gradients(const AttentionInputs& inputs, const Attended& attended,
                                       const Tensor& grad, const bool (&needed)[3]) {
  const Tensor* const operands[] = {&inputs.q, &inputs.k, &inputs.v};
  const DType dtype = inputs.q.dtype();
  AttentionGradients out;
  if (!attended.softmaxes.defined()) {  // there was nothing to attend to, or with
    for (int i = 0; i < 3; ++i) {
      if (needed[i]) out.of[i] = allocate_zeros(function, dtype, operands[i]->shape());
    }
    return out;
  }
  const Sizes sizes(inputs);
  const std::int64_t shares = std::max<std::int64_t>(std::min(4 / sizes.heads, sizes.bands / 4), 1);
  const auto shape_of = [&](int i, const Shape& batch) {
    return joined(batch, {operands[i]->dim(-2), operands[i]->dim(-1)});
  };
  for (int i = 0; i < 3; ++i) {
    if (!needed[i]) continue;
    out.of[i] = i > 0 && shares > 1
                    ? allocate_zeros(function, dtype, shape_of(i, {shares, sizes.heads}))
                    : allocate_heads(*operands[i], shape_of(i, inputs.batch), i > 0);
  }
  visit<wide_floats>(dtype, [&](auto element) {
    using T = decltype(element);
    differentiate_bands(Problem<T>(inputs, attended.softmaxes), Heads<T>(grad, inputs.batch),
                        Heads<T>(attended.output, inputs.batch), shares, out);
  });
  for (int i = 1; i < 3 && shares > 1; ++i) {
    if (!needed[i]) continue;
    out.of[i] = contiguous_view(packed(reduce_sum(out.of[i], 0)), shape_of(i, inputs.batch));
  }
  return out;
}

}  // namespace xtape::detail
