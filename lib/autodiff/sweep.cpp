#include "autodiff/sweep.hpp"

#include <algorithm>
#include <memory>

#include "autodiff/algebra.hpp"
#include "autodiff/tangent.hpp"
#include "core/check.hpp"
#include "core/small_array.hpp"

namespace xtape::detail {
namespace {

// A user's rule may leave a gradient in the shape of an output, and in no other wrong one.
bool may_unbroadcast(const Recorded& op, const Shape& shape) {
  for (int output = 0; output < op.output_count(); ++output) {
    if (op.output_shape(output) == shape) return true;
  }
  return op.entry().rule == nullptr;
}

}  // namespace

Tensor fit_to_input(const Entry& entry, int input, Tensor&& gradient) {
  const Recorded op(entry);
  const Shape& shape = op.input_shape(input);
  if (gradient.dtype() != op.input_dtype(input)) {
    fail<GradientError>(entry.def->name, "the gradient of input ", input, " must have dtype ",
                        op.input_dtype(input), ", but the rule gave ", gradient.dtype());
  }
  if (gradient.shape() == shape) return std::move(gradient);
  if (!broadcasts_to(shape, gradient.shape()) || !may_unbroadcast(op, gradient.shape())) {
    fail<GradientError>(entry.def->name, "the gradient of input ", input, " must have shape ",
                        shape, ", but the rule gave ", gradient.shape());
  }
  return algebra::unbroadcast(gradient, shape);
}

Tensor filled(const Shape& shape, DType dtype, int value) {
  Tensor one = scalar_tensor("gradient", value, dtype);
  return shape.empty() ? one : view(one, shape, broadcast_strides(one, shape));
}

Sweep::Sweep(Tape& tape, Span<Value* const> sources, Span<const Tensor> stops)
    : tape_(tape),
      sources_(sources),
      count_(tape.value_count()),
      last_(tape.last()),
      flags_(count_),
      totals_(count_) {
  std::uninitialized_value_construct_n(totals_.data(), count_);
  mark_reached(stops);
}

void Sweep::mark_reached(Span<const Tensor> stops) {
  std::fill_n(flags_.data(), count_, 0);
  std::uint32_t leaves = 0;
  for (const Value* source : sources_) {
    if (source == nullptr || flags_[source->index] != 0) continue;
    flags_[source->index] = reached | is_source;
    leaves += source->is_leaf ? 1 : 0;
  }
  if (stops.empty() && leaves == tape_.leaf_count()) {  // every value comes from some leaf
    std::fill_n(flags_.data(), count_, reached);
    for (const Value* source : sources_) {
      if (source != nullptr) flags_[source->index] |= is_source;
    }
    return;
  }
  for (const Tensor& stop : stops) {
    if (const Value* value = tape_.find(stop)) flags_[value->index] |= is_stop;
  }
  for (const TapeEntry* entry = tape_.first(); entry != nullptr; entry = entry->next) {
    bool any = false;
    for (const Edge& input : entry->inputs()) any |= reaches(input.value);
    if (!any) continue;
    for (const Edge& output : entry->outputs()) {
      std::uint8_t& flags = flags_[output.value->index];
      if ((flags & is_stop) == 0) flags |= reached;
    }
  }
}

Sweep::~Sweep() { std::destroy_n(totals_.data(), count_); }

inline void Sweep::add_to(Tensor& total, Tensor&& gradient) const {
  if (total.defined()) return add_again(total, std::move(gradient));
  new (&total) Tensor(std::move(gradient));
}

// While nothing records, a sum goes into a buffer that nothing else can see.
__attribute__((noinline)) void Sweep::add_again(Tensor& total, Tensor&& gradient) const {
  if (!rules_.is_recording()) {
    bool exclusive = is_exclusive(total);
    if (!exclusive && is_exclusive(gradient)) {
      std::swap(total, gradient);
      exclusive = true;
    }
    if (exclusive) {
      algebra::accumulate(total, gradient);
      return renew(total);
    }
  }
  total = algebra::plus(total, gradient);
}

void Sweep::take(const Entry& entry, int input, Tensor&& gradient) {
  const Value* value = entry.edges[input].value;
  if (!gradient.defined() || !reaches(value)) return;
  const Node& given = node(gradient);
  if (XTAPE_UNLIKELY(given.dtype != value->dtype || given.shape != value->shape ||
                     rules_.checks())) {
    return fit_and_take(entry, input, std::move(gradient));
  }
  add_to(totals_[value->index], std::move(gradient));
}

__attribute__((noinline)) void Sweep::fit_and_take(const Entry& entry, int input,
                                                   Tensor&& gradient) {
  Tensor fitted = fit_to_input(entry, input, std::move(gradient));
  rules_.check(*entry.def, fitted, "backward pass");
  add_to(totals_[entry.edges[input].value->index], std::move(fitted));
}

void Sweep::done_with(const Entry& entry, int input) {
  Edge& edge = entry.edges[input];
  if (last_pass_ && edge.value != nullptr) edge.saved = Tensor();
}

const Tensor* Sweep::accumulator(const Entry& entry, int input) {
  if (rules_.is_recording()) return nullptr;
  const Value& value = *entry.edges[input].value;
  Tensor& total = totals_[value.index];
  if (!total.defined()) {
    total = allocate_zeros("gradient", value.dtype, value.shape);
  } else if (is_exclusive(total)) {
    renew(total);
  } else {
    total = copy_of(total);
  }
  return &total;
}

__attribute__((always_inline)) inline void Sweep::step_back(const TapeEntry& entry,
                                                            std::size_t inputs,
                                                            std::size_t outputs) {
  const std::uint32_t first = entry.edges[inputs].value->index;
  Tensor* grads = &totals_[first];
  bool flowed = false;
  std::uint8_t flags = 0;
  for (std::size_t i = 0; i < outputs; ++i) {
    flowed |= grads[i].defined();
    flags |= flags_[first + i];
  }
  if (!flowed) return;

  SmallArray<bool, 8> needed(inputs);
  bool any = false;
  for (std::size_t i = 0; i < inputs; ++i) any |= needed[i] = reaches(entry.edges[i].value);
  if ((flags & is_source) == 0) {
    if (any) Backward(entry, grads, needed.data(), *this).run();
    for (std::size_t i = 0; i < outputs; ++i) grads[i] = Tensor();
  } else if (any) {
    step_back_from_source(entry, needed.data());
  }
}

// A source's gradient is a result, so the rule gets a copy, which it may not write over.
void Sweep::step_back_from_source(const TapeEntry& entry, const bool* needed) {
  const std::uint32_t first = entry.outputs()[0].value->index;
  SmallArray<Tensor> passed(entry.output_count);
  bool flowed = false;
  for (std::uint32_t i = 0; i < entry.output_count; ++i) {
    if ((flags_[first + i] & is_stop) == 0) passed[i] = totals_[first + i];
    flowed |= passed[i].defined();
  }
  if (flowed) Backward(entry, passed.data(), needed, *this).run();
}

void Sweep::backward(Span<const Tensor> targets, const Tensor* seeds, Tensor* gradients,
                     bool last_pass) {
  last_pass_ = last_pass;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const Value* target = tape_.find(targets[i]);
    if (reaches(target)) add_to(totals_[target->index], Tensor(seeds[i]));
  }
  for (TapeEntry* entry = last_; entry != nullptr; entry = entry->previous) {
    with_arity(entry->input_count, entry->output_count, [&](auto inputs, auto outputs) {
      step_back(*entry, inputs, outputs);
      if (last_pass) Tape::release(*entry, inputs + outputs);
    });
  }
  if (last_pass) tape_.note_released();
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    gradients[i] = sources_[i] != nullptr ? totals_[sources_[i]->index] : Tensor();
  }
  for (const Value* source : sources_) {
    if (source != nullptr) totals_[source->index] = Tensor();
  }
}

Tensor Sweep::forward(const Value* source, const Tensor& seed, const Tensor& target) {
  const Value* goal = tape_.find(target);
  if (source == nullptr || !reaches(goal)) return {};
  totals_[source->index] = seed;
  for (const TapeEntry* entry = tape_.first(); entry != nullptr; entry = entry->next) {
    const std::uint32_t first = entry->outputs()[0].value->index;
    if (first > goal->index) break;
    SmallArray<Tensor> tangents(entry->input_count);
    bool any = false;
    for (std::uint32_t i = 0; i < entry->input_count; ++i) {
      const Value* input = entry->edges[i].value;
      if (is_tracked(input)) tangents[i] = totals_[input->index];
      any |= tangents[i].defined();
    }
    if (any) push_tangents(*entry, tangents.data(), &totals_[first], rules_);
  }
  Tensor result = std::move(totals_[goal->index]);
  std::fill_n(totals_.data(), count_, Tensor());
  return result;
}

}  // namespace xtape::detail
