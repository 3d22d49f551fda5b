#include "optim/hessian_division.hpp"

#include "core/check.hpp"
#include "dispatch/recorder.hpp"
#include "optim/search.hpp"
#include "optim/vectors.hpp"
#include "transforms/solver_op.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"

namespace xtape::detail {
namespace {

// Solves in a basis of the directions that have curvature. Any such basis gives a right answer, so
// it is a constant, and no derivative passes through eigenvectors.
Tensor solve_where_curved(const Tensor& whole, const Tensor& free, const Tensor& b) {
  const Tensor hessian = cast(where(free && expand_dims(free, 1), whole, 0), float64);
  const Tensor fixed = stop_gradient(hessian);
  const Tensor units = div_no_nan(1, sqrt(abs(linalg::diag_part(fixed))));
  const linalg::Eigh modes = linalg::eigh(fixed * units * expand_dims(units, 1));
  const Tensor sizes = abs(modes.values);
  const Tensor is_curved = sizes > spectrum_noise(b.dtype()) * reduce_max(sizes);
  const Tensor basis =
      expand_dims(units, 1) * modes.vectors * div_no_nan(1, sqrt(where(is_curved, sizes, 0)));
  const Tensor reduced =
      matmul(basis, matmul(hessian, basis), {true}) + linalg::diag(cast(!is_curved, float64));
  const Tensor side = matmul(cast(where(free, b, 0), float64), basis);
  return cast(matmul(basis, linalg::solve(reduced, side)), b.dtype());
}

// A gradient on a tape of its own, which gives the Hessian when it is asked to.
class TapedGradient {
 public:
  TapedGradient(const Function& gradient, const Tensor& x, Tensor free)
      : x_(identity(x)), free_(std::move(free)) {
    const MayRecord may_record;
    tape_ = std::make_unique<GradientTape>(TapeOptions{true, false});
    tape_->watch(x_);
    // Tied to x even if the loss is linear.
    gradient_ = gradient(x_) + 0 * x_;
    tape_->stop();
  }

  Tensor solve_densely(const Tensor& b) const {
    return solve_where_curved(tape_->jacobian(gradient_, x_), free_, b);
  }

  Tensor solve_by_products(const Tensor& b) const {
    Doubles rest = doubles_of(where(free_, b, 0));
    Doubles solution(rest.size()), heading = rest;
    const double size = largest_of(rest);
    if (size == 0) return zeros_like(b);
    for (std::size_t i = 0; i < rest.size(); ++i) heading[i] = rest[i] /= size;
    double squares = dot(rest, rest);
    const double enough = std::pow(epsilon_of(b.dtype()), 1.5) * squares;
    for (std::size_t steps = 0; squares > enough; ++steps) {
      const Doubles product = times(heading);
      const double curvature = dot(heading, product);
      if (!(curvature > 0) || steps == most_rounds * rest.size()) {
        fail<ValueError>("gradient",
                         "the minimum has no derivative that can be found: the Hessian there ",
                         curvature > 0 ? "is too ill-conditioned" : "is not positive definite");
      }
      add_multiple(solution, squares / curvature, heading);
      add_multiple(rest, -squares / curvature, product);
      const double before = std::exchange(squares, dot(rest, rest));
      for (std::size_t i = 0; i < rest.size(); ++i)
        heading[i] = rest[i] + squares / before * heading[i];
    }
    return vector_of(solution, b.dtype()) * size;
  }

 private:
  // Without rounding, one round of as many steps as there are unknowns would do.
  static constexpr std::size_t most_rounds = 50;

  Doubles times(const Doubles& v) const {
    const Tensor product = tape_->gradient(gradient_, x_, {{vector_of(v, x_.dtype())}});
    return doubles_of(where(free_, product, 0));
  }

