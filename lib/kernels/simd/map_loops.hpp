// Turns a function of batches, or of single elements, into a MapKernel.
//
// A scalar input is spread over a small buffer that the loop does not advance through, so one loop
// serves every mix of arrays and scalars.
#pragma once

#include <cstddef>
#include <utility>

#include "kernels/elementwise.hpp"
#include "kernels/simd/batch.hpp"

// The output may be an input, but never overlaps one in part. Clang checks that as the loop starts.
#ifdef __clang__
#define XTAPE_INDEPENDENT_ITERATIONS
#else
#define XTAPE_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace xtape::kernels::XTAPE_ISA {

template <class T>
XTAPE_INLINE T element_at(const void* array, std::int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const T*>(array) + index, sizeof value);
  return value;
}

template <class T>
XTAPE_INLINE void set_element(void* array, std::int64_t index, T value) {
  std::memcpy(static_cast<T*>(array) + index, &value, sizeof value);
}

/// The last `count` < lanes<T> elements. Ones pad them, since a zero would send the batch down the
/// path that many functions keep for special cases.
template <class T>
XTAPE_INLINE Batch<T> load_tail(const T* from, std::int64_t count) {
  static constexpr T zeros_then_ones[] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                          1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  return load_partial(from, count) | load(zeros_then_ones + 16 - count);
}

/// How many batches a much-used function works on side by side. One batch is a long chain of
/// dependent steps, and the CPU does not look far enough ahead to overlap enough of them.
inline constexpr int interleaved = register_bytes / 16;

/// Shorter runs are likely to be in the nearest cache, where fetching ahead only costs.
template <class T>
inline constexpr std::int64_t least_fetched = 4096 / sizeof(T);

/// The `ways` of a function so cheap that the loop's own counting and fetching would outweigh it.
inline constexpr int whole_line = 64 / register_bytes;

/// Maps `ways` batches at a time.
template <auto f, int ways = 1, class Signature = decltype(f)>
struct BatchLoop;

template <auto f, int ways, class T, class Arch, class... Arguments>
struct BatchLoop<f, ways, xsimd::batch<T, Arch> (*)(Arguments...)> {
  static constexpr std::int64_t group = ways * lanes<T>;

  // `count` is at most a batch, and less unless whole ones can be left over.
  template <class... Pointers>
  __attribute__((noinline, flatten)) static void tail(T* out, std::int64_t count,
                                                      Pointers... from) {
    const bool is_whole = ways > 1 && count == lanes<T>;
    const Batch<T> result = f((is_whole ? load(from) : load_tail(from, count))...);
    is_whole ? store(out, result) : store_partial(out, result, count);
  }

  template <std::size_t... i>
  __attribute__((noinline, flatten)) static void loop(T* out, std::int64_t count,
                                                      const void* const* inputs, unsigned scalars) {
    const T* from[] = {static_cast<const T*>(inputs[i])...};
    const std::int64_t step[] = {((scalars >> i) & 1) != 0 ? 0 : lanes<T>...};
    T repeated[sizeof...(i)][group];
    if (scalars != 0 && count > 0) {
      for (int way = 0; way < ways; ++way) {
        (store(repeated[i] + way * lanes<T>, Batch<T>(*from[i])), ...);
      }
      ((from[i] = step[i] == 0 ? repeated[i] : from[i]), ...);
    }
    const bool fetches = count >= least_fetched<T>;
    for (; count >= group; count -= group, out += group) {
      for (std::int64_t at = 0; fetches && at < group; at += cache_line<T>) {
        (fetch_ahead(from[i] + at), ..., fetch_ahead(out + at));
      }
      Batch<T> results[ways];
#pragma GCC unroll 4
      for (int way = 0; way < ways; ++way) results[way] = f(load(from[i] + way * lanes<T>)...);
#pragma GCC unroll 4
      for (int way = 0; way < ways; ++way) store(out + way * lanes<T>, results[way]);
      ((from[i] += ways * step[i]), ...);
    }
#pragma GCC unroll 1
    for (; count > 0; count -= lanes<T>, out += lanes<T>) {
      tail(out, smaller(count, lanes<T>), from[i]...);
      ((from[i] += step[i]), ...);
    }
  }

