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
// short rows overlap, and the group is small enough to stay in the first-level cache.
constexpr int64_t most_rows = 32;

template <class T>
struct Normalizers {
  T greatest[most_rows];
  T totals[most_rows];
};

// Finds the greatest logit of each row, and the sum of exp(logit - greatest). With `exponentials`,
// it writes those and leaves the sum's reciprocal; without, it leaves the sum's logarithm.
template <class T, bool keeps_exponentials>
__attribute__((noinline, flatten)) void normalize(Normalizers<T>& __restrict found, T* exponentials,
                                                  const T* logits, int64_t count, int64_t length) {
  for (int64_t i = 0; i < count; ++i) {
    const T* row = logits + i * length;
    found.greatest[i] =
        fold_line<GreatestNumber, T>(0, length, [=](auto at) { return at.read(row); });
  }
  for (int64_t i = 0; i < count; ++i) {
    const T* row = logits + i * length;
    const Batch<T> greatest(found.greatest[i]);
    found.totals[i] = sum_line<T>(length, [=](auto at) {
      // This stage is bound by arithmetic, so the next group arrives for free.
      __builtin_prefetch(row + count * length + at.at);
      const Batch<T> term = math::exp_nonpositive(at.read(row) - greatest);
      if constexpr (keeps_exponentials) at.write(exponentials + i * length, term);
      return term;
    });
  }
  for (int64_t i = count; i % lanes<T> != 0; ++i) found.totals[i] = 1;
  for (int64_t i = 0; i < count; i += lanes<T>) {
    const Batch<T> totals = load(found.totals + i);
    store(found.totals + i, keeps_exponentials ? Batch<T>(T{1}) / totals : math::log(totals));
  }
}

