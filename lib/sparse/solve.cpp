// Sparse linear systems, by factoring.
#include <cstring>

#include "core/parallel.hpp"
#include "ops/casts.hpp"
#include "ops/families.hpp"
#include "sparse/factors.hpp"
#include "sparse/products.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "sparse::solve";

using Factored = std::shared_ptr<const std::vector<SparseFactors>>;

// The elements of a wide tensor, or their parts, as doubles.
Tensor in_doubles(const Tensor& x) {
  return packed(converted(x, is_complex(x.dtype()) ? complex128 : float64));
}

// The factors of the values last seen, which a solve and its derivatives share. How large LU's are
// depends on the values, so they could not be an output in a program. They are used only for the
// very bits that they came from, so no result depends on what this holds.
class LastFactors {
 public:
  Factored of(const SparsePattern& pattern, const Tensor& values, bool positive_definite) {
    const Tensor given = packed(values);
    std::unique_lock lock(mutex_);
    if (factors_ && given.shape() == values_.shape() && given.dtype() == values_.dtype() &&
        std::memcmp(data_of(given), data_of(values_), given.size() * dtype_size(given.dtype())) ==
            0) {
      return factors_;
    }
    factors_.reset();
    lock.unlock();
    const Tensor wide = in_doubles(given);
    const std::int64_t stride = pattern.count() * (is_complex(given.dtype()) ? 2 : 1);
    auto made = std::make_shared<std::vector<SparseFactors>>();
    for (std::int64_t i = 0; i < product(given.shape(), 0, given.rank() - 1); ++i) {
      made->emplace_back(function, pattern, data_of<double>(wide) + i * stride, given.dtype(),
                         positive_definite);
    }
    lock.lock();
    values_ = copy_of(given);
    return factors_ = std::move(made);
  }

 private:
  std::mutex mutex_;
  Tensor values_;
  Factored factors_;
};

// Its inputs are as those of SparseTimesDense.
struct SparseSolve : Op {
  static constexpr auto name = "SparseSolve", function = detail::function;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = sparse_dtypes;
  static constexpr auto saved = saves::input(0) | saves::outputs;
  static constexpr auto refuses_values = true;
  WithDense form;
  bool positive_definite, adjoint;
  std::shared_ptr<LastFactors> last;

  void fields(Fields& field) {
    form.list(field);
    field("positive_definite", positive_definite);
    field("adjoint", adjoint);
  }

  Tensor forward(const Tensor& values, const Tensor& b) const {
    const std::int64_t n = form.pattern->width, k = form.columns_of(b), count = form.count_in(b);
    if (n == 0) return b;
    const Factored factors = last->of(*form.pattern, values, positive_definite);
    const Tensor sides = in_doubles(b), out = allocate_like(sides);
    const std::int64_t parts = is_complex(b.dtype()) ? 2 : 1;
    const auto solve_columns = [&](std::int64_t begin, std::int64_t end) {
      Doubles x(n * parts);
      for (std::int64_t column = begin; column < end; ++column) {
        const std::int64_t system = column / k, first = (system * n * k + column % k) * parts;
        const auto place = [&](std::int64_t i) {
          return first + (parts == 1 ? i * k : i / 2 * 2 * k + i % 2);
        };
        for (std::int64_t i = 0; i < n * parts; ++i) x[i] = data_of<double>(sides)[place(i)];
        (*factors)[system / (count / factors->size())].solve(x, adjoint);
        for (std::int64_t i = 0; i < n * parts; ++i) mutable_data<double>(out)[place(i)] = x[i];
      }
    };
    parallel_for(count * k, 4 * static_cast<double>(form.pattern->count()), solve_columns);
    return converted(out, b.dtype());
  }

  void backward(Backward& step) const {
    SparseSolve other_way = *this;
    other_way.adjoint = !adjoint;
    Tensor b_grad = run(other_way, step.input(0), step.grad());
    if (step.needs(0)) {
      Tensor left = -b_grad, right = step.output();
      if (adjoint) std::swap(left, right);
      const SampledProduct outer{{}, form, step.input_shape(0).size() - 1};
      step.give(0, run(outer, left, conjugated(right)));
    }
    if (step.needs(1)) step.give(1, std::move(b_grad));
  }

  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    Tensor side = tangents[1];
    if (tangents[0].defined()) {
      const Tensor moved = run(SparseTimesDense{{}, form, adjoint},
                               adjoint ? conjugated(tangents[0]) : tangents[0], op.output());
      side = side.defined() ? side - moved : -moved;
    }
    return run(*this, op.input(0), side);
  }

  Tensor batch(Batch& rows) const { return batch_with_dense(*this, rows); }

  // The inputs are the indices, the values and b.
  static Tensors call(const Call& call) {
    call.expect_inputs(3, 3);
    const Tensor& b = call.input(2);
    check_defined(function, b);
    const std::int64_t n = b.dim(b.rank() > 1 ? -2 : -1);
    return {sparse::solve(matrix_of_pairs(name, call.input(0), call.input(1), {n, n}), b,
                          {call.flag("positive_definite")})};
  }
};

}  // namespace

void list_sparse_ops(OpList& ops) { ops.add<SparseTimesDense, SparseTimesSparse, SparseSolve>(); }

}  // namespace xtape::detail

namespace xtape::sparse {
using namespace detail;

Function factorized(const Matrix& a, SolveOptions options) {
  if (a.shape()[0] != a.shape()[1]) {
    fail<ShapeError>(function, "expected a square matrix, got shape ", a.shape());
  }
  return [a, options, last = std::make_shared<LastFactors>()](const Tensor& b) {
    return run(SparseSolve{{}, with_dense(function, a, b), options.positive_definite, false, last},
               a.values(), b);
  };
}

Tensor solve(const Matrix& a, const Tensor& b, SolveOptions options) {
  return factorized(a, options)(b);
}

}  // namespace xtape::sparse
