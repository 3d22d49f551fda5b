// How an elementwise op is defined: as a struct with a formula and a gradient.
//
//   struct Sin : UnaryOp<Sin> {
//     static constexpr auto name = "Sin", function = "sin";
//     template <class T>
//     static T formula(T x) { return std::sin(x); }
//     static Tensor gradient(const Point& at) { return at.chain(cos(at.x)); }
//   };
//
// Broadcasting, views, threads, halves, conjugation, forward mode, `vmap` and `compile` follow from
// that. An op may add `simd()`, which returns its FloatKernels or NumberKernels, and likewise
// `narrow_simd()` and `complex_simd()`; `formula` then serves the other dtypes. A unary op that
// saves one tensor may add `simd_gradient()`, kernels that do the work of `gradient` in one pass,
// with `curvature`: see Slope.
#pragma once

#include <type_traits>
#include <utility>

#include "core/map.hpp"
#include "dispatch/op.hpp"
#include "dispatch/operands.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/long_tail.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {

using kernels::complex_arithmetic;
using kernels::FloatKernels;
using kernels::long_tail_kernels;
using kernels::MapKernel;
using kernels::NumberKernels;

/// Where a gradient is wanted. The tensors that the op does not save are undefined. Complex ones
/// are conjugated already, and halves are float32.
struct Point {
  Tensor& grad;     // of the output
  const Tensor& x;  // input 0
  const Tensor& y;  // input 1
  const Tensor& out;
  int input;         // whose gradient this is
  bool is_last_use;  // of `grad`, which `chain` may therefore use up

  /// slope * grad, but 0 where grad is 0.
  Tensor chain(const Tensor& slope) const;
  /// grad / divisor, but 0 where grad is 0.
  Tensor over(const Tensor& divisor) const;
};

using Rule = Tensor(const Point&);

/// What makes a unary op's gradient one op on real numbers, a FusedGradient.
struct Slope {
  /// They map what the op saved and the incoming gradient, as `formula` does.
  const FloatKernels& (*kernels)();
  Rule* formula;
  /// The derivative of the slope in what the op saved; undefined where it has steps but no bends.
  Tensor (*curvature)(const Tensor& saved);
  float nanoseconds_each;
};

/// Gives each needed input of a unary or binary op what `rule` returns for it, or what `slope` does
/// if there is one for the dtype.
void differentiate(Backward& step, Rule* rule, const Slope* slope = nullptr);

/// Runs an elementwise op whose last input is a gradient, in its elements if it is not used again.
template <class D>
Tensor run_on_gradient(const D& op, const Tensor& other, Tensor& grad, bool is_last_use) {
  if (!is_last_use || node(grad).size <= most_small_size) return run(op, other, grad);
  run_over(grad, op, other, grad);
  return std::move(grad);
}

/// x / y, but 0 where x is 0.
Tensor xdivy(const Tensor& x, const Tensor& y);

/// x * y, but 0 where either is 0.
Tensor absorbing_multiply(const Tensor& x, const Tensor& y);

/// Zeros of the dtype and shape of `x`.
Tensor zeros_as(const Tensor& x);

/// The dtype of an op's result.
enum class Yields : std::uint8_t { same, truth, real_part };

constexpr DType result_dtype(Yields yields, DType dtype) {
  return yields == Yields::same ? dtype : yields == Yields::truth ? boolean : real_dtype(dtype);
}

/// What evaluating an op takes, so that one copy of the code serves them all.
struct Evaluator {
  const char* function;
  MapKernel (*kernel)(DType);
  Yields yields;
  float nanoseconds_each;
  DTypeSet vectorised;

  Mapping mapping(DType dtype) const;
  Tensor operator()(const Tensor& x) const;
  Tensor operator()(const Tensor& x, const Tensor& y) const;
  Tensor operator()(const Tensor& x, const Tensor& y, const Tensor& z) const;
};

inline MapKernel kernel_for(const NumberKernels& kernels, DType dtype) {
  if (XTAPE_UNLIKELY(dtype < float32)) return dtype == int32 ? kernels.int32 : kernels.int64;
  return kernel_for(kernels.floats, dtype);
}

inline MapKernel kernel_for(const kernels::NarrowKernels& kernels, DType dtype) {
  return dtype == int8 ? kernels.int8 : dtype == uint8 ? kernels.uint8 : kernels.int16;
}

inline MapKernel kernel_for(const kernels::ComplexKernels& kernels, DType dtype) {
  return dtype == complex64 ? kernels.complex64 : kernels.complex128;
}

template <class D, class = void>
inline constexpr DTypeSet simd_dtypes = 0;
template <class D>
inline constexpr DTypeSet simd_dtypes<D, std::void_t<decltype(D::simd())>> =
    std::is_same_v<decltype(D::simd()), const NumberKernels&> ? wide_floats | set_of({int32, int64})
                                                              : wide_floats;

