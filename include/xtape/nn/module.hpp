/// \file
/// Module, a tree of named variables, and Sequential, which chains modules and functions.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {
struct ModuleTree;
struct ModuleAccess;
}  // namespace xtape::detail

namespace xtape::nn {

/// The base of layers and models. Like a Variable it is a handle: copies are the same module.
///
///     struct Residual : nn::Module {
///       nn::Dense inner = add_module("inner", nn::Dense(64, 64));
///       Variable gain = add_parameter("gain", ones({64}));
///       Tensor operator()(const Tensor& x) const { return x + gain * inner(x); }
///     };
///
/// A variable's name is its path: "inner/kernel". One that is shared is listed under its first.
class XTAPE_API Module {
 public:
  /// A module with nothing in it, in training mode. `kind` is what `summarize` calls it.
  explicit Module(const std::string& kind);
  /// The same, called "Module".
  Module();
  // No move: a Module always has a tree.
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;
  ~Module() = default;

  /// What sort of module it is: "Dense".
  const std::string& kind() const;
  /// Every parameter and buffer, in the order in which they were added.
  Variables variables() const;
  /// The variables that are not buffers and not frozen: what an optimizer takes.
  Variables trainable_variables() const;
  /// The variable with that path, or a ValueError that lists the paths.
  Variable variable(const std::string& path) const;
  /// The number of elements in the parameters, frozen or not.
  std::int64_t parameter_count() const;

  /// Every variable's value by path. Later training never alters these tensors.
  TensorMap state() const;
  /// Assigns a `state()`. A ValueError lists every name that is missing, extra, misshapen
  /// or of another dtype. If it throws, nothing changes.
  void load_state(const TensorMap& state);

  /// Whether it is in training mode. Dropout and BatchNorm ask.
  bool training() const;
  /// Puts it and all within it in training mode, or else inference mode.
  void set_training(bool training);
  /// Freezes or thaws every parameter within it.
  void set_trainable(bool trainable);

  /// The table that `<<` prints: layers, their variables' shapes, and parameter counts.
  std::string summarize() const;

 protected:
  /// Adds a variable that is learned. A name is unique in its module, not empty, and has no '/'.
  Variable add_parameter(const std::string& name, const Tensor& initial);
  /// Adds a variable that is saved but never trained, such as a running mean.
  Variable add_buffer(const std::string& name, const Tensor& initial);
  /// Adds a module within this one, and returns it.
  template <class Child>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): some children can only be moved
  Child add_module(const std::string& name, Child child) {
    adopt(name, child);
    return child;
  }

 private:
  friend struct detail::ModuleAccess;
  void adopt(const std::string& name, const Module& child);

  std::shared_ptr<detail::ModuleTree> tree_;
};

/// Prints `module.summarize()`.
XTAPE_API std::ostream& operator<<(std::ostream& stream, const Module& module);

/// Runs its stages in turn: `Sequential{Dense(8, 32), relu, Dense(32, 4)}`. Each module is named
/// after its position, as in PyTorch: "0/kernel", "2/kernel".
class XTAPE_API Sequential : public Module {
 public:
  /// A module, a function or a lambda from a Tensor to a Tensor. The Sequential does not know of
  /// a layer that a lambda captures, and so neither saves nor trains it: name it in a `Lambda`.
  class Stage {
   public:
    /// Keeps a copy of `callable`.
    template <class F, std::enable_if_t<std::is_invocable_r_v<Tensor, F&, const Tensor&>, int> = 0>
    Stage(F callable) {  // NOLINT(performance-unnecessary-value-param): most can be moved
      if constexpr (std::is_base_of_v<Module, F>) module_.emplace(callable);
      function_ = std::move(callable);
    }

   private:
    friend class Sequential;
    std::optional<Module> module_;
    std::function<Tensor(const Tensor&)> function_;
    std::string scope_;
  };

  /// From a list of stages.
  Sequential(std::initializer_list<Stage> stages);
  /// From a list made at run time.
  explicit Sequential(std::vector<Stage> stages);
  // No move: without its stages, a Sequential would pass for the identity.
  Sequential(const Sequential&) = default;
  Sequential& operator=(const Sequential&) = default;
  ~Sequential() = default;

  /// The last stage's result.
  Tensor operator()(const Tensor& x) const;

 private:
  std::vector<Stage> stages_;
};

}  // namespace xtape::nn
