#include "xtape/variable.hpp"

#include <pthread.h>

#include <mutex>
#include <ostream>

#include "core/check.hpp"
#include "core/pool.hpp"
#include "core/scope.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/registered.hpp"
#include "dispatch/replay_log.hpp"
#include "dispatch/stand_ins.hpp"
#include "dispatch/tracer.hpp"
#include "dispatch/variable_slot.hpp"

namespace xtape {
namespace detail {
namespace {

// Variables share a few locks, so that `fork` can take them all and leave none held in the child.
struct alignas(64) SharedLock {
  std::mutex mutex;
};
SharedLock locks[31];

// After the pool's, so that `fork` takes these first, as an update does.
__attribute__((constructor(102))) void hold_locks_across_fork() {
  const auto lock_all = [] {
    for (SharedLock& each : locks) each.mutex.lock();
  };
  const auto unlock_all = [] {
    for (SharedLock& each : locks) each.mutex.unlock();
  };
  pthread_atfork(lock_all, unlock_all, unlock_all);
}

// A Variable's value, for one thread at a time. Nothing sees the ops that run meanwhile.
class Held {
  Unobserved unobserved_;
  Tensor replaced_;  // freed after the lock, since freeing may run a user's `release`
  std::lock_guard<std::mutex> lock_;

 public:
  explicit Held(VariableSlot& slot)
      : lock_(locks[slot.id % std::size(locks)].mutex),
        value(XTAPE_UNLIKELY(ThreadRecorders::mine().rehearsal != nullptr) ? rehearsed(slot.value)
                                                                           : slot.value) {}

  void replace(Tensor other) { replaced_ = std::exchange(value, std::move(other)); }
  /// Keeps the present value until the lock goes, unless it may be written over.
  void keep_unless_exclusive() {
    if (!is_exclusive(value)) replaced_ = value;
  }

  Tensor& value;
};

Tensor current_value(VariableSlot& slot) { return alias(Held(slot).value); }

void check_fits(const char* function, const VariableSlot& slot, const Tensor& value) {
  check_defined(function, value);
  if (value.dtype() != slot.dtype) {
    fail<TypeError>(function, "'", slot.name, "' and the value must have the same dtype, got ",
                    slot.dtype, " and ", value.dtype(), "; convert the value with cast");
  }
  if (value.shape() != slot.shape) {
    fail<ShapeError>(function, "'", slot.name, "' has shape ", slot.shape, ", got ", value.shape());
  }
}

void assume_trainable_stays(const Variable& variable) {
  const VariableSlot& slot = VariableAccess::slot(variable);
  assume("a Variable was frozen or thawed", &slot, [variable, was = slot.trainable.load()] {
    return VariableAccess::slot(variable).trainable == was;
  });
}

const StandIn* stand_in_for(const Variable& variable) {
  return XTAPE_UNLIKELY(StandInScope::is_open()) ? StandInScope::find(variable) : nullptr;
}

const Variable& to_change(const char* function, const Variable& variable) {
  const StandIn* other = stand_in_for(variable);
  if (other == nullptr) return variable;
  if (std::holds_alternative<Tensor>(*other)) {
    fail<ValueError>(function, "'", variable.name(), "' cannot change while call_with gives its ",
                     "value; leave it out of the values, or call the model in inference mode");
  }
  return std::get<Variable>(*other);
}

Tensor read_value(const Variable& variable) {
  const auto current = [&] { return current_value(VariableAccess::slot(variable)); };
  const bool logged = ThreadRecorders::mine().replay != nullptr;
  return present_read(variable, logged ? Replay::read(variable, current) : current());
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
  if (is_tracing() && first_id == 0) {
    assume_trainable_stays(variable);
    for (Tracer* tracer : thread.tracers) tracer->note_read(variable, read);
  }
  for (Recorder* recorder : thread.recorders) {
    if (thread.is_active(*recorder) && recorder->id() > first_id) {
      recorder->record_read(variable, read);
    }
  }
  return read;
}

void change_variable(const char* function, const Variable& named, const Tensors& inputs,
                     std::function<void(Tensor& value, const Tensors& inputs)> change) {
  const Variable& variable = to_change(function, named);
  static OpDef assignment = engine_op<Stateless>("AssignVariableOp", Calculus::cut);
  record_rule(assignment, nullptr, Addresses(inputs), {}, nullptr);  // a path ends here
  if (is_replaying()) return;
  auto perform = [variable, change = std::move(change)](const Tensors& given) {
    Held held(VariableAccess::slot(variable));
    held.keep_unless_exclusive();
    change(held.value, given);
  };
  if (!is_tracing() || !defer({function, inputs, {variable}, perform})) perform(inputs);
}

void update_variable(const Variable& variable,
                     FunctionRef<void(void* to, const void* from)> update) {
  Held held(VariableAccess::slot(variable));
  if (is_exclusive(held.value)) return update(mutable_data(held.value), data_of(held.value));
  Tensor other = allocate_like(held.value);
  update(mutable_data(other), data_of(held.value));
  held.replace(std::move(other));
}

}  // namespace detail

Variable::Variable(const Tensor& initial, VariableOptions options) {
  detail::check_defined("Variable", initial);
  detail::untraceable("it makes a Variable");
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
  const detail::StandIn* other = detail::stand_in_for(*this);
  if (other == nullptr) return detail::read_value(*this);
  const Tensor* given = std::get_if<Tensor>(other);
  return given != nullptr ? *given : detail::read_value(std::get<Variable>(*other));
}

const std::string& Variable::name() const { return slot_->name; }

bool Variable::trainable() const {
  if (detail::is_tracing()) detail::assume_trainable_stays(*this);
  return slot_->trainable;
}

void Variable::set_trainable(bool trainable) {
  detail::untraceable("it freezes or thaws a Variable");
  slot_->trainable = trainable;
}

DType Variable::dtype() const { return slot_->dtype; }
const Shape& Variable::shape() const { return slot_->shape; }
std::int64_t Variable::size() const { return detail::product(shape(), 0, shape().size()); }

std::int64_t Variable::dim(int axis) const {
  return shape()[detail::normalize_axis("dim", axis, rank())];
}

void Variable::assign(const Tensor& value) {
  detail::check_fits("assign", *slot_, value);
  detail::change_variable("assign", *this, {value}, [](Tensor& own, const Tensors& given) {
    own = detail::packed(given[0]);
  });
}

void Variable::assign_add(const Tensor& delta) {
  detail::check_fits("assign_add", *slot_, delta);
  detail::check_dtype("assign_add", dtype(), detail::numbers);
  detail::change_variable("assign_add", *this, {delta}, [](Tensor& own, const Tensors& given) {
    own = detail::algebra::plus(own, given[0]);
  });
}

void Variable::assign_sub(const Tensor& delta) {
  detail::check_fits("assign_sub", *slot_, delta);
  detail::check_dtype("assign_sub", dtype(), detail::numbers);
  detail::change_variable("assign_sub", *this, {delta}, [](Tensor& own, const Tensors& given) {
    own = detail::algebra::minus(own, given[0]);
  });
}

std::string Variable::summarize(SummarizeOptions options) const {
  return (detail::is_tracing() || detail::StandInScope::is_open() ? value()
                                                                  : detail::current_value(*slot_))
      .summarize(options);
}

std::ostream& operator<<(std::ostream& stream, const Variable& variable) {
  return stream << variable.summarize();
}

}  // namespace xtape