  Tensor x_, free_, gradient_;
  std::unique_ptr<GradientTape> tape_;
};

// A constant symmetric map as an op, which is its own rule.
class SymmetricMap final : public Solver {
 public:
  explicit SymmetricMap(Function map) : map_(std::move(map)) {}

  Tensors solve(const Tensors& inputs) const override {
    const bool is_zero = static_cast<bool>(reduce_all(inputs[0] == 0));
    return {is_zero ? inputs[0] : map_(inputs[0])};
  }
  Tensors gradients(const Solved& /*at*/, const Tensors& grads,
                    const std::vector<bool>& /*needed*/) const override {
    return run_solver(shared_from_this(), grads);
  }
  Tensors tangents(const Solved& /*at*/, const Tensors& of_inputs) const override {
    return run_solver(shared_from_this(), of_inputs);
  }

 private:
  Function map_;
};

// The Hessian is not computed until a derivative is.
Function frozen_lazily(const Function& gradient, const Tensor& x, const Tensor& free,
                       Tensor (TapedGradient::*solve)(const Tensor&) const) {
  const auto taped = std::make_shared<const TapedGradient>(gradient, x, free);
  const auto op = std::make_shared<SymmetricMap>(
      [taped, solve](const Tensor& b) { return (*taped.*solve)(b); });
  return [op](const Tensor& b) { return run_solver(op, {b})[0]; };
}

// y = H^-1 b. Its inputs are `free`, `b`, and those of the gradient.
class ConjugateGradients final : public Solver {
 public:
  explicit ConjugateGradients(SharedFunction gradient) : gradient_(std::move(gradient)) {}

  Tensors solve(const Tensors& inputs) const override {
    const Tensors point(inputs.begin() + 2, inputs.end());
    const TapedGradient taped(of_first_input(*gradient_, point), point[0], inputs[0]);
    return {taped.solve_by_products(inputs[1])};
  }

  // With u = H^-1 grad, b gets u, and what H depends on gets the gradient of -u'Hy.
  Tensors gradients(const Solved& at, const Tensors& grads,
                    const std::vector<bool>& needed) const override {
    Tensors inputs = at.inputs;
    inputs[1] = grads[0];
    const Tensor u = run_solver(shared_from_this(), inputs)[0];
    const auto product = [&](const Tensors& point) {
      return Tensors{vjp(of_first_input(*gradient_, point), point[0], at.outputs[0]).grad};
    };
    Tensors results = pull_back_in(product, {inputs.begin() + 2, inputs.end()},
                                   {needed.begin() + 2, needed.end()}, -u);
    results.insert(results.begin(), {Tensor(), u});
    return results;
  }

 private:
  SharedFunction gradient_;
};

struct DenseHessian final : Division {
  Tensor divide(const SharedFunction& gradient, const Tensors& inputs, const Tensor& free,
                const Tensor& b, bool /*adjoint*/) const override {
    return solve_where_curved(jacobian(of_first_input(*gradient, inputs), inputs[0]), free, b);
  }
  Function frozen(const Function& gradient, const Tensor& x, const Tensor& free) const override {
    return frozen_lazily(gradient, x, free, &TapedGradient::solve_densely);
  }
};

struct HessianProducts final : Division {
  Tensor divide(const SharedFunction& gradient, const Tensors& inputs, const Tensor& free,
                const Tensor& b, bool /*adjoint*/) const override {
    Tensors all = inputs;
    all.insert(all.begin(), {free, b});
    return run_solver(std::make_shared<ConjugateGradients>(gradient), all)[0];
  }
  Function frozen(const Function& gradient, const Tensor& x, const Tensor& free) const override {
    return frozen_lazily(gradient, x, free, &TapedGradient::solve_by_products);
  }
};

}  // namespace

std::shared_ptr<const Division> by_dense_hessian() { return std::make_shared<DenseHessian>(); }

std::shared_ptr<const Division> by_hessian_products() {
  return std::make_shared<HessianProducts>();
}

}  // namespace xtape::detail
