// recompute_grad: one entry on the tape, whose rule runs the function again under a tape of its
// own.
#include <algorithm>
#include <memory>

#include "autodiff/gradient.hpp"
#include "autodiff/sweep.hpp"
#include "core/check.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/enclosure.hpp"
#include "dispatch/registered.hpp"
#include "dispatch/replay_log.hpp"
#include "dispatch/stand_ins.hpp"

#include "xtape/derivatives.hpp"

namespace xtape {
namespace detail {
namespace {

constexpr const char* function = "recompute_grad";

// What the first run leaves for the second. The entry's inputs are the function's arguments, then
// the tracked tensors that it captured, then its reads of tracked Variables.
struct FirstRun {
  std::shared_ptr<const MultiFunction> f;
  std::size_t argument_count = 0, captured_count = 0;
  ReplayLog log;
  std::vector<std::size_t> tracked_reads;  // places in log.reads
  std::vector<ThreadRecorders::Override> overrides;
  std::shared_ptr<const StandInChain> stand_ins;
};
using State = std::shared_ptr<const FirstRun>;

bool holds(const Tensors& list, const Tensor& x) {
  return std::any_of(list.begin(), list.end(),
                     [&](const Tensor& y) { return &node(x) == &node(y); });
}

class Capturing final : public Enclosure {
 public:
  explicit Capturing(FirstRun& first) : first_(first) {}

  Tensors tensors;
  Variables variables;

 private:
  void on_use(const Tensor& x) override {
    if (!holds(tensors, x)) tensors.push_back(x);
  }
  void on_read(const Variable& variable) override {
    variables.push_back(variable);
    first_.tracked_reads.push_back(first_.log.reads.size() - 1);
  }

  FirstRun& first_;
};

bool was_used(const Tape& tape, const Value* value) {
  for (const Entry* entry : tape.entries()) {
    for (const Edge& input : entry->inputs()) {
      if (input.value == value) return true;
    }
  }
  return false;
}

void run_again(const void* state, Backward& step) {
  const FirstRun& first = **static_cast<const State*>(state);
  const std::size_t count = step.input_count();
  const std::size_t first_read = first.argument_count + first.captured_count;
  // What was captured keeps its identity, since the function holds it. The rest gets a new one, in
  // case it is captured as well.
  Tensors inputs(count);
  for (std::size_t i = 0; i < count; ++i) {
    const bool captured = i >= first.argument_count && i < first_read;
    const Tensor& input = step.input(static_cast<int>(i));
    inputs[i] = captured ? input : algebra::same(input);
  }
  ReplayLog log = first.log;
  for (std::size_t i = first_read; i < count; ++i) {
    log.reads[first.tracked_reads[i - first_read]] = inputs[i];
  }

  const MayRecord may_record;
  ThreadRecorders::mine().running_rule = nullptr;  // the ops that follow are the user's
  Tape tape;
  std::vector<Value*> sources(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (step.needs(static_cast<int>(i))) sources[i] = tape.watch(inputs[i]);
  }
  Tensors outputs = [&] {
    const Replay replay(log, Replay::Run::second);
    const OtherOverrides same(first.overrides);
    const StandInScope as_before(first.stand_ins);
    return (*first.f)({inputs.begin(), inputs.begin() + first.argument_count});
  }();
  if (outputs.size() != step.entry().output_count) {
    fail<GradientError>(function, "expected ", step.output_count(),
                        " outputs from the second run, as from the first, got ", outputs.size());
  }
  Tensors targets, seeds;
  for (int i = 0; i < step.output_count(); ++i) {
    if (!step.grad(i).defined()) continue;
    check_matches(function, "an output of the second run", outputs[i], step.grad(i));
    targets.push_back(outputs[i]);
    seeds.push_back(step.grad(i));
  }

  Tensors gradients(count);
  const Tape::Use use(tape, function);
  Sweep(tape, sources).backward(targets, seeds.data(), gradients.data(), true);
  for (std::size_t i = 0; i < count; ++i) {
    if (gradients[i].defined()) {
      step.give(static_cast<int>(i), std::move(gradients[i]));
    } else if (sources[i] != nullptr && i >= first.argument_count && i < first_read &&
               !was_used(tape, sources[i]) && !holds(outputs, inputs[i]) &&
               !holds(first.log.reads, inputs[i])) {
      fail<GradientError>(function, "the first run used a tensor of shape ", inputs[i].shape(),
                          " that the second did not; capture tensors by value");
    }
  }
}

Tensors run_first(const std::shared_ptr<const MultiFunction>& f, const Tensors& arguments) {
  static OpDef def = engine_op<State>(function, Calculus::general, saves::inputs, run_again);
  const auto first = std::make_shared<FirstRun>();
  first->f = f;
  first->argument_count = arguments.size();
  first->overrides = ThreadRecorders::mine().overrides;
  first->stand_ins = StandInScope::current();

  Tensors inputs = arguments, outputs;
  Variables variables;
  {
    Capturing capturing(*first);
    const Replay replay(first->log, Replay::Run::first);
    outputs = capturing.run(function, *f, arguments);
    first->captured_count = capturing.tensors.size();
    inputs.insert(inputs.end(), capturing.tensors.begin(), capturing.tensors.end());
    variables = std::move(capturing.variables);
  }
  for (std::size_t i = 0; i < variables.size(); ++i) {
    inputs.push_back(present_read(variables[i], Tensor(first->log.reads[first->tracked_reads[i]])));
  }
  const State state = first;
  record_rule(def, &state, Addresses(inputs), outputs, nullptr);
  return outputs;
}

}  // namespace
}  // namespace detail

MultiFunction recompute_grad(MultiFunction f) {
  if (!f) detail::fail<ValueError>(detail::function, "expected a function, got an empty one");
  return [f = std::make_shared<const MultiFunction>(std::move(f))](const Tensors& arguments) {
    // A program must hold the ops themselves, since `f` may refer to this call's tensors.
    const bool saves_memory = detail::is_recording() && !detail::is_tracing();
    return saves_memory ? detail::run_first(f, arguments) : (*f)(arguments);
  };
}

}  // namespace xtape
