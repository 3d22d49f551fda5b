// The matrix exponential and its derivatives: a Taylor polynomial of A / 2^s, squared s times.
//
// One large element forces many halvings, after which the others would vanish beside the identity.
// So the identity is kept apart, and a diagonal element takes its 1 only when it decays towards 0.
#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "dispatch/op.hpp"
#include "linalg/batches.hpp"
#include "ops/product/gemm.hpp"
#include "xtape/linalg.hpp"

namespace xtape::detail {
namespace {

using kernels::Matrix;
using std::int64_t;

// How often to halve a matrix until its 1-norm is at most 1.
template <class T>
int halvings_of(Matrix<T> a, int64_t n) {
  const Scratch<double> sums(n);
  std::fill_n(sums.data(), n, 0.0);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) sums[j] += std::abs(*a.from(i, j).data) * 0x1p-32;
  }
  const double norm = *std::max_element(sums.data(), sums.data() + n);
  return norm > 0x1p-32 ? std::ilogb(norm) + 33 : 0;
}

// Computes with A + t1 E1 + ... + tk Ek, where each t squares to 0. Such a number is 2^k matrices,
// one for each set of the t, and the last is the derivative along all the E.
template <class T>
class Exponential {
 public:
  Exponential(int64_t n, int order)
      : n_(n),
        order_(order),
        parts_(int64_t{1} << order),
        size_(parts_ * n * n),
        room_((powers + 2) * size_ + n) {}

  // `input(0)` is A, and the directions follow.
  template <class Input, class Stored>
  void compute(const Input& input, int halvings, Stored* out) {
    T* a = power(1);
    std::fill_n(a, size_, T{0});
    for (int k = 0; k <= order_; ++k) {
      const Matrix<Stored> from = input(k);
      T* to = a + (int64_t{1} << k) / 2 * n_ * n_;
      for (int64_t i = 0; i < n_; ++i) {
        for (int64_t j = 0; j < n_; ++j) to[i * n_ + j] = static_cast<T>(*from.from(i, j).data);
      }
    }
    // Past this many halvings, the small elements of a graded matrix might underflow.
    constexpr int many = 100;
    std::vector<int> grades;
    if (halvings > many) {
      grades = balance(a);
      halvings = std::max(many, halvings_of(rows_of(a), n_));
    }
    const auto scale = static_cast<T>(std::ldexp(1.0, -halvings));
    for (int64_t i = 0; i < size_; ++i) a[i] *= scale;

    const T* last = squared(polynomial(), halvings) + size_ - n_ * n_;
    for (int64_t i = 0; i < n_ * n_; ++i) {
      out[i] = static_cast<Stored>(
          grades.empty() ? last[i] : std::ldexp(last[i], grades[i / n_] - grades[i % n_]));
    }
  }

 private:
  static constexpr int powers = 4;

  T* power(int exponent) const { return room_.data() + (exponent - 1) * size_; }
  Matrix<T> rows_of(const T* x, int64_t part = 0) const { return {x + part * n_ * n_, n_, 1}; }

  void multiply(const T* a, const T* b, T* c, Update update) const {
    for (int64_t set = 0; set < parts_; ++set) {
      for (int64_t subset = 0; subset <= set; ++subset) {
        if ((subset & ~set) != 0) continue;
        gemm(n_, n_, n_, rows_of(a, subset), rows_of(b, set - subset), c + set * n_ * n_, n_,
             subset == 0 ? update : Update::add);
      }
    }
  }

  // Makes `a` D^-1 a D, whose rows are about as large as its columns. D is 2 to the result.
  std::vector<int> balance(T* a) const {
    std::vector<int> grades(n_);
    for (int sweep = 0; sweep < 16; ++sweep) {
      for (int64_t i = 0; i < n_; ++i) {
        T row = 1, column = 1;
        for (int64_t j = 0; j < n_; ++j) {
          row = std::max(row, std::abs(a[i * n_ + j]));
          column = std::max(column, std::abs(a[j * n_ + i]));
        }
        const int shift = (std::ilogb(row) - std::ilogb(column)) / 2;
        grades[i] += shift;
        for (T* part = a; shift != 0 && part < a + size_; part += n_ * n_) {
          for (int64_t j = 0; j < n_; ++j) {
            if (j == i) continue;
            part[i * n_ + j] = std::ldexp(part[i * n_ + j], -shift);
            part[j * n_ + i] = std::ldexp(part[j * n_ + i], shift);
          }
        }
      }
    }
    return grades;
  }

