/// \file
/// Running a module's code on other weights: a clone's own, or tensors that are given for one call.
///
/// Either holds for the calling thread, while the call lasts. So a `custom_gradient` rule, which
/// runs later, must take a weight as an input and not read its Variable.
#pragma once

#include <memory>
#include <utility>

#include "xtape/nn/module.hpp"

namespace xtape::detail {

/// Variables have their stand-ins for as long as this lives.
using StandingIn = std::shared_ptr<const void>;

XTAPE_API StandingIn stand_in(const nn::Module& module, const TensorMap& values);
XTAPE_API StandingIn stand_in(const nn::Module& module, const Tensors& values);

struct StandIns;

class XTAPE_API ClonedModule : public nn::Module {
 protected:
  explicit ClonedModule(const nn::Module& original);
  StandingIn stand_in() const;

 private:
  std::shared_ptr<const StandIns> stand_ins_;
};

}  // namespace xtape::detail

namespace xtape::nn {

/// A module that computes what a `Model` does, with variables and a mode of its own.
template <class Model>
class Clone : public detail::ClonedModule {
 public:
  /// Starts as `original` is now, with the same variables shared and frozen. Elements are copied
  /// only when one of the two changes them.
  explicit Clone(const Model& original) : ClonedModule(original), code_(original) {}

  /// What the model's own `operator()` gives.
  template <class... Arguments>
  auto operator()(Arguments&&... arguments) const
      -> decltype(std::declval<const Model&>()(std::forward<Arguments>(arguments)...)) {
    const detail::StandingIn own = stand_in();
    return code_(std::forward<Arguments>(arguments)...);
  }

  /// `f(model)`, to reach its other methods. Within `f`, the original is the clone.
  template <class F>
  auto visit(F&& f) const {
    const detail::StandingIn own = stand_in();
    return std::forward<F>(f)(code_);
  }

 private:
  Model code_;
};

/// An independent copy of a module, as a target network or a running average needs.
template <class Model>
Clone<Model> clone(const Model& model) {
  return Clone<Model>(model);
}

/// `model(arguments...)` with `values` in place of some of its variables, which do not change.
/// Derivatives flow to the values. They are a `TensorMap` by path, or else `Tensors` in the order
/// of `trainable_variables()`.
template <class Model, class Values = TensorMap, class... Arguments>
auto call_with(const Model& model, const Values& values, Arguments&&... arguments) {
  const detail::StandingIn given = detail::stand_in(model, values);
  return model(std::forward<Arguments>(arguments)...);
}

}  // namespace xtape::nn
