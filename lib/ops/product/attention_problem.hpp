// Attention's operands as a matrix for each head, which both of its passes walk over.
#pragma once

#include <cstdint>

#include "core/check.hpp"
#include "ops/product/attend.hpp"
#include "ops/product/blocking.hpp"
#include "ops/product/stack.hpp"

namespace xtape::detail {

inline constexpr std::int64_t key_block = 96, widest_band = 64;

/// Contiguous rows to write, or null.
template <class T>
struct HeadRows {
  T* data;
  std::int64_t stride;

  T* operator[](std::int64_t row) const { return data + row * stride; }
};

/// One operand's matrix for each head, which here is any place in the batch.
template <class T>
class Heads {
 public:
  Heads(const Tensor& x, const Shape& batch)
      : stack_(x), batch_(batch), strides_(stack_.batch_strides(batch)) {}

  kernels::Matrix<T> operator[](std::int64_t head) const {
    return stack_.matrix<T>(offset_of(head));
  }
  HeadRows<T> rows_to_write(std::int64_t head) const {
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

struct AttentionSizes {
  std::int64_t heads, queries, keys, depth, width;
  std::int64_t band, bands;  // of queries

  explicit AttentionSizes(const AttentionInputs& in)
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
struct AttentionProblem : AttentionSizes {
  bool causal, careful;
  std::int64_t offset;
  T scale;
  Heads<T> q, k, v;
  Tensor whole_bias, whole_mask;  // views with a row for each query and a column for each key
  Heads<T> bias;
  Heads<std::uint8_t> mask;
  Heads<T> softmaxes;

  AttentionProblem(const AttentionInputs& in, const Tensor& kept, bool takes_care)
      : AttentionSizes(in),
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
    checked_size(attention_function, shape);
    return view(x, shape, broadcast_strides(x, shape));
  }

  double band_nanoseconds() const { return product_nanoseconds<T>(band, keys, depth + width + 16); }
};

/// Room for a result. If `like` interleaves its heads so does this, and merging them copies
/// nothing.
Tensor allocate_heads(const Tensor& like, const Shape& shape, bool zeros);

inline bool is_masked(const AttentionInputs& in) { return in.causal || in.mask.defined(); }

inline bool is_empty(const AttentionInputs& in) {
  return product(in.batch, 0, in.batch.size()) == 0 || in.q.dim(-2) == 0 || in.k.dim(-2) == 0 ||
         in.v.dim(-1) == 0;
}

}  // namespace xtape::detail
