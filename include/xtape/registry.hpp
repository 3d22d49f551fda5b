/// \file
/// Ops by name, and users' own ops and gradients. Built-in ops carry TensorFlow's names.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape {
namespace detail {
class Backward;
}  // namespace detail

/// The value of an op's attribute.
using Attr =
    std::variant<bool, std::int64_t, double, std::string, DType, std::vector<std::int64_t>>;
/// An op's attributes by name.
using Attrs = std::map<std::string, Attr>;

/// One recorded op, as its gradient function sees it. It is valid during that call only.
class XTAPE_API Operation {
 public:
  /// The op's name.
  std::string name() const;
  /// How many inputs it had.
  int num_inputs() const;
  /// How many outputs it had.
  int num_outputs() const;
  /// One input.
  const Tensor& input(int index) const;
  /// One output.
  const Tensor& output(int index) const;
  /// Whether the gradient of this input will be used. It is false for an integer input.
  bool needs_gradient(int input) const;
  /// One attribute. An unknown name is a ValueError.
  Attr attr(const std::string& name) const;

 private:
  friend class detail::Backward;
  explicit Operation(const detail::Backward& step) : step_(&step) {}
  const detail::Backward* step_;
};

/// A function from tensors to tensors.
using MultiFunction = std::function<Tensors(const Tensors&)>;

/// Computes a user's op from its inputs and attributes.
using OpFunction = std::function<Tensors(const Tensors&, const Attrs&)>;

/// Takes a gradient for each output (zeros where none flowed; undefined for an integer output) and
/// gives one for each input. `Tensor()` means that the input has none.
using GradientFunction = std::function<Tensors(const Operation&, const Tensors& grads)>;

/// How a name is registered.
struct RegisterOptions {
  bool replace = false;  ///< Otherwise a name registered twice is a ValueError.
};

/// Registers an op for `call`. Tapes record it as one step, and do not look inside.
XTAPE_API void register_op(const std::string& name, OpFunction function,
                           RegisterOptions options = {});

/// Registers the gradient of an op. What tapes have recorded keeps the rule that it had.
XTAPE_API void register_gradient(const std::string& op, GradientFunction gradient,
                                 RegisterOptions options = {});

/// Runs a built-in or registered op by name, with TensorFlow's inputs and attributes.
XTAPE_API Tensors call(const std::string& op, const Tensors& inputs, const Attrs& attrs = {});

/// The names of all ops, sorted.
XTAPE_API std::vector<std::string> registered_ops();

/// Where an op's gradient comes from.
enum class GradientKind {
  rule,       ///< Its gradient function.
  composite,  ///< The ops that it is made of.
  cut,        ///< Nowhere, on purpose: it cuts the path.
  missing     ///< Nowhere: a path through it is a GradientError.
};

/// What the registry knows of an op.
struct OpInfo {
  std::string name;           ///< Its registered name.
  std::string function;       ///< The C++ function that runs it; empty for a user's op.
  std::vector<DType> dtypes;  ///< The dtypes that it takes.
  GradientKind gradient;      ///< Where its gradient comes from.
  bool loops = false;         ///< Whether `vmap` runs it once for each row.
};

/// Describes an op. An unknown name is a ValueError.
XTAPE_API OpInfo op_info(const std::string& op);

/// Replaces an op's gradient, built-in or not, where this thread records it while this lives.
class XTAPE_API GradientOverride {
 public:
  /// Starts the override.
  XTAPE_NODISCARD_CONSTRUCTOR GradientOverride(const std::string& op, GradientFunction gradient);
  GradientOverride(const GradientOverride&) = delete;
  GradientOverride& operator=(const GradientOverride&) = delete;
  ~GradientOverride();
};

/// A function that computes `forward`, and that tapes differentiate by `backward`.
XTAPE_API MultiFunction custom_gradient(MultiFunction forward, GradientFunction backward);

}  // namespace xtape
