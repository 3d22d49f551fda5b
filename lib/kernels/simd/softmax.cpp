#include "kernels/softmax.hpp"

#include "kernels/simd/lines.hpp"
#include "kernels/simd/math.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

// It may drop a NaN, which reaches the sum of exponentials anyway.
struct GreatestNumber {
  static constexpr double identity = Greatest::identity;
  template <class B>
  XTAPE_INLINE static B combine(B a, B b) {
    return xsimd::max(a, b);
  }
};

// A group of rows goes through each stage together, so that the long chains of dependent steps in
// them overlap, and the group is small enough to stay in the first-level cache.
constexpr int64_t most_rows = 32;

// Above this probability a class's share of the result cancels, and is found from the other
// classes.
constexpr float likely = 0.875F;

template <class T>
struct Group {
  const T* logits;
  int64_t count, length;
  // Where the softmax goes, times each row's weight if there are any. If it is wanted, `totals`
  // gets each row's greatest element instead.
  T* probabilities;
  const T* weights;
  T greatest[most_rows];
  T totals[most_rows];  // log(sum(exp(logit - greatest)))
};

// From the sums of a batch of rows, to their logarithms or to what multiplies their exponentials.
// A sum that is wanted for its logarithm lacks its greatest term, a 1 that would swamp small ones.
template <class T, bool writes, class Rows>
XTAPE_INLINE Batch<T> summarized(const Group<T>& group, Rows rows, Batch<T> sums) {
  if (!writes) return math::log1p(math::keep(first_lanes<T>(rows.count), sums));
  return (group.weights != nullptr ? rows.read(group.weights) : Batch<T>(T{1})) / sums;
}

template <class T, bool writes>
__attribute__((noinline, flatten)) void normalize_long_rows(Group<T>& __restrict group) {
  const int64_t count = group.count, length = group.length;
  for (int64_t i = 0; i < count; ++i) {
    const T* row = group.logits + i * length;
    group.greatest[i] =
        fold_line<GreatestNumber, T>(0, length, [=](auto at) { return at.read(row); });
  }
  for (int64_t i = 0; i < count; ++i) {
    const T* row = group.logits + i * length;
    T* out = writes ? group.probabilities + i * length : nullptr;
    const Batch<T> greatest(group.greatest[i]);
    group.totals[i] = sum_line<T>(length, [=](auto at) {
      // This stage is bound by arithmetic, so the next group arrives for free.
      __builtin_prefetch(row + count * length + at.at);
      const Batch<T> term = math::exp_nonpositive(at.read(row) - greatest);
      if constexpr (writes) at.write(out, term);
      return term;
    });
    if (writes) continue;
    group.totals[i] -= 1;
    if (group.totals[i] < 1 / likely - 1) {
      group.totals[i] = sum_line<T>(length, [=](auto at) {
        const Batch<T> shifted = at.read(row) - greatest;
        return math::keep(shifted < 0, math::exp_nonpositive(shifted));
      });
    }
  }
  for_each_batch<T>(count, [&](auto rows) {
    store(group.totals + rows.at, summarized<T, writes>(group, rows, rows.read(group.totals)));
  });
  for (int64_t i = 0; writes && i < count; ++i) {
    T* out = group.probabilities + i * length;
    const Batch<T> share(group.totals[i]);
    for_each_batch<T>(length, [=](auto at) { at.write(out, at.read(out) * share); });
  }
}

template <class T, bool writes>
__attribute__((noinline, flatten)) void normalize_short_rows(Group<T>& __restrict group) {
  const int64_t count = group.count, length = group.length;
  alignas(64) T columns[short_row<T> * most_rows];
  T* const end = columns + length * most_rows;
  rows_to_lanes(columns, most_rows, group.logits, length, count, length);
  for (int64_t at = 0; at < count; at += lanes<T>) {
    Batch<T> greatest = identity_of<GreatestNumber, T>(), sums(T{0}), withheld(T{0});
    for (T* k = columns; k != end; k += most_rows) greatest = xsimd::max(greatest, load(k + at));
    for (T* k = columns; k != end; k += most_rows) {
      const Batch<T> term = math::exp_nonpositive(load(k + at) - greatest);
      if (writes) store(k + at, term);
      sums += writes ? term : math::at_most(term, withheld);
      withheld = math::at_least(withheld, term);
    }
    store(group.greatest + at, greatest);
    store(group.totals + at, sums);
  }
  for_each_batch<T>(count, [&](auto rows) {
    const Batch<T> summary = summarized<T, writes>(group, rows, load(group.totals + rows.at));
    store(group.totals + rows.at, summary);
    if (!writes) return;
    for (T* k = columns + rows.at; k < end; k += most_rows) store(k, load(k) * summary);
  });
  for (int64_t k = 0; writes && k < length; ++k) {
    T* out = group.probabilities + k;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) out[i * length] = columns[k * most_rows + i];
  }
}

