// Sparse Jacobians for `least_squares`, whose steps come from the normal equations.
#include <optional>

#include "optim/linearization.hpp"
#include "optim/vectors.hpp"
#include "sparse/cholesky.hpp"
#include "sparse/pattern.hpp"

namespace xtape::detail {
namespace {

using std::int32_t;

constexpr auto function = "least_squares";

// J'J loses about this share of its diagonal to rounding. Adding as much holds the unknowns still
// in the directions that have no effect.
constexpr double least_damping = 0x1p-45;

// The lower triangle of J'J, for any J of one pattern.
class Gram {
 public:
  explicit Gram(SharedPattern pattern) : jacobian(std::move(pattern)) {
    Placed flipped = transposed(*jacobian);
    starts_ = std::move(flipped.rows.starts);
    runs_.resize(flipped.places.size());
    jacobian->for_each([&](int32_t at, int32_t i, int32_t /*column*/) {
      runs_[flipped.places[at]] = {jacobian->starts[i], at};
    });
    lower.width = jacobian->width;
    Int32s last_row(lower.width, -1);
    for (int32_t i = 0; i < lower.width; ++i) {
      last_row[i] = i;
      for_each_term(i, nullptr, [&](int32_t /*own*/, int32_t other) {
        const int32_t j = jacobian->columns[other];
        if (std::exchange(last_row[j], i) != i) lower.columns.push_back(j);
      });
      std::sort(lower.columns.begin() + lower.starts.back(), lower.columns.end());
      lower.columns.push_back(i);
      lower.end_row(function);
    }
    plan = std::make_shared<Supernodes>(lower);
  }

  /// `values` has room for each entry of `lower`.
  void compute(const double* __restrict slopes, double* values) const {
    Doubles sums(lower.width);
    double* __restrict sum_at = sums.data();
    const int32_t* columns = jacobian->columns.data();
    for (int32_t i = 0; i < lower.width; ++i) {
      for_each_term(i, slopes, [=](int32_t own, int32_t other) {
        sum_at[columns[other]] += slopes[own] * slopes[other];
      });
      for (int32_t at = lower.starts[i]; at < lower.starts[i + 1]; ++at) {
        values[at] = std::exchange(sum_at[lower.columns[at]], 0);
      }
    }
  }

  SharedPattern jacobian;
  CompressedRows lower;
  std::shared_ptr<const Supernodes> plan;

 private:
  // The entries of a row of J, up to the one in some column.
  struct Run {
    int32_t first, last;
  };

  // Calls `f` with each entry of J's column i, and each of its row up to that one. Those rows lie
  // far apart, so it fetches them and their `slopes`, if there are any, ahead.
  template <class F>
  void for_each_term(int32_t i, const double* slopes, const F& f) const {
    constexpr std::size_t ahead = 8;
    for (std::size_t at = starts_[i], end = starts_[i + 1]; at < end; ++at) {
      const Run soon = runs_[std::min(at + ahead, runs_.size() - 1)], run = runs_[at];
      __builtin_prefetch(&jacobian->columns[soon.first]);
      if (slopes != nullptr)
        __builtin_prefetch(slopes + soon.first), __builtin_prefetch(slopes + soon.last);
      for (int32_t other = run.first; other <= run.last; ++other) f(run.last, other);
    }
  }

  Int32s starts_;
  std::vector<Run> runs_;  // for each entry of J, by columns
};

class SparseJacobian final : public Jacobian {
 public:
  SparseJacobian(const sparse::Matrix& weighted, std::shared_ptr<const Gram> gram)
      : matrix_(weighted), gram_(std::move(gram)) {}

  bool polishes() const override { return false; }

  Doubles column_lengths() const override {
    Doubles lengths(matrix_.shape()[1]);
    const auto* values = data_of<double>(matrix_.values());
    gram_->jacobian->for_each(
        [&](int32_t at, int32_t /*row*/, int32_t j) { lengths[j] += values[at] * values[at]; });
    for (double& length : lengths) length = std::sqrt(length);
    return lengths;
  }

  Doubles times(const Doubles& p) const override {
    return doubles_of(matmul(matrix_, vector_of(p, float64)));
  }
  Doubles transposed_times(const Doubles& r) const override {
    return doubles_of(matmul(vector_of(r, float64), matrix_));
  }

  StepFinder step_finder(const Doubles& units) const override {
    return [this, units](const Doubles& r, double damping) {
      const SparseCholesky& factors = factors_for(units, damping);
      const Int32s& order = gram_->plan->order;
      Doubles step = transposed_times(r), side(step.size());
      for (std::size_t k = 0; k < side.size(); ++k)
        side[k] = units[order[k]] != 0 ? -step[order[k]] : 0;
      factors.solve(side, false);
      for (std::size_t k = 0; k < side.size(); ++k) step[order[k]] = side[k];
      return step;
    };
  }

 private:
  struct Factored {
    Doubles shifts;  // of the diagonal; infinite for an unknown that is held
    std::optional<SparseCholesky> factors;
  };

  // The search goes back and forth between no damping and some, so it keeps the last of each.
  const SparseCholesky& factors_for(const Doubles& units, double damping) const {
    Doubles shifts;
    for (const double unit : units) shifts.push_back(unit != 0 ? damping / unit / unit : HUGE_VAL);
    Factored& last = last_[damping > 0 ? 1 : 0];
    if (last.factors && shifts == last.shifts) return *last.factors;
    const CompressedRows& lower = gram_->lower;
    if (!products_)
      gram_->compute(data_of<double>(matrix_.values()), products_.emplace(lower.count()).data());
    const Scratch<double> values(lower.count());
    std::copy_n(products_->data(), lower.count(), values.data());
    if (!all_finite(shifts)) {
      lower.for_each([&](int32_t at, int32_t i, int32_t j) {
        if (std::isinf(shifts[i]) || std::isinf(shifts[j])) values[at] = 0;
      });
    }
    for (double share = least_damping; share < 1; share *= 64) {
      for (int32_t i = 0; i < lower.width; ++i) {
        const int32_t at = lower.starts[i + 1] - 1;
        const double square = (*products_)[at];
        values[at] = square > 0 && std::isfinite(shifts[i]) ? square * (1 + share) + shifts[i] : 1;
      }
      if (!last.factors.emplace(gram_->plan, values.data()).is_complete()) continue;
      last.shifts = std::move(shifts);
      return *last.factors;
    }
    fail<ValueError>(function, "the squares of the Jacobian overflow; rescale the unknowns");
  }

  sparse::Matrix matrix_;
  std::shared_ptr<const Gram> gram_;
  mutable std::optional<Scratch<double>> products_;
  mutable Factored last_[2];
};

}  // namespace

Linearizer sparse_jacobians(Subject& residuals) {
  return
      [derivative = sparse::jacobian(residuals.function()), gram = std::shared_ptr<const Gram>()](
          const Tensor& x, const Doubles& row_weights) mutable {
        const sparse::Matrix plain = derivative(x);
        const SharedPattern& pattern = SparseAccess::pattern(plain);
        if (!gram || gram->jacobian != pattern) gram = std::make_shared<Gram>(pattern);
        const Tensor slopes = packed(converted(plain.values(), float64)),
                     values = allocate_like(slopes);
        pattern->for_each([&](int32_t at, int32_t i, int32_t /*column*/) {
          mutable_data<double>(values)[at] = data_of<double>(slopes)[at] * row_weights[i];
        });
        return std::make_unique<SparseJacobian>(plain.with_values(values), gram);
      };
}

}  // namespace xtape::detail
