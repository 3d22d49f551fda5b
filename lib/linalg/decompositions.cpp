// Reflections bring a matrix to a band, the band is diagonalized, and its vectors are reflected
// back.
#include "linalg/decompositions.hpp"

#include <cmath>

#include "linalg/divide_and_conquer.hpp"
#include "linalg/reflections.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// Puts the values of a spectrum in order, and gives their vectors the signs that neighbouring
// inputs share.
template <class T>
class Arrangement {
 public:
  // Each of `guides`, which have `length` elements, is to have its largest element positive.
  Arrangement(const double* values, int64_t count, bool descending, Rows<T> guides, int64_t length)
      : count_(count), places_(count) {
    for (int64_t i = 0; i < count; ++i) {
      T largest = 0;
      for (int64_t j = 0; j < length; ++j) {
        if (std::abs(guides[i][j]) > std::abs(largest)) largest = guides[i][j];
      }
      places_[i] = {values[i], i, largest < 0 ? T{-1} : T{1}};
    }
    std::sort(places_.data(), places_.data() + count, [&](const Place& a, const Place& b) {
      return a.value == b.value ? a.row < b.row : (a.value > b.value) == descending;
    });
  }

  void write_values(T scale, T* out) const {
    for (int64_t i = 0; i < count_; ++i) out[i] = static_cast<T>(places_[i].value * scale);
  }

  void write_vectors(Rows<T> vectors, int64_t length, T* out) const {
    constexpr int64_t band = 8;  // of rows of the result, which stay in the cache while they fill
    for (int64_t first = 0; first < length; first += band) {
      const int64_t last = std::min(first + band, length);
      for (int64_t i = 0; i < count_; ++i) {
        const T *from = vectors[places_[i].row], sign = places_[i].sign;
        for (int64_t j = first; j < last; ++j)
          out[j * count_ + i] = 0 + sign * from[j];  // never -0
      }
    }
  }

 private:
  struct Place {
    double value;
    int64_t row;
    T sign;
  };

  int64_t count_;
  Scratch<Place> places_;
};

// The SVD of the matrix whose k columns of this length are the rows of `a`, which it overwrites.
// `left` and `right` start as the identity.
template <class T>
bool decompose_tall(Rows<T> a, int64_t length, int64_t k, Band band, Rows<T> left, Rows<T> right) {
  const Scratch<T> taus(2 * k);
  const ZeroRows<T> square(k, k);
  if (length >= 2 * k && k > 8) {  // QR shortens the columns, mostly by matrix products
    const Reflections<T> q = factor_qr<T>(a, length, k, taus.data(), square);
    if (!decompose_tall<T>(square, k, k, band, left, right)) return false;
    q.expand(left, k);
    return true;
  }
  const ZeroRows<T> work(2, length);
  kernels_for(k, length).of<T>().bidiagonalize(a, k, band.diagonal, band.beside, taus.data(),
                                               square, taus.data() + k, work);
  if (!diagonalize_bidiagonal<T>(band, {left, 0, k}, {right, 0, k})) return false;
  Reflections<T>{a, taus.data(), k}.expand(left, k);
  Reflections<T>{square, taus.data() + k, k - 1}.expand(right, k);
  return true;
}

// Two rotations do for a 2 by 2 matrix: one makes it symmetric, and the other diagonal.
template <class T>
void decompose_two_by_two(Matrix<T> a, T* s, T* u, T* v) {
  constexpr int64_t line = kernels::line<T>;
  T room[line] = {*a.from(0, 0).data, *a.from(0, 1).data, *a.from(1, 0).data, *a.from(1, 1).data};
  const T scale = normalize<T>({room, line, line}, 1);
  const double w = room[0], x = room[1], y = room[2], z = room[3];
  const Rotation even(w + z, y - x);
  const double first = even.c * w + even.s * y, beside = even.c * x + even.s * z;
  const double second = even.c * z - even.s * x, half = (first - second) / 2;
  const double run = std::abs(half) + length_of(half, beside), rise = half < 0 ? -beside : beside;
  const Rotation turn(run, rise);
  const double moved = run == 0 ? 0 : beside * (rise / run);
  const double signed_values[] = {first + moved, second - moved};
  const double values[] = {std::abs(signed_values[0]), std::abs(signed_values[1])};

  const double c = turn.c * even.c - turn.s * even.s, sine = turn.s * even.c + turn.c * even.s;
  const double signs[] = {std::copysign(1.0, signed_values[0]),
                          std::copysign(1.0, signed_values[1])};
  T left[] = {T(c * signs[0]), T(sine * signs[0]), T(-sine * signs[1]), T(c * signs[1])};
  T right[] = {T(turn.c), T(turn.s), T(-turn.s), T(turn.c)};
  const Arrangement<T> arrangement(values, 2, true, {right, 2, 2}, 2);
  arrangement.write_values(scale, s);
  arrangement.write_vectors({left, 2, 2}, 2, u);
  arrangement.write_vectors({right, 2, 2}, 2, v);
}

}  // namespace

