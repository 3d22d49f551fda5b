#include "compile/optimized.hpp"

#include "autodiff/gradient.hpp"
#include "core/check.hpp"
#include "program/interpret.hpp"

namespace xtape::detail {

Optimized::Optimized(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

Optimized::~Optimized() = default;

void Optimized::run(Inputs inputs, Span<Tensor> outputs) const {
  Tensors results = interpret(*program_, copies_of(inputs));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) outputs[i] = as_result(std::move(results[i]));
  }
}

std::string Optimized::summarize() const { return "    it runs op by op\n"; }

std::string c_source_of(const std::shared_ptr<const Program>& /*program*/,
                        const std::string& name) {
  fail<ValueError>("to_c", name, " runs op by op, and so has no C");
}

}  // namespace xtape::detail
