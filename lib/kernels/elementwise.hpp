// The kernels of the elementwise ops. One named `..._gradient` takes what its op saved, then the
// incoming gradient, and gives 0 where that is 0.
#pragma once

#include "kernels/by_length.hpp"
#include "kernels/dispatch.hpp"

namespace xtape::kernels {

using FloatKernels = ByDType<MapKernel>;

struct NumberKernels {
  FloatKernels floats;
  MapKernel int32, int64;
};

struct ArithmeticKernels {
  NumberKernels add, subtract, multiply, negative, square, abs, maximum, minimum, clip;
  FloatKernels mul_no_nan, absorbing_multiply, squared_difference, sign, floor, ceil, round;
  FloatKernels square_gradient, abs_gradient, reciprocal_gradient;
};

struct DivisionKernels {
  FloatKernels divide, div_no_nan, xdivy, floordiv, floormod, reciprocal, sqrt, rsqrt;
  FloatKernels sqrt_gradient;
};

struct LogicKernels {
  NumberKernels equal, not_equal, less, less_equal, greater, greater_equal;
  FloatKernels is_nan, is_inf, is_finite;
  MapKernel logical_and, logical_or, logical_xor, logical_not;
  MapKernel select[5];  // by the log2 of the element's size
};

struct ExponentialKernels {
  FloatKernels exp, expm1, log, log1p, xlogy, pow, sigmoid;
  FloatKernels sinh, cosh, tanh, asinh, acosh, atanh;
  FloatKernels sigmoid_slope, sigmoid_gradient, tanh_gradient;
};

struct TrigonometricKernels {
  FloatKernels sin, cos, tan, asin, acos, atan, atan2;
};

struct SpecialKernels {
  FloatKernels erf, erfc, erfinv, ndtri, lgamma, polygamma;
};

/// The standard normal density at 0.
inline constexpr double normal_peak = 0.3989422804014327;
/// gelu's tanh form is x sigmoid(linear x + cubic x^3).
inline constexpr double tanh_gelu_linear = 4 * normal_peak,
                        tanh_gelu_cubic = 0.044715 * tanh_gelu_linear;

struct ActivationKernels {
  FloatKernels relu, relu6, elu, silu, softplus, gelu, tanh_gelu;
  FloatKernels relu_gradient, relu6_gradient, elu_gradient, silu_gradient, softplus_gradient;
  FloatKernels gelu_gradient, tanh_gelu_gradient;
  FloatKernels leaky_relu, leaky_relu_gradient;      // alpha is their last input
  FloatKernels sigmoid_loss, sigmoid_loss_gradient;  // of labels and logits
};

XTAPE_KERNEL_TABLE(ArithmeticKernels, arithmetic_kernels)
XTAPE_KERNEL_TABLE(LogicKernels, logic_kernels)
XTAPE_WIDE_MAP_TABLE(DivisionKernels, division_kernels)
XTAPE_WIDE_MAP_TABLE(ExponentialKernels, exponential_kernels)
XTAPE_WIDE_MAP_TABLE(TrigonometricKernels, trigonometric_kernels)
XTAPE_WIDE_MAP_TABLE(SpecialKernels, special_kernels)
XTAPE_WIDE_MAP_TABLE(ActivationKernels, activation_kernels)

}  // namespace xtape::kernels
