#include "transforms/pure_function.hpp"

#include <algorithm>

#include "autodiff/gradient.hpp"
#include "compile/routine.hpp"
#include "core/check.hpp"
#include "core/pool.hpp"
#include "program/interpret.hpp"
#include "program/recording.hpp"
#include "program/steps.hpp"

namespace xtape::detail {
namespace {

// About as many small ops as run in the time that compiling a small program takes.
constexpr std::int64_t ops_worth_compiling = 5000;

bool is_pure(const Program& program) {
  return std::all_of(program.steps.begin(), program.steps.end(), [](const Step& step) {
    return step.def->is_pure && step.def != &WithRule::def();
  });
}

bool is_traced(const Tensor& x) {
  const std::vector<Tracer*>& tracers = ThreadRecorders::mine().tracers;
  return std::any_of(tracers.begin(), tracers.end(), [&](const Tracer* tracer) {
    return static_cast<const Recording*>(tracer)->tracks(x);
  });
}

}  // namespace

PureFunction::PureFunction(std::shared_ptr<const Program> program, bool is_kept)
    : program_(std::move(program)), is_kept_(is_kept) {}

Tensors PureFunction::operator()(Tensors inputs) const {
  return interpret(*program_, std::move(inputs));
}

SharedFunction PureFunction::derived(const std::string& key, ListFunction f,
                                     const Tensors& samples) const {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = derived_.find(key); found != derived_.end()) return found->second;
  }
  const Isolated isolated;
  const Tensors inputs = untracked_aliases(samples);
  Recording recording(Recording::Scope::from_inputs);
  for (const Tensor& input : inputs) recording.add_input(input);
  auto made = std::make_shared<const PureFunction>(recording.finish(f(inputs)), is_kept_);
  if (!recording.obstacle().empty()) throw Diverged{recording.obstacle()};
  const std::lock_guard lock(mutex_);
  return derived_.emplace(key, std::move(made)).first->second;
}

const Routine& PureFunction::routine() const {
  const std::lock_guard lock(mutex_);
  if (!routine_) routine_ = std::make_shared<const Routine>(program_);
  return *routine_;
}

Lifted lift(ListFunction f, const Tensors& samples) {
  const Tensors arguments = untracked_aliases(samples);
  Lifted lifted;
  std::shared_ptr<Program> program;
  const std::uint64_t first_id = next_id();
  {
    const MayRecord may_record;  // a solver differentiates its function, under NoGrad too
    Recording recording(Recording::Scope::from_inputs);
    for (const Tensor& argument : arguments) recording.add_input(argument);
    lifted.results = f(arguments);
    program = recording.finish(lifted.results);
    if (!recording.obstacle().empty() || !is_pure(*program)) return lifted;
  }
  const std::uint64_t last_id = next_id();
  for (Slot slot = 0; slot < program->slots.size(); ++slot) {
    Tensor& constant = program->slots[slot].constant;
    if (!constant.defined()) continue;
    // A tape may watch what the function did not make at some later call of an outer program.
    const bool is_own = node(constant).id > first_id && node(constant).id < last_id;
    if (is_tracked_by_any(constant) || (is_tracing() && (!is_own || is_traced(constant)))) {
      lifted.captures.push_back(std::exchange(constant, Tensor()));
      program->inputs.push_back(slot);
    }
  }
  lifted.function = std::make_shared<const PureFunction>(std::move(program), is_tracing());
  return lifted;
}

Evaluator::Evaluator(SharedFunction function)
    : function_(std::move(function)), ops_left_(function_->is_kept_ ? 0 : ops_worth_compiling) {}

void Evaluator::run(Inputs inputs, Span<Tensor> outputs) {
  if (routine_ == nullptr && ops_left_ <= 0) routine_ = &function_->routine();
  if (routine_ != nullptr) return routine_->run(inputs, outputs);
  ops_left_ -= static_cast<std::int64_t>(function_->program().steps.size()) + 1;
  Tensors results = (*function_)(copies_of(inputs));
  for (std::size_t i = 0; i < results.size(); ++i) {
    outputs[i] = results[i].defined() ? as_result(std::move(results[i])) : Tensor();
  }
}

Tensors Evaluator::operator()(const Tensors& inputs) {
  Tensors outputs(function_->program().outputs.size());
  run(Addresses(inputs), {outputs.data(), outputs.size()});
  return outputs;
}

}  // namespace xtape::detail
