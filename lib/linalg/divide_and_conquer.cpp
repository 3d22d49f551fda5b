// Cuppen's method, in the stable form of Gu and Eisenstat. In the vectors of its two halves, a
// block is a diagonal matrix but for one vector z, and a secular equation diagonalizes that.
#include "linalg/divide_and_conquer.hpp"

#include <limits>
#include <utility>
#include <vector>

#include "linalg/secular.hpp"
#include "ops/product/gemm.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// Up to this size, the QR iteration is faster.
constexpr int64_t largest_iterated = 16;

// One value of a block, with its element of z.
struct Pole {
  // The half of the block's columns in which its vectors are not zeros.
  enum Half : std::uint8_t { upper, both, lower };

  double value, z;
  int64_t row;
  Half half;
};

// Joins two halves that are diagonal. With `left`, they are those of a bidiagonal matrix, and the
// first pole is the row that holds z.
template <class T>
class Join {
 public:
  Join(double* diagonal, int64_t middle, const Basis<T>& right, const Basis<T>* left)
      : diagonal_(diagonal), middle_(middle), right_(right), left_(left) {
    poles_.reserve(right.last - right.first);
  }

  void add(const Pole& pole) { poles_.push_back(pole); }

  // `size` is that of the elements that joined the halves.
  void run(double size) {
    double scale = size;
    for (const Pole& pole : poles_) scale = std::max(scale, std::abs(pole.value));
    if (scale < kernels::negligible<double>) return;
    scale = std::ldexp(1.0, std::ilogb(scale));
    const double z_scale = left_ ? scale : std::sqrt(scale);
    for (Pole& pole : poles_) {
      pole.value /= scale;
      pole.z /= z_scale;
    }
    std::sort(poles_.begin() + (left_ ? 1 : 0), poles_.end(), [](const Pole& a, const Pole& b) {
      return a.value < b.value || (a.value == b.value && a.row < b.row);
    });
    // An eigenproblem holds z z', in which each element of z meets the whole length of z.
    deflate(left_ ? 1 : std::sqrt(size / scale), scale);
    if (left_ && poles_.size() == 1) {
      diagonal_[poles_[0].row] = std::abs(poles_[0].z) * scale;
      if (poles_[0].z < 0) left_->negate(poles_[0].row);
    } else if (!poles_.empty()) {
      solve(scale);
    }
  }

 private:
  static constexpr double noise = 2 * std::numeric_limits<T>::epsilon();

  // Drops the poles that are values of the whole block already, to within rounding: those with next
  // to nothing of z, and of two that are close, the one whose share can be turned to the other.
  void deflate(double weight_of_z, double scale) {
    const std::size_t fixed = left_ ? 1 : 0;
    std::size_t kept = fixed;
    for (std::size_t i = fixed; i < poles_.size(); ++i) {
      Pole pole = poles_[i];
      if (std::abs(pole.z) * weight_of_z <= noise) continue;
      if (left_) {  // the pole at 0 cannot be dropped, so it is kept distinct
        pole.value = std::max(pole.value, noise);
        poles_[0].z = std::copysign(std::max(std::abs(poles_[0].z), noise), poles_[0].z);
      }
      if (kept > fixed) {
        const Pole& before = poles_[kept - 1];
        const Rotation turn(pole.z, before.z);
        const double gap = pole.value - before.value;
        if (std::abs(gap * turn.c * turn.s) <= noise) {
          right_.rotate(pole.row, before.row, turn);
          if (left_) left_->rotate(pole.row, before.row, turn);
          const double moved = turn.s * turn.s * gap;
          diagonal_[before.row] = (before.value + moved) * scale;
          pole = {pole.value - moved, turn.length, pole.row,
                  pole.half == before.half ? pole.half : Pole::both};
          --kept;
        }
      }
      poles_[kept++] = pole;
    }
    poles_.resize(kept);
  }

  void solve(double scale) {
    const auto count = static_cast<int64_t>(poles_.size());
    const Scratch<double> values(count), z(count);
    for (int64_t j = 0; j < count; ++j) {
      values[j] = poles_[j].value;
      z[j] = poles_[j].z;
    }
    const SecularEquation<T> equation(values.data(), z.data(), count, left_ != nullptr);
    for (int64_t i = 0; i < count; ++i) diagonal_[poles_[i].row] = equation.value(i) * scale;

    const Scratch<int64_t> order(count);
    int64_t placed = 0, ends[3];
    for (const Pole::Half half : {Pole::upper, Pole::both, Pole::lower}) {
      for (int64_t j = 0; j < count; ++j) {
        if (poles_[j].half == half) order[placed++] = j;
      }
      ends[half] = placed;
    }
    const int64_t stride = padded_stride<T>(count);
    const Scratch<T> room((left_ ? 2 : 1) * count * stride);
    const Rows<T> right{room.data(), stride, stride}, left = right.from(left_ ? count : 0);
    equation.find_vectors(order.data(), right, left);
    const auto update = [&](const Basis<T>& basis, Rows<T> weights) {
      mix({basis.rows, basis.first, middle_}, weights, order.data(), 0, ends[Pole::both]);
      mix({basis.rows, middle_, basis.last}, weights, order.data(), ends[Pole::upper], count);
    };
    update(right_, right);
    if (left_) update(*left_, left);
  }

