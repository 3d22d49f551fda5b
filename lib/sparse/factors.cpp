#include "sparse/factors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "sparse/cholesky.hpp"
#include "sparse/eigen_factors.hpp"

namespace xtape::detail {

using std::int32_t;

/// All of a factoring that follows from the pattern.
struct FactorPlan {
  Int32s order;  // the rows and columns, as they are eliminated
  /// By columns: for LU the matrix in that order, and for Cholesky's method its upper triangle.
  Placed entries;
  std::shared_ptr<const Supernodes> supernodes;
};

struct SparseFactors::Matrix {
  const char* function;
  const SparsePattern& pattern;
  const double* values;
  DType dtype;

  int32_t parts() const { return is_complex(dtype) ? 2 : 1; }
  int32_t size() const { return static_cast<int32_t>(pattern.width * parts()); }

  // Calls `f(entry, row, column, value)` for each entry of the real matrix.
  template <class F>
  void for_each(const F& f) const {
    if (parts() == 1) {
      return pattern.for_each([&](int32_t at, int32_t i, int32_t j) { f(at, i, j, values[at]); });
    }
    pattern.for_each([&](int32_t at, int32_t i, int32_t j) {
      const double* z = values + std::int64_t{2} * at;
      for (int32_t k = 0; k < 4; ++k) {
        f(4 * at + k, 2 * i + k / 2, 2 * j + k % 2, k == 1 ? -z[1] : k == 2 ? z[1] : z[0]);
      }
    });
  }

  // By columns, with row and column i at `position[i]`.
  Placed moved(const Int32s& position, bool to_upper) const {
    const std::size_t count = pattern.count() * parts() * parts();
    Int32s rows(count), columns(count);
    for_each([&](int32_t at, int32_t i, int32_t j, double /*value*/) {
      rows[at] = position[i], columns[at] = position[j];
      if (to_upper && rows[at] > columns[at]) std::swap(rows[at], columns[at]);
    });
    return compress(size(), size(), columns, rows);
  }

  std::shared_ptr<const FactorPlan> plan(bool for_cholesky) const;

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    fail<ValueError>(function, "the matrix ", pieces...);
  }
};

namespace {

// A pivot of the scaled matrix that is smaller may be all rounding error.
constexpr double doubtful_pivot = 1e-6;
// A matrix is no symmetric one if mirrored entries differ by this much beside its diagonal.
constexpr double most_asymmetry = 1e-3;

// The power of two that brings `size` to about 1.
double inverse_scale(double size) {
  constexpr int most_exponent = 1000;
  return std::ldexp(1.0, -std::clamp(std::ilogb(size), -most_exponent, most_exponent));
}

double normalize(Doubles& x) {
  const double length = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
  for (double& each : x) each /= length;
  return length;
}

// An upper bound on the least singular value, by inverse iteration. It is close if that is tiny.
double least_singular_value(const Factorization& factors, std::size_t size) {
  std::minstd_rand numbers;  // NOLINT(cert-msc32-c, cert-msc51-cpp): the same at each call
  Doubles x(size);
  for (double& each : x) each = std::ldexp(numbers(), -30) - 1;
  factors.solve(x, false);
  normalize(x);
  factors.solve(x, true);
  return 1 / normalize(x);
}

}  // namespace

std::shared_ptr<const FactorPlan> SparseFactors::Matrix::plan(bool for_cholesky) const {
  return pattern.plans[for_cholesky ? 1 : 0][parts() - 1].get([&] {
    auto made = std::make_shared<FactorPlan>();
    Int32s position(size());
    std::iota(position.begin(), position.end(), 0);
    made->entries = moved(position, for_cholesky);
    if (for_cholesky) {
      made->supernodes = std::make_shared<Supernodes>(made->entries.rows);
      made->order = made->supernodes->order;
    } else {
      made->order = fill_reducing_order(made->entries.rows, false);
      for (int32_t k = 0; k < size(); ++k) position[made->order[k]] = k;
      made->entries = moved(position, false);
    }
    return made;
  });
}

SparseFactors::SparseFactors(const char* function, const SparsePattern& pattern,
                             const double* values, DType dtype, bool positive_definite) {
  const Matrix a{function, pattern, values, dtype};
  try {
    if (std::max(pattern.count(), pattern.width) * a.parts() * a.parts() > most_sparse / 4) {
      throw std::bad_alloc();  // the orderings count their working space in 32 bits
    }
    a.for_each([&](int32_t /*entry*/, int32_t i, int32_t j, double value) {
      if (std::isfinite(value)) return;
      a.refuse("must be finite, but has ", value, " at row ", i / a.parts(), ", column ",
               j / a.parts());
    });
    if (!positive_definite || !try_cholesky(a)) factor_lu(a);
  } catch (const std::bad_alloc&) {
    fail<MemoryError>(function, "the factors of a matrix of shape ", pattern.shape(), " with ",
                      pattern.count(), " entries do not fit in memory");
  }
}

