// One row of the table in one dtype. XTAPE_OPS=Exp,Log keeps every check to the rows of those ops.
#pragma once

#include "op_table/op_case.hpp"

namespace xtape::testing {

bool is_inexact(DType dtype);
bool is_complex(DType dtype);
bool holds(const std::vector<DType>& dtypes, DType dtype);
double tolerance_of(DType dtype);

class Trial {
 public:
  Trial(const OpCase& row, DType dtype) : row_(row), dtype_(dtype), inputs_(inputs_from(7)) {}

  const OpCase& row() const { return row_; }
  DType dtype() const { return dtype_; }
  const Tensors& inputs() const { return inputs_; }
  /// Other inputs of the same kind.
  Tensors inputs_from(unsigned seed) const;

  Tensors run(const Tensors& inputs) const {
    return row_.run ? row_.run(inputs) : call(row_.op, inputs, row_.attrs);
  }
  double tolerance(const Tensor& result) const;

 protected:
  const OpCase& row_;
  DType dtype_;
  Tensors inputs_;
};

/// Calls `check` on each row in each dtype that its op takes or, if `taken` is false, refuses.
void for_each_trial(bool taken, const std::function<void(const Trial&)>& check);

}  // namespace xtape::testing
