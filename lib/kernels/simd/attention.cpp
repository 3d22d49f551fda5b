#include "kernels/attention.hpp"

#include "kernels/simd/math.hpp"
#include "kernels/simd/prefix.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

// What is taken from the scores. If all are masked it is 0, since -inf - -inf would be NaN.
template <class T>
XTAPE_INLINE Batch<T> shift_for(Batch<T> maximum) {
  return math::clear(maximum == -math::infinity<T>, maximum);
}

template <class T>
void exponentiate(const ScoreTile<T>& tile, const RunningSoftmax<T>& softmax, T* shrink) {
  const Batch<T> scale(tile.scale);
  const std::int64_t stride = tile.queries, size = tile.keys * stride;
  T* scores = tile.scores;
  for (std::int64_t query = 0; query < stride; query += lanes<T>) {
    const Batch<T> before = load(softmax.maximum + query);
    // A NaN score is passed over here, and reaches the result through its own term.
    Batch<T> maximum = before;
    for (std::int64_t at = query; at < size; at += stride) {
      maximum = math::at_least(maximum, load(scores + at));
    }
    const Batch<T> shift = shift_for(maximum);
    Batch<T> total(T{0});
    for (std::int64_t at = query; at < size; at += stride) {
      const Batch<T> term = math::exp_nonpositive((load(scores + at) - shift) * scale);
      store(scores + at, term);
      total += term;
    }
    const Batch<T> factor = math::exp_nonpositive((before - shift) * scale);
    store(shrink + query, factor);
    store(softmax.maximum + query, maximum);
    store(softmax.total + query, mul_add(load(softmax.total + query), factor, total));
  }
}

template <class T>
void differentiate(const ScoreTile<T>& tile, const RunningSoftmax<T>& softmax, T* grads,
                   const T* means) {
  const Batch<T> scale(tile.scale);
  const std::int64_t stride = tile.queries, size = tile.keys * stride;
  T* scores = tile.scores;
  for (std::int64_t query = 0; query < stride; query += lanes<T>) {
    const Batch<T> shift = shift_for(load(softmax.maximum + query));
    const Batch<T> total = load(softmax.total + query), mean = load(means + query);
    const Batch<T> share = math::clear(total == T{0}, Batch<T>(T{1}) / total);
    for (std::int64_t at = query; at < size; at += stride) {
      const Batch<T> weight = math::exp_nonpositive((load(scores + at) - shift) * scale) * share;
      store(scores + at, weight);
      store(grads + at, weight * ((load(grads + at) - mean) * scale));
    }
  }
}

template <class T>
void scale_rows(T* x, std::int64_t stride, const T* factors, std::int64_t rows,
                std::int64_t columns) {
  const std::int64_t whole = (columns - 1) / lanes<T> * lanes<T>;
  const Prefix<T> edge(columns - whole);
  for (std::int64_t i = 0; i < rows; ++i, x += stride) {
    if (factors[i] == 1) continue;
    const Batch<T> factor(factors[i]);
    for (std::int64_t j = 0; j < whole; j += lanes<T>) {
      store(x + j, math::mul_no_nan(load(x + j), factor));
    }
    edge.write(x + whole, math::mul_no_nan(edge.read(x + whole), factor));
  }
}

template <class T>
void dot_rows(T* out, const T* x, const T* y, std::int64_t y_stride, std::int64_t rows,
              std::int64_t columns) {
  const std::int64_t whole = (columns - 1) / lanes<T> * lanes<T>;
  const Prefix<T> edge(columns - whole);
  for (std::int64_t i = 0; i < rows; ++i, x += columns, y += y_stride) {
    Batch<T> sum = edge.read(x + whole) * edge.read(y + whole);
    for (std::int64_t j = 0; j < whole; j += lanes<T>) {
      sum = mul_add(load(x + j), load(y + j), sum);
    }
    out[i] = sum_lanes(sum);
  }
}

template <class T>
constexpr AttentionLoops<T> loops = {exponentiate<T>, differentiate<T>, scale_rows<T>, dot_rows<T>};

}  // namespace

const AttentionKernels& attention_kernels() {
  static constexpr AttentionKernels table = {loops<float>, loops<double>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
