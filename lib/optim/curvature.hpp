// What `lbfgs` has learnt of a loss's curvature.
#pragma once

#include <deque>

#include "optim/vectors.hpp"

namespace xtape::detail {

/// The inverse Hessian, as the last few steps and their changes of gradient.
class Curvature {
 public:
  explicit Curvature(std::size_t capacity) : capacity_(capacity) {}

  bool empty() const { return pairs_.empty(); }
  void forget() { pairs_.clear(); }
  /// A step's length for each unit of gradient, where nothing better is known.
  double scale() const { return pairs_.back().product / pairs_.back().change_squared; }

  void learn(Doubles step, Doubles change) {
    Pair pair(std::move(step), std::move(change));
    if (!pair.is_convex()) return;
    if (pairs_.size() == capacity_) pairs_.pop_front();
    pairs_.push_back(std::move(pair));
  }

  /// The same model of the loss as a function of all but the `held` elements.
  Curvature without(const std::vector<std::size_t>& held) const {
    Curvature rest(capacity_);
    for (Pair pair : pairs_) {
      for (const std::size_t i : held) pair.step[i] = pair.change[i] = 0;
      rest.learn(std::move(pair.step), std::move(pair.change));
    }
    return rest;
  }

  /// Multiplies by the inverse Hessian: the two-loop recursion.
  void apply(Doubles& v, double scale_if_empty) const {
    Doubles weights(pairs_.size());
    for (std::size_t k = pairs_.size(); k-- > 0;) {
      weights[k] = dot(pairs_[k].step, v) / pairs_[k].product;
      add_multiple(v, -weights[k], pairs_[k].change);
    }
    const double factor = empty() ? scale_if_empty : scale();
    for (double& element : v) element *= factor;
    for (std::size_t k = 0; k < pairs_.size(); ++k) {
      add_multiple(v, weights[k] - dot(pairs_[k].change, v) / pairs_[k].product, pairs_[k].step);
    }
  }

 private:
  struct Pair {
    Doubles step, change;
    double product, change_squared;

    Pair(Doubles s, Doubles y)
        : step(std::move(s)),
          change(std::move(y)),
          product(dot(step, change)),
          change_squared(dot(change, change)) {}
    bool is_convex() const {
      return product > 1e-12 * std::sqrt(dot(step, step)) * std::sqrt(change_squared) &&
             std::isnormal(product / change_squared);
    }
  };

  std::size_t capacity_;
  std::deque<Pair> pairs_;
};

}  // namespace xtape::detail
