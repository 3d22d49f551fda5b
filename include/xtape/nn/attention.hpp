/// \file
/// Scaled dot-product attention.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// Which keys a query may attend to, and how much. If `causal` and `mask` are given, both must
/// allow it.
struct AttentionOptions {
  bool causal = false;  ///< Query i attends to keys 0 to `i + offset` only.
  Tensor mask = {};     ///< Boolean, and broadcasts to [..., queries, keys]. True means attend.
  /// With `causal`, how many keys come before the first query's own: the length of a cache.
  /// `keys - queries` aligns the ends.
  std::int64_t offset = 0;
  Tensor bias = {};  ///< Added to the scaled scores, and broadcasts to [..., queries, keys].
  /// Whether k and v may have fewer heads, along axis -3, each serving a run of q's heads.
  bool grouped = false;
};

/// `softmax(q k' / sqrt(depth) + bias) v`, in memory that grows linearly with the sequences'
/// lengths.
///
/// `q` is [..., queries, depth], `k` [..., keys, depth] and `v` [..., keys, width]; the leading
/// dimensions broadcast. A query that may attend to no key gives zeros. Forward mode and second
/// derivatives hold all [..., queries, keys] weights at once. If `q` is a transposed view that
/// splits heads, the result has the same layout, so that merging them copies nothing.
XTAPE_API Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                           const AttentionOptions& options = {});

}  // namespace xtape::nn
