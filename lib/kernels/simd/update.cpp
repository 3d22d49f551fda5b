#include "kernels/update.hpp"

#include "kernels/simd/batch.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

// `count` elements of a step from `at` on: a whole batch, or else the tail.
template <class T, bool whole>
struct Place {
  std::int64_t at, count;

  XTAPE_INLINE Batch<T> read(const void* array) const {
    const T* from = static_cast<const T*>(array) + at;
    return whole ? load(from) : load_partial(from, count);
  }
  XTAPE_INLINE void write(void* array, Batch<T> x) const {
    T* to = static_cast<T*>(array) + at;
    whole ? store(to, x) : store_partial(to, x, count);
  }
};

// One of the moments, with its factors in every lane.
template <class T>
struct Running {
  void* values;
  Batch<T> decay, share;

  XTAPE_INLINE Running(Moment kind, const UpdateArrays& arrays, const UpdateFactors& factors)
      : values(arrays.moments[kind]),
        decay(static_cast<T>(factors.decay[kind])),
        share(static_cast<T>(factors.share[kind])) {}

  XTAPE_INLINE bool is_kept() const { return values != nullptr; }

  template <class Where>
  XTAPE_INLINE Batch<T> add(Where place, Batch<T> term) const {
    const Batch<T> next = xsimd::fma(decay, place.read(values), share * term);
    place.write(values, next);
    return next;
  }
};

// The moments, and what the rules make of them.
template <class T>
struct Memory {
  Running<T> mean, mean_square, speed;
  Batch<T> root_scale, epsilon;
  bool nesterov;

  XTAPE_INLINE Memory(const UpdateArrays& arrays, const UpdateFactors& factors)
      : mean(first_moment, arrays, factors),
        mean_square(second_moment, arrays, factors),
        speed(velocity, arrays, factors),
        root_scale(static_cast<T>(factors.root_scale)),
        epsilon(static_cast<T>(factors.epsilon)),
        nesterov(factors.nesterov) {}

  XTAPE_INLINE Batch<T> divisor(Batch<T> square) const {
    return xsimd::fma(xsimd::sqrt(square), root_scale, epsilon);
  }
};

// A rule turns a gradient into the direction that the variable moves against.
struct Sgd {
  template <class T, class Where>
  XTAPE_INLINE static Batch<T> direction(const Memory<T>& memory, Where place, Batch<T> g) {
    if (!memory.speed.is_kept()) return g;
    const Batch<T> speed = memory.speed.add(place, g);
    return memory.nesterov ? xsimd::fma(memory.speed.decay, speed, g) : speed;
  }
};

struct Adam {
  template <class T, class Where>
  XTAPE_INLINE static Batch<T> direction(const Memory<T>& memory, Where place, Batch<T> g) {
    return memory.mean.add(place, g) / memory.divisor(memory.mean_square.add(place, g * g));
  }
};

struct RmsProp {
  template <class T, class Where>
  XTAPE_INLINE static Batch<T> direction(const Memory<T>& memory, Where place, Batch<T> g) {
    Batch<T> square = memory.mean_square.add(place, g * g);
    if (memory.mean.is_kept()) {
      const Batch<T> mean = memory.mean.add(place, g);
      // Rounding can take the variance of a steady gradient below zero.
      square = xsimd::max(square - mean * mean, Batch<T>(T{0}));
    }
    const Batch<T> scaled = g / memory.divisor(square);
    return memory.speed.is_kept() ? memory.speed.add(place, scaled) : scaled;
  }
};

template <class T, class Rule>
void update(const UpdateArrays& shared, std::int64_t count, const UpdateFactors& factors) {
  const UpdateArrays arrays = shared;  // a copy, which the loop's stores cannot alias
  const Memory<T> memory(arrays, factors);
  const Batch<T> descent(static_cast<T>(-factors.rate)), shrink(static_cast<T>(factors.shrink));
  const Batch<T> weight_decay(static_cast<T>(factors.weight_decay));
  const bool decays = factors.weight_decay != 0;
  const auto step = [&](auto place) __attribute__((always_inline)) {
    const Batch<T> x = place.read(arrays.from);
    Batch<T> g = place.read(arrays.gradient);
    if (decays) g = xsimd::fma(weight_decay, x, g);
    place.write(arrays.to, xsimd::fma(descent, Rule::direction(memory, place, g), x * shrink));
  };
  std::int64_t at = 0;
  for (; at + lanes<T> <= count; at += lanes<T>) step(Place<T, true>{at, lanes<T>});
  if (at < count) step(Place<T, false>{at, count - at});
}

template <class Rule>
constexpr UpdateKernelPair pair_for = {update<float, Rule>, update<double, Rule>};

}  // namespace

const UpdateKernels& update_kernels() {
  static constexpr UpdateKernels table = {pair_for<Sgd>, pair_for<Adam>, pair_for<RmsProp>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
