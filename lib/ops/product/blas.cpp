#include "ops/product/blas.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <type_traits>

#ifdef XTAPE_USE_BLAS
// Fortran passes everything by address, and then the length of each string.
template <class T>
using FortranGemm = void(const char*, const char*, const int*, const int*, const int*, const T*,
                         const T*, const int*, const T*, const int*, const T*, T*, const int*,
                         std::size_t, std::size_t);
extern "C" {
FortranGemm<float> sgemm_;
FortranGemm<double> dgemm_;
}
#endif

namespace xtape::detail {

#ifdef XTAPE_USE_BLAS
namespace {

constexpr std::int64_t most_int = std::numeric_limits<int>::max();

// A matrix's transpose as Fortran takes it. A stride of 0 means that it cannot.
struct FortranLayout {
  char operation = 'N';
  int stride = 0;
};

template <class T>
FortranLayout layout_of(Matrix<T> x, std::int64_t rows, std::int64_t columns) {
  if (std::max({rows, columns, x.row_stride, x.column_stride}) > most_int) return {};
  if (x.column_stride == 1 && x.row_stride >= columns) return {'N', static_cast<int>(x.row_stride)};
  if (x.row_stride == 1 && x.column_stride >= rows) return {'T', static_cast<int>(x.column_stride)};
  return {};
}

}  // namespace

// Fortran is column-major, so it is asked for C' = B' A'.
template <class T>
bool blas_gemm(std::int64_t m, std::int64_t n, std::int64_t k, Matrix<T> a, Matrix<T> b, T* c,
               std::int64_t c_stride, Update update, const T* bias) {
  const FortranLayout left = layout_of(b, k, n), right = layout_of(a, m, k);
  if (left.stride == 0 || right.stride == 0 || c_stride < n || c_stride > most_int) return false;
  for (std::int64_t i = 0; bias != nullptr && i < m; ++i) std::copy_n(bias, n, c + i * c_stride);
  const T alpha = update == Update::subtract ? -1 : 1;
  const T beta = update == Update::assign && bias == nullptr ? 0 : 1;
  const int rows = static_cast<int>(n), columns = static_cast<int>(m), depth = static_cast<int>(k);
  const int stride = static_cast<int>(c_stride);
  FortranGemm<T>* routine = nullptr;
  if constexpr (std::is_same_v<T, float>) {
    routine = sgemm_;
  } else {
    routine = dgemm_;
  }
  routine(&left.operation, &right.operation, &rows, &columns, &depth, &alpha, b.data, &left.stride,
          a.data, &right.stride, &beta, c, &stride, 1, 1);
  return true;
}
#else
template <class T>
bool blas_gemm(std::int64_t, std::int64_t, std::int64_t, Matrix<T>, Matrix<T>, T*, std::int64_t,
               Update, const T*) {
  return false;
}
#endif

template bool blas_gemm(std::int64_t, std::int64_t, std::int64_t, Matrix<float>, Matrix<float>,
                        float*, std::int64_t, Update, const float*);
template bool blas_gemm(std::int64_t, std::int64_t, std::int64_t, Matrix<double>, Matrix<double>,
                        double*, std::int64_t, Update, const double*);

}  // namespace xtape::detail
