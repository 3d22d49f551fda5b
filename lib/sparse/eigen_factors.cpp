#include "sparse/eigen_factors.hpp"

// As in linalg/eigen_decompositions.cpp, with which it shares Eigen's inline functions.
#define EIGEN_NO_DEBUG
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_STACK_ALLOCATION_LIMIT 8192

#include <Eigen/OrderingMethods>
#include <Eigen/SparseLU>
#include <algorithm>
#include <new>

namespace xtape::detail {
namespace {

using Sparse = Eigen::SparseMatrix<double, Eigen::ColMajor, std::int32_t>;
using Permutation = Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, std::int32_t>;
using Eigen::VectorXd;

// With no values, it holds ones.
Sparse matrix_of(const CompressedRows& columns, const std::vector<double>& values = {}) {
  Sparse matrix(columns.width, columns.width);
  matrix.resizeNonZeros(columns.count());
  std::copy(columns.starts.begin(), columns.starts.end(), matrix.outerIndexPtr());
  std::copy(columns.columns.begin(), columns.columns.end(), matrix.innerIndexPtr());
  if (values.empty()) std::fill_n(matrix.valuePtr(), columns.count(), 1.0);
  std::copy(values.begin(), values.end(), matrix.valuePtr());
  return matrix;
}

// Unlike Eigen's NaturalOrdering, it lets LU put the columns in their tree's postorder.
struct GivenOrder {
  using PermutationType = Permutation;
  void operator()(const Sparse& matrix, Permutation& order) const {
    order.setIdentity(matrix.cols());
  }
};

template <class Solver>
void solve_by(const Solver& solver, std::vector<double>& b) {
  VectorXd side(b.size());
  std::copy(b.begin(), b.end(), side.data());
  const VectorXd x = solver.solve(side);
  std::copy_n(x.data(), b.size(), b.begin());
}

class Lu final : public Factorization {
 public:
  explicit Lu(const Sparse& matrix) {
    solver_->compute(matrix);
    const std::string failure = solver_->lastErrorMessage();
    if (failure.find("MEMORY") != std::string::npos) throw std::bad_alloc();
    has_stopped_ = !failure.empty() || solver_->info() != Eigen::Success;
  }

  // U's diagonal is kept in the blocks of L.
  std::vector<double> pivots() const override {
    if (has_stopped_) return {0.0};
    const Solver::SCMatrix& blocks = solver_->matrixL().m_mapL;
    std::vector<double> diagonal(solver_->cols());
    for (Eigen::Index j = 0; j < solver_->cols(); ++j) {
      Solver::SCMatrix::InnerIterator entry(blocks, j);
      while (entry && entry.row() != j) ++entry;
      if (entry) diagonal[j] = entry.value();
    }
    return diagonal;
  }
  void solve(std::vector<double>& b, bool transposed) const override {
    transposed ? solve_by(solver_->transpose(), b) : solve_by(*solver_, b);
  }

 private:
  using Solver = Eigen::SparseLU<Sparse, GivenOrder>;
  // Its `transpose` changes nothing, but is not marked const.
  std::unique_ptr<Solver> solver_ = std::make_unique<Solver>();
  bool has_stopped_;
};

}  // namespace

// Eigen's two orderings give permutations in opposite senses.
Int32s fill_reducing_order(const CompressedRows& columns, bool for_cholesky) {
  const Sparse matrix = matrix_of(columns);
  Permutation found;
  Int32s order(columns.width);
  if (for_cholesky) {
    Eigen::AMDOrdering<std::int32_t>()(matrix.selfadjointView<Eigen::Upper>(), found);
    std::copy_n(found.indices().data(), order.size(), order.begin());
  } else {
    Eigen::COLAMDOrdering<std::int32_t>()(matrix, found);
    for (std::int32_t j = 0; j < columns.width; ++j) order[found.indices()[j]] = j;
  }
  return order;
}

std::unique_ptr<Factorization> sparse_lu(const CompressedRows& columns,
                                         const std::vector<double>& values) {
  return std::make_unique<Lu>(matrix_of(columns, values));
}

}  // namespace xtape::detail