template <class D, class = void>
inline constexpr DTypeSet narrow_simd_dtypes = 0;
template <class D>
inline constexpr DTypeSet narrow_simd_dtypes<D, std::void_t<decltype(D::narrow_simd())>> =
    set_of({int8, uint8, int16});

template <class D, class = void>
inline constexpr DTypeSet complex_simd_dtypes = 0;
template <class D>
inline constexpr DTypeSet complex_simd_dtypes<D, std::void_t<decltype(D::complex_simd())>> =
    complexes;

template <class D>
inline constexpr DTypeSet vectorised_dtypes =
    simd_dtypes<D> | narrow_simd_dtypes<D> | complex_simd_dtypes<D>;

template <class D, class = void>
inline constexpr bool has_simd_gradient = false;
template <class D>
inline constexpr bool has_simd_gradient<D, std::void_t<decltype(D::simd_gradient())>> = true;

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
  static constexpr auto batching = Batching::elementwise;
  static constexpr DTypeSet dtypes = inexact;
  static constexpr std::uint32_t saved = saves::inputs;
  static constexpr Yields yields = Yields::same;
  /// Roughly, in float32. It decides when threads pay.
  static constexpr float nanoseconds_each = 0.1F;

  /// The kernel of a dtype that has no SIMD one.
  static MapKernel plain_kernel(DType dtype) {
    constexpr DTypeSet rest = D::dtypes & ~halves & ~vectorised_dtypes<D>;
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
    if constexpr (narrow_simd_dtypes<D> != 0) {
      if (contains(narrow_simd_dtypes<D>, dtype)) return kernel_for(D::narrow_simd(), dtype);
    }
    if constexpr (complex_simd_dtypes<D> != 0) {
      if (is_complex(dtype)) return kernel_for(D::complex_simd(), dtype);
    }
    return D::plain_kernel(dtype);
  }

  static const Evaluator& evaluator() {
    static constexpr Evaluator made = {D::function, &D::kernel, D::yields, D::nanoseconds_each,
                                       vectorised_dtypes<D>};
    return made;
  }

  static Tensor forward(Input<i>... inputs) { return evaluator()(inputs...); }

  /// On a few numbers the checks of the general path would take a third of the time.
  __attribute__((always_inline)) static Tensor shortcut([[maybe_unused]] Input<i>... inputs) {
    if constexpr (simd_dtypes<D> != 0) {
      if (XTAPE_UNLIKELY(!(inputs.defined() && ...))) return {};
      const DType dtypes[] = {node(inputs).dtype...};
      const DType dtype = dtypes[0];
      if (XTAPE_LIKELY(contains(simd_dtypes<D>, dtype) && ((dtypes[i] == dtype) && ...))) {
        return map_if_small(kernel_for(D::simd(), dtype), result_dtype(D::yields, dtype),
                            inputs...);
      }
    }
    return {};
  }

  static const Slope* slope() {
    if constexpr (has_simd_gradient<D>) {
      static constexpr Slope made = {&D::simd_gradient, &D::gradient, &D::curvature,
                                     D::nanoseconds_each};
      return &made;
    }
    return nullptr;
  }
  static void backward(Backward& step) { differentiate(step, &D::gradient, slope()); }
};

template <class D>
using UnaryOp = ElementwiseOp<D, 0>;
template <class D>
using BinaryOp = ElementwiseOp<D, 0, 1>;

/// A binary op that may write its result over an input.
template <class D>
struct InPlaceOp : BinaryOp<D> {
  static bool overwrite(const Tensor& target, const Tensor& x, const Tensor& y) {
    const DType dtype = node(target).dtype;
    const Tensor* const inputs[] = {&x, &y};
    return contains(vectorised_dtypes<D>, dtype) &&
           map_over(target, D::evaluator().mapping(dtype), inputs);
  }
};

/// `resolve_operands`, after which a real operand beside a complex one of its precision is cast. A
/// number that has an imaginary part takes the precision of a real tensor.
void resolve_pair(const char* function, const Operand& x, const Operand& y, Tensor (&pair)[2]);

/// Whether both are Tensors of one dtype already, so that there is nothing to resolve.
inline bool are_resolved(const Operand& x, const Operand& y) {
  const Tensor *first = x.tensor(), *second = y.tensor();
  return XTAPE_LIKELY(first != nullptr && second != nullptr && first->defined() &&
                      second->defined() && node(*first).dtype == node(*second).dtype);
}

/// Calls `f` on what `resolve_pair` gives.
Tensor run_resolved(const char* function, const Operand& x, const Operand& y,
                    Tensor (*f)(const Tensor&, const Tensor&));

/// Runs a binary op on what the user passed. On a few numbers, each further call would add a tenth.
template <class D>
__attribute__((always_inline)) inline Tensor run_binary(const Operand& x, const Operand& y) {
  if (are_resolved(x, y)) {
    const Tensor* const inputs[] = {x.tensor(), y.tensor()};
    return run(D{}, Inputs(inputs));
  }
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
