#include "kernels/layer_norm.hpp"

#include "kernels/simd/floats.hpp"
#include "kernels/simd/lines.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

// What standardizes a row.
template <class T>
struct Moments {
  T shrink;   // 1, or a power of two that keeps the row's squares in range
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

// For a row that is huge, tiny, or so nearly constant that its rounded mean is far from it.
template <class T>
__attribute__((noinline, flatten)) Moments<T> measure_carefully(const T* row, int64_t length,
                                                                double epsilon) {
  constexpr int most = math::exponent_bias<T> - 1;
  const T size =
      fold_line<Greatest, T>(0, length, [=](auto at) { return math::abs(at.read(row)); });
  const int exponent = smaller(larger(__builtin_ilogb(size), -most), most);
  Moments<T> moments = {static_cast<T>(__builtin_ldexp(1, -exponent)), 0, 0, 0};
  for (int pass = 0; pass < 2; ++pass) moments.center += mean_deviation(moments, row, length);
  moments.error = mean_deviation(moments, row, length);
  const double squares = sum_line<T>(length, [=](auto at) {
    const Batch<T> deviation = moments.deviation(at.read(row)) - moments.error;
    return deviation * deviation;
  });
  const double floor = __builtin_sqrt(epsilon);
  if (squares == 0) return {1, row[0], 0, static_cast<T>(1 / floor)};
  const double spread = __builtin_sqrt(squares / static_cast<double>(length));
  moments.inverse = static_cast<T>(1 / __builtin_hypot(spread, floor * moments.shrink));
  return moments;
}

// Rows go through each stage in groups, so that their chains of dependent steps overlap.
constexpr int64_t most_rows = 16;

template <class T>
__attribute__((noinline, flatten)) void measure(Moments<T>* __restrict found, const T* x,
                                                int64_t count, int64_t length, double epsilon) {
  for (int64_t i = 0; i < count; ++i) {
    found[i] = {1, mean_deviation<T>({1, 0, 0, 0}, x + i * length, length), 0, 0};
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
  constexpr T tiny = math::by_type<T>(0x1p-100, 0x1p-900);
  for (int64_t i = 0; i < count; ++i) {
    const T error = found[i].error, padded = found[i].inverse + static_cast<T>(epsilon);
    if (!(padded < math::infinity<T> && padded > error * error + tiny)) {
      found[i] = measure_carefully(x + i * length, length, epsilon);
    } else if constexpr (sizeof(T) == 4) {
      found[i].inverse = 1 / __builtin_sqrtf(padded);
    } else {
      found[i].inverse = 1 / __builtin_sqrt(padded);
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
               rows.epsilon);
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
