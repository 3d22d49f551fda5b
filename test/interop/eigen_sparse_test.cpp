#include "xtape/interop/eigen_sparse.hpp"

#include "support/testing.hpp"

using namespace xtape;

TEST_CASE("sparse matrices go to Eigen and back, with their stored zeros") {
  Eigen::SparseMatrix<double> uncompressed(2, 3);
  uncompressed.insert(1, 0) = 4;
  uncompressed.insert(0, 2) = 3;
  uncompressed.insert(0, 1) = 0;
  const sparse::Matrix a = sparse::from_eigen(uncompressed);
  CHECK_VALUES(a.values(), {0, 3, 4});
  CHECK_VALUES(a.to_dense(), {0, 0, 3, 4, 0, 0});
  CHECK_VALUES(sparse::from_eigen(2 * uncompressed.transpose()).to_dense(), {0, 8, 0, 0, 6, 0});
  const auto back = sparse::to_eigen<double, Eigen::RowMajor>(a);
  CHECK(back.nonZeros() == 3);
  CHECK(back.coeff(1, 0) == 4);
  CHECK(back.coeff(0, 2) == 3);
  CHECK(sparse::to_eigen<float>(sparse::from_eigen(Eigen::SparseMatrix<float>(2, 0))).rows() == 2);
  CHECK_THROWS_AS(sparse::to_eigen<float>(a), TypeError);
}
