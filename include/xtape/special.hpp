/// \file
/// The elementwise functions that probabilities are made of. They broadcast, take floats, and are
/// differentiable to any order in every argument. An argument outside the domain gives NaN.
#pragma once

#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape {

/// The standard normal distribution function.
XTAPE_API Tensor ndtr(const Tensor& x);
/// log(ndtr(x)), accurate in both tails.
XTAPE_API Tensor log_ndtr(const Tensor& x);
/// exp(x^2) erfc(x), which does not underflow.
XTAPE_API Tensor erfcx(const Tensor& x);

/// log(exp(x) + exp(y)), which does not overflow.
XTAPE_API Tensor logaddexp(const Operand& x, const Operand& y);
/// log(1 - exp(-|x|)), accurate for small and large x.
XTAPE_API Tensor log1mexp(const Tensor& x);
/// log(sigmoid(x)), accurate in both tails.
XTAPE_API Tensor log_sigmoid(const Tensor& x);
/// log(p / (1 - p)), the inverse of `sigmoid`.
XTAPE_API Tensor logit(const Tensor& p);

/// lgamma(a) + lgamma(b) - lgamma(a + b) for a, b >= 0, accurate where those cancel.
XTAPE_API Tensor lbeta(const Operand& a, const Operand& b);
/// The regularized lower incomplete gamma function P(a, x), for a finite a > 0 and x >= 0.
XTAPE_API Tensor igamma(const Operand& a, const Operand& x);
/// 1 - igamma(a, x), accurate where it is small.
XTAPE_API Tensor igammac(const Operand& a, const Operand& x);
/// The regularized incomplete beta function, for finite a, b > 0 and x in [0, 1].
XTAPE_API Tensor betainc(const Operand& a, const Operand& b, const Operand& x);

/// exp(-|x|) times the modified Bessel function of the first kind and order 0.
XTAPE_API Tensor bessel_i0e(const Tensor& x);
/// The same, of order 1.
XTAPE_API Tensor bessel_i1e(const Tensor& x);

}  // namespace xtape
