#include "linalg/eigen_decompositions.hpp"

// Eigen's assertions abort, and its threads would not be ours.
#define EIGEN_NO_DEBUG
#define EIGEN_DONT_PARALLELIZE

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <cmath>

namespace xtape::detail {
namespace {

// Copies are plain loops, since each kind of Eigen expression adds to the compile time.
using Eigen::Index;
using Eigen::MatrixXd;

MatrixXd read(const double* from, Index rows, Index columns, double scale = 1) {
  MatrixXd matrix(rows, columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) matrix(i, j) = *from++ * scale;
  }
  return matrix;
}

void write(const MatrixXd& matrix, double* to) {
  for (Index i = 0; i < matrix.rows(); ++i) {
    for (Index j = 0; j < matrix.cols(); ++j) *to++ = matrix(i, j);
  }
}

const double* largest_of(const double* first, Index count) {
  return std::max_element(first, first + count,
                          [](double x, double y) { return std::abs(x) < std::abs(y); });
}

// A power of two that brings the largest element near 1, so that squares stay in range.
double normalizing_scale(const double* a, Index count) {
  int exponent = 0;
  std::frexp(*largest_of(a, count), &exponent);
  return std::ldexp(1.0, -std::clamp(exponent, -1000, 1000));
}

// Writes `vectors`, and negates each column whose counterpart in `guide` is mostly negative. That
// makes the signs the same for neighbouring inputs, and with any LAPACK.
void write_oriented(const MatrixXd& vectors, const MatrixXd& guide, double* to) {
  write(vectors, to);
  for (Index j = 0; j < vectors.cols(); ++j) {
    if (*largest_of(&guide(0, j), guide.rows()) >= 0) continue;
    for (Index i = 0; i < vectors.rows(); ++i) to[i * vectors.cols() + j] = 0 - vectors(i, j);
  }
}

constexpr int thin = Eigen::ComputeThinU | Eigen::ComputeThinV;

#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
auto dividing_svd(const MatrixXd& a) { return Eigen::BDCSVD<MatrixXd, thin>(a); }
auto jacobi_svd(const MatrixXd& a) { return Eigen::JacobiSVD<MatrixXd, thin>(a); }
#else
auto dividing_svd(const MatrixXd& a) { return Eigen::BDCSVD<MatrixXd>(a, thin); }
auto jacobi_svd(const MatrixXd& a) { return Eigen::JacobiSVD<MatrixXd>(a, thin); }
#endif

// Whether a v x = u s x, for one x with no pattern.
template <class Svd>
bool reproduces(const Svd& svd, const MatrixXd& a) {
  const Index k = svd.singularValues().size();
  Eigen::VectorXd x(k), scaled(k), turned(a.cols()), difference(a.rows());
  for (Index i = 0; i < k; ++i) {
    x[i] = std::sin(static_cast<double>(1 + i * i));
    scaled[i] = x[i] * svd.singularValues()[i];
  }
  turned.noalias() = svd.matrixV() * x;
  difference.noalias() = a * turned;
  difference.noalias() -= svd.matrixU() * scaled;
  return difference.norm() <= 1e-12 * svd.singularValues()[0] * x.norm();
}

}  // namespace

void decompose_qr(const double* a, std::int64_t rows, std::int64_t columns, double* q, double* r) {
  const Index k = std::min(rows, columns);
  const double scale = normalizing_scale(a, rows * columns);
  const Eigen::HouseholderQR<MatrixXd> qr(read(a, rows, columns, scale));
  MatrixXd basis = MatrixXd::Identity(rows, k);
  qr.householderQ().applyThisOnTheLeft(basis);
  write(basis, q);
  for (Index i = 0; i < k; ++i) {
    for (Index j = 0; j < columns; ++j) *r++ = j < i ? 0 : qr.matrixQR()(i, j) / scale;
  }
}

bool decompose_symmetric(const double* a, std::int64_t n, double* values, double* vectors) {
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(read(a, n, n));
  if (solver.info() != Eigen::Success) return false;
  std::copy_n(solver.eigenvalues().data(), n, values);
  write_oriented(solver.eigenvectors(), solver.eigenvectors(), vectors);
  return true;
}

bool decompose_singular(const double* a, std::int64_t rows, std::int64_t columns, double* s,
                        double* u, double* v) {
  const double scale = normalizing_scale(a, rows * columns);
  const MatrixXd matrix = read(a, rows, columns, scale);
  const Index k = std::min(rows, columns);
  const auto deliver = [&](const auto& svd) {
    if (svd.info() != Eigen::Success) return false;
    for (Index i = 0; i < k; ++i) s[i] = svd.singularValues()[i] / scale;
    write_oriented(svd.matrixU(), svd.matrixV(), u);
    write_oriented(svd.matrixV(), svd.matrixV(), v);
    return true;
  };
  // Divide and conquer is far faster on a large matrix, but its deflation can go wrong on clustered
  // values, so its answer is checked. Jacobi's method is slow and sure.
  constexpr Index least_worth_dividing = 16;
  if (k >= least_worth_dividing) {
    const auto svd = dividing_svd(matrix);
    if (svd.info() == Eigen::Success && reproduces(svd, matrix)) return deliver(svd);
  }
  return deliver(jacobi_svd(matrix));
}

}  // namespace xtape::detail
