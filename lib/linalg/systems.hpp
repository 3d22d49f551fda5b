// What the solvers of A X = B share: their checks, vectors as right-hand sides, and their batching.
#pragma once

#include "dispatch/op.hpp"
#include "linalg/batches.hpp"
#include "ops/side_by_side.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {

inline void check_system(const char* function, const Tensor& a, const Tensor& b) {
  check_same_dtype(function, a, b, "a and b");
  check_matrices(function, a);
  if (b.rank() < 2 || b.dim(-2) != a.dim(-2)) {
    fail<ShapeError>(function, "expected b of shape [..., ", a.dim(-2), ", k] or [", a.dim(-2),
                     "] for a of shape ", a.shape(), ", got ", b.shape());
  }
}

/// Runs an op that solves for matrices, on a vector too. A vector of the wrong length goes in as it
/// is, so that the error shows the caller's shape.
template <class Solver>
Tensor run_solver(const Solver& op, const Tensor& a, const Tensor& b) {
  const bool is_vector =
      a.defined() && b.defined() && b.rank() == 1 && a.rank() >= 2 && a.dim(-2) == b.size();
  return is_vector ? squeeze(run(op, a, expand_dims(b, -1)), -1) : run(op, a, b);
}

/// The batching rule of a solver whose input 1 is B. With one matrix for all the rows, their
/// right-hand sides are more columns of one system.
template <class Solver>
Tensor solve_rows(const Solver& op, Batch& rows) {
  Tensors inputs;
  bool shares_matrix = true;
  for (std::size_t i = 0; i < rows.input_count(); ++i) {
    inputs.push_back(rows.aligned(i, rows.result_shape().size()));
    if (i != 1 && rows.is_mapped(i)) shares_matrix = false;
  }
  const auto solve_for = [&](Tensor b) {
    inputs[1] = std::move(b);
    return run(op, inputs);
  };
  return shares_matrix ? side_by_side(rows, 1, solve_for) : solve_for(inputs[1]);
}

}  // namespace xtape::detail
