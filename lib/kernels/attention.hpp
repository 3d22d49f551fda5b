// What attention does between its matrix products.
//
// A tile of scores has a row for each key and a column for each query, so that a query's softmax
// runs down one lane and nothing is summed across a vector. Its rows are whole vectors.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

template <class T>
struct ScoreTile {
  T* scores;  // not yet scaled; -inf where masked
  std::int64_t keys, queries;
  T scale;
};

/// Arrays with an element for each query.
template <class T>
struct RunningSoftmax {
  T* maximum;  // of the scores so far
  T* total;    // of exp(scale * (score - maximum))
};

template <class T>
struct AttentionLoops {
  /// Takes the tile into `softmax`, and replaces each score by its term of the total. `shrink` gets
  /// the factors that bring earlier terms to the new maximum.
  void (*exponentiate)(const ScoreTile<T>& tile, const RunningSoftmax<T>& softmax, T* shrink);
  /// Replaces the scores by the weights of a finished softmax, and `grads`, the weights' gradients,
  /// by the scores'. `means` is each query's weighted mean of those gradients.
  void (*differentiate)(const ScoreTile<T>& tile, const RunningSoftmax<T>& softmax, T* grads,
                        const T* means);
  /// Multiplies each row, which is not empty, by its factor. A factor of 0 always gives zeros.
  void (*scale_rows)(T* x, std::int64_t stride, const T* factors, std::int64_t rows,
                     std::int64_t columns);
  /// The dot product of each row of the contiguous x with the same row of y.
  void (*dot_rows)(T* out, const T* x, const T* y, std::int64_t y_stride, std::int64_t rows,
                   std::int64_t columns);
};

using AttentionKernels = ByType<AttentionLoops>;
XTAPE_WIDE_KERNEL_TABLE(AttentionKernels, attention_kernels)

}  // namespace xtape::kernels
