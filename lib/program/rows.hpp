// Running a function on many rows at once.
//
// The function runs on the first row, exactly as a loop would begin, while the ops that depend on
// that row are recorded. Those are then run on all the rows, each by its batching rule. If that
// would be wrong, as where the function branches on the row, the loop simply goes on.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "program/program.hpp"

namespace xtape::detail {

using RowFunction = FunctionRef<Tensors(const Tensors&)>;

class RowProgram {
 public:
  /// Calls `f` on the first row, whose tensors have identities of their own or are undefined. If
  /// the row is made up, the function's effects are dropped. `function` is for errors.
  RowProgram(const char* function, RowFunction f, const Tensors& row, bool is_made_up = false);

  /// What `f` gave. Some may be undefined.
  const Tensors& first_results() const { return first_results_; }

  /// Why `f` must be called for each row, or nothing if it need not.
  const std::string& obstacle() const { return obstacle_; }

  /// The most memory that one row's values take at a time.
  std::int64_t bytes_a_row() const;

  /// The results for these rows of the inputs, of which the first is row `first` of the loop. It
  /// throws `Diverged` where an op's shape depends on the row.
  Tensors run(const Tensors& rows, std::int64_t first, bool strict) const;

  /// Moves the generator on as the rows after the first would have.
  void finish(std::int64_t count) const;

 private:
  const char* function_;
  std::shared_ptr<const Program> program_;
  Tensors first_results_, keys_;
  std::uint64_t blocks_ = 0;  // that one row draws
  std::string obstacle_;
};

/// What `f` gives for each row of the inputs, stacked. Inputs and results may be undefined. With
/// `strict`, a loop is a ValueError.
Tensors map_rows(const char* function, RowFunction f, const Tensors& inputs, bool strict = false);

}  // namespace xtape::detail
