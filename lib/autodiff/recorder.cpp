#include "autodiff/recorder.hpp"

#include <algorithm>
#include <cmath>

#include "autodiff/registered.hpp"
#include "core/check.hpp"
#include "core/pool.hpp"
#include "xtape/tape.hpp"

namespace xtape {
namespace detail {
namespace {

// "a NaN", "an infinity", or null if every element is finite.
const char* first_fault(const Tensor& x) {
  if (!is_differentiable(x.dtype())) return nullptr;
  const Tensor values = packed(is_half(x.dtype()) ? converted(x, float32) : x);
  const std::int64_t count = values.size() * (is_complex(x.dtype()) ? 2 : 1);
  return visit<wide_floats>(real_dtype(values.dtype()), [&](auto zero) -> const char* {
    const auto* first = data_of<decltype(zero)>(values);
    const auto* fault =
        std::find_if(first, first + count, [](auto v) { return !std::isfinite(v); });
    return fault == first + count ? nullptr : std::isnan(*fault) ? "a NaN" : "an infinity";
  });
}

void check_outputs(const OpDef& def, Span<const Tensor> outputs) {
  for (const Tensor& output : outputs) {
    if (const char* fault = first_fault(output)) {
      fail<ValueError>(def.function != nullptr ? def.function : def.name, "the op ", def.name,
                       " gave ", fault, " in its result of shape ", output.shape(),
                       ", and CheckNumerics expects finite values");
    }
  }
}

__attribute__((noinline)) SharedRule users_rule(const ThreadRecorders& thread, const OpDef& def) {
  for (auto it = thread.overrides.rbegin(); it != thread.overrides.rend(); ++it) {
    if (it->def == &def) return it->rule;
  }
  return def.has_registered_rule.load(std::memory_order_relaxed) ? registered_rule(def) : nullptr;
}

bool may_have_users_rule(const ThreadRecorders& thread, const OpDef& def) {
  return !thread.overrides.empty() || def.has_registered_rule.load(std::memory_order_relaxed);
}

__attribute__((always_inline)) inline OpCall call_of(const OpDef& def, const void* state,
                                                     Inputs inputs, Span<const Tensor> outputs,
                                                     const SharedRule& rule) {
  const auto has_gradient = [](const Tensor& x) { return is_differentiable(node(x).dtype); };
  const bool differentiable = outputs.size() == 1
                                  ? has_gradient(outputs[0])
                                  : std::any_of(outputs.begin(), outputs.end(), has_gradient);
  return {def,     state, inputs,
          outputs, rule,  !differentiable || (def.calculus == Calculus::cut && !rule)};
}

__attribute__((noinline)) void record_in_general(const OpDef& def, const void* state, Inputs inputs,
                                                 Span<const Tensor> outputs) {
  const ThreadRecorders& thread = ThreadRecorders::mine();
  record_with_rule(def, state, inputs, outputs,
                   may_have_users_rule(thread, def) ? users_rule(thread, def) : nullptr);
}

const SharedRule no_rule;

}  // namespace

__thread bool thread_is_observed = false;

void Recorder::join() {
  leave();
  ThreadRecorders& thread = ThreadRecorders::mine();
  thread.recorders.push_back(this);
  thread_ = &thread;
  id_ = next_id();
  pauses_ = 0;
  thread.refresh();
}

void Recorder::leave() noexcept {
  if (thread_ == nullptr) return;
  std::vector<Recorder*>& list = thread_->recorders;
  list.erase(std::find(list.begin(), list.end(), this));
  std::exchange(thread_, nullptr)->refresh();
}

ThreadRecorders::~ThreadRecorders() {
  for (Recorder* recorder : recorders)
    recorder->thread_ = nullptr;  // a tape may outlive its thread
  *observed = false;
}

void ThreadRecorders::refresh() noexcept {
  recording = false;
  alone = nullptr;
  for (Recorder* recorder : recorders) {
    if (!is_active(*recorder)) continue;
    alone = recording || checks_ops() ? nullptr : recorder;
    recording = true;
  }
  *observed = recording || checks_ops();
}

Pause::Pause(std::uint64_t first)
    : thread_(ThreadRecorders::mine()),
      first_(first),
      last_(thread_.recorders.empty() ? 0 : thread_.recorders.back()->id_) {
  change(1);
}

Pause::~Pause() { change(-1); }

void Pause::change(int by) noexcept {
  for (Recorder* recorder : thread_.recorders) {
    if (recorder->id_ >= first_ && recorder->id_ <= last_) recorder->pauses_ += by;
  }
  thread_.refresh();
}

MayRecord::MayRecord()
    : thread_(ThreadRecorders::mine()),
      no_grads_(std::exchange(thread_.no_grads, 0)),
      floor_(thread_.floor) {
  if (no_grads_ > 0) thread_.floor = next_id();
}

MayRecord::~MayRecord() {
  thread_.no_grads += no_grads_;
  thread_.floor = floor_;
  thread_.refresh();
}

RunningRules::RunningRules()
    : thread_(ThreadRecorders::mine()),
      was_checking_rules_(std::exchange(thread_.checks_rules_instead, true)) {
  if (thread_.numerics_checks > 0) thread_.refresh();
}

RunningRules::~RunningRules() {
  thread_.checks_rules_instead = was_checking_rules_;
  if (thread_.numerics_checks > 0) thread_.refresh();
}

void RunningRules::check_finite(const OpDef& def, const Tensor& result, const char* pass) {
  if (const char* fault = first_fault(result)) {
    fail<ValueError>(def.function != nullptr ? def.function : def.name, "the ", pass, " of ",
                     def.name, " gave ", fault, " in a gradient of shape ", result.shape(),
                     ", and CheckNumerics expects finite values");
  }
}

bool is_recording() { return thread_is_observed && ThreadRecorders::mine().recording; }

int recording_depth() {
  const ThreadRecorders& thread = ThreadRecorders::mine();
  int depth = 0;
  for (const Recorder* recorder : thread.recorders) {
    if (thread_is_observed && thread.is_active(*recorder)) depth += recorder->depth();
  }
  return depth;
}

void record(const OpDef& def, const void* state, Inputs inputs, Span<const Tensor> outputs) {
  const ThreadRecorders* thread = PerThread<ThreadRecorders>::existing();
  if (XTAPE_UNLIKELY(thread == nullptr || thread->alone == nullptr ||
                     may_have_users_rule(*thread, def))) {
    return record_in_general(def, state, inputs, outputs);
  }
  thread->alone->record(call_of(def, state, inputs, outputs, no_rule));
}

void record_with_rule(const OpDef& def, const void* state, Inputs inputs,
                      Span<const Tensor> outputs, const SharedRule& rule) {
  const ThreadRecorders& thread = ThreadRecorders::mine();
  if (thread.checks_ops()) check_outputs(def, outputs);
  const OpCall call = call_of(def, state, inputs, outputs, rule);
  // By index: forward mode runs rules, which may start and stop recorders of their own.
  for (std::size_t i = 0; i < thread.recorders.size(); ++i) {
    if (thread.is_active(*thread.recorders[i])) thread.recorders[i]->record(call);
  }
}

bool records_shapes_only(const OpDef& def) {
  return def.saved == saves::nothing && !ThreadRecorders::mine().checks_ops() &&
         !is_overridden(def);
}

bool is_overridden(const OpDef& def) {
  const ThreadRecorders& thread = ThreadRecorders::mine();
  return may_have_users_rule(thread, def) && users_rule(thread, def) != nullptr;
}

void note_read_out(const Tensor& x) {
  if (!thread_is_observed) return;
  const ThreadRecorders& thread = ThreadRecorders::mine();
  for (auto it = thread.recorders.rbegin(); it != thread.recorders.rend(); ++it) {
    if (thread.is_active(**it) && (*it)->note_read_out(x)) return;
  }
}

namespace {

void count_scope(int ThreadRecorders::*counter, int change) {
  ThreadRecorders& thread = ThreadRecorders::mine();
  thread.*counter += change;
  thread.refresh();
}

}  // namespace
}  // namespace detail

NoGrad::NoGrad() { detail::count_scope(&detail::ThreadRecorders::no_grads, 1); }
NoGrad::~NoGrad() { detail::count_scope(&detail::ThreadRecorders::no_grads, -1); }

CheckNumerics::CheckNumerics() {
  detail::count_scope(&detail::ThreadRecorders::numerics_checks, 1);
}
CheckNumerics::~CheckNumerics() {
  detail::count_scope(&detail::ThreadRecorders::numerics_checks, -1);
}

}  // namespace xtape
