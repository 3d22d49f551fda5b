/// \file
/// The gradient tape.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape {
namespace detail {
class Tape;
struct TapeAccess;
}  // namespace detail

/// What to differentiate with respect to: `{x, w}`, Tensors or Variables.
class XTAPE_API Sources {
 public:
  /// From Tensors and Variables in any mix.
  Sources(std::initializer_list<Operand> sources);
  /// From Tensors.
  Sources(const Tensors& sources);
  /// From Variables.
  Sources(const Variables& sources);

 private:
  friend struct detail::TapeAccess;
  std::vector<Operand> sources_;
};

/// What a source that the target does not depend on gets.
enum class Unconnected {
  error,     ///< A GradientError that says why.
  zero,      ///< Zeros of the source's shape.
  undefined  ///< `Tensor()`.
};

/// How `GradientTape::gradient` differentiates.
struct GradientOptions {
  Tensors output_gradients = {};                 ///< One for each target; ones by default.
  Tensors stop_gradients = {};                   ///< Values to treat as constants.
  Unconnected unconnected = Unconnected::error;  ///< What an unconnected source gets.
};

/// How a GradientTape records.
struct TapeOptions {
  bool persistent = false;      ///< Whether it gives more than one gradient.
  bool watch_variables = true;  ///< Whether it watches each trainable Variable that is read.
};

/// Records on this thread from construction until `stop()`, destruction or, unless persistent, the
/// first gradient. Tapes nest: an outer one records an inner one's backward pass.
class XTAPE_API GradientTape {
 public:
  /// Starts recording.
  explicit GradientTape(TapeOptions options = {});
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;
  ~GradientTape();

  /// Records what is computed from `x` from now on.
  void watch(const Tensor& x);
  /// Records what is computed from reads of `variable` from now on, trainable or not.
  void watch(const Variable& variable);
  /// Stops recording. What was recorded can still be differentiated.
  void stop();
  /// Forgets everything and records again: how a prompt reuses one tape.
  void reset();
  /// The Variables that it watches, in the order in which it met them.
  Variables watched_variables() const;

  /// The gradient of the sum of `target` with respect to `source`.
  Tensor gradient(const Tensor& target, const Operand& source, const GradientOptions& options = {});
  /// The gradient of the sum of `target` with respect to each source.
  Tensors gradients(const Tensor& target, const Sources& sources,
                    const GradientOptions& options = {});
  /// The gradient of the sum of all targets with respect to each source.
  Tensors gradients(std::initializer_list<Tensor> targets, const Sources& sources,
                    const GradientOptions& options = {});
  /// The gradient of the sum of all targets with respect to each source.
  Tensors gradients(const Tensors& targets, const Sources& sources,
                    const GradientOptions& options = {});

  /// Every partial derivative, in the shape `target.shape + source.shape`.
  Tensor jacobian(const Tensor& target, const Operand& source);
  /// The Jacobian of row i of `target` by row i of `source`, where rows do not affect each other.
  Tensor batch_jacobian(const Tensor& target, const Operand& source);

  /// The recorded ops as a Graphviz graph, clustered by NameScope.
  std::string to_dot() const;

 private:
  friend struct detail::TapeAccess;
  std::unique_ptr<detail::Tape> tape_;
};

/// While it lives, no tape on this thread records. `grad` and its kin still work inside it.
class XTAPE_API NoGrad {
 public:
  /// Stops all recording.
  XTAPE_NODISCARD_CONSTRUCTOR NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();
};

/// While it lives, the first op or gradient on this thread to give a NaN or an infinity throws a
/// ValueError that names the op.
class XTAPE_API CheckNumerics {
 public:
  /// Starts checking.
  XTAPE_NODISCARD_CONSTRUCTOR CheckNumerics();
  CheckNumerics(const CheckNumerics&) = delete;
  CheckNumerics& operator=(const CheckNumerics&) = delete;
  ~CheckNumerics();
};

}  // namespace xtape
