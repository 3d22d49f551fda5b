/// \file
/// Between Eigen's sparse matrices and xtape's. Opt-in: it needs Eigen 3.4 or later on the include
/// path. Both directions copy.
#pragma once

#include <Eigen/SparseCore>
#include <cstdint>
#include <vector>

#include "xtape/creation.hpp"
#include "xtape/interop/eigen.hpp"
#include "xtape/sparse.hpp"

namespace xtape::sparse {

/// Any sparse Eigen expression, of either storage order, with the entries that it stores.
template <class M>
Matrix from_eigen(const Eigen::SparseMatrixBase<M>& expression) {
  using ByRows = Eigen::SparseMatrix<typename M::Scalar, Eigen::RowMajor, typename M::StorageIndex>;
  const ByRows matrix = expression.derived();
  std::vector<std::int64_t> rows, columns;
  std::vector<typename M::Scalar> values;
  for (Eigen::Index i = 0; i < matrix.rows(); ++i) {
    for (typename ByRows::InnerIterator entry(matrix, i); entry; ++entry) {
      rows.push_back(i);
      columns.push_back(entry.col());
      values.push_back(entry.value());
    }
  }
  return {constant(rows), constant(columns), constant(values), {matrix.rows(), matrix.cols()}};
}

/// The matrix as Eigen's, by columns unless `order` is `Eigen::RowMajor`. `T` must match the dtype.
template <class T, int order = Eigen::ColMajor>
Eigen::SparseMatrix<T, order> to_eigen(const Matrix& a) {
  const EigenView<T> values = xtape::to_eigen<T>(a.values());
  const std::vector<int> rows = a.rows().to_vector<int>(), columns = a.columns().to_vector<int>();
  std::vector<Eigen::Triplet<T>> entries;
  entries.reserve(rows.size());
  for (Eigen::Index i = 0; i < values.rows(); ++i)
    entries.emplace_back(rows[i], columns[i], values(i, 0));
  Eigen::SparseMatrix<T, order> matrix(a.shape()[0], a.shape()[1]);
  matrix.setFromTriplets(entries.begin(), entries.end());
  return matrix;
}

}  // namespace xtape::sparse
