// Exports each row of the table that can be, with its gradients, and runs the C.
#include <algorithm>
#include <set>

#include "op_table/trial.hpp"
#include "support/exported.hpp"
#include "support/shorthands.hpp"

namespace xtape::testing {
namespace {

MultiFunction with_gradients(const Trial& trial) {
  return [trial](const Tensors& inputs) {
    GradientTape tape;
    for (const Tensor& x : inputs) tape.watch(x);
    Tensors outputs = trial.run(inputs);
    for (const Tensor& gradient :
         tape.gradients(outputs, inputs, {{}, {}, Unconnected::undefined})) {
      outputs.push_back(gradient);
    }
    return outputs;
  };
}

}  // namespace

TEST_CASE("each op that can be exported gives its values and gradients in C") {
  struct Export {
    Trial trial;
    Tensors expected;
  };
  ExportedC functions;
  std::vector<Export> exports;
  std::set<std::string> tried, covered;
  for_each_trial(true, [&](const Trial& trial) {
    const bool is_in_c = holds({float32, float64, int32, boolean}, trial.dtype());
    if (!is_in_c || trial.inputs().empty()) return;
    tried.insert(trial.row().op);
    const MultiFunction values = [&](const Tensors& inputs) { return trial.run(inputs); };
    for (const MultiFunction& f : {with_gradients(trial), values}) {
      const auto compiled = compile(f);
      const Tensors results = compiled(trial.inputs());
      const std::string refusal =
          message_of<ValueError>([&] { functions.add(compiled, trial.inputs(), results); });
      if (refusal.rfind("to_c: ", 0) == 0) continue;
      exports.push_back({trial, f(trial.inputs())});
      covered.insert(trial.row().op);
      break;
    }
  });
  for (std::size_t i = 0; i < exports.size(); ++i) {
    const auto& [trial, expected] = exports[i];
    INFO(trial.row().op << " in " << trial.dtype());
    const ExportedC::Outcome outcome = functions.run(i, trial.inputs());
    // The C leaves a singular matrix to its caller.
    if (outcome.code != 0 && trial.row().op.find("Determinant") != std::string::npos) continue;
    CHECK(outcome.code == 0);
    for (std::size_t k = 0; k < expected.size(); ++k) {
      if (!expected[k].defined()) continue;
      const Tensor sizes = abs(cast(expected[k], float64));
      const double largest = reduce_max(where(is_finite(sizes), sizes, 0)).item<double>();
      CHECK_TENSOR(outcome.results[k], expected[k],
                   8 * std::max(largest, 1.0) * trial.tolerance(expected[k]));
    }
  }
  for (const char* op :
       {"AddV2", "Tanh", "Gelu", "Sum", "Softmax", "MatMul", "MatrixSolve", "Cholesky", "Roll"}) {
    INFO(op);
    CHECK(covered.count(op) == tried.count(op));
  }
}

}  // namespace xtape::testing
