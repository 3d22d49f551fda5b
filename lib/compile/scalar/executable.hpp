// Kernels made ready to run: as machine code where that can be had, and else interpreted.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "compile/scalar/kernel.hpp"

namespace xtape::detail::scalar {

inline constexpr std::size_t scratch_alignment = 64;

/// The kernels of one program, which share their pages of code. It never changes once made, so
/// several threads may run it at once, each with its own scratch.
class Executable {
 public:
  /// `Isa::baseline` asks for the interpreter, which also serves where the system refuses
  /// executable memory. `isa` must be one that the processor has.
  explicit Executable(std::vector<Kernel> kernels = {}, kernels::Isa isa = kernels::active_isa());
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;
  ~Executable();

  /// Runs the kernel at that position, on several threads if that pays; the bits of its results do
  /// not depend on how many. On one thread it allocates nothing and takes no lock.
  ///
  /// Gives 0, or the code of a check that failed; then what the kernel writes is unspecified.
  /// A buffer is aligned as its elements are. `scratch` has `scratch_bytes()`, is aligned to
  /// `scratch_alignment`, and carries nothing from one run to the next.
  int run(std::size_t kernel, void* const* buffers, void* scratch) const;

  /// Enough for any of the kernels.
  std::size_t scratch_bytes() const;
  /// The size of the machine code, which is 0 if the kernels are interpreted.
  std::size_t code_bytes() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace xtape::detail::scalar
