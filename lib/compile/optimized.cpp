#include "compile/optimized.hpp"

#include <algorithm>
#include <map>

#include "autodiff/gradient.hpp"
#include "compile/c/function.hpp"
#include "compile/loops/lower.hpp"
#include "compile/loops/run.hpp"
#include "program/interpret.hpp"

namespace xtape::detail {
namespace {

std::string counted(std::int64_t count, const char* one) {
  return text(count, ' ', one, count == 1 ? "" : "s");
}

bool has_loops(const scalar::Kernel& kernel) {
  return std::any_of(kernel.extents.begin(), kernel.extents.end(), [](auto n) { return n > 1; });
}

}  // namespace

struct Optimized::Parts {
  std::shared_ptr<const Program> simplified;
  std::vector<const Guard*> guards;
  /// How many guards come before any op that may throw, so that their failure is the outcome.
  std::size_t sure_guards = 0;
  loops::Script script;
  scalar::Executable kernels;
  std::int64_t space_bytes = 0;
  std::int64_t straight_count = 0, loop_count = 0, instruction_count = 0;
};

Optimized::Optimized(std::shared_ptr<const Program> program)
    : program_(std::move(program)), parts_(std::make_unique<Parts>()) {
  Parts& parts = *parts_;
  parts.simplified = simplified(program_, Target::process);
  parts.guards = guards_of(*program_);
  loops::Dataflow flow = loops::lower(*parts.simplified, parts.guards, Target::process);
  for (const loops::Effect& effect : flow.effects) {
    const auto* check = std::get_if<loops::Check>(&effect.what);
    const std::size_t code = check != nullptr ? check->code : 0;
    if (code == parts.guards.size() + 1) break;
    if (code <= parts.guards.size()) parts.sure_guards = std::max(parts.sure_guards, code);
  }
  parts.script = loops::script_of(std::move(flow), program_->inputs.size(), Target::process);
  for (const scalar::Kernel& kernel : parts.script.kernels) {
    ++(has_loops(kernel) ? parts.loop_count : parts.straight_count);
    parts.instruction_count += static_cast<std::int64_t>(kernel.body.size());
  }
  parts.kernels = scalar::Executable(std::exchange(parts.script.kernels, {}));
  parts.space_bytes = loops::space_bytes(parts.script, parts.kernels);
}

Optimized::~Optimized() = default;

void Optimized::run(Inputs inputs, Span<Tensor> outputs) const {
  const Parts& parts = *parts_;
  const auto code = static_cast<std::size_t>(loops::run_script(
      parts.script, parts.kernels, *parts.simplified, parts.space_bytes, inputs, outputs));
  if (XTAPE_LIKELY(code == 0)) return;
  if (code <= parts.sure_guards) throw parts.guards[code - 1]->failure();
  run_op_by_op(*program_, inputs, outputs);
}

void run_op_by_op(const Program& program, Inputs inputs, Span<Tensor> outputs) {
  Tensors results = interpret(program, copies_of(inputs));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) outputs[i] = as_result(std::move(results[i]));
  }
}

std::string Optimized::summarize() const {
  const Parts& parts = *parts_;
  std::map<std::string, std::int64_t> calls;
  for (const loops::Action& action : parts.script.actions) {
    if (const auto* invoke = std::get_if<loops::Invoke>(&action)) ++calls[name_of(*invoke->step)];
    if (std::holds_alternative<loops::Multiply>(action)) ++calls["matmul"];
  }
  std::string lines =
      text("    simplified to ",
           counted(static_cast<std::int64_t>(parts.simplified->steps.size()), "op"), '\n');
  if (parts.instruction_count > 0) {
    const auto bytes = static_cast<std::int64_t>(parts.kernels.code_bytes());
    lines += text("    fused into ", counted(parts.straight_count, "straight block"), " and ",
                  counted(parts.loop_count, "loop"), ": ",
                  counted(parts.instruction_count, "instruction"), ", ",
                  bytes > 0 ? text("as ", bytes, " bytes of machine code") : "interpreted", '\n');
  }
  const char* separator = "    calls ";
  for (const auto& [name, count] : calls) {
    lines += text(std::exchange(separator, ", "), name, count > 1 ? text(" (", count, ')') : "");
  }
  return calls.empty() ? lines : lines + '\n';
}

std::string c_source_of(const std::shared_ptr<const Program>& program, const std::string& name) {
  check_c_name(name);
  if (guards_a_float(*program)) {
    fail<ValueError>("to_c", "the function reads a float on the host, which cannot be exported");
  }
  const std::shared_ptr<const Program> simple = simplified(program, Target::c);
  const std::vector<const Guard*> guards = guards_of(*program);
  const loops::Script script =
      loops::script_of(loops::lower(*simple, guards, Target::c), simple->inputs.size(), Target::c);
  return c_function(name, *simple, guards, script);
}

}  // namespace xtape::detail
