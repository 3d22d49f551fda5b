// The functions whose accuracy is measured, each beside a long double reference.
#pragma once

#include <vector>

#include "xtape/tensor.hpp"

namespace accuracy {

struct Function {
  const char* name;
  int arity;
  /// A unary function ignores its second argument.
  xtape::Tensor (*measured)(const xtape::Tensor&, const xtape::Tensor&);
  long double (*exact)(long double, long double);
  /// A smaller result counts in ulps of this, which makes its error an absolute one.
  double least_magnitude = 0;
};

const std::vector<Function>& functions();

}  // namespace accuracy