// Calls `finish(row, greatest, log_total)` for each row. If it `writes`, the row of `out` holds the
// softmax by then, times the row's element of `weights` if there are any, and the greatest
// of those takes the place of `log_total`.
template <class T, bool writes, class Finish>
XTAPE_INLINE void for_each_row(const RowBatch& rows, const void* weights, const Finish& finish) {
  constexpr int64_t group_size = 8192 / sizeof(T);
  const int64_t count = rows.count, length = rows.length;
  const int64_t step =
      length * most_rows <= group_size ? most_rows : larger<int64_t>(group_size / length, 1);
  Group<T> group;
  group.length = length;
  for (int64_t first = 0; first < count; first += step) {
    group.logits = static_cast<const T*>(rows.x) + first * length;
    group.count = smaller(step, count - first);
    group.probabilities = writes ? static_cast<T*>(rows.out) + first * length : nullptr;
    group.weights = weights != nullptr ? static_cast<const T*>(weights) + first : nullptr;
    (length < short_row<T> ? normalize_short_rows<T, writes>
                           : normalize_long_rows<T, writes>)(group);
    for (int64_t i = 0; i < group.count; ++i) finish(first + i, group.greatest[i], group.totals[i]);
  }
}

template <class T>
XTAPE_INLINE const T* row_of(const void* rows, int64_t index, int64_t length) {
  return static_cast<const T*>(rows) + index * length;
}

template <class T>
XTAPE_INLINE T* row_of(void* rows, int64_t index, int64_t length) {
  return static_cast<T*>(rows) + index * length;
}

template <class T>
XTAPE_FLATTEN void softmax(const RowBatch& rows) {
  for_each_row<T, true>(rows, nullptr, [](auto... /*unused*/) {});
}

template <class T>
XTAPE_FLATTEN void log_softmax(const RowBatch& rows) {
  for_each_row<T, false>(rows, nullptr, [rows](int64_t i, T greatest, T log_total) {
    T* out = row_of<T>(rows.out, i, rows.length);
    const T* x = row_of<T>(rows.x, i, rows.length);
    for_each_batch<T>(rows.length,
                      [=](auto at) { at.write(out, (at.read(x) - greatest) - log_total); });
  });
}

// Where a probability is nearly 1, rounding leaves nothing of its gradient's difference from the
// mean. The mean of the differences restores it.
template <class T>
XTAPE_FLATTEN void softmax_gradient(const RowBatch& rows) {
  const int64_t count = rows.count, length = rows.length;
  for (int64_t i = 0; i < count; ++i) {
    T* out = row_of<T>(rows.out, i, length);
    const T* y = row_of<T>(rows.x, i, length);
    const T* grad = row_of<T>(rows.other, i, length);
    math::Mask<T> cancels(false);
    const T mean = sum_line<T>(length, [&](auto at) {
      cancels = cancels | (at.read(y) > likely);
      return at.read(grad) * at.read(y);
    });
    const auto difference = [=](auto at) { return at.read(grad) - mean; };
    const auto term = [=](auto at) { return difference(at) * at.read(y); };
    const bool is_finite = mean * 0 == 0;
    const T lost = xsimd::any(cancels) && is_finite ? sum_line<T>(length, term) : 0;
    for_each_batch<T>(length,
                      [=](auto at) { at.write(out, (difference(at) - lost) * at.read(y)); });
  }
}

