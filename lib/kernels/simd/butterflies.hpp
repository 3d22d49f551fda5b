// The forward Fourier transform of a panel, in place, by decimation in frequency.
#pragma once

#include "kernels/fourier.hpp"
#include "kernels/simd/complex.hpp"

namespace xtape::kernels::XTAPE_ISA::butterflies {

template <class T>
XTAPE_INLINE Complexes<T> scaled_add(Complexes<T> z, Like<T> factor, Complexes<T> addend) {
  return {mul_add(z.real, factor, addend.real), mul_add(z.imag, factor, addend.imag)};
}

template <class T>
XTAPE_INLINE void transform_four(Complexes<T>& a, Complexes<T>& b, Complexes<T>& c,
                                 Complexes<T>& d) {
  const Complexes<T> even_sum = a + c, even_difference = a - c;
  const Complexes<T> odd_sum = b + d, odd_difference = b - d;
  a = even_sum + odd_sum;
  b = even_difference.minus_i(odd_difference);
  c = even_sum - odd_sum;
  d = even_difference.plus_i(odd_difference);
}

/// Transforms the elements `span` apart, and calls `put(k, term)` for each frequency.
template <int radix, class T, class Put>
XTAPE_INLINE void even_butterfly(const Complexes<T>* at, std::int64_t span, const Put& put) {
  Complexes<T> x[radix];
  for (int i = 0; i < radix; ++i) x[i] = at[i * span];
  if constexpr (radix == 2) {
    put(0, x[0] + x[1]), put(1, x[0] - x[1]);
  } else if constexpr (radix == 4) {
    transform_four(x[0], x[1], x[2], x[3]);
    put(0, x[0]), put(1, x[1]), put(2, x[2]), put(3, x[3]);
  } else {
    constexpr T root_half = T(0.70710678118654752440);
    transform_four(x[0], x[2], x[4], x[6]);
    transform_four(x[1], x[3], x[5], x[7]);
    put(0, x[0] + x[1]), put(4, x[0] - x[1]);
    put(2, x[4].minus_i(x[5])), put(6, x[4].plus_i(x[5]));
    const Complexes<T> first = x[3].minus_i(x[3]), third = x[7].plus_i(x[7]);
    put(1, scaled_add(first, root_half, x[2])), put(5, scaled_add(first, -root_half, x[2]));
    put(3, scaled_add(third, -root_half, x[6])), put(7, scaled_add(third, root_half, x[6]));
  }
}

/// The same for an odd radix, of at most `room`. Frequencies k and -k share their products.
template <int room, class T, class Put>
XTAPE_INLINE void odd_butterfly(const Complexes<T>* at, std::int64_t span, int radix,
                                const T* roots, const Put& put) {
  const int pairs = radix / 2;
  Complexes<T> sums[room / 2], differences[room / 2];
  const Complexes<T> first = at[0];
  Complexes<T> total = first;
  for (int i = 0; i < pairs; ++i) {
    const Complexes<T> low = at[(i + 1) * span], high = at[(radix - 1 - i) * span];
    sums[i] = low + high;
    differences[i] = low - high;
    total = total + sums[i];
  }
  put(0, total);
  for (int k = 1; k <= pairs; ++k) {
    Complexes<T> cosines = scaled_add(sums[0], roots[2 * k], first);
    Complexes<T> sines = differences[0] * Batch<T>(roots[2 * k + 1]);
    for (int i = 1, turn = k; i < pairs; ++i) {
      turn += turn + k < radix ? k : k - radix;
      cosines = scaled_add(sums[i], roots[2 * turn], cosines);
      sines = scaled_add(differences[i], roots[2 * turn + 1], sines);
    }
    put(k, cosines.plus_i(sines)), put(radix - k, cosines.minus_i(sines));
  }
}

/// `room` is the radix, unless it is `greatest_radix`, which serves any odd one.
template <int room, class T>
__attribute__((noinline)) void run_pass(const Pass<T>& given, Complexes<T>* panel,
                                        std::int64_t length) {
  const Pass<T> pass = given;
  const int radix = room == greatest_radix ? pass.radix : room;
  const auto butterfly = [&](Complexes<T> * at, const auto& put) __attribute__((always_inline)) {
    if constexpr (room % 2 == 0) {
      even_butterfly<room>(at, pass.span, put);
    } else {
      odd_butterfly<room>(at, pass.span, radix, pass.roots, put);
    }
  };
  for (Complexes<T>* block = panel; block < panel + length; block += radix * pass.span) {
    butterfly(block, [&](int k, Complexes<T> term) { block[k * pass.span] = term; });
    for (std::int64_t place = 1; place < pass.span; ++place) {
      Complexes<T>* at = block + place;
      const T* twiddles = pass.twiddles + 2 * (radix - 1) * place;
      butterfly(at, [&](int k, Complexes<T> term) {
        at[k * pass.span] = k == 0 ? term : term * repeat_complex(twiddles + 2 * (k - 1));
      });
    }
  }
}

/// Runs `pass` and those after it.
template <class T>
void run_passes(const Pass<T>* pass, Complexes<T>* panel, std::int64_t length) {
  constexpr std::int64_t cached = 16384 / sizeof(Complexes<T>);
  for (;; ++pass) {
    switch (pass->radix) {
      case 2:
        run_pass<2>(*pass, panel, length);
        break;
      case 3:
        run_pass<3>(*pass, panel, length);
        break;
      case 4:
        run_pass<4>(*pass, panel, length);
        break;
      case 5:
        run_pass<5>(*pass, panel, length);
        break;
      case 7:
        run_pass<7>(*pass, panel, length);
        break;
      case 8:
        run_pass<8>(*pass, panel, length);
        break;
      default:
        run_pass<greatest_radix>(*pass, panel, length);
    }
    if (pass->span == 1) return;
    if (length > cached) break;
  }
  // Each block of a long panel is finished while it is in the cache.
  for (std::int64_t block = 0; block < length; block += pass->span) {
    run_passes(pass + 1, panel + block, pass->span);
  }
}

template <class T>
XTAPE_INLINE void transform(const Passes<T>& passes, Complexes<T>* panel) {
  if (passes.length > 1) run_passes(passes.first, panel, passes.length);
}

}  // namespace xtape::kernels::XTAPE_ISA::butterflies
