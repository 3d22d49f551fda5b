// Conjugate gradients on a function, with the derivatives of the implicit solution.
#include <cmath>
#include <random>

#include "autodiff/gradient.hpp"
#include "autodiff/sweep.hpp"
#include "core/doubles.hpp"
#include "transforms/modes.hpp"
#include "transforms/solver_op.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"
#include "xtape/sparse.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "sparse::conjugate_gradients";

struct Limits {
  double tolerance;
  std::int64_t iterations;
};

double dot(const Tensor& x, const Tensor& y) {
  return matmul(reshape(x, {-1}), reshape(y, {-1})).item<double>();
}
double length(const Tensor& x) { return norm(x).item<double>(); }

// Gives a rough norm of `a`. One that is not symmetric may converge, but to a wrong gradient.
double check_symmetry(const Function& a, const Tensor& like) {
  std::minstd_rand numbers;  // NOLINT(cert-msc32-c, cert-msc51-cpp): the same at each call
  const auto probe = [&] {
    Doubles values(like.size());
    for (double& value : values) value = std::ldexp(numbers(), -30) - 1;
    return tensor_of(function, values, like.dtype(), like.shape());
  };
  const Tensor u = probe(), v = probe(), of_u = a(u), of_v = a(v);
  const double size = length(of_u) + length(of_v);
  if (!std::isfinite(size)) fail<ValueError>(function, "the function's result is not finite");
  if (std::abs(dot(v, of_u) - dot(u, of_v)) > (like.dtype() == float32 ? 1e-3 : 1e-6) * size) {
    fail<ValueError>(function, "the function is not linear and symmetric");
  }
  return size / (length(u) + length(v));
}

Tensor iterate(const Function& a, const Function& preconditioner, const Tensor& side,
               Limits limits) {
  const double scale = length(side);
  if (!std::isfinite(scale)) fail<ValueError>(function, "b must be finite");
  Tensor x = zeros(side.shape(), side.dtype());
  if (scale == 0) return x;
  const double norm_of_a = check_symmetry(a, side);
  const Tensor b = side / scale;  // so that no square overflows or vanishes
  Tensor residual = b, direction;
  double squares = 1, weight = 0;
  for (std::int64_t done = 0; done < limits.iterations;) {
    const Tensor eased = preconditioner ? preconditioner(residual) : residual;
    const double last_weight =
        std::exchange(weight, preconditioner ? dot(residual, eased) : squares);
    if (!(weight > 0)) fail<ValueError>(function, "the preconditioner is not positive definite");
    direction = direction.defined() ? std::move(direction) * (weight / last_weight) + eased : eased;
    Tensor image = a(direction);
    const double curvature = dot(direction, image);
    if (!(curvature > 0)) {
      fail<ValueError>(function, "the function is not positive definite, as iteration ", done,
                       " shows");
    }
    x += direction * (weight / curvature);
    residual -= std::move(image) * (weight / curvature);
    squares = dot(residual, residual);
    ++done;
    if (std::sqrt(squares) > limits.tolerance) continue;
    // The running residual drifts from the true one, which rounding keeps above a floor.
    residual = b - a(x);
    squares = dot(residual, residual);
    const double floor = 16 * epsilon_of(b.dtype()) * norm_of_a * length(x);
    if (floor < 1 && std::sqrt(squares) <= limits.tolerance + floor) return std::move(x) * scale;
    direction = Tensor();
  }
  fail<ValueError>(function, "did not converge: the residual is ", std::sqrt(squares),
                   " of b after ", limits.iterations, " iterations");
}

// Its inputs are b, the captures of the function, and those of the preconditioner.
class OnPrograms final : public Solver {
 public:
  OnPrograms(const Lifted& a, const Lifted& preconditioner, Limits limits)
      : a_(a.function),
        preconditioner_(preconditioner.function),
        end_(static_cast<std::ptrdiff_t>(1 + a.captures.size())),
        limits_(limits) {}

  Tensors solve(const Tensors& inputs) const override {
    const auto bound = [&](const SharedFunction& f, Tensors arguments) -> Function {
      if (f == nullptr) return nullptr;
      return [run = Evaluator(f), arguments = std::move(arguments)](const Tensor& x) mutable {
        arguments[0] = x;
        Tensor y = run(arguments)[0];
        arguments[0] = Tensor();
        return y;
      };
    };
    return {iterate(bound(a_, {inputs.begin(), inputs.begin() + end_}),
                    bound(preconditioner_, {inputs.begin() + end_ - 1, inputs.end()}), inputs[0],
                    limits_)};
  }

  Tensors gradients(const Solved& at, const Tensors& grads,
                    const std::vector<bool>& needed) const override {
    Tensors results(at.inputs.size());
    results[0] = again(at, grads[0]);
    std::vector<std::size_t> places;
    Tensors captures;
    for (std::ptrdiff_t i = 1; i < end_; ++i) {
      if (needed[i]) places.push_back(i), captures.push_back(at.inputs[i]);
    }
    if (places.empty()) return results;
    const auto image = [&](const Tensors& given) {
      Tensors arguments = at_solution(at);
      for (std::size_t k = 0; k < places.size(); ++k) arguments[places[k]] = given[k];
      return (*a_)(std::move(arguments));
    };
    const Tensors found = Trace(function, image, captures).pull_back({-results[0]});
    for (std::size_t k = 0; k < places.size(); ++k) results[places[k]] = found[k];
    return results;
  }

