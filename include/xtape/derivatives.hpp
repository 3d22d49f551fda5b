/// \file
/// Derivatives of functions. They nest to any order, and an unconnected input gets zeros.
#pragma once

#include <functional>
#include <type_traits>

#include "xtape/registry.hpp"
#include "xtape/tensor.hpp"

namespace xtape {

/// A function from one tensor to one tensor.
using Function = std::function<Tensor(const Tensor&)>;
/// A function from several tensors to one.
using ManyToOneFunction = std::function<Tensor(const Tensors&)>;

/// A function's value, and a gradient for its input.
struct ValueAndGrad {
  Tensor value;  ///< What the function returned.
  Tensor grad;   ///< In the input's shape.
};

/// A function's value, and a gradient for each input.
struct ValueAndGrads {
  Tensor value;   ///< What the function returned.
  Tensors grads;  ///< In the inputs' order and shapes.
};

/// A function's value, and its derivative along a direction.
struct ValueAndTangent {
  Tensor value;    ///< What the function returned.
  Tensor tangent;  ///< In the value's shape.
};

namespace detail {

/// Admits a list of tensors. The overloads for several inputs are templates so that a generic
/// lambda of one tensor is never compiled for a list.
template <class List>
using IfTensors = std::enable_if_t<std::is_same_v<List, Tensors>, int>;

XTAPE_API ValueAndGrads vjp_of_many(const ManyToOneFunction& f, const Tensors& inputs,
                                    const Tensor& cotangent);
XTAPE_API ValueAndTangent jvp_of_many(const ManyToOneFunction& f, const Tensors& inputs,
                                      const Tensors& tangents);
XTAPE_API Tensors jacobian_of_many(const ManyToOneFunction& f, const Tensors& inputs);
XTAPE_API std::vector<Tensors> hessian_of_many(const ManyToOneFunction& f, const Tensors& inputs);

}  // namespace detail

/// The function that gives the gradient of the sum of `f`.
XTAPE_API Function grad(Function f);

/// The function that gives `f`, and the gradient of its sum, from one evaluation.
XTAPE_API std::function<ValueAndGrad(const Tensor&)> value_and_grad(Function f);

/// `f(inputs)`, and the gradient of its sum for each input.
XTAPE_API ValueAndGrads value_and_grads(const ManyToOneFunction& f, const Tensors& inputs);

/// `f(x)`, and `cotangent` times its Jacobian, by reverse mode.
XTAPE_API ValueAndGrad vjp(const Function& f, const Tensor& x, const Tensor& cotangent);

/// `f(inputs)`, and `cotangent` times its Jacobian for each input.
template <class F, class List = Tensors, detail::IfTensors<List> = 0>
ValueAndGrads vjp(const F& f, const List& inputs, const Tensor& cotangent) {
  return detail::vjp_of_many(f, inputs, cotangent);
}

/// `f(x)`, and its Jacobian times `tangent`, by forward mode, which saves nothing.
XTAPE_API ValueAndTangent jvp(const Function& f, const Tensor& x, const Tensor& tangent);

/// `f(inputs)`, and its derivative along a tangent for each input. An undefined tangent is zero.
template <class F, class List = Tensors, detail::IfTensors<List> = 0>
ValueAndTangent jvp(const F& f, const List& inputs, const Tensors& tangents) {
  return detail::jvp_of_many(f, inputs, tangents);
}

/// Every partial derivative, in the shape `f(x).shape + x.shape`. It calls `f` once, and sweeps
/// all the rows or all the columns together, whichever are fewer.
XTAPE_API Tensor jacobian(const Function& f, const Tensor& x);

/// The Jacobian for each input, from one call of `f`.
template <class F, class List = Tensors, detail::IfTensors<List> = 0>
Tensors jacobian(const F& f, const List& inputs) {
  return detail::jacobian_of_many(f, inputs);
}

/// The Jacobian of row i of `f(x)` by row i of `x`, where rows do not affect each other. It costs
/// what one row's would, on the whole batch.
XTAPE_API Tensor batch_jacobian(const Function& f, const Tensor& x);

/// The second derivatives of the sum of `f`, in the shape `x.shape + x.shape`.
XTAPE_API Tensor hessian(const Function& f, const Tensor& x);

/// The second derivatives of the sum of `f`: `result[i][j]` is the block for inputs i and j.
template <class F, class List = Tensors, detail::IfTensors<List> = 0>
std::vector<Tensors> hessian(const F& f, const List& inputs) {
  return detail::hessian_of_many(f, inputs);
}

/// The Hessian of the sum of `f` times `v`, without forming the Hessian.
XTAPE_API Tensor hvp(const Function& f, const Tensor& x, const Tensor& v);

/// A function that computes `f` and saves only its inputs: the backward pass runs `f` again, on
/// the same Variables' values and random numbers. What `f` captures is differentiated too.
XTAPE_API MultiFunction recompute_grad(MultiFunction f);

/// Compares the derivatives of `f` in both modes, up to `order`, with finite differences, and
/// throws a GradientError that says where they differ. Float64 inputs give the sharpest check.
XTAPE_API void check_gradients(const MultiFunction& f, const Tensors& inputs, int order = 2);

}  // namespace xtape
