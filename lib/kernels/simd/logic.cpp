#include "kernels/simd/map_loops.hpp"
#include "kernels/simd/swapped.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

// The compiler vectorises loops over bytes, but not over bools.
using Truth = std::uint8_t;

template <class T>
Truth equal(T x, T y) {
  return x == y;
}

template <class T>
Truth not_equal(T x, T y) {
  return x != y;
}

template <class T>
Truth less(T x, T y) {
  return x < y;
}

template <class T>
Truth less_equal(T x, T y) {
  return x <= y;
}

template <class T>
T magnitude(T x) {
  if constexpr (sizeof(T) == 4) return __builtin_fabsf(x);
  if constexpr (sizeof(T) == 8) return __builtin_fabs(x);
}

template <class T>
Truth is_nan(T x) {
  return not_equal(x, x);
}

template <class T>
Truth is_inf(T x) {
  return magnitude(x) == static_cast<T>(__builtin_inf());
}

template <class T>
Truth is_finite(T x) {
  return magnitude(x) < static_cast<T>(__builtin_inf());
}

Truth logical_and(Truth x, Truth y) { return x & y; }
Truth logical_or(Truth x, Truth y) { return x | y; }
Truth logical_xor(Truth x, Truth y) { return x ^ y; }
Truth logical_not(Truth x) { return x ^ 1; }

template <class Bits>
Bits choose(Truth condition, Bits x, Bits y) {
  return condition != 0 ? x : y;
}

struct SixteenBytes {
  std::uint64_t first, second;
};

#define XTAPE_PREDICATE(f) \
  FloatKernels { ElementLoop<&f<float>>::kernel, ElementLoop<&f<double>>::kernel }
#define XTAPE_COMPARISON(f)                                    \
  NumberKernels {                                              \
    XTAPE_PREDICATE(f), ElementLoop<&f<std::int32_t>>::kernel, \
        ElementLoop<&f<std::int64_t>>::kernel                  \
  }

constexpr NumberKernels less_kernels = XTAPE_COMPARISON(less);
constexpr NumberKernels less_equal_kernels = XTAPE_COMPARISON(less_equal);

template <const NumberKernels& kernels>
constexpr NumberKernels mirrored = {
    {swapped<kernels.floats.float32>, swapped<kernels.floats.float64>},
    swapped<kernels.int32>,
    swapped<kernels.int64>};

constexpr LogicKernels make_table() {
  LogicKernels table{};
  table.equal = XTAPE_COMPARISON(equal);
  table.not_equal = XTAPE_COMPARISON(not_equal);
  table.less = less_kernels;
  table.less_equal = less_equal_kernels;
  table.greater = mirrored<less_kernels>;
  table.greater_equal = mirrored<less_equal_kernels>;
  table.is_nan = XTAPE_PREDICATE(is_nan);
  table.is_inf = XTAPE_PREDICATE(is_inf);
  table.is_finite = XTAPE_PREDICATE(is_finite);
  table.logical_and = ElementLoop<&logical_and>::kernel;
  table.logical_or = ElementLoop<&logical_or>::kernel;
  table.logical_xor = ElementLoop<&logical_xor>::kernel;
  table.logical_not = ElementLoop<&logical_not>::kernel;
  table.select[0] = ElementLoop<&choose<std::uint8_t>>::kernel;
  table.select[1] = ElementLoop<&choose<std::uint16_t>>::kernel;
  table.select[2] = ElementLoop<&choose<std::uint32_t>>::kernel;
  table.select[3] = ElementLoop<&choose<std::uint64_t>>::kernel;
  table.select[4] = ElementLoop<&choose<SixteenBytes>>::kernel;
  return table;
}

}  // namespace

const LogicKernels& logic_kernels() {
  static constexpr LogicKernels table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