// Calls `finish(row, greatest, total)` with what `normalize` finds for each row.
template <class T, bool keeps_exponentials, class Finish>
XTAPE_INLINE void for_each_row(const RowBatch& rows, const Finish& finish) {
  constexpr int64_t group_size = 8192 / sizeof(T);
  const int64_t count = rows.count, length = rows.length;
  const int64_t group =
      length * most_rows <= group_size ? most_rows : larger<int64_t>(group_size / length, 1);
  Normalizers<T> found;
  for (int64_t first = 0; first < count; first += group) {
    const int64_t size = smaller(group, count - first);
    T* exponentials = keeps_exponentials ? static_cast<T*>(rows.out) + first * length : nullptr;
    normalize<T, keeps_exponentials>(found, exponentials,
                                     static_cast<const T*>(rows.x) + first * length, size, length);
    for (int64_t i = 0; i < size; ++i) finish(first + i, found.greatest[i], found.totals[i]);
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
  for_each_row<T, true>(rows, [rows](int64_t i, T /*greatest*/, T share) {
    T* out = row_of<T>(rows.out, i, rows.length);
    for_each_batch<T>(rows.length, [=](auto at) { at.write(out, at.read(out) * share); });
  });
}

template <class T>
XTAPE_FLATTEN void log_softmax(const RowBatch& rows) {
  for_each_row<T, false>(rows, [rows](int64_t i, T greatest, T log_total) {
    T* out = row_of<T>(rows.out, i, rows.length);
    const T* x = row_of<T>(rows.x, i, rows.length);
    for_each_batch<T>(rows.length,
                      [=](auto at) { at.write(out, (at.read(x) - greatest) - log_total); });
  });
}

template <class T, bool is_log>
XTAPE_FLATTEN void softmax_gradient(const RowBatch& rows) {
  const int64_t count = rows.count, length = rows.length;
  for (int64_t i = 0; i < count; ++i) {
    T* out = row_of<T>(rows.out, i, length);
    const T* y = row_of<T>(rows.x, i, length);
    const T* grad = row_of<T>(rows.other, i, length);
    const T total = sum_line<T>(
        length, [=](auto at) { return is_log ? at.read(grad) : at.read(grad) * at.read(y); });
    for_each_batch<T>(length, [=](auto at) {
      at.write(out, is_log ? at.read(grad) - math::exp_nonpositive(at.read(y)) * total
                           : (at.read(grad) - total) * at.read(y));
    });
  }
}

template <class T>
XTAPE_FLATTEN void dense_loss(const RowBatch& rows) {
  for_each_row<T, false>(rows, [rows](int64_t i, T greatest, T log_total) {
    const T* logits = row_of<T>(rows.x, i, rows.length);
    const T* labels = row_of<T>(rows.other, i, rows.length);
    static_cast<T*>(rows.out)[i] = sum_line<T>(rows.length, [=](auto at) {
      return math::mul_no_nan((greatest - at.read(logits)) + log_total, at.read(labels));
    });
  });
}

template <class T>
XTAPE_FLATTEN void dense_loss_gradient(const RowBatch& rows) {
  for_each_row<T, true>(rows, [rows](int64_t i, T /*greatest*/, T share) {
    T* out = row_of<T>(rows.out, i, rows.length);
    const T* labels = row_of<T>(rows.other, i, rows.length);
    const Batch<T> grad(static_cast<const T*>(rows.row_grads)[i]);
    const Batch<T> weight(sum_line<T>(rows.length, [=](auto at) { return at.read(labels); }));
    for_each_batch<T>(rows.length, [=](auto at) {
      const Batch<T> slope = math::mul_no_nan(at.read(out) * share, weight) - at.read(labels);
      at.write(out, math::mul_no_nan(slope, grad));
    });
  });
}

template <class T>
XTAPE_FLATTEN void sparse_loss(const RowBatch& rows) {
  for_each_row<T, false>(rows, [rows](int64_t i, T greatest, T log_total) {
    const T logit = row_of<T>(rows.x, i, rows.length)[static_cast<const int64_t*>(rows.other)[i]];
    static_cast<T*>(rows.out)[i] = (greatest - logit) + log_total;
  });
}

template <class T>
XTAPE_FLATTEN void sparse_loss_gradient(const RowBatch& rows) {
  for_each_row<T, true>(rows, [rows](int64_t i, T /*greatest*/, T share) {
    T* out = row_of<T>(rows.out, i, rows.length);
    const T grad = static_cast<const T*>(rows.row_grads)[i];
    for_each_batch<T>(rows.length, [=](auto at) {
      at.write(out, math::mul_no_nan(at.read(out) * share, Batch<T>(grad)));
    });
    out[static_cast<const int64_t*>(rows.other)[i]] -= grad;
  });
}

// Both are written around the label that the logit's sign predicts, so that nothing large cancels.
template <class T, bool is_gradient>
XTAPE_FLATTEN void sigmoid_loss(void* out, int64_t count, const void* const* inputs,
                                unsigned scalars) {
  const T* const lines[] = {static_cast<const T*>(inputs[0]), static_cast<const T*>(inputs[1]),
                            is_gradient ? static_cast<const T*>(inputs[2]) : nullptr};
  for_each_batch<T>(count, [=](auto at) {
    const auto read = [=](int index) {
      return ((scalars >> index) & 1) != 0 ? Batch<T>(*lines[index]) : at.read(lines[index]);
    };
    const Batch<T> logit = read(1);
    const math::Mask<T> positive = logit > T{0};
    const Batch<T> miss = math::keep(positive, 1) - read(0);
    const Batch<T> odds = math::exp_nonpositive(-math::abs(logit));
    if constexpr (is_gradient) {
      const Batch<T> doubt = odds / (odds + T{1});
      at.write(static_cast<T*>(out),
               math::mul_no_nan(miss + math::pick(positive, -doubt, doubt), read(2)));
    } else {
      at.write(static_cast<T*>(out), math::mul_no_nan(logit, miss) + math::log1p(odds));
    }
  });
}

template <class T>
constexpr SoftmaxKernels kernels_of = {softmax<T>,
                                       log_softmax<T>,
                                       softmax_gradient<T, false>,
                                       softmax_gradient<T, true>,
                                       dense_loss<T>,
                                       dense_loss_gradient<T>,
                                       sparse_loss<T>,
                                       sparse_loss_gradient<T>,
                                       sigmoid_loss<T, false>,
                                       sigmoid_loss<T, true>};

}  // namespace

const SoftmaxTable& softmax_table() {
  static constexpr SoftmaxTable table = {kernels_of<float>, kernels_of<double>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
