// Folds of all but floats, in loops that the compiler vectorises if it can.
#include <limits>

#include "kernels/fold.hpp"
#include "kernels/simd/batch.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

template <class T, Fold kind>
struct Integers {
  using Element = T;
  using Wrapping = std::make_unsigned_t<T>;
  static constexpr T greatest = sizeof(T) == 1 ? 1 : std::numeric_limits<T>::max();  // a bool's
  static constexpr T identity = kind == Fold::max   ? std::numeric_limits<T>::min()
                                : kind == Fold::min ? greatest
                                                    : T{kind == Fold::product};

  XTAPE_INLINE static T combine(T a, T b) {
    if (kind == Fold::max) return larger(a, b);
    if (kind == Fold::min) return smaller(a, b);
    const auto x = static_cast<Wrapping>(a), y = static_cast<Wrapping>(b);
    return static_cast<T>(kind == Fold::sum ? x + y : x * y);
  }
};

struct Pair {
  double first, second;
};

struct ComplexProduct {
  using Element = Pair;
  static constexpr Pair identity = {1, 0};
  XTAPE_INLINE static Pair combine(Pair a, Pair b) {
    return {a.first * b.first - a.second * b.second, a.first * b.second + a.second * b.first};
  }
};

struct UnboundedProduct {
  using Element = Pair;
  static constexpr Pair identity = {1, 0};

  XTAPE_INLINE static Pair tamed(Pair x) {
    const double magnitude = __builtin_fabs(x.first);
    if (magnitude > 0x1p500) return {x.first * 0x1p-600, x.second + 600};
    if (magnitude < 0x1p-500) return {x.first * 0x1p600, x.second - 600};
    return x;
  }
  XTAPE_INLINE static Pair combine(Pair a, Pair b) {
    b = tamed(b);
    return tamed({a.first * b.first, a.second + b.second});
  }
};

template <class Combining>
void fold_rows_in_order(void* out, const Lines& lines) {
  using T = typename Combining::Element;
  const T* row = static_cast<const T*>(lines.first);
  const int64_t count = lines.count, length = lines.length, stride = lines.stride;
  for (int64_t i = 0; i < count; ++i, row += stride) {
    T total = Combining::identity;
    for (int64_t k = 0; k < length; ++k) total = Combining::combine(total, row[k]);
    static_cast<T*>(out)[i] = total;
  }
}

template <class Combining>
void fold_columns_in_order(void* out, const Lines& lines) {
  using T = typename Combining::Element;
  T* __restrict totals = static_cast<T*>(out);
  const T* row = static_cast<const T*>(lines.first);
  const int64_t count = lines.count, length = lines.length, stride = lines.stride;
  for (int64_t i = 0; i < count; ++i) totals[i] = Combining::identity;
  for (int64_t k = 0; k < length; ++k, row += stride) {
    for (int64_t i = 0; i < count; ++i) totals[i] = Combining::combine(totals[i], row[i]);
  }
}

template <class Combining>
constexpr FoldKernels in_order = {fold_rows_in_order<Combining>, fold_columns_in_order<Combining>};

template <class T, Fold kind>
constexpr FoldKernels integer = in_order<Integers<T, kind>>;

}  // namespace

#define XTAPE_INTEGER_FOLDS(T) \
  { integer<T, Fold::sum>, integer<T, Fold::product>, integer<T, Fold::max>, integer<T, Fold::min> }

const OrderedFolds& ordered_folds() {
  static constexpr OrderedFolds table = {
      {{}, {}, integer<std::uint8_t, Fold::max>, integer<std::uint8_t, Fold::min>},
      XTAPE_INTEGER_FOLDS(std::int32_t),
      XTAPE_INTEGER_FOLDS(int64_t),
      in_order<ComplexProduct>,
      in_order<UnboundedProduct>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