  // An input shorter than a batch skips the loop's set-up.
  template <std::size_t... i>
  XTAPE_INLINE static void run(T* out, std::int64_t count, const void* const* inputs,
                               unsigned scalars, std::index_sequence<i...> /*unused*/) {
    if (count < lanes<T> && scalars == 0) {
      return tail(out, count, static_cast<const T*>(inputs[i])...);
    }
    loop<i...>(out, count, inputs, scalars);
  }

  static void kernel(void* out, std::int64_t count, const void* const* inputs, unsigned scalars) {
    run(static_cast<T*>(out), count, inputs, scalars, std::index_sequence_for<Arguments...>());
  }
};

/// Maps x by `first`, then that result and all `arity` inputs by `second`, a cached block at a
/// time. The CPU overlaps more iterations of two short loops than of one long one.
template <class T, int arity, MapKernel first, MapKernel second>
void two_passes(void* out, std::int64_t count, const void* const* inputs, unsigned scalars) {
  constexpr std::int64_t block = least_fetched<T>;
  alignas(64) T halfway[block];
  const void* from[arity + 1] = {halfway};
  for (std::int64_t start = 0; start < count; start += block) {
    for (int i = 0; i < arity; ++i)
      from[i + 1] = static_cast<const T*>(inputs[i]) + (((scalars >> i) & 1) != 0 ? 0 : start);
    const std::int64_t length = smaller(block, count - start);
    first(halfway, length, from + 1, scalars & 1);
    second(static_cast<T*>(out) + start, length, from, scalars << 1);
  }
}

template <auto f, class Signature = decltype(f)>
struct ElementLoop;

/// For functions that the compiler vectorises well: those of integers, and those of mixed widths.
template <auto f, class Out, class... In>
struct ElementLoop<f, Out (*)(In...)> {
  static constexpr std::int64_t block = 32;

  template <class T>
  XTAPE_INLINE static const void* repeat(void* buffer, const void* element) {
    const T value = element_at<T>(element, 0);
    for (int j = 0; j < block; ++j) set_element(buffer, j, value);
    return buffer;
  }

  template <std::size_t... i>
  XTAPE_INLINE static void run(Out* out, std::int64_t count, const void* const* inputs,
                               unsigned scalars, std::index_sequence<i...> /*unused*/) {
    const void* from[] = {inputs[i]...};
    const std::int64_t step[] = {((scalars >> i) & 1) != 0 ? 0 : 1 ...};
    alignas(64) char repeated[sizeof...(In)][block * 16];
    if (count >= block) {
      ((from[i] = step[i] == 0 ? repeat<In>(repeated[i], from[i]) : from[i]), ...);
    }
    for (; count >= block; count -= block, out += block) {
      XTAPE_INDEPENDENT_ITERATIONS
      for (int j = 0; j < block; ++j) set_element(out, j, f(element_at<In>(from[i], j)...));
      ((from[i] = static_cast<const In*>(from[i]) + step[i] * block), ...);
    }
    for (int j = 0; j < count; ++j) {
      set_element(out, j, f(element_at<In>(from[i], j * step[i])...));
      asm volatile("");  // keeps the compiler from vectorising so short a loop
    }
  }

  __attribute__((flatten)) static void kernel(void* out, std::int64_t count,
                                              const void* const* inputs, unsigned scalars) {
    run(static_cast<Out*>(out), count, inputs, scalars, std::index_sequence_for<In...>());
  }
};

}  // namespace xtape::kernels::XTAPE_ISA

/// The FloatKernels of a function template of batches.
#define XTAPE_FLOAT_KERNELS(f) \
  FloatKernels { BatchLoop<&f<float>>::kernel, BatchLoop<&f<double>>::kernel }

#define XTAPE_INTERLEAVED(f, T) BatchLoop<&f<T>, interleaved>::kernel

#define XTAPE_BY_LINE(f) BatchLoop<&f, whole_line>::kernel

/// The same, for a function that is worth the larger code of interleaving.
#define XTAPE_INTERLEAVED_KERNELS(f) \
  FloatKernels { XTAPE_INTERLEAVED(f, float), XTAPE_INTERLEAVED(f, double) }

/// The FloatKernels of `two_passes`.
#define XTAPE_TWO_PASS_KERNELS(arity, first, second)                                             \
  FloatKernels {                                                                                 \
    two_passes<float, arity, XTAPE_INTERLEAVED(first, float), XTAPE_INTERLEAVED(second, float)>, \
        two_passes<double, arity, XTAPE_INTERLEAVED(first, double),                              \
                   XTAPE_INTERLEAVED(second, double)>                                            \
  }
