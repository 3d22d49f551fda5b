// What the spectral functions share.
#pragma once

#include <cstdint>

#include "core/check.hpp"
#include "core/span.hpp"
#include "xtape/spectral.hpp"

namespace xtape::detail {

class OpList;

inline constexpr DTypeSet transformable = wide_floats | complexes;

/// Checks that `x` is defined and has one of the dtypes.
void check_signal(const char* function, const Tensor& x, DTypeSet dtypes);

/// `value`, or a ValueError that names `argument` if it is below `least`.
std::int64_t at_least(const char* function, const char* argument, std::int64_t value,
                      std::int64_t least = 1);

/// The axis counted from the back, which holds whatever batch axes are put in front.
int axis_from_back(const char* function, const Tensor& x, std::int64_t axis);

/// `x` cropped, or padded with zeros, at the end of `axis`.
Tensor resized(const Tensor& x, int axis, std::int64_t length);

/// A vector of `values` that broadcasts along the negative `axis`.
Tensor along(int axis, const Tensor& values);

/// The factor of a transform whose inverse would have to divide by `length`, or of that inverse.
double scale_of(spectral::Norm norm, bool inverse, std::int64_t length);

/// A vector of one of the float dtypes, with `element(i)` at each i.
Tensor tabulate(const char* function, std::int64_t length, DType dtype,
                FunctionRef<double(std::int64_t)> element);

void list_fourier_ops(OpList& ops);
void list_framing_ops(OpList& ops);

}  // namespace xtape::detail
