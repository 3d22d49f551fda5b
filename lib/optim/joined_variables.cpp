#include "optim/joined_variables.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "dispatch/variable_slot.hpp"
#include "ops/array/slice.hpp"
#include "program/interpret.hpp"
#include "program/recording.hpp"
#include "transforms/solver_op.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/tape.hpp"

namespace xtape::detail {
namespace {

Tensor end_to_end(Tensors parts) {
  for (Tensor& part : parts) part = reshape(part, {part.size()});
  return concat(parts, 0);
}

// Makes each read of a Variable an input.
class RecordingOfReads final : public Recording {
 public:
  RecordingOfReads() : Recording(Scope::every_op) {}

  Variables reads;

  // Draws and effects are no obstacle, since the program is only differentiated where it was made.
  bool is_faithful() const { return !is_stopped() && !has_fleeting_rule(); }

 private:
  void note_read(const Variable& variable, Tensor& value) override {
    add_input(value);
    reads.push_back(variable);
    if (is_hidden()) value = stop_gradient(value);
  }
};

// Passes on a gradient whose own derivatives would be wrong.
struct Underivable final : Solver {
  Tensors solve(const Tensors& inputs) const override { return inputs; }
  Tensors gradients(const Solved& /*at*/, const Tensors& /*grads*/,
                    const std::vector<bool>& /*needed*/) const override {
    fail<GradientError>("lbfgs", "a minimum over Variables has no derivative if the loss makes a ",
                        "gradient function; make that outside, or pass a loss of one tensor");
  }
};

}  // namespace

JoinedVariables::JoinedVariables(const char* function, Variables variables)
    : variables_(std::move(variables)) {
  if (variables_.empty()) fail<ValueError>(function, "expected at least one Variable");
  std::int64_t offset = 0;
  for (const Variable& variable : variables_) {
    if (variable.dtype() != variables_[0].dtype()) {
      throw_mixed_dtypes(function, variables_[0].dtype(), variable.dtype(), "the Variables");
    }
    offsets_.push_back(std::exchange(offset, offset + variable.size()));
  }
}

Tensor JoinedVariables::values() const {
  const Pause hidden;
  return end_to_end({variables_.begin(), variables_.end()});
}

Tensor JoinedVariables::part_of(const Tensor& x, std::size_t index) const {
  const Variable& variable = variables_[index];
  return reshape(narrow(x, 0, offsets_[index], variable.size()), variable.shape());
}

void JoinedVariables::assign(const Tensor& x) {
  const Pause hidden;
  for (std::size_t i = 0; i < variables_.size(); ++i) variables_[i].assign(part_of(x, i));
}

ValueAndGrad JoinedVariables::value_and_grad(FunctionRef<Tensor()> loss) const {
  const Pause hidden;
  const MayRecord may_record;
  GradientTape tape({false, false});
  for (const Variable& variable : variables_) tape.watch(variable);
  const Tensor value = loss();
  return {value, end_to_end(tape.gradients(value, variables_))};
}

Function JoinedVariables::gradient_function(FunctionRef<Tensor()> loss) const {
  const Pause hidden;
  const MayRecord may_record;
  RecordingOfReads recording;
  const std::shared_ptr<const Program> program = recording.finish({loss()});
  Function gradient = grad([this, program, reads = recording.reads](const Tensor& x) {
    Tensors inputs;
    for (const Variable& read : reads) {
      const auto own =
          std::find_if(variables_.begin(), variables_.end(), [&](const Variable& each) {
            return VariableAccess::slot(each).id == VariableAccess::slot(read).id;
          });
      inputs.push_back(own == variables_.end() ? read.value()
                                               : part_of(x, own - variables_.begin()));
    }
    return interpret(*program, std::move(inputs), {{}, false})[0];
  });
  if (recording.is_faithful()) return gradient;
  return [gradient](const Tensor& x) {
    return run_solver(std::make_shared<Underivable>(), {gradient(x)})[0];
  };
}

}  // namespace xtape::detail
