// All that the engine knows of ops. The folder ops/ defines these, and each is recorded.
#pragma once

#include <vector>

#include "dispatch/op_def.hpp"

namespace xtape::detail::algebra {

Tensor plus(const Tensor& x, const Tensor& y);
Tensor minus(const Tensor& x, const Tensor& y);
Tensor conjugate(const Tensor& x);
Tensor convert(const Tensor& x, DType dtype);
Tensor broadcast(const Tensor& x, const Shape& shape);
Tensor rearrange(const Tensor& x, const Shape& shape);

/// The adjoint of broadcasting `shape` to that of `x`.
Tensor unbroadcast(const Tensor& x, const Shape& shape);

/// The same value under a new identity.
Tensor same(const Tensor& x);

/// The same value under a new identity, contiguous.
Tensor fresh(const Tensor& x);

/// Adds `x` to `total`, in the elements of either if nothing else can see them.
void add_to(Tensor& total, Tensor&& x);

/// The same for a part of `total`, counted in its row-major order.
void add_to_part(Tensor& total, Region part, const Tensor& x);

/// Every op that has a name. It is defined in lib/builtin_ops.cpp.
std::vector<const OpDef*> builtin_ops();

}  // namespace xtape::detail::algebra
