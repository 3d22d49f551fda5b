// A band of queries meets the keys a block at a time, in a tile of scores.
//
// A masked weight is 0, but 0 times a NaN or an infinity is NaN. So a result that is not finite is
// computed again, `careful` to leave the masked terms out. Both ways give the rest the same bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/pool.hpp"
#include "kernels/attention.hpp"
#include "ops/product/attention_problem.hpp"

namespace xtape::detail {

/// Runs `block`, whose B is `b`, but a 0 in A leaves out a row of B that is not finite.
template <class T>
void multiply_but_for_zeros(const TileKernels<T>& tiles, kernels::Block<T> block,
                            kernels::Matrix<T> b) {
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

/// One thread's current band, and its room for a tile.
template <class T>
class QueryBand {
 public:
  using Matrix = kernels::Matrix<T>;

  explicit QueryBand(const AttentionProblem<T>& problem)
      : tiles(tile_kernels<T>(width_for(problem))),
        loops(kernels::attention_kernels(width_for(problem)).template of<T>()),
        p_(problem),
        columns_(p_.depth * p_.band),
        scores_(key_block * p_.band),
        room_(key_block * round_up(std::max(p_.depth, p_.width), tiles.width)) {}

  void start(std::int64_t head, std::int64_t index) {
    first = index * p_.band;
    count = std::min(p_.band, p_.queries - first);
    padded = round_up(count, tiles.lanes);
    visible_keys = p_.causal ? std::min(p_.keys, first + count + p_.offset) : p_.keys;
    q = p_.q[head].from(first, 0);
    k = p_.k[head];
    v = p_.v[head];
    if (p_.whole_bias.defined()) bias_ = p_.bias[head].from(first, 0);
    if (p_.whole_mask.defined()) mask_ = p_.mask[head].from(first, 0);
    transpose(columns_.data(), q, p_.depth);
  }

  /// Makes the band's rows, each `length` long, the columns of `to`.
  void transpose(T* to, Matrix rows, std::int64_t length) const {
    if (count < padded) std::fill_n(to, length * padded, T{0});
    copy_matrix(to, padded, rows.transposed(), length, count);
  }

  /// With a bias, the scores are scaled already, and the tile's own scale is 1.
  kernels::ScoreTile<T> score(std::int64_t first_key) const {
    const std::int64_t keys = std::min(key_block, visible_keys - first_key);
    tiles.multiply({keys, padded, p_.depth, k.from(first_key, 0), in_place(columns_.data(), padded),
                    scores_.data(), padded});
    const bool is_biased = p_.whole_bias.defined();
    if (is_biased) scale_and_add_bias(first_key, keys);
    if (p_.whole_mask.defined() || (p_.causal && first_key + keys > first + p_.offset)) {
      hide(scores_.data(), first_key, keys, -std::numeric_limits<T>::infinity());
    }
    return {scores_.data(), keys, padded, is_biased ? 1 : p_.scale};
  }

  /// Writes `hidden` at the masked places of a tile.
  void hide(T* tile, std::int64_t first_key, std::int64_t keys, T hidden) const {
    for (std::int64_t key = first_key; key < first_key + keys; ++key) {
      T* scores = tile + (key - first_key) * padded;
      const std::int64_t too_early = key - first - p_.offset;
      if (p_.causal && too_early > 0) std::fill_n(scores, too_early, hidden);
      if (!p_.whole_mask.defined()) continue;
      const std::uint8_t* allowed = mask_.from(0, key).data;
      if (mask_.row_stride == 0 && *allowed != 0) continue;
      for (std::int64_t i = 0; i < count; ++i) {
        const T choices[] = {hidden, scores[i]};  // a branch would be unpredictable
        scores[i] = choices[allowed[i * mask_.row_stride] != 0];
      }
    }
  }

  /// Runs a product whose A is a tile, and whose B is `rows` in panels.
  void weigh(const kernels::Block<T>& block, Matrix rows) const {
    p_.careful ? multiply_but_for_zeros(tiles, block, rows) : tiles.multiply(block);
  }

  /// Gives each query's row of `sums` the block of keys or values `rows`, weighed by its column of
  /// `tile`. All but the first block add.
  void weigh_block(const T* tile, std::int64_t first_key, Matrix rows, std::int64_t length,
                   HeadRows<T> sums) const {
    const std::int64_t keys = std::min(key_block, visible_keys - first_key);
    const Matrix block = rows.from(first_key, 0);
    weigh({count,
           length,
           keys,
           {tile, 1, padded},
           panels_of(tiles, block, keys, length, room_.data()),
           sums[first],
           sums.stride,
           first_key > 0 ? kernels::Update::add : kernels::Update::assign},
          block);
  }

  kernels::Panels<T> in_place(const T* rows, std::int64_t stride) const {
    return {rows, stride, tiles.width};
  }

  const TileKernels<T>& tiles;
  const kernels::AttentionLoops<T>& loops;
  std::int64_t first = 0, count = 0;  // of the queries
  std::int64_t padded = 0;            // their count in whole vectors
  std::int64_t visible_keys = 0;      // how many any of them may see
  Matrix q{}, k{}, v{};

 private:
  static Width width_for(const AttentionSizes& sizes) {
    return sizes.queries > 16 ? Width::wide : Width::narrow;
  }

  // Dividing the bias by the scale instead would overflow the lowest float, a common mask.
  void scale_and_add_bias(std::int64_t first_key, std::int64_t keys) const {
    const T scale = p_.scale;
    for (std::int64_t i = 0; i < count; ++i) {
      const T* bias = bias_.from(i, first_key).data;
      for (std::int64_t key = 0; key < keys; ++key) {
        T& score = scores_[key * padded + i];
        score = score * scale + bias[key * bias_.column_stride];
      }
    }
  }

  const AttentionProblem<T>& p_;
  Scratch<T> columns_, scores_, room_;  // the queries transposed; a tile; packed keys or values
  Matrix bias_{};
  kernels::Matrix<std::uint8_t> mask_{};
};

}  // namespace xtape::detail
