#include "kernels/layer_norm.hpp"

#include "kernels/simd/floats.hpp"
#include "kernels/simd/lines.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

// What standardizes a row.
template <class T>
struct Moments {
  T shrink;   // 1, or a power of two that keeps a huge row's squares finite
  T center;   // the rounded mean of the shrunk row
  T error;    // what that rounding lost
  T inverse;  // of the shrunk row's standard deviation

  XTAPE_INLINE Batch<T> deviation(Batch<T> x) const { return mul_add(x, shrink, -center); }
  XTAPE_INLINE Batch<T> standardized(Batch<T> x) const { return (deviation(x) - error) * inverse; }
};

template <class T>
XTAPE_INLINE T mean_deviation(const Moments<T> moments, const T* row, int64_t length) {
  const T sum = sum_line<T>(length, [=](auto at) { return moments.deviation(at.read(row)); });
  return sum / static_cast<T>(length);
}

// Rows go through each stage in groups, so that their chains of dependent steps overlap.
constexpr int64_t most_rows = 16;

template <class T>
__attribute__((noinline, flatten)) void measure(Moments<T>* __restrict found, const T* x,
                                                int64_t count, int64_t length, double epsilon,
                                                T shrink) {
  for (int64_t i = 0; i < count; ++i) {
    found[i] = {shrink, mean_deviation<T>({shrink, 0, 0, 0}, x + i * length, length), 0, 0};
  }
  for (int64_t i = 0; i < count; ++i) {
    const T* row = x + i * length;
    const Moments<T> moments = found[i];
    const T error = mean_deviation(moments, row, length);
    const T squares = sum_line<T>(length, [=](auto at) {
      __builtin_prefetch(row + count * length + at.at);  // the next group
      const Batch<T> deviation = moments.deviation(at.read(row));
      return deviation * deviation;
    });
    found[i].error = error;
    found[i].inverse = squares / static_cast<T>(length) - error * error;
  }
  // A shrunk epsilon must not vanish.
  const T floor = shrink == 1 ? static_cast<T>(epsilon) : math::least_normal<T>;
  for (int64_t i = 0; i < count; ++i) {
    const T variance = found[i].inverse;
    if (!(variance < math::infinity<T>)&&shrink == 1) {
      measure(found + i, x + i * length, 1, length, epsilon, math::by_type<T>(0x1p-86, 0x1p-600));
    } else if constexpr (sizeof(T) == 4) {
      found[i].inverse = 1 / __builtin_sqrtf(larger(variance, T{0}) + floor);
    } else {
      found[i].inverse = 1 / __builtin_sqrt(larger(variance, T{0}) + floor);
    }
  }
}

// Calls `finish(start, moments)` with the position of each row's first element.
template <class T, class Finish>
XTAPE_INLINE void for_each_row(const NormRows rows, const Finish& finish) {
  const int64_t group = smaller(most_rows, 1 + int64_t{8192 / sizeof(T)} / rows.length);
  Moments<T> found[most_rows];
  for (int64_t first = 0; first < rows.count; first += group) {
    const int64_t size = smaller(group, rows.count - first);
    measure<T>(found, static_cast<const T*>(rows.x) + first * rows.length, size, rows.length,
               rows.epsilon, 1);
    for (int64_t i = 0; i < size; ++i) finish((first + i) * rows.length, found[i]);
  }
}

template <class T>
XTAPE_FLATTEN void forward(void* out, const NormRows& rows, const void* offsets) {
  const T* scale = static_cast<const T*>(rows.scale);
  const T* offset = static_cast<const T*>(offsets);
  for_each_row<T>(rows, [=](int64_t start, const Moments<T> moments) {
    const T* x = static_cast<const T*>(rows.x) + start;
    for_each_batch<T>(rows.length, [=](auto at) {
      at.write(static_cast<T*>(out) + start,
               mul_add(moments.standardized(at.read(x)), at.read(scale), at.read(offset)));
    });
  });
}

template <class T>
XTAPE_FLATTEN void backward(void* out, void* sums, const NormRows& rows, const void* grads) {
  const int64_t length = rows.length;
  const T* scale = static_cast<const T*>(rows.scale);
  T* scale_grad = static_cast<T*>(sums);
  T* offset_grad = scale_grad + length;
  std::memset(sums, 0, 2 * length * sizeof(T));
  for_each_row<T>(rows, [=](int64_t start, const Moments<T> moments) {
    const T* x = static_cast<const T*>(rows.x) + start;
    const T* grad = static_cast<const T*>(grads) + start;
    const auto scaled_grad = [=](auto at) { return at.read(grad) * at.read(scale); };
    const T along_ones = sum_line<T>(length, scaled_grad) / static_cast<T>(length);
    const T along_row =
        sum_line<T>(length,
                    [=](auto at) { return scaled_grad(at) * moments.standardized(at.read(x)); }) /
        static_cast<T>(length);
    const T factor = moments.inverse * moments.shrink;
    for_each_batch<T>(length, [=](auto at) {
      const Batch<T> unit = moments.standardized(at.read(x));
      const Batch<T> incoming = at.read(grad);
      const Batch<T> slope = scaled_grad(at) - mul_add(unit, along_row, along_ones);
      at.write(static_cast<T*>(out) + start, slope * factor);
      at.write(scale_grad, mul_add(incoming, unit, at.read(scale_grad)));
      at.write(offset_grad, incoming + at.read(offset_grad));
    });
  });
}

}  // namespace

const LayerNormTable& layer_norm_table() {
  static constexpr LayerNormTable table = {{forward<float>, backward<float>},
                                           {forward<double>, backward<double>}};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
