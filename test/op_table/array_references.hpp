// References for ops that move elements.
#pragma once

#include "op_table/op_case.hpp"

namespace xtape::testing {

/// One output of `shape`, with `element(inputs, position)` at each position.
inline Reference computed(const Position& shape,
                          const std::function<Number(const Arrays&, const Position&)>& element) {
  return [=](const Arrays& in, DType /*unused*/) {
    return Arrays{Array(shape, [&](const Position& p) { return element(in, p); })};
  };
}

/// One output of `shape`, each element of which is input 0 at `source(position)`.
inline Reference moved(const Position& shape,
                       const std::function<Position(const Position&)>& source) {
  return computed(shape, [=](const Arrays& in, const Position& p) { return in[0].at(source(p)); });
}

/// One output with these elements.
inline Reference listed(const Position& shape, const std::vector<double>& values) {
  return [=](const Arrays& /*unused*/, DType /*unused*/) {
    Array out(shape);
    out.values.assign(values.begin(), values.end());
    return Arrays{out};
  };
}

inline std::int64_t index_at(const Array& indices, const Position& position) {
  return static_cast<std::int64_t>(indices.at(position).real());
}

}  // namespace xtape::testing