  // Replaces one half of the poles' vectors with their sums by `weights`. Only those in
  // order[begin, end) have anything in that half.
  void mix(const Basis<T>& half, Rows<T> weights, const int64_t* order, int64_t begin,
           int64_t end) const {
    const auto count = static_cast<int64_t>(poles_.size());
    const int64_t width = half.last - half.first, stride = padded_stride<T>(width);
    const Scratch<T> old((end - begin) * stride), mixed(count * stride);
    const auto place = [&](int64_t j) { return half.rows[poles_[j].row] + half.first; };
    for (int64_t j = begin; j < end; ++j) {
      std::copy_n(place(order[j]), width, old.data() + (j - begin) * stride);
    }
    gemm<T>(count, width, end - begin, matrix_of(weights).from(0, begin), {old.data(), stride, 1},
            mixed.data(), stride);
    for (int64_t i = 0; i < count; ++i) std::copy_n(mixed.data() + i * stride, width, place(i));
  }

  double* diagonal_;
  int64_t middle_;  // the first column of the lower half
  const Basis<T>& right_;
  const Basis<T>* left_;
  std::vector<Pole> poles_;
};

}  // namespace

template <class T>
bool diagonalize_tridiagonal(Band band, const Basis<T>& vectors) {
  const auto [rows, first, last] = vectors;
  if (last - first <= largest_iterated) return iterate_tridiagonal(band, vectors);
  const int64_t middle = (first + last) / 2;
  const double link = band.beside[middle - 1];
  band.diagonal[middle - 1] -= std::abs(link);
  band.diagonal[middle] -= std::abs(link);
  if (!diagonalize_tridiagonal<T>(band, {rows, first, middle}) ||
      !diagonalize_tridiagonal<T>(band, {rows, middle, last})) {
    return false;
  }
  Join<T> join(band.diagonal, middle, vectors, nullptr);
  const double root = std::sqrt(std::abs(link));
  for (int64_t i = first; i < middle; ++i) {
    join.add({band.diagonal[i], root * rows[i][middle - 1], i, Pole::upper});
  }
  for (int64_t i = middle; i < last; ++i) {
    join.add({band.diagonal[i], std::copysign(root, link) * rows[i][middle], i, Pole::lower});
  }
  join.run(2 * std::abs(link));
  return true;
}

template <class T>
bool diagonalize_bidiagonal(Band band, const Basis<T>& left, const Basis<T>& right) {
  const int64_t first = left.first, last = left.last;
  if (last - first <= largest_iterated) return iterate_bidiagonal(band, left, right);
  const int64_t row = (first + last) / 2, middle = row + 1;
  const double upper = std::exchange(band.diagonal[row], 0), lower = band.beside[row];
  if (!diagonalize_bidiagonal<T>(band, {left.rows, first, row}, {right.rows, first, middle}) ||
      !diagonalize_bidiagonal<T>(band, {left.rows, middle, last},
                                 {right.rows, middle, right.last})) {
    return false;
  }
  const auto pole = [&](int64_t i) -> Pole {
    if (i < middle) return {band.diagonal[i], upper * right.rows[i][row], i, Pole::upper};
    return {band.diagonal[i], lower * right.rows[i][middle], i, Pole::lower};
  };
  Pole at_zero = pole(row);
  if (right.last > last) {  // each half sends a vector to 0, and so does one sum of the two
    const Rotation turn(at_zero.z, lower * right.rows[last][middle]);
    right.rotate(row, last, turn);
    at_zero = {0, turn.length, row, Pole::both};
  }
  Join<T> join(band.diagonal, middle, right, &left);
  join.add(at_zero);
  for (int64_t i = first; i < last; ++i) {
    if (i != row) join.add(pole(i));
  }
  join.run(std::max(std::abs(upper), std::abs(lower)));
  return true;
}

template bool diagonalize_tridiagonal(Band, const Basis<float>&);
template bool diagonalize_tridiagonal(Band, const Basis<double>&);
template bool diagonalize_bidiagonal(Band, const Basis<float>&, const Basis<float>&);
template bool diagonalize_bidiagonal(Band, const Basis<double>&, const Basis<double>&);

}  // namespace xtape::detail
