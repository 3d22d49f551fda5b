// Variables as one vector: their elements, end to end.
#pragma once

#include "core/span.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {

/// No tape that is open sees its reads and assignments.
class JoinedVariables {
 public:
  /// There must be some, all of one dtype.
  JoinedVariables(const char* function, Variables variables);

  Tensor values() const;
  void assign(const Tensor& x);

  /// The loss, and its gradient in the Variables.
  ValueAndGrad value_and_grad(FunctionRef<Tensor()> loss) const;

  /// That gradient as a function of the vector, by the ops that the loss runs at the Variables'
  /// present values. It refers to this object.
  Function gradient_function(FunctionRef<Tensor()> loss) const;

 private:
  Tensor part_of(const Tensor& x, std::size_t index) const;

  Variables variables_;
  std::vector<std::int64_t> offsets_;
};

}  // namespace xtape::detail
