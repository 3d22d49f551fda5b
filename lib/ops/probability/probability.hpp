// The ops that distributions are written in, beyond the public ones. They take float32 and float64.
#pragma once

#include "kernels/tails/tails.hpp"
#include "xtape/tensor.hpp"

namespace xtape::detail {

class OpList;
using kernels::Law;
using kernels::Tail;

/// log(1 + x^2), even where the square overflows.
Tensor log1p_square(const Tensor& x);

// Log-densities inside the support. They hold for any shapes, as no large terms cancel in them.
Tensor gamma_log_density(const Tensor& shape, const Tensor& rate, const Tensor& x);
Tensor beta_log_density(const Tensor& a, const Tensor& b, const Tensor& x);

/// A tail of `law`, whose parameters and point are `arguments`.
Tensor tail_of(Law law, Tail tail, const Tensors& arguments);
/// Its partial derivative by argument number `by`.
Tensor tail_slope(Law law, Tail tail, const Tensors& arguments, int by);

// Variates in float64, one for each of the int64 `seeds`. The first is differentiable.
Tensor log_gamma_variates(const Tensor& seeds, const Tensor& shape);
Tensor poisson_variates(const Tensor& seeds, const Tensor& rate);
Tensor binomial_variates(const Tensor& seeds, const Tensor& trials, const Tensor& chance);

void list_normal_ops(OpList& ops);
void list_logarithm_ops(OpList& ops);
void list_beta_ops(OpList& ops);
void list_tail_ops(OpList& ops);
void list_bessel_ops(OpList& ops);

}  // namespace xtape::detail
