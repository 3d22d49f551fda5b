// Kernels as C99, which needs only <math.h>, and allocates nothing.
#pragma once

#include <string>

#include "compile/scalar/kernel.hpp"
#include "core/span.hpp"

namespace xtape::detail::scalar {

/// The C type of a supported type's elements: "double", "long long", "unsigned char", ...
const char* c_type(DType type);

/// The element at that address as an exact C expression, which may initialise a static array.
std::string c_literal(DType type, const void* element);

/// A block in braces that runs the kernel, indented for the body of a function that returns an
/// int. A check that fails returns its code.
///
/// `buffers[i]` is a C expression for a pointer to buffer i, which the block casts to the type that
/// it loads or stores. The names that the block declares are a letter, digits and an underscore,
/// such as `v12_`. A Function with no `c_formula` is a ValueError that names it.
std::string c_block(const Kernel& kernel, Span<const std::string> buffers);

}  // namespace xtape::detail::scalar
