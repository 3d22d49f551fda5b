// A program, made as fast as it can be.
#pragma once

#include <memory>
#include <string>

#include "program/program.hpp"

namespace xtape::detail {

class Optimized {
 public:
  explicit Optimized(std::shared_ptr<const Program> program);
  Optimized(const Optimized&) = delete;
  Optimized& operator=(const Optimized&) = delete;
  ~Optimized();

  /// Gives what `interpret` would, to rounding, or throws what it would. The inputs have the
  /// program's shapes and dtypes, in any layout, and nothing is recording. An output is left
  /// undefined where the program's is `no_slot`; the rest are contiguous, with identities of their
  /// own. Several threads may call it at once.
  void run(Inputs inputs, Span<Tensor> outputs) const;

  /// What the ops became, in lines that are indented by four spaces.
  std::string summarize() const;

 private:
  struct Parts;

  std::shared_ptr<const Program> program_;
  std::unique_ptr<Parts> parts_;
};

/// As `Optimized::run`, by the eager ops, which recorders see.
void run_op_by_op(const Program& program, Inputs inputs, Span<Tensor> outputs);

/// The C of `CompiledBase::to_c`. `name` is the user's, and not yet checked.
std::string c_source_of(const std::shared_ptr<const Program>& program, const std::string& name);

}  // namespace xtape::detail
