#include "dispatch/tracer.hpp"

#include <algorithm>

#include "core/pool.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/replay_log.hpp"

namespace xtape::detail {
namespace {

// None inside an op, which a tracer records whole.
Span<Tracer* const> tracers() {
  return is_tracing() ? Span<Tracer* const>(ThreadRecorders::mine().tracers)
                      : Span<Tracer* const>();
}

}  // namespace

void Tracer::join() {
  ThreadRecorders& thread = ThreadRecorders::mine();
  thread.tracers.push_back(this);
  thread_ = &thread;
  id_ = next_id();
  thread.refresh();
}

void Tracer::leave() noexcept {
  if (thread_ == nullptr) return;
  std::vector<Tracer*>& list = thread_->tracers;
  list.erase(std::find(list.begin(), list.end(), this));
  std::exchange(thread_, nullptr)->refresh();
}

void tell_tracers_of_read(const Tensor& x) {
  for (Tracer* tracer : tracers()) tracer->note_host_read(x);
}

// From the innermost out: only the outermost may defer, and any may refuse before that.
bool defer(const Effect& effect) {
  const Span<Tracer* const> all = tracers();
  for (std::size_t i = all.size(); i-- > 0;) {
    if (all[i]->defer(effect)) return true;
  }
  return false;
}

void assume(const char* what, const void* owner, const std::function<bool()>& still_holds) {
  for (Tracer* tracer : tracers()) tracer->assume(what, owner, still_holds);
}

void untraceable(const char* why) {
  for (Tracer* tracer : tracers()) tracer->give_up(why);
}

Tensor present_draw(std::uint64_t blocks, FunctionRef<Tensor()> advance) {
  Tensor key = Replay::draw(advance);
  for (Tracer* tracer : tracers()) {
    // To a tracer from before a second run, what that run draws again is a constant.
    if (tracer->id() > Replay::first_id_inside()) tracer->note_draw(key, blocks);
  }
  return key;
}

void* understudy(const void* real, FunctionRef<std::shared_ptr<void>()> copy) {
  Rehearsal* rehearsal = ThreadRecorders::mine().rehearsal;
  if (rehearsal == nullptr) return nullptr;
  std::shared_ptr<void>& held = rehearsal->copies[real];
  if (!held) held = copy();
  return held.get();
}

Tensors run_users_code(const UsersCode& code, const Tensors& inputs) {
  std::vector<std::size_t> marks;
  for (const Tracer* tracer : tracers()) marks.push_back(tracer->mark());
  Tensors outputs = code.body(inputs);
  if (marks.empty()) return outputs;
  const OtherOverrides none;
  // The body may return an input, or a tensor that it keeps, which must not become its result.
  for (Tensor& output : outputs) {
    if (output.defined()) output = algebra::same(output);
  }
  for (std::size_t i = 0; i < marks.size(); ++i) {
    tracers()[i]->record_users_code(marks[i], code, inputs, outputs);
  }
  return outputs;
}

}  // namespace xtape::detail
