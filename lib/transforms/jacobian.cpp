// Jacobians: a sweep of one tape for each row, or for each column if those are fewer.
#include <algorithm>

#include "autodiff/gradient.hpp"
#include "autodiff/sweep.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

// A batched Jacobian is computed for all rows of the batch at once. A plain one is a batch of one.
class JacobianSweeps {
 public:
  JacobianSweeps(const char* function, Tape& tape, const Tensor& target,
                 Span<const Operand> operands, bool batched)
      : function_(function), tape_(tape), target_(target), batch_rank_(batched ? 1 : 0) {
    check_defined(function, target);
    for (const Operand& operand : operands) {
      const Source& source = sources_.emplace_back(function, tape, operand);
      values_.push_back(source.value);
      if (batched &&
          (target.rank() == 0 || source.shape->empty() || (*source.shape)[0] != target.dim(0))) {
        fail<ShapeError>(function, "the target and the source must have the same first dimension, ",
                         "got shapes ", target.shape(), " and ", *source.shape);
      }
    }
  }

  // Undefined where the source is unconnected.
  Tensors run() {
    const Tape::Use use(tape_, function_);
    Sweep sweep(tape_, values_);
    Tensors results(sources_.size());
    if (!sweep.reaches(tape_.find(target_))) return results;
    const bool forward = forward_is_cheaper();
    std::vector<Tensors> slices = forward ? columns(sweep) : rows(sweep);
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      if (row_size(target_.shape()) == 0 || row_size(*sources_[i].shape) == 0) {
        results[i] = zeros_for(i);
      } else if (!slices[i].empty() && slices[i][0].defined()) {
        const int axis = forward ? target_.rank() : static_cast<int>(batch_rank_);
        results[i] = reshape(stack(slices[i], axis), shape_for(i));
      }
    }
    return results;
  }

  Tensor zeros_for(std::size_t source) const {
    return allocate_zeros(function_, sources_[source].dtype, shape_for(source));
  }

 private:
  std::int64_t row_size(const Shape& shape) const {
    return product(shape, batch_rank_, shape.size());
  }

  Shape shape_for(std::size_t source) const {
    const Shape& shape = *sources_[source].shape;
    return joined(target_.shape(), subshape(shape, batch_rank_, shape.size()));
  }

  // Forward mode gives another result for complex or mixed dtypes, and asks more of users' rules.
  bool forward_is_cheaper() const {
    std::int64_t columns = 0;
    for (const Source& source : sources_) {
      if (source.value == nullptr) continue;
      if (source.dtype != target_.dtype() || is_complex(source.dtype)) return false;
      columns += row_size(*source.shape);
    }
    return columns < row_size(target_.shape()) && !has_opaque_rule();
  }

  bool has_opaque_rule() const {
    for (const TapeEntry* entry = tape_.first(); entry != nullptr; entry = entry->next) {
      if (entry->rule || entry->def->backward == nullptr) return true;
    }
    return false;
  }

  // 1 at one position of each row of the batch.
  Tensor unit(const Shape& shape, DType dtype, std::int64_t position) const {
    Tensor seed = allocate_zeros(function_, dtype, shape);
    const std::int64_t step = row_size(shape);
    for (std::int64_t at = position; at < seed.size(); at += step) {
      store_scalar(function_, 1.0, dtype, mutable_data<char>(seed) + at * dtype_size(dtype));
    }
    return seed;
  }

  std::vector<Tensors> rows(Sweep& sweep) const {
    const std::int64_t count = row_size(target_.shape());
    std::vector<Tensors> slices(sources_.size(), Tensors(count));
    Tensors gradients(sources_.size());
    for (std::int64_t row = 0; row < count; ++row) {
      const Tensor seed = unit(target_.shape(), target_.dtype(), row);
      sweep.backward({&target_, 1}, &seed, gradients.data(), false);
      for (std::size_t i = 0; i < sources_.size(); ++i) slices[i][row] = std::move(gradients[i]);
    }
    for (Tensors& list : slices) fill_gaps(list);
    return slices;
  }

  std::vector<Tensors> columns(Sweep& sweep) const {
    std::vector<Tensors> slices(sources_.size());
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      const Source& source = sources_[i];
      if (source.value == nullptr) continue;
      for (std::int64_t column = 0; column < row_size(*source.shape); ++column) {
        const Tensor seed = unit(*source.shape, source.dtype, column);
        slices[i].push_back(sweep.forward(source.value, seed, target_));
      }
    }
    return slices;
  }

  // A user's rule may give no gradient for some rows only.
  static void fill_gaps(Tensors& slices) {
    const auto model =
        std::find_if(slices.begin(), slices.end(), [](const Tensor& x) { return x.defined(); });
    if (model == slices.end()) return;
    for (Tensor& slice : slices) {
      if (!slice.defined()) slice = filled(model->shape(), model->dtype(), 0);
    }
  }

  const char* function_;
  Tape& tape_;
  const Tensor& target_;
  std::size_t batch_rank_;
  std::vector<Source> sources_;
  std::vector<Value*> values_;
};

Tensor of_tape(const char* function, const GradientTape& gradient_tape, const Tensor& target,
               const Operand& source, bool batched) {
  Tape& tape = TapeAccess::tape(gradient_tape);
  Tensor result = JacobianSweeps(function, tape, target, {&source, 1}, batched).run()[0];
  if (!result.defined()) throw_unconnected(function, tape, {&target, 1}, {&source, 1}, 0);
  return result;
}

template <class F>
Tensors of_function(const char* function, const F& f, const Tensors& inputs, bool batched) {
  Trace trace(function, on_lists(function, f), inputs);
  JacobianSweeps sweeps(function, trace.tape(), trace.outputs()[0], trace.sources(), batched);
  Tensors results = sweeps.run();
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) results[i] = sweeps.zeros_for(i);
  }
  return results;
}

}  // namespace
}  // namespace detail

Tensor GradientTape::jacobian(const Tensor& target, const Operand& source) {
  return detail::of_tape("jacobian", *this, target, source, false);
}

Tensor GradientTape::batch_jacobian(const Tensor& target, const Operand& source) {
  return detail::of_tape("batch_jacobian", *this, target, source, true);
}

Tensor jacobian(const Function& f, const Tensor& x) {
  return detail::of_function("jacobian", f, {x}, false)[0];
}

Tensors detail::jacobian_of_many(const ManyToOneFunction& f, const Tensors& inputs) {
  return detail::of_function("jacobian", f, inputs, false);
}

Tensor batch_jacobian(const Function& f, const Tensor& x) {
  return detail::of_function("batch_jacobian", f, {x}, true)[0];
}

Tensor hessian(const Function& f, const Tensor& x) {
  return detail::of_function("hessian", grad(f), {x}, false)[0];
}

}  // namespace xtape
