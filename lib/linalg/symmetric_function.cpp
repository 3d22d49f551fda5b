// Functions of a symmetric matrix. Derivatives come from divided differences of the function, as in
// the formula of Daleckii and Krein, and not through the eigenvectors, which have none where values
// repeat.
#include <algorithm>
#include <numeric>
#include <vector>

#include "core/doubles.hpp"
#include "dispatch/op.hpp"
#include "dispatch/recorder.hpp"
#include "linalg/batches.hpp"
#include "linalg/divided_differences.hpp"
#include "linalg/steps.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/matmul.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

constexpr auto function = "symmetric_function";

// The inputs of both ops: the matrix, its decomposition, the function's derivatives at its values
// as `[..., orders, n]`, and any number of directions, of which only the symmetric parts count.
enum Input { matrix, values, vectors, table, directions };

// Calls `visit(path, sum)` on each path of eigenvalues with a step for each of `steps`, which are n
// by n. `sum` is that of the products of their elements along the path, with the steps in any
// order.
template <class Visit>
void for_each_path(const std::vector<const double*>& steps, int64_t n, const Visit& visit) {
  // Permuting the pointers themselves would let their addresses decide how the sum rounds.
  std::vector<std::size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int64_t> path(steps.size() + 1);
  const auto advance = [&] {
    return std::any_of(path.rbegin(), path.rend(),
                       [n](int64_t& i) { return (i = (i + 1) % n) != 0; });
  };
  do {
    double sum = 0;
    do {
      double product = 1;
      for (std::size_t k = 0; k < steps.size(); ++k)
        product *= steps[order[k]][path[k] * n + path[k + 1]];
      sum += product;
    } while (std::next_permutation(order.begin(), order.end()));
    if (sum != 0) visit(path, sum);
  } while (advance());
}

// The inputs of either op in float64, with the directions in the basis of the eigenvectors.
class InEigenbasis {
 public:
  explicit InEigenbasis(const Tensors& inputs)
      : n_(inputs[values].dim(-1)),
        orders_(inputs[table].dim(-2)),
        epsilon_(epsilon_of(inputs[values].dtype())),
        values_(doubles_of(inputs[values])),
        table_(doubles_of(inputs[table])) {
    const Tensor& v = inputs[vectors];
    for (std::size_t i = directions; i < inputs.size(); ++i) {
      directions_.push_back(
          doubles_of(symmetric_part(matmul(v, matmul(inputs[i], v), {true, false}))));
    }
  }

  std::vector<const double*> steps(int64_t index) const {
    std::vector<const double*> steps;
    steps.reserve(directions_.size());
    for (const Doubles& all : directions_) steps.push_back(all.data() + index * n_ * n_);
    return steps;
  }

  DividedDifferences differences(int64_t index, std::size_t order) const {
    return {&values_[index * n_],
            &table_[index * orders_ * n_],
            n_,
            orders_,
            static_cast<int64_t>(order),
            epsilon_};
  }

 private:
  int64_t n_, orders_;
  double epsilon_;
  Doubles values_, table_;
  std::vector<Doubles> directions_;
};

struct OnSpectrum : Unlisted {
  static constexpr auto calculus = Calculus::general;
  static constexpr auto batching = Batching::leading;
  static constexpr auto saved = saves::inputs;

  // The op's inputs, but for a direction that is `left_out`.
  static Tensors inputs_of(const Recorded& op, int left_out) {
    Tensors inputs;
    for (int i = 0; i < op.input_count(); ++i) {
      if (i < directions || i != left_out) inputs.push_back(op.input(i));
    }
    return inputs;
  }
};

// The gradient in the table of the product of the last direction with the derivative along the
// others. That product is symmetric in all the directions, so these two ops are closed under
// differentiation.
struct TableGradient : OnSpectrum {
  static constexpr auto name = "SymmetricFunctionTableGrad";

