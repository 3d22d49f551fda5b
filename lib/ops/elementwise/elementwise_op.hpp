// How an elementwise op is defined: as a struct with a formula and a gradient.
//
//   struct Sin : UnaryOp<Sin> {
//     static constexpr auto name = "Sin", function = "sin";
//     template <class T>
//     static T formula(T x) { return std::sin(x); }
//     static Tensor gradient(const Point& at) { return at.chain(cos(at.x)); }
//   };
//
// Broadcasting, views, threads, halves, conjugation and forward mode follow from that. An op may
// add `simd()`, which returns its FloatKernels or NumberKernels; `formula` then serves the other
// dtypes.
#pragma once

#include <type_traits>
#include <utility>

#include "autodiff/op.hpp"
#include "autodiff/operands.hpp"
#include "core/map.hpp"
#include "kernels/elementwise.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {

using kernels::FloatKernels;
using kernels::MapKernel;
using kernels::NumberKernels;

/// Where a gradient is wanted. The tensors that the op does not save are undefined. Complex ones
/// are conjugated already, and halves are float32.
struct Point {
  const Tensor& grad;  // of the output
  const Tensor& x;     // input 0
  const Tensor& y;     // input 1
  const Tensor& out;
  int input;         // whose gradient this is
  bool can_fuse;     // the dtype is real, and nothing differentiates this pass
  bool is_last_use;  // of `grad`, which `chain` or `fused` may therefore write over

  /// slope * grad, but 0 where grad is 0.
  Tensor chain(const Tensor& slope) const;
  /// grad / divisor, but 0 where grad is 0.
  Tensor over(const Tensor& divisor) const;
  /// Maps (saved, grad) in one pass that no tape sees. It needs `can_fuse`.
  Tensor fused(const FloatKernels& kernels, const Tensor& saved,
               float nanoseconds_each = 0.1F) const;
};

using Rule = Tensor(const Point&);

/// Gives each needed input of a unary or binary op what `rule` returns for it.
void differentiate(Backward& step, Rule* rule);

/// x / y, but 0 where x is 0.
Tensor xdivy(const Tensor& x, const Tensor& y);

/// x * y, but 0 where either is 0.
Tensor absorbing_multiply(const Tensor& x, const Tensor& y);

/// Zeros of the dtype and shape of `x`.
Tensor zeros_as(const Tensor& x);

/// The dtype of an op's result.
enum class Yields : std::uint8_t { same, truth, real_part };

/// What evaluating an op takes, so that one copy of the code serves them all.
struct Evaluator {
  const char* function;
  MapKernel (*kernel)(DType);
  Yields yields;
  float nanoseconds_each;

  Mapping mapping(DType dtype) const;
  Tensor operator()(const Tensor& x) const;
  Tensor operator()(const Tensor& x, const Tensor& y) const;
  Tensor operator()(const Tensor& x, const Tensor& y, const Tensor& z) const;
};

inline MapKernel kernel_for(const NumberKernels& kernels, DType dtype) {
  if (dtype == int32 || dtype == int64) return dtype == int32 ? kernels.int32 : kernels.int64;
  return kernel_for(kernels.floats, dtype);
}

template <class D, class = void>
inline constexpr DTypeSet simd_dtypes = 0;
template <class D>
inline constexpr DTypeSet simd_dtypes<D, std::void_t<decltype(D::simd())>> =
    std::is_same_v<decltype(D::simd()), const NumberKernels&> ? wide_floats | set_of({int32, int64})
                                                              : wide_floats;

/// The MapKernel of `D::formula` on elements of type T.
template <class D, class T, std::size_t... i>
void formula_kernel(void* out, std::int64_t count, const void* const* inputs, unsigned scalars) {
  const T* const from[] = {static_cast<const T*>(inputs[i])...};
  const std::int64_t step[] = {((scalars >> i) & 1) != 0 ? 0 : 1 ...};
  auto* to = static_cast<decltype(D::formula(*from[i]...))*>(out);
  for (std::int64_t at = 0; at < count; ++at) to[at] = D::formula(from[i][at * step[i]]...);
}

/// The defaults of an op whose inputs, numbered `i`, have one dtype.
template <class D, std::size_t... i>
struct ElementwiseOp : Op {
  template <std::size_t>
  using Input = const Tensor&;

  static constexpr auto calculus = Calculus::elementwise;
  static constexpr DTypeSet dtypes = inexact;
  static constexpr std::uint32_t saved = saves::inputs;
  static constexpr Yields yields = Yields::same;
  /// Roughly, in float32. It decides when threads pay.
  static constexpr float nanoseconds_each = 0.1F;

  /// The kernel of a dtype that `simd` does not cover.
  static MapKernel plain_kernel(DType dtype) {
    constexpr DTypeSet rest = D::dtypes & ~halves & ~simd_dtypes<D>;
    if constexpr (rest == 0) {
      return nullptr;
    } else {
      return visit<rest>(dtype, [](auto zero) { return &formula_kernel<D, decltype(zero), i...>; });
    }
  }

  static MapKernel kernel(DType dtype) {
    if constexpr (simd_dtypes<D> != 0) {
      if (XTAPE_LIKELY(contains(simd_dtypes<D>, dtype))) return kernel_for(D::simd(), dtype);
    }
    return D::plain_kernel(dtype);
  }

  static const Evaluator& evaluator() {
    static constexpr Evaluator made = {D::function, &D::kernel, D::yields, D::nanoseconds_each};
    return made;
  }

  static Tensor forward(Input<i>... inputs) { return evaluator()(inputs...); }
  static void backward(Backward& step) { differentiate(step, &D::gradient); }
};

template <class D>
using UnaryOp = ElementwiseOp<D, 0>;
template <class D>
using BinaryOp = ElementwiseOp<D, 0, 1>;

/// `with_tensors`, out of line.
Tensor run_resolved(const char* function, const Operand& x, const Operand& y,
                    Tensor (*f)(const Tensor&, const Tensor&));

/// Runs a binary op on what the user passed.
template <class D>
Tensor run_binary(const Operand& x, const Operand& y) {
  if (x.tensor() != nullptr && y.tensor() != nullptr) return run(D{}, *x.tensor(), *y.tensor());
  return run_resolved(D::function, x, y, [](const Tensor& first, const Tensor& second) {
    return run(D{}, first, second);
  });
}

void list_arithmetic_ops(OpList& ops);
void list_division_ops(OpList& ops);
void list_power_ops(OpList& ops);
void list_exponential_ops(OpList& ops);
void list_trigonometric_ops(OpList& ops);
void list_special_ops(OpList& ops);
void list_logic_ops(OpList& ops);
void list_selection_ops(OpList& ops);
void list_conversion_ops(OpList& ops);
void list_activation_ops(OpList& ops);

}  // namespace xtape::detail
