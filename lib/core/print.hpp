// Elements as text, for whatever shows a tensor. No locale affects it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// "FLOAT32[2, 3]".
std::string heading(const Tensor& x);

/// The element `offset` places after the first. `precision` is that of SummarizeOptions.
std::string element_text(const Tensor& x, std::int64_t offset, int precision);

/// In a list of positions, stands for those that are left out.
inline constexpr std::int64_t elided = -1;

/// The positions to show of a dimension: all, or `edge_items` at each end of an `elided`.
std::vector<std::int64_t> shown_positions(std::int64_t length, int edge_items);

/// A ValueError from `function` unless the options make sense.
void check_options(const char* function, const SummarizeOptions& options);

}  // namespace xtape::detail