  static Tensor forward(const Tensors& inputs) {
    const Tensor& like = inputs[table];
    const int64_t n = like.dim(-1), size = like.dim(-2) * n;
    const InEigenbasis basis(inputs);
    Doubles gradient(like.size());
    for (int64_t index = 0; index * size < like.size(); ++index) {
      std::vector<const double*> steps = basis.steps(index);
      const double* closing = steps.back();
      steps.pop_back();
      DividedDifferences differences = basis.differences(index, steps.size());
      for_each_path(steps, n, [&](const std::vector<int64_t>& path, double sum) {
        differences.add_gradient(path.data(), sum * closing[path.front() * n + path.back()],
                                 &gradient[index * size]);
      });
    }
    return tensor_of(function, gradient, like.dtype(), like.shape());
  }

  static void backward(Backward& step);
};

// The function's derivative along all the directions, or its value if there are none.
struct SymmetricFunction : OnSpectrum {
  static constexpr auto name = "SymmetricFunction";

  static Tensor forward(const Tensors& inputs) {
    const Tensor& v = inputs[vectors];
    const Tensor left = inputs.size() == directions ? v * inputs[table](ellipsis, Slice{0, 1}, all)
                                                    : matmul(v, derivative_in_eigenbasis(inputs));
    return symmetric_part(matmul(left, v, {false, true}));
  }

  static Tensor derivative_in_eigenbasis(const Tensors& inputs) {
    const Tensor& like = inputs[vectors];
    const int64_t n = like.dim(-1);
    const InEigenbasis basis(inputs);
    Doubles derivative(like.size());
    for (int64_t index = 0; index * n * n < like.size(); ++index) {
      DividedDifferences differences = basis.differences(index, inputs.size() - directions);
      for_each_path(basis.steps(index), n, [&](const std::vector<int64_t>& path, double sum) {
        // The result is symmetric, and its symmetric part is taken, so one triangle serves twice.
        if (path.front() > path.back()) return;
        derivative[(index * n + path.front()) * n + path.back()] +=
            (path.front() == path.back() ? 1 : 2) * sum * differences.at(path.data());
      });
    }
    return tensor_of(function, derivative, like.dtype(), like.shape());
  }

  static void backward(Backward& step) {
    for (int input = 0; input < step.input_count(); ++input) {
      if (input == values || input == vectors || !step.needs(input)) continue;
      Tensors inputs = inputs_of(step, input);
      inputs.push_back(step.grad());
      step.give(input,
                input == table ? run(TableGradient{}, inputs) : run(SymmetricFunction{}, inputs));
    }
  }
};

void TableGradient::backward(Backward& step) {
  for (int input = 0; input < step.input_count(); ++input) {
    if ((input != matrix && input < directions) || !step.needs(input)) continue;
    Tensors inputs = inputs_of(step, input);
    inputs[table] = step.grad();
    step.give(input, run(SymmetricFunction{}, inputs));
  }
}

// f(w), and its derivatives up to `order`.
Tensors derivatives_of(const Function& f, const Tensor& w, int order) {
  if (order == 0) {
    const Tensor mapped = f(w);
    check_defined(function, mapped);
    check_same_dtype(function, w, mapped, "the eigenvalues and what f makes of them");
    if (mapped.shape() == w.shape()) return {mapped};
    fail<ShapeError>(function, "expected f to keep the shape of the eigenvalues, ", w.shape(),
                     ", got ", mapped.shape());
  }
  const auto lower = [&](const Tensors& in) { return derivatives_of(f, in[0], order - 1); };
  OutputsAndTangents result = push_forward(function, lower, {w}, {ones_like(w)});
  result.outputs.push_back(result.tangents.back());
  return result.outputs;
}

}  // namespace
}  // namespace xtape::detail

// A rule could not call `f`: by the time that it ran, what `f` captures might be gone.
xtape::Tensor xtape::linalg::symmetric_function(const Tensor& a, const Function& f) {
  using namespace detail;
  check_defined(function, a);
  check_dtype(function, a.dtype(), wide_floats);
  const Eigh e = eigh_for(function, stop_gradient(a));
  const Tensors derivatives = derivatives_of(callable(function, f), e.values, recording_depth());
  return run(SymmetricFunction{}, Tensors{a, e.values, e.vectors, stack(derivatives, -2)});
}
