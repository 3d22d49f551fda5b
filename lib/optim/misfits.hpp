// Whether saved tensors fit the model or optimizer that is to take them.
#pragma once

#include <string>

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// A line, after a line break, for each name that `given` lacks, has in excess, or has with another
/// dtype or shape than `expected`. It is empty if all fit.
std::string misfits(const TensorMap& expected, const TensorMap& given);

/// A ValueError from `load_state` that lists the misfits, if there are any.
void check_state_fits(const std::string& owner, const TensorMap& expected, const TensorMap& given);

}  // namespace xtape::detail
