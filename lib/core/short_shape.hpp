// A Shape of few dimensions owns no memory, so the paths of small ops treat it as plain bytes.
#pragma once

#include <cstdint>
#include <cstring>

#include "xtape/shape.hpp"

namespace xtape::detail {

inline bool is_short(const Shape& shape) {
  constexpr std::size_t dimensions_within = sizeof(Shape) / sizeof(std::int64_t) - 1;
  return shape.size() <= dimensions_within;
}

/// Both are short.
inline void copy_short(Shape& to, const Shape& from) {
  std::memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(Shape));
}

}  // namespace xtape::detail
