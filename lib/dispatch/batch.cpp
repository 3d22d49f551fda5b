#include "dispatch/batch.hpp"

#include "dispatch/algebra.hpp"

namespace xtape::detail {

Tensor Batch::mapped(std::size_t input) const {
  const Tensor& x = (*this)[input];
  return is_mapped(input) ? x : algebra::broadcast(x, with_rows(row_shape(input)));
}

Tensors Batch::all_mapped() const {
  Tensors all;
  all.reserve(input_count());
  for (std::size_t i = 0; i < input_count(); ++i) all.push_back(mapped(i));
  return all;
}

Tensor Batch::spend(std::size_t input) const {
  return is_mapped(input) && spent_ == &(*this)[input] ? std::move(*spent_) : mapped(input);
}

Tensor Batch::aligned(std::size_t input, std::size_t rank) const {
  const Shape& row = row_shape(input);
  if (!is_mapped(input) || row.size() >= rank) return (*this)[input];
  Shape shape{count_};
  for (std::size_t axis = row.size(); axis < rank; ++axis) shape.push_back(1);
  return algebra::rearrange((*this)[input], joined(std::move(shape), row));
}

bool Batch::run(const OpDef& def, const void* state, Span<Tensor> outputs) {
  if (def.batching == Batching::own) {
    return def.batch != nullptr && def.batch(state, *this, outputs);
  }
  const bool broadcasts = def.batching == Batching::elementwise;
  const std::size_t rank = result_shape_.size();
  SmallArray<Tensor> made(input_count());
  SmallArray<const Tensor*> inputs(input_count());
  Tensor* spent = nullptr;
  for (std::size_t i = 0; i < input_count(); ++i) {
    if (broadcasts ? !is_mapped(i) || row_shape(i).size() == rank : is_mapped(i)) {
      inputs[i] = &(*this)[i];
      if (inputs[i] == spent_) spent = spent_;
    } else {
      inputs[i] = &(made[i] = broadcasts ? aligned(i, rank) : mapped(i));
    }
  }
  return def.run(state, {inputs.data(), input_count()}, outputs, spent);
}

}  // namespace xtape::detail
