#include "autodiff/tape.hpp"

#include <algorithm>
#include <new>

#include "core/check.hpp"
#include "core/scope.hpp"
#include "core/short_shape.hpp"
#include "core/small_array.hpp"
#include "dispatch/registered.hpp"
#include "dispatch/tracer.hpp"
#include "dispatch/variable_slot.hpp"

namespace xtape::detail {
namespace {

// Bit i: keep input i. Bit 7 stands for all later ones.
__attribute__((always_inline)) inline std::uint32_t inputs_to_save(const OpCall& call,
                                                                   Value* const* values) {
  if (XTAPE_UNLIKELY(call.rule)) return saves::inputs;
  std::uint32_t mask = call.def.saved;
  if ((mask & saves::crosswise) != 0) {
    if (values[1] != nullptr) mask |= saves::input(0);
    if (values[0] != nullptr) mask |= saves::input(1);
  }
  return mask;
}

// What a tape holds is no input of a program that is younger, so that cannot serve another call.
void tell_younger_tracers(const Tape& tape) {
  if (!is_tracing()) return;
  for (Tracer* tracer : ThreadRecorders::mine().tracers) {
    if (tracer->id() > tape.id()) {
      tracer->assume("it uses a tape that was made outside it", &tape, [] { return false; });
    }
  }
}

}  // namespace

Tape::Tape(TapeOptions options) : options_(options) { join(); }

Tape::Tape() : Tape({false, false}) { is_transform_ = true; }

Tape::~Tape() {
  leave();
  clear();
}

const OpDef& Tape::read_op() {
  static OpDef def = engine_op<Stateless>(
      "ReadVariableOp", Calculus::elementwise, saves::nothing,
      [](const void* /*state*/, Backward& step) { step.give(0, step.spend_grad()); },
      [](const void* /*state*/, const Shape& shape, const Shape& /*same*/) {
        return whole(shape);
      });
  return def;
}

__attribute__((noinline)) void Tape::keep_long_shape(Value& value, const Shape& shape) {
  values_with_long_shapes_.push_back(&value);
  value.shape = shape;
}

__attribute__((always_inline)) inline Value* Tape::new_value(const Shape& shape, DType dtype,
                                                             std::uint32_t index) {
  auto* value =
      new (arena_.allocate(sizeof(Value))) Value{{}, nullptr, nullptr, index, dtype, false};
  if (XTAPE_LIKELY(is_short(shape))) {
    copy_short(value->shape, shape);
  } else {
    keep_long_shape(*value, shape);
  }
  return value;
}

__attribute__((noinline)) void Tape::note_scope() {
  scopes_.push_back({value_count_, scope_prefix()});
  scope_version_ = scope_version;
}

__attribute__((always_inline)) inline Value* Tape::new_tracked_value(const Shape& shape,
                                                                     DType dtype) {
  if (XTAPE_UNLIKELY(scope_version_ != scope_version)) note_scope();
  if (value_count_ == Value::untracked) {
    fail<GradientError>("GradientTape", "a tape holds at most ", value_count_, " values");
  }
  return new_value(shape, dtype, value_count_++);
}

__attribute__((noinline)) void Tape::grow_entries() {
  const std::size_t capacity = std::max<std::size_t>(32, 4 * entry_capacity_);
  auto** longer = static_cast<Entry**>(arena_.allocate(capacity * sizeof(void*)));
  std::copy_n(entries_, entry_count_, longer);
  entries_ = longer;
  entry_capacity_ = capacity;
}

// It makes room to list the entry, which the caller does once nothing more can throw.
__attribute__((always_inline)) inline Entry& Tape::new_entry(const OpDef& def, std::size_t inputs,
                                                             std::size_t outputs) {
  if (XTAPE_UNLIKELY(entry_count_ == entry_capacity_)) grow_entries();
  auto* room =
      static_cast<Entry*>(arena_.allocate(sizeof(Entry) + (inputs + outputs) * sizeof(Edge)));
  // An op with no attributes keeps no state, but its rules need an address to be called on.
  return *new (room) Entry{&def,
                           room,
                           reinterpret_cast<Edge*>(room + 1),
                           static_cast<std::uint32_t>(inputs),
                           static_cast<std::uint32_t>(outputs),
                           nullptr};
}

__attribute__((always_inline)) inline Value* Tape::track_output(Entry& entry,
                                                                const Tensor& output) {
  Node& header = node(output);
  Value* value = new_tracked_value(header.shape, header.dtype);
  value->producer = &entry;
  if (XTAPE_UNLIKELY(!is_differentiable(header.dtype))) return value;
  if (XTAPE_LIKELY(header.tape == 0)) {
    header.tape = id();
    header.value = value;
  } else {
    table_.set(header.id, value, arena_);
  }
  return value;
}

Value* Tape::watch(const Tensor& x) {
  tell_younger_tracers(*this);
  if (!is_differentiable(node(x).dtype)) return nullptr;
  Value* value = find(x);
  if (value == nullptr) {
    value = new_tracked_value(node(x).shape, node(x).dtype);
    table_.set(node(x).id, value, arena_);
    ++leaf_count_;
  }
  return value;
}

Value* Tape::watch(const Variable& variable) {
  const VariableSlot& slot = VariableAccess::slot(variable);
  if (!is_differentiable(slot.dtype)) return nullptr;
  Value* value = table_.find(slot.id);
  if (value == nullptr) {
    value = new_tracked_value(slot.shape, slot.dtype);
    if (variables_.empty()) variables_.reserve(8);
    variables_.push_back({variable, value});
    table_.set(slot.id, value, arena_);
    ++leaf_count_;
  }
  return value;
}

Value* Tape::find(const Variable& variable) const {
  return table_.find(VariableAccess::slot(variable).id);
}

bool Tape::tracks(const Variable& variable) const {
  const VariableSlot& slot = VariableAccess::slot(variable);
  return (options_.watch_variables && slot.trainable && is_differentiable(slot.dtype)) ||
         find(variable) != nullptr;
}

// Everything that can throw comes before the entry owns a tensor, or after it is listed.
__attribute__((always_inline)) inline void Tape::append(const OpCall& call, Value* const* inputs,
                                                        std::size_t count, std::size_t outputs) {
  const OpDef& def = call.def;
  Entry& entry = new_entry(def, count, outputs);
  const std::uint32_t saved = inputs_to_save(call, inputs);
  const auto saves_input = [&](std::size_t i) {
    return ((saved >> std::min<std::size_t>(i, 7)) & 1) != 0 ||
           !is_differentiable(node(*call.inputs[i]).dtype);
  };
#pragma GCC unroll 2
  for (std::size_t i = 0; i < count; ++i) {
    Value* value = inputs[i];
    if (value == nullptr && def.calculus != Calculus::elementwise && !saves_input(i)) {
      const Node& input = node(*call.inputs[i]);
      value = new_value(input.shape, input.dtype, Value::untracked);
    }
    new (entry.edges + i) Edge{value, {}};
  }
  for (std::size_t i = 0; i < outputs; ++i) {
    new (entry.edges + count + i) Edge{track_output(entry, call.outputs[i]), {}};
  }
  if (def.state_size != 0) {
    void* state = arena_.allocate(def.state_size);
    def.copy_state(state, call.state);
    entry.state = state;
  }
  entries_[entry_count_++] = &entry;

#pragma GCC unroll 2
  for (std::size_t i = 0; i < count; ++i) {
    if (saves_input(i)) new (&entry.edges[i].saved) Tensor(*call.inputs[i]);
  }
  // An op whose only output is an integer cuts the path, and has no entry.
  for (std::size_t i = 0; i < outputs; ++i) {
    if (call.rule || (saved & saves::outputs) != 0 ||
        (outputs > 1 && !is_differentiable(node(call.outputs[i]).dtype))) {
      new (&entry.edges[count + i].saved) Tensor(copy_unshared(call.outputs[i]));
    }
  }
  if (XTAPE_UNLIKELY(call.rule)) entry.rule = call.rule;
}

void Tape::record(const OpCall& call) {
  with_arity(
      call.inputs.size(), call.outputs.size(),
      [&](std::size_t count, std::size_t outputs) __attribute__((always_inline)) {
        SmallArray<Value*> inputs(count);
        bool any = false;
#pragma GCC unroll 2
        for (std::size_t i = 0; i < count; ++i) {
          inputs[i] = find(*call.inputs[i]);
          any |= inputs[i] != nullptr;
        }
        if (!any) return;
        if (XTAPE_LIKELY(!call.cuts)) return append(call, inputs.data(), count, outputs);
        has_cut_ = true;
        const OpDef* cause = thread_->running_rule != nullptr ? thread_->running_rule : &call.def;
        for (std::size_t i = 0; i < count; ++i) {
          if (inputs[i] != nullptr) inputs[i]->cut_by = cause;
        }
      });
}

void Tape::record_read(const Variable& variable, const Tensor& value) {
  if (!tracks(variable)) return;
  Entry& entry = new_entry(read_op(), 1, 1);
  new (entry.edges) Edge{watch(variable), {}};
  new (entry.edges + 1) Edge{track_output(entry, value), {}};
  entries_[entry_count_++] = &entry;
}

// A transform answers for the values that it tracks. If it passed the news on, an outer `grad`
// would take a true zero, such as the Hessian of a line, for a mistake.
bool Tape::note_read_out(const Tensor& x) {
  Value* value = find(x);
  if (value == nullptr) return false;
  value->read_out = has_read_out_ = true;
  return is_transform_;
}

// The rule of a linear op reads nothing that depends on what the op is linear in. A quotient's
// saves its output, but for the divisor's gradient alone.
bool Tape::is_linear() const {
  const auto is_read = [](const Edge& edge) {
    return is_tracked(edge.value) && edge.saved.defined();
  };
  const auto bends = [&](const Entry* entry) {
    const Span<Edge> edges =
        entry->input_count == 1 ? Span<Edge>(entry->edges, 2) : entry->inputs();
    return std::any_of(edges.begin(), edges.end(), is_read);
  };
  return !has_cut_ && !has_read_out_ && std::none_of(entries_, entries_ + entry_count_, bends);
}

void Tape::stop() {
  tell_younger_tracers(*this);
  if (has_joined()) stopped_at_ = next_id();
  leave();
}

void Tape::reset() {
  if (uses_in_progress_ > 0) {
    fail<GradientError>("reset", "the tape cannot be reset during its own backward pass");
  }
  tell_younger_tracers(*this);
  leave();
  clear();
  join();
}

void Tape::release_entries() noexcept {
  if (std::exchange(released_, true)) return;
  for (std::size_t i = entry_count_; i-- > 0;) {
    release(*entries_[i], entries_[i]->input_count + entries_[i]->output_count);
  }
}

void Tape::clear() noexcept {
  release_entries();
  for (Value* value : values_with_long_shapes_) value->~Value();
  values_with_long_shapes_.clear();
  variables_.clear();
  scopes_.clear();
  table_ = {};
  arena_.clear();
  entries_ = nullptr;
  entry_count_ = entry_capacity_ = 0;
  value_count_ = leaf_count_ = 0;
  scope_version_ = 0;
  used_up_ = released_ = has_read_out_ = has_cut_ = false;
}

Tape::Use::Use(Tape& tape, const char* function) : tape_(tape) {
  tell_younger_tracers(tape);
  if (tape.used_up_) {
    fail<GradientError>(function,
                        "the tape is used up, as it has given a gradient already; ask for all "
                        "sources at once, make the tape persistent, or reset() it");
  }
  if (!tape.options_.persistent) {
    tape.stop();
    tape.used_up_ = true;
  }
  ++tape.uses_in_progress_;
}

Tape::Use::~Use() {
  --tape_.uses_in_progress_;
  if (tape_.used_up_) tape_.release_entries();
}

}  // namespace xtape::detail
