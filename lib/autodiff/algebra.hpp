// All that the engine knows of ops. The folder ops/ defines these; each is recordable.
#pragma once

#include <vector>

#include "autodiff/recorded.hpp"

namespace xtape::detail::algebra {

Tensor plus(const Tensor& x, const Tensor& y);
Tensor minus(const Tensor& x, const Tensor& y);
Tensor conjugate(const Tensor& x);
Tensor convert(const Tensor& x, DType dtype);
Tensor broadcast(const Tensor& x, const Shape& shape);

/// The adjoint of broadcasting `shape` to that of `x`.
Tensor unbroadcast(const Tensor& x, const Shape& shape);

/// The same value under a new identity.
Tensor same(const Tensor& x);

/// The same value under a new identity, contiguous.
Tensor fresh(const Tensor& x);

/// `total += x` in place, unrecorded.
void accumulate(const Tensor& total, const Tensor& x);

std::vector<const OpDef*> builtin_ops();

}  // namespace xtape::detail::algebra
