#include "compile/scalar/executable.hpp"

#include <algorithm>

#include "compile/scalar/runner.hpp"
#include "compile/x86/machine_code.hpp"

namespace xtape::detail::scalar {

struct Executable::Parts {
  std::vector<Runner> runners;
  x86::Pages code;
  std::int64_t scratch_bytes = 0;
};

Executable::Executable(std::vector<Kernel> kernels, kernels::Isa isa)
    : parts_(std::make_unique<Parts>()) {
  std::vector<Runner>& runners = parts_->runners;
  runners.resize(kernels.size());
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    plan_loops(runners[i].plan, kernels[i]);
    plan_steps(runners[i].plan, std::move(kernels[i]));
  }
  parts_->code = x86::write_machine_code(runners, isa);
  for (Runner& runner : runners) {
    if (parts_->code.size() > 0) {
      runner.plan.body = std::vector<Instruction>();
    } else {
      runner.frame_bytes = runner.interpreter.emplace(runner.plan).frame_bytes();
    }
    parts_->scratch_bytes = std::max(parts_->scratch_bytes, runner.scratch_bytes());
  }
}

Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

int Executable::run(std::size_t kernel, void* const* buffers, void* scratch) const {
  return parts_->runners[kernel].run(buffers, static_cast<std::byte*>(scratch));
}

std::size_t Executable::scratch_bytes() const { return parts_->scratch_bytes; }

std::size_t Executable::code_bytes() const { return parts_->code.size(); }

}  // namespace xtape::detail::scalar
