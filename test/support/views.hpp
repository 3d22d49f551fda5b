// The same values in other layouts.
#pragma once

#include <array>

#include "xtape/tensor.hpp"

namespace xtape::testing {

enum class Layout { transposed, reversed, strided, cropped };

inline constexpr std::array<Layout, 4> layouts = {Layout::transposed, Layout::reversed,
                                                  Layout::strided, Layout::cropped};

const char* name_of(Layout layout);

/// A view that equals `x`, over storage in that layout.
Tensor in_layout(const Tensor& x, Layout layout);

}  // namespace xtape::testing