  // exp(A) - I, by Horner's rule in A^4. Each derivative uses up a degree.
  T* polynomial() const {
    for (int k = 2; k <= powers; ++k) multiply(power(k - 1), power(1), power(k), Update::assign);
    const int degree = (sizeof(T) == 4 ? 12 : 20) + (order_ + 1) / powers * powers;
    double coefficient = 1;
    for (int k = 2; k <= degree; ++k) coefficient /= k;
    T *sum = power(powers + 1), *higher = power(powers + 2);
    for (int top = degree; top > 0; top -= powers) {
      std::swap(sum, higher);
      T weights[powers];
      for (int k = 0; k < powers; ++k) {
        weights[k] = static_cast<T>(coefficient);
        coefficient *= top - k;
      }
      const T *first = power(1), *second = power(2), *third = power(3), *fourth = power(4);
      for (int64_t i = 0; i < size_; ++i) {
        sum[i] = weights[0] * fourth[i] + weights[1] * third[i] + weights[2] * second[i] +
                 weights[3] * first[i];
      }
      if (top < degree) multiply(fourth, higher, sum, Update::add);
    }
    return sum;
  }

  // With J the ones that are still apart, (J + X)^2 = J + (J X + X J + X^2).
  T* squared(T* x, int times) const {
    T *next = power(1), *apart = power(powers + 3);
    std::fill_n(apart, n_, T{1});
    for (int done = 0; done < times; ++done) {
      for (int64_t i = 0; i < n_; ++i) {
        T& element = x[i * n_ + i];
        if (std::abs(element + 1) < T{0.5}) element += std::exchange(apart[i], T{0});
      }
      for (int64_t row = 0; row < parts_ * n_; ++row) {
        const T own = apart[row % n_];
        for (int64_t j = 0; j < n_; ++j) next[row * n_ + j] = (own + apart[j]) * x[row * n_ + j];
      }
      multiply(x, x, next, Update::add);
      std::swap(x, next);
    }
    for (int64_t i = 0; i < n_; ++i) x[i * n_ + i] += apart[i];
    return x;
  }

  int64_t n_;
  int order_;
  int64_t parts_, size_;
  Scratch<T> room_;
};

// The exponential of input 0, differentiated along each further input.
Tensor exponential(const Tensors& inputs) {
  Tensor out = allocate_like(inputs[0]);
  if (out.size() == 0) return out;
  const int64_t n = out.dim(-1);
  const int order = static_cast<int>(inputs.size()) - 1;
  std::vector<MatrixBatch> batches;
  batches.reserve(inputs.size());
  for (const Tensor& input : inputs) batches.emplace_back(input, batch_shape(out));
  visit<wide_floats>(out.dtype(), [&](auto zero) {
    using T = decltype(zero);
    parallel_for(batch_size(out), 8 * factoring_nanoseconds(n, n), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const auto input = [&](int k) { return batches[k].at<T>(index); };
        T* result = mutable_data<T>(out) + index * n * n;
        const int halvings = halvings_of(input(0), n);
        // Each squaring can double the error, and float32 has few digits to lose.
        if (std::is_same_v<T, float> && halvings <= 8) {
          Exponential<T>(n, order).compute(input, halvings, result);
          continue;
        }
        Exponential<double>(n, order).compute(input, halvings, result);
      }
    });
  });
  return out;
}

// Derivatives of the trace of exp(A) are symmetric in their directions, so the gradient in any
// input is a derivative of the exponential again, at the transposes.
struct ExponentialDerivative : Unlisted {
  static constexpr auto name = "MatrixExponentialDerivative";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;
  static constexpr auto batching = Batching::leading;

  static Tensor forward(const Tensors& inputs) { return exponential(inputs); }
  static void backward(Backward& step) {
    for (int input = 0; input < step.input_count(); ++input) {
      if (!step.needs(input)) continue;
      Tensors inputs;
      for (int i = 0; i < step.input_count(); ++i) {
        if (i == 0 || i != input) inputs.push_back(linalg::matrix_transpose(step.input(i)));
      }
      inputs.push_back(step.grad());
      step.give(input, run(ExponentialDerivative{}, inputs));
    }
  }
};

struct MatrixExponential : Op {
  static constexpr auto name = "MatrixExponential";
  static constexpr auto function = "expm";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto saved = saves::inputs;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;

  static Tensor forward(const Tensor& a) {
    square_side(function, a);
    check_finite(function, a);
    return exponential({a});
  }
  static void backward(Backward& step) { ExponentialDerivative::backward(step); }
  static Tensor tangent(const Recorded& op, const Tensor* tangents) {
    return run(ExponentialDerivative{}, Tensors{op.input(0), tangents[0]});
  }
};

}  // namespace

void list_expm_ops(OpList& ops) { ops.add<MatrixExponential>(); }

}  // namespace xtape::detail

xtape::Tensor xtape::linalg::expm(const Tensor& a) {
  return detail::run(detail::MatrixExponential{}, a);
}
