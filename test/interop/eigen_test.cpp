#include "xtape/interop/eigen.hpp"

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/runtime.hpp"

using namespace xtape;

TEST_CASE("from_eigen takes over matrices of either order, and evaluates the rest") {
  Eigen::MatrixXd by_columns{{1, 2, 3}, {4, 5, 6}};
  Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> by_rows = by_columns;
  const Tensor expected = constant({{1, 2, 3}, {4, 5, 6}}, float64);
  CHECK_TENSOR(from_eigen(by_columns.row(1) * 2), constant({8.0, 10.0, 12.0}));
  CHECK(from_eigen(by_columns).raw_data() != by_columns.data());

  const double* elements[] = {by_columns.data(), by_rows.data()};
  const Tensor taken[] = {from_eigen(std::move(by_columns)), from_eigen(std::move(by_rows))};
  for (int i = 0; i < 2; ++i) {
    CHECK(taken[i].raw_data() == elements[i]);
    CHECK_TENSOR(taken[i], expected);
  }
  CHECK(from_eigen(Eigen::MatrixXd(0, 3)).shape() == Shape{0, 3});
}

TEST_CASE("borrow_eigen copies nothing") {
  const Eigen::MatrixXd matrix{{1, 2, 3}, {4, 5, 6}};
  CHECK(borrow_eigen(matrix.rightCols(2)).raw_data() == &matrix(0, 1));
  CHECK_TENSOR(borrow_eigen(matrix.rightCols(2)), constant({{2, 3}, {5, 6}}, float64));
  CHECK_TENSOR(borrow_eigen(matrix.row(1)), constant({4, 5, 6}, float64));
}

TEST_CASE("to_eigen sees matrices in place, and keeps them alive") {
  const Tensor x = reshape(range(12.0), {3, 4});
  for (const Tensor& view : {x, transpose(x), x(Slice{1, 3}, Slice{none, none, 2})}) {
    CHECK(to_eigen<double>(view).data() == view.raw_data());
    CHECK_TENSOR(from_eigen(to_eigen<double>(view)), view);
  }
  for (const Tensor& view : {reverse(x, all), broadcast_to(x[0], {2, 4}), x(Slice{0, 0})}) {
    CHECK_TENSOR(from_eigen(to_eigen<double>(view)), view);
  }
  const std::int64_t before = memory_stats().live_bytes;
  const auto column = to_eigen<double>(range(1000.0));
  CHECK(memory_stats().live_bytes >= before + 8000);
  CHECK(column(999, 0) == 999);
  CHECK_ERROR(TypeError, "to_eigen", to_eigen<float>(x));
  CHECK_ERROR(ShapeError, "got 0", to_eigen<double>(x(0, 0)));
}
