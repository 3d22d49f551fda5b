#include "kernels/update.hpp"

#include "kernels/simd/lines.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

// One of the moments, with its factors in every lane.
template <class T>
struct Running {
  T* values;
  Batch<T> decay, share;

  XTAPE_INLINE Running(Moment kind, const UpdateArrays& arrays, const UpdateFactors& factors)
      : values(static_cast<T*>(arrays.moments[kind])),
        decay(static_cast<T>(factors.decay[kind])),
        share(static_cast<T>(factors.share[kind])) {}

  XTAPE_INLINE bool is_kept() const { return values != nullptr; }

  template <class Where>
  XTAPE_INLINE Batch<T> add(Where place, Batch<T> term) const {
    const Batch<T> next = mul_add(decay, place.read(values), share * term);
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
    return mul_add(xsimd::sqrt(square), root_scale, epsilon);
  }
};

// A rule turns a gradient into the direction that the variable moves against.
struct Sgd {
  template <class T, class Where>
  XTAPE_INLINE static Batch<T> direction(const Memory<T>& memory, Where place, Batch<T> g) {
    if (!memory.speed.is_kept()) return g;
    const Batch<T> speed = memory.speed.add(place, g);
    return memory.nesterov ? mul_add(memory.speed.decay, speed, g) : speed;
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
XTAPE_FLATTEN void update(const UpdateArrays& arrays, std::int64_t count,
                          const UpdateFactors& factors) {
  T* to = static_cast<T*>(arrays.to);
  const T* from = static_cast<const T*>(arrays.from);
  const T* gradient = static_cast<const T*>(arrays.gradient);
  const Memory<T> memory(arrays, factors);
  const Batch<T> descent(static_cast<T>(-factors.rate)), shrink(static_cast<T>(factors.shrink));
  const Batch<T> weight_decay(static_cast<T>(factors.weight_decay));
  const bool decays = factors.weight_decay != 0;
  for_each_batch<T>(count, [&](auto place) {
    const Batch<T> x = place.read(from);
    Batch<T> g = place.read(gradient);
    if (decays) g = mul_add(weight_decay, x, g);
    place.write(to, mul_add(descent, Rule::direction(memory, place, g), x * shrink));
  });
}

template <class Rule>
constexpr UpdateKernelPair pair_for = {update<float, Rule>, update<double, Rule>};

}  // namespace

const UpdateKernels& update_kernels() {
  static constexpr UpdateKernels table = {pair_for<Sgd>, pair_for<Adam>, pair_for<RmsProp>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