// False if the matrix is a little off symmetric, as a finite difference makes it. Cholesky's method
// would solve another system.
bool SparseFactors::try_cholesky(const Matrix& a) {
  Doubles& scales = row_scales_;
  scales.assign(a.size(), 0);
  a.for_each([&](int32_t /*entry*/, int32_t i, int32_t j, double value) {
    if (i == j) scales[i] = value;
  });
  for (int32_t i = 0; i < a.size(); ++i) {
    if (scales[i] <= 0) {
      a.refuse("is not positive definite: its diagonal has ", scales[i], " at row ", i / a.parts());
    }
    scales[i] = inverse_scale(std::sqrt(scales[i]));
  }
  column_scales_ = scales;
  plan_ = a.plan(true);
  const auto& [upper, places] = plan_->entries;
  Doubles means(upper.count()), gaps(upper.count());
  a.for_each([&, &places = places](int32_t at, int32_t i, int32_t j, double value) {
    value = value * scales[i] * scales[j];
    means[places[at]] += i == j ? value : value / 2;
    if (i != j) gaps[places[at]] += i < j ? value : -value;
  });
  const double rounding = 64 * epsilon_of(real_dtype(a.dtype));
  bool is_symmetric = true;
  upper.for_each([&](int32_t at, int32_t j, int32_t i) {
    if (std::abs(gaps[at]) <= rounding) return;
    is_symmetric = false;
    if (std::abs(gaps[at]) <= most_asymmetry) return;
    a.refuse("is not ", a.parts() == 1 ? "symmetric" : "Hermitian", " at row ", i / a.parts(),
             ", column ", j / a.parts(), "; positive_definite needs both triangles");
  });
  gaps = {};
  factors_ = std::make_unique<SparseCholesky>(plan_->supernodes, means.data());
  const Doubles pivots = factors_->pivots();
  for (std::size_t k = 0; k < pivots.size(); ++k) {
    if (pivots[k] > 0) continue;
    a.refuse("is ", pivots[k] > -doubtful_pivot ? "singular, and so " : "",
             "not positive definite: the pivot of row ", plan_->order[k] / a.parts(),
             " is not above 0");
  }
  check_pivots(a, pivots);
  return is_symmetric;
}

void SparseFactors::factor_lu(const Matrix& a) {
  const auto equilibrate = [&](Doubles& scales, bool of_rows) {
    scales.assign(a.size(), 0);
    a.for_each([&](int32_t /*entry*/, int32_t i, int32_t j, double value) {
      double& largest = scales[of_rows ? i : j];
      largest = std::max(largest, std::abs(of_rows ? value : value * row_scales_[i]));
    });
    for (int32_t i = 0; i < a.size(); ++i) {
      if (scales[i] == 0) {
        a.refuse("is singular: ", of_rows ? "row " : "column ", i / a.parts(), " is all zeros");
      }
      scales[i] = inverse_scale(scales[i]);
    }
  };
  equilibrate(row_scales_, true);
  equilibrate(column_scales_, false);
  plan_ = a.plan(false);
  Doubles scaled(plan_->entries.rows.count());
  a.for_each([&](int32_t at, int32_t i, int32_t j, double value) {
    scaled[plan_->entries.places[at]] = value * row_scales_[i] * column_scales_[j];
  });
  factors_ = sparse_lu(plan_->entries.rows, scaled);
  check_pivots(a, factors_->pivots());
}

// Rounding seldom leaves a singular matrix a pivot of 0, and what it leaves grows with the size.
// The least singular value does not, so that decides where a pivot is in doubt.
void SparseFactors::check_pivots(const Matrix& a, const Doubles& pivots) const {
  double least = 1;
  for (const double pivot : pivots) least = std::min(least, std::abs(pivot));
  if (least >= doubtful_pivot) return;
  if (least == 0) a.refuse("is singular: a pivot is 0");
  if (!(least_singular_value(*factors_, pivots.size()) > 8 * epsilon_of(float64))) {
    a.refuse("is singular to working precision");
  }
}

void SparseFactors::solve(Doubles& b, bool adjoint) const {
  const Doubles& before = adjoint ? column_scales_ : row_scales_;
  const Doubles& after = adjoint ? row_scales_ : column_scales_;
  const Int32s& order = plan_->order;
  Doubles x(b.size());
  for (std::size_t k = 0; k < x.size(); ++k) x[k] = b[order[k]] * before[order[k]];
  factors_->solve(x, adjoint);
  for (std::size_t k = 0; k < x.size(); ++k) b[order[k]] = x[k] * after[order[k]];
}

}  // namespace xtape::detail