// grad - exp(y) * total. The exponential is taken as a power of two and a rest, so that nothing is
// lost where it is nearly 1.
template <class T>
XTAPE_FLATTEN void log_softmax_gradient(const RowBatch& rows) {
  const int64_t count = rows.count, length = rows.length;
  for (int64_t i = 0; i < count; ++i) {
    T* out = row_of<T>(rows.out, i, length);
    const T* y = row_of<T>(rows.x, i, length);
    const T* grad = row_of<T>(rows.other, i, length);
    const T total = sum_line<T>(length, [=](auto at) { return at.read(grad); });
    for_each_batch<T>(length, [=](auto at) {
      const math::Octave<T> octave(at.read(y));
      const Batch<T> share = octave.scale() * -total;
      const Batch<T> slope = mul_add(octave.expm1_r(), share, at.read(grad) + share);
      at.write(out, math::pick(at.read(y) < math::least_exp_argument<T>, at.read(grad), slope));
    });
  }
}

template <class T>
XTAPE_FLATTEN void dense_loss(const RowBatch& rows) {
  for_each_row<T, false>(rows, nullptr, [rows](int64_t i, T greatest, T log_total) {
    const T* logits = row_of<T>(rows.x, i, rows.length);
    const T* labels = row_of<T>(rows.other, i, rows.length);
    static_cast<T*>(rows.out)[i] = sum_line<T>(rows.length, [=](auto at) {
      return math::mul_no_nan((greatest - at.read(logits)) + log_total, at.read(labels));
    });
  });
}

template <class T>
XTAPE_FLATTEN void dense_loss_gradient(const RowBatch& rows) {
  for_each_row<T, true>(rows, nullptr, [rows](int64_t i, T /*greatest*/, T likeliest) {
    T* out = row_of<T>(rows.out, i, rows.length);
    const T* labels = row_of<T>(rows.other, i, rows.length);
    const Batch<T> grad(static_cast<const T*>(rows.row_grads)[i]);
    const Batch<T> weight(sum_line<T>(rows.length, [=](auto at) { return at.read(labels); }));
    const auto rough = [=](auto at) {
      return math::mul_no_nan(at.read(out), weight) - at.read(labels);
    };
    if (likeliest > likely) {
      // The slopes sum to 0. What they are off by, rounding took from the likeliest class.
      const T excess = sum_line<T>(rows.length, rough);
      return for_each_batch<T>(rows.length, [=](auto at) {
        at.write(out, math::mul_no_nan(rough(at) - at.read(out) * excess, grad));
      });
    }
    for_each_batch<T>(rows.length,
                      [=](auto at) { at.write(out, math::mul_no_nan(rough(at), grad)); });
  });
}

template <class T>
XTAPE_FLATTEN void sparse_loss(const RowBatch& rows) {
  for_each_row<T, false>(rows, nullptr, [rows](int64_t i, T greatest, T log_total) {
    const T logit = row_of<T>(rows.x, i, rows.length)[static_cast<const int64_t*>(rows.other)[i]];
    static_cast<T*>(rows.out)[i] = (greatest - logit) + log_total;
  });
}

template <class T>
XTAPE_FLATTEN void sparse_loss_gradient(const RowBatch& rows) {
  for_each_row<T, true>(rows, rows.row_grads, [rows](int64_t i, auto... /*unused*/) {
    T* out = row_of<T>(rows.out, i, rows.length);
    const T grad = static_cast<const T*>(rows.row_grads)[i];
    T& own = out[static_cast<const int64_t*>(rows.other)[i]];
    own -= grad;
    // The slopes sum to 0, so the others give that of a likely label without cancelling.
    if (larger(own, -own) < (1 - likely) * larger(grad, -grad)) {
      own = 0;
      T others = 0;
      if (rows.length > 16) {
        others = sum_line<T>(rows.length, [=](auto at) { return at.read(out); });
      } else {  // a whole register could not be loaded until that store was done
        for (int64_t j = 0; j < rows.length; ++j) others += out[j];
      }
      own -= others;
    }
    // A row that a mask leaves out of the loss gets zeros, whatever it holds.
    if (grad == 0) std::memset(out, 0, rows.length * sizeof(T));
  });
}

template <class T>
constexpr SoftmaxKernels kernels_of = {
    softmax<T>,    log_softmax<T>,         softmax_gradient<T>, log_softmax_gradient<T>,
    dense_loss<T>, dense_loss_gradient<T>, sparse_loss<T>,      sparse_loss_gradient<T>};

}  // namespace

const SoftmaxTable& softmax_table() {
  static constexpr SoftmaxTable table = {kernels_of<float>, kernels_of<double>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
