// An einsum equation, read against its operands' shapes.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// A label is a number: the 52 letters in ASCII order, then the axes that an ellipsis stands for.
inline constexpr std::size_t letter_count = 52;
inline constexpr std::size_t label_count = letter_count + Shape::max_rank;

/// A label for each axis of a tensor.
using Labels = Shape;

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
  std::array<std::int64_t, label_count> lengths;  // where operands differ, one of them has 1
};

/// A malformed equation is a ValueError, and one that does not fit the operands a ShapeError.
Equation parse_equation(std::string_view equation, const Tensors& operands);

}  // namespace xtape::detail
