#include "linalg/eigen_decompositions.hpp"

// Eigen's assertions abort, and its threads would not be ours.
#define EIGEN_NO_DEBUG
#define EIGEN_DONT_PARALLELIZE
// By default it puts several buffers of 128 KiB on the stack, and some threads have one such in
// all.
#define EIGEN_STACK_ALLOCATION_LIMIT 8192

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <cmath>
#include <utility>

namespace xtape::detail {
namespace {

// Copies are plain loops, since each kind of Eigen expression adds to the compile time.
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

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

// A vector with no pattern, on which an identity between matrices is cheap to check.
VectorXd probe(Index length) {
  VectorXd x(length);
  for (Index i = 0; i < length; ++i) x[i] = std::sin(static_cast<double>(1 + i * i));
  return x;
}

constexpr double probe_tolerance = 1e-12;

bool reproduces(const MatrixXd& a, const VectorXd& s, const MatrixXd& u, const MatrixXd& v) {
  const VectorXd x = probe(a.cols());
  VectorXd scaled(s.size()), difference(a.rows());
  for (Index j = 0; j < s.size(); ++j) scaled[j] = s[j] * v.col(j).dot(x);
  difference.noalias() = a * x;
  difference.noalias() -= u * scaled;
  return difference.norm() <= probe_tolerance * s[0] * x.norm();
}

MatrixXd thin_basis(const Eigen::HouseholderQR<MatrixXd>& qr) {
  MatrixXd basis = MatrixXd::Identity(qr.rows(), std::min(qr.rows(), qr.cols()));
  qr.householderQ().applyThisOnTheLeft(basis);
  return basis;
}

// Keeps the leading columns that are orthonormal, and completes them to a basis.
MatrixXd orthonormalized(const MatrixXd& vectors) {
  VectorXd x = probe(vectors.cols()), image(vectors.rows());
  const double length = x.norm();
  image.noalias() = vectors * x;
  for (Index j = 0; j < x.size(); ++j) x[j] -= vectors.col(j).dot(image);
  if (x.norm() <= probe_tolerance * length) return vectors;

  const Eigen::HouseholderQR<MatrixXd> qr(vectors);
  MatrixXd basis = thin_basis(qr);
  for (Index j = 0; j < basis.cols(); ++j) {
    if (qr.matrixQR()(j, j) < 0) basis.col(j) *= -1;
  }
  return basis;
}

}  // namespace

void decompose_qr(const double* a, std::int64_t rows, std::int64_t columns, double* q, double* r) {
  MatrixXd matrix = read(a, rows, columns);
  VectorXd scales(columns);
  for (Index j = 0; j < columns; ++j) {
    scales[j] = normalizing_scale(&matrix(0, j), rows);
    matrix.col(j) *= scales[j];
  }
  const Eigen::HouseholderQR<MatrixXd> qr(std::as_const(matrix));
  write(thin_basis(qr), q);
  for (Index i = 0; i < std::min(rows, columns); ++i) {
    for (Index j = 0; j < columns; ++j) *r++ = j < i ? 0 : qr.matrixQR()(i, j) / scales[j];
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
  const auto deliver = [&](const VectorXd& values, const MatrixXd& left, const MatrixXd& right) {
    for (Index i = 0; i < k; ++i) s[i] = values[i] / scale;
    write_oriented(left, right, u);
    write_oriented(right, right, v);
    return true;
  };
  // Divide and conquer is far faster on a large matrix, but its deflation can go wrong on clustered
  // values, so its answer is mended and checked. Jacobi's method is slow and sure.
  constexpr Index least_worth_dividing = 16;
  if (k >= least_worth_dividing) {
    const auto svd = dividing_svd(matrix);
    if (svd.info() == Eigen::Success) {
      const VectorXd& values = svd.singularValues();
      const MatrixXd left = orthonormalized(svd.matrixU()), right = orthonormalized(svd.matrixV());
      if (reproduces(matrix, values, left, right)) return deliver(values, left, right);
    }
  }
  const auto svd = jacobi_svd(matrix);
  return svd.info() == Eigen::Success &&
         deliver(svd.singularValues(), svd.matrixU(), svd.matrixV());
}

}  // namespace xtape::detail
