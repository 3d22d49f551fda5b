// Complex numbers with their parts in separate registers, and the shuffles that bring them there.
#pragma once

#include <utility>

#include "kernels/simd/batch.hpp"

namespace xtape::kernels::XTAPE_ISA {

template <class T, class Source, std::size_t... lane>
XTAPE_INLINE Batch<T> shuffle(Batch<T> a, Batch<T> b, Source source,
                              std::index_sequence<lane...> /*unused*/) {
#ifdef __clang__
  return __builtin_shufflevector(a.data, b.data, source(lane)...);
#else
  using Index = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  typedef Index Indices __attribute__((vector_size(sizeof a)));  // NOLINT(modernize-use-using)
  return __builtin_shuffle(a.data, b.data, Indices{source(lane)...});
#endif
}

/// Lane i is lane `source(i)` of a and b end to end. xsimd 8 has no shuffle of two batches.
template <class T, class Source>
XTAPE_INLINE Batch<T> shuffle(Batch<T> a, Batch<T> b, Source source) {
  return shuffle(a, b, source, std::make_index_sequence<lanes<T>>());
}

template <class T>
XTAPE_INLINE Batch<T> reversed(Batch<T> x) {
  return shuffle(x, x, [](int i) { return int{lanes<T>} - 1 - i; });
}

/// `Part` is a batch, or one number.
template <class Part>
struct Complex {
  Part real, imag;

  XTAPE_INLINE Complex operator+(Complex b) const { return {real + b.real, imag + b.imag}; }
  XTAPE_INLINE Complex operator-(Complex b) const { return {real - b.real, imag - b.imag}; }
  XTAPE_INLINE Complex operator*(Part factor) const { return {real * factor, imag * factor}; }
  XTAPE_INLINE Complex operator*(Complex b) const {
    if constexpr (std::is_floating_point_v<Part>) {
      return {real * b.real - imag * b.imag, real * b.imag + imag * b.real};
    } else {
      return {mul_add(real, b.real, negated(imag * b.imag)), mul_add(real, b.imag, imag * b.real)};
    }
  }
  /// this + i b, and this - i b.
  XTAPE_INLINE Complex plus_i(Complex b) const { return {real - b.imag, imag + b.real}; }
  XTAPE_INLINE Complex minus_i(Complex b) const { return {real + b.imag, imag - b.real}; }
};

template <class T>
using Complexes = Complex<Batch<T>>;

/// One complex number in every lane.
template <class T>
XTAPE_INLINE Complexes<T> repeat_complex(const T* from) {
  return {Batch<T>(from[0]), Batch<T>(from[1])};
}

/// Loads `count` <= lanes<T> complex numbers; the other lanes are zero.
template <class T>
XTAPE_INLINE Complexes<T> load_complex(const T* from, std::int64_t count = lanes<T>) {
  Batch<T> low, high;
  if (__builtin_expect(count == lanes<T>, 1)) {
    low = load(from), high = load(from + lanes<T>);
  } else if (2 * count >= lanes<T>) {
    low = load(from), high = load_partial(from + lanes<T>, 2 * count - lanes<T>);
  } else {
    low = load_partial(from, 2 * count), high = T{0};
  }
  return {shuffle(low, high, [](int i) { return 2 * i; }),
          shuffle(low, high, [](int i) { return 2 * i + 1; })};
}

/// Stores the first `count` <= lanes<T> lanes.
template <class T>
XTAPE_INLINE void store_complex(T* to, Complexes<T> z, std::int64_t count = lanes<T>) {
  constexpr int width = lanes<T>;
  const Batch<T> low = shuffle(z.real, z.imag, [](int i) { return i / 2 + i % 2 * width; });
  const Batch<T> high =
      shuffle(z.real, z.imag, [](int i) { return (i + width) / 2 + i % 2 * width; });
  if (__builtin_expect(count == width, 1)) {
    store(to, low), store(to + width, high);
  } else if (2 * count >= width) {
    store(to, low), store_partial(to + width, high, 2 * count - width);
  } else {
    store_partial(to, low, 2 * count);
  }
}

}  // namespace xtape::kernels::XTAPE_ISA
