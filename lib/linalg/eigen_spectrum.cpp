#include "linalg/eigen_spectrum.hpp"

// Eigen's assertions abort, and its threads would not be ours.
#define EIGEN_NO_DEBUG
#define EIGEN_DONT_PARALLELIZE
// By default it puts several buffers of 128 KiB on the stack, and some threads have one such in
// all.
#define EIGEN_STACK_ALLOCATION_LIMIT 8192

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

namespace xtape::detail {
namespace {

// These are plain loops, since each kind of Eigen expression adds to the compile time.
using Complex = std::complex<double>;
using Eigen::Index;
template <class T>
using Square = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

double size_of(Complex z) { return std::max(std::abs(z.real()), std::abs(z.imag())); }

// Makes `a` D^-1 a D, whose rows are about as large as its columns, and gives D. Errors grow with
// the norm, which this can lower by far, as for the matrix of a polynomial's roots.
template <class T>
std::vector<double> balance(Square<T>& a) {
  const Index n = a.rows();
  std::vector<double> grades(n, 1.0);
  for (bool changed = true; std::exchange(changed, false);) {
    for (Index i = 0; i < n; ++i) {
      double row = 0, column = 0;
      for (Index j = 0; j < n; ++j) {
        row += size_of(a(i, j));
        column += size_of(a(j, i));
      }
      if (row == 0 || column == 0 || std::isinf(row + column)) continue;
      const double factor = std::ldexp(1.0, (std::ilogb(row) - std::ilogb(column)) / 2);
      const bool pays = row / factor + column * factor < 0.95 * (row + column);
      if (!pays || std::abs(std::ilogb(grades[i]) + std::ilogb(factor)) > 500) continue;
      changed = true;
      grades[i] *= factor;
      for (Index j = 0; j < n; ++j) {
        if (j == i) continue;
        a(i, j) /= factor;
        a(j, i) *= factor;
      }
    }
  }
  return grades;
}

// Divides by the power of two that brings the largest element near 1, and gives it.
template <class T>
double normalize(Square<T>& a) {
  double largest = 0;
  for (Index i = 0; i < a.size(); ++i) largest = std::max(largest, size_of(a.data()[i]));
  const double scale = std::ldexp(1.0, std::max(std::ilogb(largest), -1022));
  for (Index i = 0; i < a.size(); ++i) a.data()[i] /= scale;
  return scale;
}

// Scales a vector to length 1, and turns it until its largest element is positive.
void standardize(Complex* x, Index n) {
  Complex* largest =
      std::max_element(x, x + n, [](Complex a, Complex b) { return std::norm(a) < std::norm(b); });
  const Complex head = *largest;
  double squares = 0;
  for (Index i = 0; i < n; ++i) squares += std::norm(x[i] /= head);
  *largest = 1;
  for (Index i = 0; i < n; ++i) x[i] = x[i] / std::sqrt(squares) + Complex{};  // which is never -0
}

struct Spectrum {
  Eigen::VectorXcd values;
  Square<Complex> vectors;
};

// Whether A V = V diag(w), for an A near 1 and columns of length 1, along a vector with no pattern.
template <class T>
bool is_spectrum_of(const Square<T>& a, const Spectrum& found) {
  const Index n = a.rows();
  std::vector<Complex> sum(n), residual(n);
  for (Index j = 0; j < n; ++j) {
    const double weight = std::sin(static_cast<double>(1 + j * j));
    for (Index i = 0; i < n; ++i) {
      sum[i] += weight * found.vectors(i, j);
      residual[i] -= weight * found.values[j] * found.vectors(i, j);
    }
  }
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i < n; ++i) residual[i] += a(i, j) * sum[j];
  }
  const double tolerance = 1e-13 * static_cast<double>(n * n);
  return std::all_of(residual.begin(), residual.end(),
                     [&](Complex z) { return std::norm(z) <= tolerance * tolerance; });
}

template <class Solver, class T>
std::optional<Spectrum> spectrum_by(const Square<T>& a) {
  const Solver solver(a);
  if (solver.info() != Eigen::Success) return std::nullopt;
  Spectrum found{solver.eigenvalues(), solver.eigenvectors()};
  if (!is_spectrum_of(a, found)) return std::nullopt;
  return found;
}

std::optional<Spectrum> spectrum_of(const Square<Complex>& a) {
  return spectrum_by<Eigen::ComplexEigenSolver<Square<Complex>>>(a);
}

// Real arithmetic keeps real values real, but Eigen's vectors go wrong where a pair of complex
// values rounds to one real one.
std::optional<Spectrum> spectrum_of(const Square<double>& a) {
  std::optional<Spectrum> found = spectrum_by<Eigen::EigenSolver<Square<double>>>(a);
  return found ? found : spectrum_of(Square<Complex>(a.cast<Complex>()));
}

}  // namespace

template <class T>
bool decompose_general(const T* a, std::int64_t n, Complex* values, Complex* vectors) {
  Square<T> matrix(n, n);
  for (Index i = 0; i < n * n; ++i) matrix(i / n, i % n) = a[i];
  const std::vector<double> grades = balance(matrix);
  const double scale = normalize(matrix);
  std::optional<Spectrum> found = spectrum_of(matrix);
  if (!found) return false;

  const Complex* w = found->values.data();
  std::vector<Index> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index i, Index j) {
    return std::pair(w[i].real(), w[i].imag()) < std::pair(w[j].real(), w[j].imag());
  });
  for (Index j = 0; j < n; ++j) {
    values[j] = w[order[j]] * scale;
    Complex* x = &found->vectors(0, order[j]);
    for (Index i = 0; i < n; ++i) x[i] *= grades[i];
    standardize(x, n);
    for (Index i = 0; i < n; ++i) vectors[i * n + j] = x[i];
  }
  return true;
}

template bool decompose_general(const double*, std::int64_t, Complex*, Complex*);
template bool decompose_general(const Complex*, std::int64_t, Complex*, Complex*);

}  // namespace xtape::detail