  Tensors tangents(const Solved& at, const Tensors& of_inputs) const override {
    Tensors moves(of_inputs.begin(), of_inputs.begin() + end_);
    const Tensor side = std::exchange(moves[0], Tensor());
    const Tensor moved = push_forward(function, *a_, at_solution(at), moves).tangents[0];
    return {again(at, side.defined() ? side - moved : -moved)};
  }

 private:
  Tensors at_solution(const Solved& at) const {
    Tensors arguments(at.inputs.begin(), at.inputs.begin() + end_);
    arguments[0] = at.outputs[0];
    return arguments;
  }
  Tensor again(const Solved& at, const Tensor& b) const {
    Tensors inputs = at.inputs;
    inputs[0] = b;
    return run_solver(shared_from_this(), inputs)[0];
  }

  SharedFunction a_, preconditioner_;
  std::ptrdiff_t end_;  // of the function's captures
  Limits limits_;
};

// A function that is linear and symmetric is its own gradient, so a tape of one call can stand for
// it when the closure has gone.
Function from_tape(const Function& f, const Tensor& x) {
  if (!f) return nullptr;
  const auto trace = std::make_shared<Trace>(function, on_lists(function, f), Tensors{x});
  return [trace](const Tensor& v) {
    Value* const source = trace->tape().find(*trace->sources()[0].tensor());
    Tensor image;
    Sweep(trace->tape(), {&source, 1}).backward(trace->outputs(), &v, &image, false);
    if (!image.defined()) fail<GradientError>(function, "the function has no gradient");
    return image;
  };
}

// The inverse of a constant function.
class OnTapes final : public Solver {
 public:
  OnTapes(Function a, Function preconditioner, Limits limits)
      : a_(std::move(a)), preconditioner_(std::move(preconditioner)), limits_(limits) {}

  Tensors solve(const Tensors& b) const override {
    return {iterate(a_, preconditioner_, b[0], limits_)};
  }
  Tensors gradients(const Solved& /*at*/, const Tensors& grads,
                    const std::vector<bool>& /*needed*/) const override {
    return run_solver(shared_from_this(), grads);
  }
  Tensors tangents(const Solved& /*at*/, const Tensors& of_inputs) const override {
    return run_solver(shared_from_this(), of_inputs);
  }

 private:
  Function a_, preconditioner_;
  Limits limits_;
};

// Each step of refinement has length 0, and makes one more order of derivatives right.
Tensor with_closures(const Function& a, const Function& preconditioner, const Tensor& b,
                     Limits limits) {
  const int orders = recording_depth();
  Tensor x;
  SharedSolver inverse;
  {
    const Pause hidden;
    x = iterate(a, preconditioner, b, limits);
    if (orders == 0) return x;
    inverse = std::make_shared<OnTapes>(from_tape(a, x), from_tape(preconditioner, x), limits);
  }
  for (int order = 0; order < orders; ++order) {
    const Tensor residual = b - a(x);
    x += run_solver(inverse, {residual - stop_gradient(residual)})[0];
  }
  return x;
}

Function checked(const Function& f, const char* what) {
  if (!f) return nullptr;
  return [&f, what](const Tensor& x) {
    Tensor y = f(x);
    check_matches(function, what, y, x);
    return y;
  };
}

}  // namespace
}  // namespace xtape::detail

xtape::Tensor xtape::sparse::conjugate_gradients(const Function& a, const Tensor& b,
                                                 const ConjugateGradientOptions& options) {
  using namespace detail;
  check_defined(function, b);
  check_dtype(function, b.dtype(), wide_floats, "b's dtype");
  const double tolerance = options.tolerance.value_or(b.dtype() == float32 ? 1e-6 : 1e-10);
  const std::int64_t iterations =
      options.max_iterations.value_or(std::max<std::int64_t>(10 * b.size(), 100));
  if (iterations < 0 || !(tolerance >= 0)) {
    fail<ValueError>(function, "expected max_iterations >= 0 and tolerance >= 0, got ", iterations,
                     " and ", tolerance);
  }
  const Limits limits{std::max(tolerance, epsilon_of(b.dtype())), iterations};
  const Function apply = checked(callable(function, a), "the function's result");
  const Function ease = checked(options.preconditioner, "the preconditioner's result");
  Lifted lifted = lift(on_lists(function, apply), {b});
  const Lifted easing = ease ? lift(on_lists(function, ease), {b}) : Lifted();
  const auto solver = std::make_shared<OnPrograms>(lifted, easing, limits);
  if (ease && easing.function == nullptr) lifted.function = nullptr;
  lifted.captures.insert(lifted.captures.end(), easing.captures.begin(), easing.captures.end());
  if (const auto outputs = try_solver(solver, lifted, {b})) return (*outputs)[0];
  return with_closures(apply, ease, b, limits);
}
