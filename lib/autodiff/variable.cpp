#include "xtape/variable.hpp"

#include <ostream>

#include "autodiff/algebra.hpp"
#include "autodiff/registered.hpp"
#include "autodiff/replay_log.hpp"
#include "autodiff/variable_slot.hpp"
#include "core/check.hpp"
#include "core/pool.hpp"
#include "core/scope.hpp"

namespace xtape {
namespace detail {
namespace {

Tensor current_value(VariableSlot& slot) {
  const std::lock_guard lock(slot.mutex);
  return alias(slot.value);
}

// Checks what is assigned, and tells the tapes that a path ends here. False in a second run of
// `recompute_grad`, which assigns nothing.
bool admit(const char* function, const VariableSlot& slot, const Tensor& value) {
  check_defined(function, value);
  if (value.dtype() != slot.dtype) {
    fail<TypeError>(function, "'", slot.name, "' and the value must have the same dtype, got ",
                    slot.dtype, " and ", value.dtype(), "; convert the value with cast");
  }
  if (value.shape() != slot.shape) {
    fail<ShapeError>(function, "'", slot.name, "' has shape ", slot.shape, ", got ", value.shape());
  }
  static OpDef assignment = engine_op<Stateless>("AssignVariableOp", Calculus::cut);
  const Tensor* const inputs[] = {&value};
  if (thread_is_observed) record(assignment, nullptr, inputs, {});
  return !is_replaying();
}

void combine(VariableSlot& slot, const Tensor& delta,
             Tensor (*operation)(const Tensor&, const Tensor&)) {
  const Unobserved unobserved;
  Tensor old;  // freed after the lock, since freeing may run a user's `release`
  const std::lock_guard lock(slot.mutex);
  old = std::exchange(slot.value, packed(operation(slot.value, delta)));
}

}  // namespace

Tensor present_read(const Variable& variable, Tensor&& value) {
  ThreadRecorders& thread = ThreadRecorders::mine();
  // In a second run, the logged value is an input that older recorders may be tracking.
  const std::uint64_t first_id = thread.replay != nullptr ? Replay::first_id_inside() : 0;
  Tensor read = first_id != 0      ? algebra::same(value)
                : is_unique(value) ? std::move(value)
                                   : alias(value);
  if (!thread_is_observed) return read;
  for (Recorder* recorder : thread.recorders) {
    if (thread.is_active(*recorder) && recorder->id() > first_id) {
      recorder->record_read(variable, read);
    }
  }
  return read;
}

void update_variable(const Variable& variable,
                     FunctionRef<void(void* to, const void* from)> update) {
  if (is_replaying()) return;
  VariableSlot& slot = VariableAccess::slot(variable);
  Tensor other;
  const std::lock_guard lock(slot.mutex);
  if (is_exclusive(slot.value)) return update(mutable_data(slot.value), data_of(slot.value));
  other = allocate_like(slot.value);
  update(mutable_data(other), data_of(slot.value));
  std::swap(other, slot.value);
}

}  // namespace detail

Variable::Variable(const Tensor& initial, VariableOptions options) {
  detail::check_defined("Variable", initial);
  slot_ = std::make_shared<detail::VariableSlot>();
  slot_->id = detail::next_id();
  slot_->name =
      detail::scope_prefix() + (options.name.empty() ? "Variable" : std::move(options.name));
  slot_->dtype = initial.dtype();
  slot_->shape = initial.shape();
  slot_->trainable = options.trainable;
  slot_->value = detail::packed(initial);
}

Tensor Variable::value() const {
  const auto current = [&] { return detail::current_value(*slot_); };
  const bool logged = detail::ThreadRecorders::mine().replay != nullptr;
  return detail::present_read(*this, logged ? detail::Replay::read(*this, current) : current());
}

const std::string& Variable::name() const { return slot_->name; }
bool Variable::trainable() const { return slot_->trainable; }
void Variable::set_trainable(bool trainable) { slot_->trainable = trainable; }
DType Variable::dtype() const { return slot_->dtype; }
const Shape& Variable::shape() const { return slot_->shape; }
std::int64_t Variable::size() const { return detail::product(shape(), 0, shape().size()); }

std::int64_t Variable::dim(int axis) const {
  return shape()[detail::normalize_axis("dim", axis, rank())];
}

void Variable::assign(const Tensor& value) {
  if (!detail::admit("assign", *slot_, value)) return;
  Tensor other = detail::packed(value);
  const std::lock_guard lock(slot_->mutex);
  std::swap(other, slot_->value);
}

void Variable::assign_add(const Tensor& delta) {
  if (detail::admit("assign_add", *slot_, delta)) {
    detail::combine(*slot_, delta, detail::algebra::plus);
  }
}

void Variable::assign_sub(const Tensor& delta) {
  if (detail::admit("assign_sub", *slot_, delta)) {
    detail::combine(*slot_, delta, detail::algebra::minus);
  }
}

std::string Variable::summarize(SummarizeOptions options) const {
  return detail::current_value(*slot_).summarize(options);
}

std::ostream& operator<<(std::ostream& stream, const Variable& variable) {
  return stream << variable.summarize();
}

}  // namespace xtape
