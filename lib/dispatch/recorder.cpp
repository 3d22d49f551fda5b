#include "dispatch/recorder.hpp"

#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "core/pool.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/op.hpp"
#include "dispatch/registered.hpp"
#include "dispatch/state.hpp"
#include "dispatch/tracer.hpp"
#include "xtape/tape.hpp"

namespace xtape {
namespace detail {
namespace {

// "a NaN", "an infinity", or null if every element is finite.
const char* first_fault(const Tensor& x) {
  if (!is_differentiable(x.dtype())) return nullptr;
  const Unobserved inside;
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
      fail<ValueError>(def.caller(), "the op ", def.name, " gave ", fault,
                       " in its result of shape ", output.shape(),
                       ", and CheckNumerics expects finite values");
    }
  }
}

bool may_have_users_rule(const ThreadRecorders& thread, const OpDef& def) {
  return !thread.overrides.empty() || def.has_registered_rule.load(std::memory_order_relaxed);
}

__attribute__((always_inline)) inline OpCall call_of(const OpDef& def, const void* state,
                                                     Inputs inputs, Span<const Tensor> outputs,
                                                     const SharedRule& rule, const Tensor* spent) {
  const auto has_gradient = [](const Tensor& x) { return is_differentiable(node(x).dtype); };
  const bool differentiable = outputs.size() == 1
                                  ? has_gradient(outputs[0])
                                  : std::any_of(outputs.begin(), outputs.end(), has_gradient);
  const bool cuts = !differentiable || (def.calculus == Calculus::cut && !rule);
  return {def, state, inputs, outputs, rule, spent, cuts};
}

void show_recorders(const ThreadRecorders& thread, const OpCall& call) {
  if (thread.checks_ops()) check_outputs(call.def, call.outputs);
  // By index: forward mode runs rules, which may start and stop recorders of their own.
  for (std::size_t i = 0; i < thread.recorders.size(); ++i) {
    if (thread.is_active(*thread.recorders[i])) thread.recorders[i]->record(call);
  }
}

__attribute__((noinline)) void record_in_general(const OpDef& def, const void* state, Inputs inputs,
                                                 Span<const Tensor> outputs, const Tensor* spent) {
  const ThreadRecorders& thread = ThreadRecorders::mine();
  const SharedRule rule = may_have_users_rule(thread, def) ? users_rule(def) : nullptr;
  const OpCall call = call_of(def, state, inputs, outputs, rule, spent);
  for (Tracer* tracer : thread.tracers) tracer->record(call);
  show_recorders(thread, call);
}

const SharedRule no_rule;

}  // namespace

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
    alone = recording ? nullptr : recorder;
    recording = true;
  }
  *traced = !tracers.empty();
  if (*traced || checks_ops()) alone = nullptr;
  *observed = recording || *traced || checks_ops();
}

Pause::Pause(std::uint64_t first)
    : thread_(ThreadRecorders::mine()),
      first_(first),
      last_(std::max(thread_.recorders.empty() ? 0 : thread_.recorders.back()->id_,
                     thread_.tracers.empty() ? 0 : thread_.tracers.back()->id_)) {
  change(1);
}

Pause::~Pause() { change(-1); }

void Pause::change(int by) noexcept {
  const auto change_one = [&](Observer* observer) {
    if (observer->id_ >= first_ && observer->id_ <= last_) observer->pauses_ += by;
  };
  for (Recorder* recorder : thread_.recorders) change_one(recorder);
  for (Tracer* tracer : thread_.tracers) change_one(tracer);
  thread_.refresh();
}

void Isolated::swap() noexcept {
  std::swap<Observers>(thread_, others_);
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
      outer_rule_(thread_.running_rule),
      was_checking_rules_(std::exchange(thread_.checks_rules_instead, true)) {
  if (thread_.numerics_checks > 0) thread_.refresh();
}

RunningRules::~RunningRules() {
  thread_.running_rule = outer_rule_;
  thread_.checks_rules_instead = was_checking_rules_;
  if (thread_.numerics_checks > 0) thread_.refresh();
}

void RunningRules::check_finite(const OpDef& def, const Tensor& result, const char* pass) {
  if (const char* fault = first_fault(result)) {
    fail<ValueError>(def.caller(), "the ", pass, " of ", def.name, " gave ", fault,
                     " in a gradient of shape ", result.shape(),
                     ", and CheckNumerics expects finite values");
  }
}

bool is_recording() { return thread_is_observed && ThreadRecorders::mine().recording; }

bool is_tracked_by_any(const Tensor& x) {
  const ThreadRecorders& thread = ThreadRecorders::mine();
  return std::any_of(thread.recorders.begin(), thread.recorders.end(), [&](const Recorder* each) {
    return thread.is_active(*each) && each->tracks(x);
  });
}

int recording_depth() {
  const ThreadRecorders& thread = ThreadRecorders::mine();
  int depth = is_tracing() ? 3 : 0;
  for (const Recorder* recorder : thread.recorders) {
    if (thread_is_observed && thread.is_active(*recorder)) depth += recorder->depth();
  }
  return depth;
}

void record(const OpDef& def, const void* state, Inputs inputs, Span<const Tensor> outputs,
            const Tensor* spent) {
  const ThreadRecorders* thread = PerThread<ThreadRecorders>::existing();
  if (XTAPE_UNLIKELY(thread == nullptr || thread->alone == nullptr ||
                     may_have_users_rule(*thread, def))) {
    return record_in_general(def, state, inputs, outputs, spent);
  }
  thread->alone->record(call_of(def, state, inputs, outputs, no_rule, spent));
}

void record_rule(const OpDef& def, const void* state, Inputs inputs, Span<const Tensor> outputs,
                 const SharedRule& rule) {
  if (!thread_is_observed) return;
  const ThreadRecorders& thread = ThreadRecorders::mine();
  const OpCall call = call_of(def, state, inputs, outputs, rule, nullptr);
  for (Tracer* tracer : thread.tracers) tracer->record_rule(call);
  show_recorders(thread, call);
}

SharedRule users_rule(const OpDef& def) {
  const ThreadRecorders& thread = ThreadRecorders::mine();
  for (auto it = thread.overrides.rbegin(); it != thread.overrides.rend(); ++it) {
    if (it->def == &def) return it->rule;
  }
  return def.has_registered_rule.load(std::memory_order_relaxed) ? registered_rule(def) : nullptr;
}

bool is_overridden(const OpDef& def) {
  return may_have_users_rule(ThreadRecorders::mine(), def) && users_rule(def) != nullptr;
}

Tensors untracked_aliases(Span<const Tensor> tensors) {
  Tensors aliases;
  aliases.reserve(tensors.size());
  if (!is_tracing()) {
    for (const Tensor& x : tensors) aliases.push_back(alias(x));
    return aliases;
  }
  const Pause hidden;
  for (const Tensor& x : tensors) aliases.push_back(algebra::same(x));
  return aliases;
}

void note_read_out(const Tensor& x) {
  if (!thread_is_observed) return;
  note_host_read(x);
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
  detail::untraceable("it opens a CheckNumerics");
  detail::count_scope(&detail::ThreadRecorders::numerics_checks, 1);
}
CheckNumerics::~CheckNumerics() {
  detail::count_scope(&detail::ThreadRecorders::numerics_checks, -1);
}

}  // namespace xtape
