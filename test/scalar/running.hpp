// Ways to run a kernel, for the tests.
#pragma once

#include <string>
#include <vector>

#include "compile/scalar/builder.hpp"
#include "compile/scalar/executable.hpp"

namespace xtape::detail::scalar {

/// The interpreter, and each kind of machine code that this processor runs.
std::vector<kernels::Isa> usable_isas();

/// Runs the first kernel, with scratch that is full of NaNs.
int run_first(const Executable& executable, const std::vector<void*>& buffers);

/// Kernels that were exported, and then compiled as strict C99 and loaded.
class CompiledC {
 public:
  explicit CompiledC(const std::vector<Kernel>& kernels);
  CompiledC(const CompiledC&) = delete;
  CompiledC& operator=(const CompiledC&) = delete;
  ~CompiledC();

  int run(std::size_t kernel, const std::vector<void*>& buffers) const;

 private:
  void* library_;
};

}  // namespace xtape::detail::scalar
