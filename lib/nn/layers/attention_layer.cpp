// Attention in several heads.
#include "nn/layers/module_access.hpp"
#include "optim/settings.hpp"
#include "xtape/array.hpp"
#include "xtape/nn/attention.hpp"
#include "xtape/nn/layers.hpp"

namespace xtape::nn {

using namespace detail;

namespace {

std::int64_t checked_heads(std::int64_t width, std::int64_t heads) {
  if (width % at_least(1, "MultiHeadAttention", "heads", heads) != 0) {
    fail<ValueError>("MultiHeadAttention", "heads must divide the width, got ", heads, " and ",
                     width);
  }
  return heads;
}

// Between [..., time, heads, depth] and [..., heads, time, depth].
Tensor swap_time_and_heads(const Tensor& x) {
  Axes order;
  for (int axis = 0; axis < x.rank() - 3; ++axis) order.push_back(axis);
  for (const int from_end : {2, 3, 1}) order.push_back(x.rank() - from_end);
  return transpose(x, order);
}

Tensor split_heads(const Tensor& x, std::int64_t heads) {
  const Shape& shape = x.shape();
  const Shape positions = subshape(shape, 0, shape.size() - 1);
  return swap_time_and_heads(reshape(x, joined(positions, {heads, shape.back() / heads})));
}

Tensor merge_heads(const Tensor& x) {
  const Shape batch = subshape(x.shape(), 0, x.shape().size() - 3);
  return reshape(swap_time_and_heads(x), joined(batch, {x.dim(-2), x.dim(-3) * x.dim(-1)}));
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(std::int64_t width, std::int64_t heads,
                                       MultiHeadAttentionOptions options)
    : Module("MultiHeadAttention"),
      heads_(checked_heads(width, heads)),
      causal_(options.causal),
      align_ends_(options.causal && options.align_ends),
      query_(add_module("query", Dense(width, width, {options.dtype}))),
      key_(add_module("key", Dense(width, width, {options.dtype}))),
      value_(add_module("value", Dense(width, width, {options.dtype}))),
      output_(add_module("output", Dense(width, width, {options.dtype}))) {}

Tensor MultiHeadAttention::operator()(const Tensor& x) const { return (*this)(x, x); }

Tensor MultiHeadAttention::operator()(const Tensor& x, const Tensor& memory,
                                      const Tensor& mask) const try {
  for (const Tensor* sequence : {&x, &memory}) {
    check_defined("MultiHeadAttention", *sequence);
    if (sequence->rank() < 2) {
      fail<ShapeError>("MultiHeadAttention", "expected [..., time, width], got ",
                       sequence->shape());
    }
  }
  const std::int64_t offset = align_ends_ ? memory.dim(-2) - x.dim(-2) : 0;
  if (offset < 0) {
    fail<ShapeError>("MultiHeadAttention", "align_ends needs a memory at least as long as x, got ",
                     memory.shape(), " and ", x.shape());
  }
  const Tensor queries = split_heads(query_(x), heads_);
  const Tensor keys = split_heads(key_(memory), heads_);
  const Tensor values = split_heads(value_(memory), heads_);
  return output_(merge_heads(attention(queries, keys, values, {causal_, mask, offset})));
} catch (const Error& error) {
  rethrow_from(*this, error);
}

}  // namespace xtape::nn
