// Tridiagonal systems, in linear time.
#include <cmath>
#include <utility>

#include "core/doubles.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "kernels/copy.hpp"
#include "linalg/batches.hpp"
#include "linalg/complex_matrices.hpp"
#include "linalg/systems.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using kernels::Matrix;
using std::int64_t;

// The rows of the tensor that holds the diagonals. Column i has the elements of the matrix's row i.
enum Diagonal { above, middle, below };

// Follows the pivots of an elimination without swaps, and the errors that the rounding of the
// elements leaves in them. The last pivot of a block is 0 only if the block is singular.
template <class T>
class PivotErrors {
 public:
  PivotErrors(T first, double epsilon) : pivot_(first), epsilon_(epsilon) {}

  void advance(T right, T left, T diagonal) {
    const double least = epsilon_ * epsilon_ * rough_size(right);
    if (rough_size(pivot_) < least) pivot_ = least;
    const T taken = right == T{} ? T{} : left * (right / pivot_);
    pivot_ = diagonal - taken;
    const double sizes = rough_size(taken) + rough_size(diagonal);
    const double size = std::max(rough_size(pivot_), epsilon_ * epsilon_ * sizes);
    growth_ = size == 0 ? 0 : rough_size(taken) / size;
    variance_ = growth_ * growth_ * (variance_ + 3);
  }

  // Whether cancellation has left nothing of the pivot but errors.
  bool is_lost() const { return growth_ > 2 && 4 * epsilon_ * epsilon_ * variance_ >= 1; }

 private:
  T pivot_;
  double epsilon_, growth_ = 0;
  double variance_ = 0;  // of the pivot's relative error, over that of an element
};

// Overwrites B with the solution, by elimination with partial pivoting. Gives n, or else the index
// of a pivot that is 0. `u` has room for three diagonals.
template <class T>
int64_t solve_matrix(Matrix<T> diagonals, int64_t n, double epsilon, T* u, T* b, int64_t columns) {
  const auto at = [&](Diagonal which, int64_t row) {
    return which == above && row + 1 == n ? T{} : *diagonals.from(which, row).data;
  };
  T pivot = at(middle, 0), next = at(above, 0);
  PivotErrors<T> errors(pivot, epsilon);
  for (int64_t i = 0; i + 1 < n; ++i) {
    T *row = b + i * columns, *later_row = row + columns;
    T upper[] = {pivot, next, T{}};
    T lower[] = {at(below, i + 1), at(middle, i + 1), at(above, i + 1)};
    if ((lower[0] == T{} || at(above, i) == T{}) && errors.is_lost()) return i;
    errors.advance(at(above, i), lower[0], lower[1]);
    if (rough_size(lower[0]) > rough_size(pivot)) {
      std::swap(upper, lower);
      std::swap_ranges(row, later_row, later_row);
    }
    if (upper[0] == T{}) return i;
    const T weight = lower[0] / upper[0];
    pivot = lower[1] - weight * upper[1];
    next = lower[2] - weight * upper[2];
    for (int64_t j = 0; j < columns; ++j) later_row[j] -= weight * row[j];
    std::copy_n(upper, 3, u + 3 * i);
  }
  if (pivot == T{} || errors.is_lost()) return n - 1;
  u[3 * (n - 1)] = pivot;
  for (int64_t i = n - 1; i >= 0; --i) {
    for (T *x = b + i * columns, *end = x + columns; x < end; ++x) {
      T rest = i + 2 < n ? *x - u[3 * i + 2] * x[2 * columns] : *x;
      if (i + 1 < n) rest -= u[3 * i + 1] * x[columns];
      *x = rest / u[3 * i];
    }
  }
  return n;
}

template <class T>
bool has_only_finite(Matrix<T> diagonals, int64_t n) {
  T poison = 0.0 * *diagonals.from(middle, 0).data;
  for (int64_t i = 1; i < n; ++i) {
    poison += 0.0 * *diagonals.from(above, i - 1).data + 0.0 * *diagonals.from(middle, i).data +
              0.0 * *diagonals.from(below, i).data;
  }
  return poison == T{};
}

// `x` with zeros before and after it along the last axis.
Tensor between_zeros(const Tensor& x, int64_t before, int64_t after) {
  std::vector<PadWidth> widths(x.rank());
  widths.back() = {before, after};
  return pad(x, widths);
}

// The diagonals as one tensor, from an `upper` and a `lower` that are one element shorter.
Tensor compact(const Tensor& upper, const Tensor& diagonal, const Tensor& lower) {
  const int64_t missing = diagonal.dim(-1) - upper.dim(-1);  // none, of an empty matrix
  return stack({between_zeros(upper, 0, missing), diagonal, between_zeros(lower, missing, 0)}, -2);
}

const Slice all_but_first{1, none}, all_but_last{none, -1};

struct TridiagonalSolve : Op {
  static constexpr auto name = "TridiagonalSolve";
  static constexpr auto function = "tridiagonal_solve";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats | complexes;
  static constexpr auto saved = saves::input(0) | saves::outputs;
  static constexpr auto refuses_values = true;