template <class T>
void decompose_qr(Matrix<T> a, int64_t rows, int64_t columns, T* q, T* r) {
  const int64_t k = std::min(rows, columns);
  const ZeroRows<T> work(columns, rows), triangle(columns, k), basis(k, rows);
  const Scratch<T> taus(k), scales(columns);
  copy_matrix(work.data, work.stride, a.transposed(), columns, rows);
  basis.set_identity(k);
  factor_scaled_qr<T>(work, rows, columns, taus.data(), triangle, scales.data())
      .expand(basis, k, true);
  copy_matrix(q, k, matrix_of<T>(basis).transposed(), rows, k);
  copy_matrix(r, columns, matrix_of<T>(triangle).transposed(), k, columns);
  for (int64_t i = 0; i < k; ++i) {
    for (int64_t j = i; j < columns; ++j) r[i * columns + j] *= scales[j];
  }
}

template <class T>
bool decompose_symmetric(Matrix<T> a, int64_t n, T* values, T* vectors) {
  const ZeroRows<T> matrix(round_up(n, 4), n), work(3, n), basis(n, n);
  copy_matrix(matrix.data, matrix.stride, a.transposed(), n, n);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < i; ++j) matrix[i][j] = *a.from(i, j).data;
  }
  const T scale = normalize<T>(matrix, n);
  const Scratch<double> diagonals(2 * n);
  const Band band{diagonals.data(), diagonals.data() + n};
  const Scratch<T> taus(n);
  kernels_for(n, n).of<T>().tridiagonalize(matrix, n, band.diagonal, band.beside, taus.data(),
                                           work);
  basis.set_identity(n);
  if (!diagonalize_tridiagonal<T>(band, {basis, 0, n})) return false;
  Reflections<T>{matrix, taus.data(), n - 1}.expand(basis, n);
  const Arrangement<T> arrangement(band.diagonal, n, false, basis, n);
  arrangement.write_values(scale, values);
  arrangement.write_vectors(basis, n, vectors);
  return true;
}

template <class T>
bool decompose_singular(Matrix<T> a, int64_t rows, int64_t columns, T* s, T* u, T* v) {
  if (rows == 2 && columns == 2) {
    decompose_two_by_two(a, s, u, v);
    return true;
  }
  const bool is_wide = rows < columns;
  const int64_t k = std::min(rows, columns), length = std::max(rows, columns);
  const ZeroRows<T> matrix(k, length), left(k, rows), right(k, columns);
  copy_matrix(matrix.data, matrix.stride, is_wide ? a : a.transposed(), k, length);
  const T scale = normalize<T>(matrix, k);
  const Scratch<double> diagonals(2 * k);
  const Band band{diagonals.data(), diagonals.data() + k};
  left.set_identity(k);
  right.set_identity(k);
  if (!decompose_tall<T>(matrix, length, k, band, is_wide ? right : left, is_wide ? left : right)) {
    return false;
  }
  const Arrangement<T> arrangement(band.diagonal, k, true, right, columns);
  arrangement.write_values(scale, s);
  arrangement.write_vectors(left, rows, u);
  arrangement.write_vectors(right, columns, v);
  return true;
}

#define XTAPE_INSTANTIATE(T)                                       \
  template void decompose_qr(Matrix<T>, int64_t, int64_t, T*, T*); \
  template bool decompose_symmetric(Matrix<T>, int64_t, T*, T*);   \
  template bool decompose_singular(Matrix<T>, int64_t, int64_t, T*, T*, T*);
XTAPE_INSTANTIATE(float)
XTAPE_INSTANTIATE(double)

}  // namespace xtape::detail
