// A differential equation as the steppers see it: arrays of doubles, and no tensor.
//
// Derivatives are further equations, which are solved along with the state and to its tolerances.
// So the unknowns are some *blocks* of one width: the state, and then its tangents. Each block's
// slope depends on that block as the state's does on the state, and otherwise on earlier blocks
// only, so one small Jacobian serves Newton's method for them all.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/span.hpp"
#include "integrate/legs.hpp"
#include "sparse/pattern.hpp"
#include "xtape/integrate.hpp"

namespace xtape::detail::ode {

using integrate::Method;

/// The options, checked, and with their defaults.
struct Settings {
  const char* function;
  DType dtype;
  Method method;
  double rtol, atol;
  std::optional<double> max_step;
  std::int64_t max_steps;
  bool is_sparse;
  SharedPattern mass_pattern;  // of a sparse mass

  Stretch stretch(bool knots_move) const {
    if (!knots_move) return Stretch::none;
    return method == Method::rk4 ? Stretch::whole : Stretch::beside_knots;
  }
};

/// Matrix 0 or 1 of a System's `masses`, where those are sparse.
sparse::Matrix sparse_matrix_in(const Tensor& masses, int index, const SharedPattern& mass_pattern);

/// Sparse Jacobians of one closure after another, which share a pattern while their ops are alike.
class SparseJacobians {
 public:
  SparseJacobians() = default;
  SparseJacobians(const SparseJacobians&) = delete;
  SparseJacobians& operator=(const SparseJacobians&) = delete;
  ~SparseJacobians() = default;

  sparse::Matrix operator()(const Function& f, const Tensor& x);

 private:
  Function present_;
  std::function<sparse::Matrix(const Tensor&)> of_present_;
};

/// A square matrix that is mostly zeros, applied to each block.
class BlockMatrix {
 public:
  /// `dense` is row-major, or null for the identity.
  BlockMatrix(const double* dense, std::size_t width);
  explicit BlockMatrix(const sparse::Matrix& matrix);

  /// In float64.
  sparse::Matrix to_sparse() const;

  bool has_elements() const { return !elements_.empty(); }

  /// Adds `factor` times this matrix times each block of `x` to `total`.
  template <class T, class U>
  void add_product(T factor, const std::vector<U>& x, std::vector<T>& total) const {
    if (is_identity_) {
      for (std::size_t i = 0; i < x.size(); ++i) total[i] += factor * x[i];
      return;
    }
    for (std::size_t first = 0; first < x.size(); first += width_) {
      for (const Element& e : elements_)
        total[first + e.row] += factor * (e.value * x[first + e.column]);
    }
  }

  /// Adds `factor` times this matrix to a dense one.
  template <class T>
  void add_to(T factor, T* dense) const {
    for (std::size_t i = 0; is_identity_ && i < width_; ++i) dense[i * width_ + i] += factor;
    for (const Element& e : elements_) dense[e.row * width_ + e.column] += factor * e.value;
  }

 private:
  struct Element {
    std::size_t row, column;
    double value;
  };

  std::size_t width_;
  bool is_identity_;
  std::vector<Element> elements_;  // none of the identity
};

/// `mass * dy/ds = slope`, where s is the distance along a leg.
class System {
 public:
  /// `masses` is empty, or stacks the mass matrix and `constraints`. For a sparse mass it joins the
  /// values of the one to the diagonal of the other.
  System(std::size_t block_width, const Tensor& masses, const Settings& settings);
  System(const System&) = delete;
  System& operator=(const System&) = delete;
  virtual ~System() = default;

  virtual void slope(const Leg& leg, double distance, const Doubles& y, Doubles& result) = 0;
  /// That of the first block, in the first block. It is row-major, and need not be exact.
  virtual void jacobian(const Leg& leg, double distance, const Doubles& y, Doubles& result) = 0;
  /// The same as a sparse matrix.
  virtual sparse::Matrix sparse_jacobian(const Leg& leg, double distance, const Doubles& y) = 0;

  const std::size_t width;
  const bool has_mass;
  const BlockMatrix mass;
  /// Projects a slope on the algebraic equations, those that `mass` cannot reach, if it has any.
  const BlockMatrix constraints;
};

/// How large an error in each unknown may be.
class Tolerances {
 public:
  /// If the tangents only `steer` the steps of a wide system, each is judged as a whole. The
  /// gradient that they serve is a sum over elements, and a kink in one of those would shorten
  /// every step.
  Tolerances(const Settings& settings, std::size_t width, bool steer);

  double rtol() const { return rtol_; }

  /// The largest element of `x` in tolerances, for unknowns that go from `before` to `after`. The
  /// rows of a batch share steps, so a mean would hide errors. NaN if anything is not finite.
  double measure(const Doubles& x, const Doubles& before, const Doubles& after) const;

  /// A tangent's small elements have the rounding errors of its largest, so they are allowed those.
  void note_peaks(const Doubles& y);

 private:
  double rtol_, atol_;
  std::size_t width_;
  bool averages_tangents_;
  double share_of_peak_;
  Doubles atols_;  // by block
};

/// The unknowns at one place, and their slope.
struct State {
  Doubles y, slope;
};

/// A step that is tried.
struct Stride {
  const Leg* leg;
  double from, length;

  double distance_at(double share) const { return from + share * length; }
};

/// What came of it.
struct Attempt {
  double error;          // in tolerances, or NaN if it failed outright
  double growth;         // of the length, for the next attempt
  double stiffness = 0;  // about the length times the fastest rate of the equation
};

}  // namespace xtape::detail::ode