  // Each step waits for the one before, so float64 takes no longer than float32 would.
  static Tensor forward(const Tensor& diagonals, const Tensor& b) {
    check_same_dtype(function, diagonals, b, "the diagonals and b");
    if (diagonals.rank() < 2 || diagonals.dim(-2) != 3) {
      fail<ShapeError>(function, "expected diagonals of shape [..., 3, n], got ",
                       diagonals.shape());
    }
    const int64_t n = diagonals.dim(-1);
    if (b.rank() < 2 || b.dim(-2) != n) {
      fail<ShapeError>(function, "expected b of shape [..., ", n, ", k] or [", n, "], got ",
                       b.shape());
    }
    const DType wide = is_complex(b.dtype()) ? complex128 : float64;
    const Shape batch = broadcast_shapes(function, batch_shape(diagonals), batch_shape(b));
    Tensor x = allocate(function, wide, joined(batch, {n, b.dim(-1)}));
    if (x.size() > 0) {
      visit<set_of({float64, complex128})>(wide, [&](auto zero) {
        solve_each<decltype(zero)>(converted(diagonals, wide), converted(b, wide),
                                   epsilon_of(real_dtype(b.dtype())), x);
      });
    }
    return converted(x, b.dtype());
  }

  template <class T>
  static void solve_each(const Tensor& diagonals, const Tensor& b, double epsilon, Tensor& out) {
    const int64_t n = b.dim(-2), columns = b.dim(-1);
    const MatrixBatch matrices(diagonals, batch_shape(out)), sides(b, batch_shape(out));
    const auto nanoseconds = static_cast<double>(n * (12 + columns));
    parallel_for(batch_size(out), nanoseconds, [&](int64_t begin, int64_t end) {
      const Scratch<T> u(3 * n);
      for (int64_t index = begin; index < end; ++index) {
        const Matrix<T> matrix = matrices.at<T>(index);
        if (!has_only_finite(matrix, n)) throw_not_finite(function, out, index);
        T* x = mutable_data<T>(out) + index * n * columns;
        kernels::copy_matrix(x, columns, sides.at<T>(index), n, columns);
        const int64_t pivot = solve_matrix(matrix, n, epsilon, u.data(), x, columns);
        if (pivot == n) continue;
        fail<ValueError>(function, matrix_name(out, index), " is singular: pivot ", pivot, " is 0");
      }
    });
  }

  Tensor batch(Batch& rows) const { return solve_rows(*this, rows); }

  static void backward(Backward& step) {
    const Tensor a = conjugated(step.input(0));
    const Tensor adjoint =
        compact(a(ellipsis, int{below}, all_but_first), a(ellipsis, int{middle}, all),
                a(ellipsis, int{above}, all_but_last));
    Tensor b_grad = run(TridiagonalSolve{}, adjoint, step.grad());
    if (step.needs(0)) {
      const Tensor x = conjugated(step.output());
      const auto paired = [&](Slice rows, Slice columns) {
        return reduce_sum(b_grad(ellipsis, rows, all) * x(ellipsis, columns, all), -1);
      };
      step.give(0, -compact(paired(all_but_last, all_but_first), paired({}, {}),
                            paired(all_but_first, all_but_last)));
    }
    if (step.needs(1)) step.give(1, std::move(b_grad));
  }
};

}  // namespace

void list_tridiagonal_ops(OpList& ops) { ops.add<TridiagonalSolve>(); }

}  // namespace xtape::detail

xtape::Tensor xtape::linalg::tridiagonal_solve(const Tensor& lower, const Tensor& diagonal,
                                               const Tensor& upper, const Tensor& b) {
  using namespace detail;
  constexpr auto function = TridiagonalSolve::function;
  for (const Tensor* input : {&lower, &diagonal, &upper, &b}) {
    check_defined(function, *input);
    check_same_dtype(function, diagonal, *input, "the diagonals and b");
  }
  check_dtype(function, diagonal.dtype(), TridiagonalSolve::dtypes);
  const std::int64_t n = diagonal.rank() > 0 ? diagonal.dim(-1) : -1;
  const auto fits = [n](const Tensor& x) {
    return x.rank() > 0 && (x.dim(-1) == n || x.dim(-1) == n - 1);
  };
  if (!fits(lower) || !fits(upper)) {
    fail<ShapeError>(
        function, "expected a diagonal [..., n], with lower and upper [..., n - 1] or ",
        "[..., n], got ", diagonal.shape(), " with ", lower.shape(), " and ", upper.shape());
  }
  Tensors rows = {between_zeros(upper, 0, n - upper.dim(-1)), diagonal,
                  between_zeros(lower, n - lower.dim(-1), 0)};
  const Shape shape =
      broadcast_shapes(function, diagonal.shape(),
                       broadcast_shapes(function, rows[above].shape(), rows[below].shape()));
  for (Tensor& row : rows) row = broadcast_to(row, shape);
  const bool is_vector = b.rank() == 1 && b.size() == n;
  const Tensor x = run(TridiagonalSolve{}, stack(rows, -2), is_vector ? expand_dims(b, -1) : b);
  return is_vector ? squeeze(x, -1) : x;
}
