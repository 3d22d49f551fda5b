// The derivatives of a solution, by the implicit function theorem: where `conditions(x) = 0`, a
// change `c` in the conditions moves `x` by `-A^-1 c`, and A is their Jacobian in `x`.
#pragma once

#include <memory>

#include "optim/bounds.hpp"
#include "transforms/pure_function.hpp"
#include "xtape/derivatives.hpp"

namespace xtape::detail {

/// How to solve with A. Only the rows and columns that are `free` count, and the other elements of
/// a solution are 0. It never changes, since programs share it.
class Division {
 public:
  Division() = default;
  Division(const Division&) = delete;
  Division& operator=(const Division&) = delete;
  virtual ~Division() = default;

  /// `A^-1 b` or `A'^-1 b`, in ops that are differentiable in `b` and in the conditions' `inputs`,
  /// of which `x` is the first.
  virtual Tensor divide(const SharedFunction& conditions, const Tensors& inputs, const Tensor& free,
                        const Tensor& b, bool adjoint) const = 0;

  /// `b -> A^-1 b` with A as a constant, which can be differentiated when the closure is gone.
  /// Nothing records while it is made.
  virtual Function frozen(const Function& conditions, const Tensor& x,
                          const Tensor& free) const = 0;
};

/// The gradients of the inputs that are `needed`, from that of `f`'s one result. The others are
/// undefined.
Tensors pull_back_in(ListFunction f, const Tensors& inputs, const std::vector<bool>& needed,
                     const Tensor& cotangent);

/// The vector `x`, with derivatives in what `conditions` captures. Its elements that are not `free`
/// need meet no condition, and keep the derivatives that they have. The others must have none.
Tensor with_implicit_derivatives(const Function& conditions, const Tensor& x, const Tensor& free,
                                 const std::shared_ptr<const Division>& division);

/// The same for a minimum, where a loss has this `gradient`. Elements on a bound follow it.
Tensor with_derivatives_of_minimum(const Function& gradient, const Tensor& x, const Start& bounds,
                                   const std::shared_ptr<const Division>& division);

}  // namespace xtape::detail
