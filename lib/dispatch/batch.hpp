// What an op's batching rule sees: the inputs of many calls of the op at once.
//
// A *mapped* input has one row for each call along its first axis, and any other is shared by all.
// At least one is mapped. The rule gives mapped results, in ops, and each row of them is what the
// op gave for such a row: it has run on one, so its arguments are known to be good.
#pragma once

#include <cstdint>

#include "core/check.hpp"
#include "dispatch/op_def.hpp"

namespace xtape::detail {

class Batch {
 public:
  struct Input {
    const Tensor* tensor;
    const Shape* row_shape;
    bool is_mapped;
  };

  /// `spent` is null, or an input that the caller will not use again.
  Batch(std::int64_t count, Span<const Input> inputs, const Shape& result_shape, Tensor* spent)
      : count_(count), inputs_(inputs), result_shape_(result_shape), spent_(spent) {}

  /// How many rows there are, which is not 0.
  std::int64_t count() const { return count_; }
  std::size_t input_count() const { return inputs_.size(); }

  /// An input as it is, mapped or shared.
  const Tensor& operator[](std::size_t input) const { return *inputs_[input].tensor; }
  bool is_mapped(std::size_t input) const { return inputs_[input].is_mapped; }
  const Shape& row_shape(std::size_t input = 0) const { return *inputs_[input].row_shape; }
  int row_rank(std::size_t input = 0) const { return static_cast<int>(row_shape(input).size()); }
  /// Of one row of the first result.
  const Shape& result_shape() const { return result_shape_; }

  /// An input as a mapped one, repeated if it is shared.
  Tensor mapped(std::size_t input) const;
  Tensors all_mapped() const;
  /// `mapped(input)`, for `run_over` to write over.
  Tensor spend(std::size_t input) const;
  /// An input that broadcasts as it did, against rows of this rank.
  Tensor aligned(std::size_t input, std::size_t rank) const;

  /// The shape of a mapped tensor whose rows have this one.
  Shape with_rows(const Shape& row) const { return joined({count_}, row); }
  /// Where an axis of a row is in a mapped tensor.
  template <class Axis>
  static Axis shifted(Axis axis) {
    return static_cast<std::int64_t>(axis) < 0 ? axis : axis + 1;
  }

  /// Runs an op by its family's rule or its own. False if it has neither, or its own declines.
  bool run(const OpDef& def, const void* state, Span<Tensor> outputs);

 private:
  std::int64_t count_;
  Span<const Input> inputs_;
  const Shape& result_shape_;
  Tensor* spent_;
};

}  // namespace xtape::detail
