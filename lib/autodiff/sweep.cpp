#include "autodiff/sweep.hpp"

#include <algorithm>
#include <memory>
#include <queue>

#include "core/check.hpp"
#include "core/small_array.hpp"
#include "dispatch/algebra.hpp"

namespace xtape::detail {
namespace {

// A user's rule may leave a gradient in the shape of an output, and in no other wrong one.
bool may_unbroadcast(const Recorded& op, const Shape& shape) {
  for (int output = 0; output < op.output_count(); ++output) {
    if (op.output_shape(output) == shape) return true;
  }
  return op.entry().rule == nullptr;
}

std::uint32_t first_output(const Entry& entry) { return entry.outputs()[0].value->index; }

inline void add_to(Tensor& total, Tensor&& gradient) {
  if (total.defined()) return algebra::add_to(total, std::move(gradient));
  new (&total) Tensor(std::move(gradient));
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

template <class F>
void Sweep::for_each_index(const F& f) const {
  if (is_partial_) {
    for (const std::uint32_t index : indices_) f(index);
  } else {
    for (std::uint32_t index = 0, count = count_; index < count; ++index) f(index);
  }
}

Sweep::Sweep(Tape& tape, Span<Value* const> sources, Span<const Tensor> targets,
             Span<const Tensor> stops)
    : tape_(tape),
      sources_(sources),
      count_(tape.value_count()),
      entries_(tape.entries()),
      flags_(count_),
      totals_(count_) {
  if (tape.options().persistent && !targets.empty()) keep_to_ancestors(targets);
  for_each_index([totals = totals_.data()](std::uint32_t index) { new (totals + index) Tensor; });
  mark_reached(stops);
}

Sweep::~Sweep() {
  for_each_index([totals = totals_.data()](std::uint32_t index) { totals[index] = Tensor(); });
}

// The latest entry comes off the heap first, and its repeats right after it.
void Sweep::keep_to_ancestors(Span<const Tensor> targets) {
  is_partial_ = true;
  std::uint32_t earliest = count_;
  std::priority_queue<std::pair<std::uint32_t, Entry*>> waiting;
  const auto meet = [&](const Value* value) {
    if (!is_tracked(value)) return;
    indices_.push_back(value->index);
    if (value->producer != nullptr && value->index > earliest) {
      waiting.emplace(first_output(*value->producer), value->producer);
    }
  };
  for (const Value* source : sources_) {
    if (source == nullptr) continue;
    indices_.push_back(source->index);
    earliest = std::min(earliest, source->index);
  }
  for (const Tensor& target : targets) meet(tape_.find(target));
  while (!waiting.empty()) {
    Entry* entry = waiting.top().second;
    waiting.pop();
    if (!ancestors_.empty() && ancestors_.back() == entry) continue;
    ancestors_.push_back(entry);
    for (const Edge& input : entry->inputs()) meet(input.value);
    for (const Edge& output : entry->outputs()) indices_.push_back(output.value->index);
  }
  std::reverse(ancestors_.begin(), ancestors_.end());
  entries_ = ancestors_;
}

void Sweep::mark_reached(Span<const Tensor> stops) {
  const auto set_all = [&](std::uint8_t flag) {
    for_each_index([flags = flags_.data(), flag](std::uint32_t index) { flags[index] = flag; });
  };
  set_all(0);
  std::uint32_t leaves = 0;
  for (const Value* source : sources_) {
    if (source == nullptr || flags_[source->index] != 0) continue;
    flags_[source->index] = reached | is_source;
    leaves += source->producer == nullptr ? 1 : 0;
  }
  if (stops.empty() && leaves == tape_.leaf_count()) {  // every value comes from some leaf
    set_all(reached);
    for (const Value* source : sources_) {
      if (source != nullptr) flags_[source->index] |= is_source;
    }
    return;
  }
  for (const Tensor& stop : stops) {
    const Value* value = tape_.find(stop);
    if (value == nullptr) continue;
    const bool is_also_source = std::count(sources_.begin(), sources_.end(), value) != 0;
    flags_[value->index] = is_also_source ? reached | is_source | is_stop : is_stop;
  }
  for (const Entry* entry : entries_) {
    bool any = false;
    for (const Edge& input : entry->inputs()) any |= reaches(input.value);
    if (!any) continue;
    for (const Edge& output : entry->outputs()) {
      std::uint8_t& flags = flags_[output.value->index];
      if ((flags & is_stop) == 0) flags |= reached;
    }
  }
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

// A part of a view is a part of what it views, so `x[i][j]`, or `w[i]` of a Variable that is read
// each time, adds straight into the one total and never makes a view's whole gradient.
Tensor& Sweep::total(const Entry& entry, int input, Region* part) {
  const Value* value = entry.edges[input].value;
  while (!totals_[value->index].defined()) {
    const Entry* producer = value->producer;
    if (flags_[value->index] == reached && producer->def->region != nullptr && !producer->rule) {
      const Value* viewed = producer->edges[0].value;
      const Region place = producer->def->region(producer->state, viewed->shape, value->shape);
      if (part != nullptr ? see_through(place, *part)
                          : viewed->shape == value->shape && is_one_run(place)) {
        value = viewed;
        continue;
      }
    }
    totals_[value->index] = allocate_zeros("gradient", value->dtype, value->shape);
  }
  return totals_[value->index];
}

__attribute__((always_inline)) inline void Sweep::step_back(const Entry& entry, std::size_t inputs,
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
  rules_.enter(entry);
  if ((flags & is_source) == 0) {
    if (any) Backward(entry, grads, needed.data(), *this).run();
    for (std::size_t i = 0; i < outputs; ++i) grads[i] = Tensor();
  } else if (any) {
    step_back_from_source(entry, needed.data());
  }
}

// A source's gradient is a result, so the rule gets a copy, which it may not write over.
void Sweep::step_back_from_source(const Entry& entry, const bool* needed) {
  const std::uint32_t first = first_output(entry);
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
  for (std::size_t i = entries_.size(); i-- > 0;) {
    Entry* entry = entries_[i];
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

void Sweep::count_uses(std::uint32_t* uses) const {
  for_each_index([&](std::uint32_t index) { uses[index] = 0; });
  for (const Entry* entry : entries_) {
    for (const Edge& input : entry->inputs()) {
      if (reaches(input.value)) ++uses[input.value->index];
    }
  }
}

Sweep::Extent Sweep::extent() const {
  const Scratch<std::uint32_t> uses(count_);
  count_uses(uses.data());
  Extent extent;
  std::int64_t live = 0;
  const auto size_of = [](const Value& value) {
    return product(value.shape, 0, value.shape.size());
  };
  const auto bytes_of = [&](const Value& value) {
    return size_of(value) * static_cast<std::int64_t>(dtype_size(value.dtype));
  };
  const auto add = [&](const Value* value) {
    if (!reaches(value)) return;
    ++extent.values;
    extent.elements += size_of(*value);
    extent.most_bytes = std::max(extent.most_bytes, live += bytes_of(*value));
  };
  for (const Value* source : sources_) add(source);
  for (const Entry* entry : entries_) {
    for (const Edge& output : entry->outputs()) add(output.value);
    for (const Edge& input : entry->inputs()) {
      if (reaches(input.value) && --uses[input.value->index] == 0) live -= bytes_of(*input.value);
    }
  }
  return extent;
}

Tensor Sweep::forward(const Tensor* seeds, const Tensor& target, Push push) {
  const Value* goal = tape_.find(target);
  if (!reaches(goal)) return {};
  // A tangent goes at its last use, which may then write over it.
  const Scratch<std::uint32_t> uses(count_);
  count_uses(uses.data());
  ++uses[goal->index];
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i] != nullptr) totals_[sources_[i]->index] = seeds[i];
  }
  for (const Entry* entry : entries_) {
    const std::uint32_t first = first_output(*entry);
    if (first > goal->index) break;
    SmallArray<Tensor> tangents(entry->input_count);
    bool any = false;
    for (std::uint32_t i = 0; i < entry->input_count; ++i) {
      const Value* input = entry->edges[i].value;
      if (!reaches(input)) continue;
      Tensor& tangent = totals_[input->index];
      tangents[i] = --uses[input->index] == 0 ? std::move(tangent) : tangent;
      any |= tangents[i].defined();
    }
    if (any) push(*entry, tangents.data(), &totals_[first], rules_);
  }
  Tensor result = std::move(totals_[goal->index]);
  for_each_index([&](std::uint32_t index) { totals_[index] = Tensor(); });
  return result;
}

}  // namespace xtape::detail
