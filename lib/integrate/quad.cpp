// An integral as one op. A derivative in a capture is the integral of the integrand's, and is
// refined for its own sake. One in a bound is the integrand there.
#include "dispatch/operands.hpp"
#include "integrate/gauss_kronrod.hpp"
#include "integrate/retake.hpp"
#include "ops/casts.hpp"
#include "transforms/solver_op.hpp"
#include "transforms/some_inputs.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/integrate.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"

namespace xtape {
namespace detail::quadrature {
namespace {

constexpr auto function = "quad";

Tensor vector_of(const Doubles& values, DType dtype) {
  return tensor_of(function, values, dtype, {static_cast<std::int64_t>(values.size())});
}

// The gradient of a complex capture is a complex integral, which counts as two.
DType widest_like(DType dtype) { return is_complex(dtype) ? complex128 : float64; }
std::int64_t doubles_in(const Tensor& wide) {
  return wide.size() * (is_complex(wide.dtype()) ? 2 : 1);
}

Doubles flattened(const Tensors& list) {
  Doubles all;
  for (const Tensor& x : list) {
    const Tensor wide = packed(converted(x, widest_like(x.dtype())));
    all.insert(all.end(), data_of<double>(wide), data_of<double>(wide) + doubles_in(wide));
  }
  return all;
}

// A rule that gives the integrand at some finite place between the bounds.
Tensors sample_rule(const Tensor& low, const Tensor& high) {
  const Tensor a = stop_gradient(minimum(low, high)), b = stop_gradient(maximum(low, high));
  const Tensor beside = where(is_finite(a), a + 1, where(is_finite(b), b - 1, 1));
  const Tensor place = where(is_finite(a + b), a + (b - a) * 0.382, beside);
  return {broadcast_to(place, {points_a_panel}), vector_of(unit_rule().weights, low.dtype())};
}

// Its inputs are the bounds and the captures, and those of its function the points, the weights and
// the captures. That gives a weighted sum for each output.
class Integral final : public Solver {
 public:
  Integral(SharedFunction sums, const Settings& settings)
      : sums_(std::move(sums)), settings_(settings) {}

  Tensors solve(const Tensors& inputs) const override {
    Evaluator evaluator(sums_);
    Tensors arguments = inputs;
    const auto sums = [&](const Doubles& points, const Doubles& weights) {
      arguments[0] = vector_of(points, settings_.dtype);
      arguments[1] = vector_of(weights, settings_.dtype);
      return flattened(evaluator(arguments));
    };
    const Doubles values =
        integrate_adaptively(sums, doubles_of(inputs[0])[0], doubles_of(inputs[1])[0], settings_)
            .values;
    Tensors outputs;
    const double* next = values.data();
    for (const Slot slot : sums_->program().outputs) {
      const Program::SlotInfo& info = sums_->program().slots[slot];
      const Tensor wide = allocate_zeros(function, widest_like(info.dtype), info.shape);
      if (!values.empty())
        std::copy_n(std::exchange(next, next + doubles_in(wide)), doubles_in(wide),
                    mutable_data<double>(wide));
      outputs.push_back(converted(wide, info.dtype));
    }
    return outputs;
  }

  Tensors gradients(const Solved& at, const Tensors& grads,
                    const std::vector<bool>& needed) const override {
    const std::vector<bool> has_grad = which_are_defined(grads), inside = without_bounds(needed);
    if (!any_defined(grads)) return Tensors(needed.size());
    const auto pull_back = [&](const Tensors& point, const Tensors& seeds) {
      const auto sums = [&](const Tensors& all) { return only((*sums_)(all), has_grad); };
      return only(pull_back_some(function, sums, point, inside, seeds), inside);
    };
    Tensors gradients(needed.size());
    if (std::count(inside.begin(), inside.end(), true) > 0) {
      const std::string key = text("gradients ", key_for(inside), ' ', key_for(has_grad));
      gradients = spread(integral_of(key, pull_back, at.inputs, only(grads, has_grad)), inside);
    }
    for (std::size_t bound = 0; bound < 2; ++bound) {
      if (!needed[bound]) continue;
      const Tensors rates = rates_at(bound, at.inputs);
      gradients[bound] = zeros({}, settings_.dtype);
      for (std::size_t k = 0; k < rates.size(); ++k) {
        if (has_grad[k])
          gradients[bound] +=
              in_dtype(real(reduce_sum(conj(rates[k]) * grads[k])), settings_.dtype);
      }
    }
    return gradients;
  }

  Tensors tangents(const Solved& at, const Tensors& of_inputs) const override {
    const std::vector<bool> inside = without_bounds(which_are_defined(of_inputs));
    const auto push = [&](const Tensors& point, const Tensors& seeds) {
      return push_forward(function, *sums_, point, spread(seeds, inside)).tangents;
    };
    const Tensors seeds = only(of_inputs, inside);
    Tensors tangents = seeds.empty()
                           ? Tensors(at.outputs.size())
                           : integral_of("tangents " + key_for(inside), push, at.inputs, seeds);
    for (std::size_t bound = 0; bound < 2; ++bound) {
      if (!of_inputs[bound].defined()) continue;
      const Tensors rates = rates_at(bound, at.inputs);
      for (std::size_t k = 0; k < rates.size(); ++k) {
        const Tensor term = mul_no_nan(rates[k], in_dtype(of_inputs[bound], rates[k].dtype()));
        tangents[k] = tangents[k].defined() ? tangents[k] + term : term;
      }
    }
    return tangents;
  }

  bool refuses_values() const override { return settings_.last_resort == 0; }

 private:
  static std::vector<bool> without_bounds(std::vector<bool> mask) {
    mask[0] = mask[1] = false;
    return mask;
  }

  static Tensors at_a_sample(Tensors inputs) {
    const Tensors rule = sample_rule(inputs[0], inputs[1]);
    std::copy(rule.begin(), rule.end(), inputs.begin());
    return inputs;
  }

  // How fast the outputs change with a bound, which is not at all with an infinite one.
  Tensors rates_at(std::size_t bound, const Tensors& inputs) const {
    Tensors point = at_a_sample(inputs);
    const Tensor is_near = is_finite(inputs[bound]);
    point[0] = where(is_near, inputs[bound], point[0]);
    point[1] = where(is_near, bound == 0 ? -point[1] : point[1], 0);
    return (*sums_)(std::move(point));
  }

  // The integrals of `derivative(the function's inputs, seeds)`.
  Tensors integral_of(const std::string& key,
                      FunctionRef<Tensors(const Tensors&, const Tensors&)> derivative,
                      Tensors inputs, const Tensors& seeds) const {
    const auto count = static_cast<std::ptrdiff_t>(inputs.size());
    inputs.insert(inputs.end(), seeds.begin(), seeds.end());
    const auto of_all = [&](const Tensors& all) {
      return derivative({all.begin(), all.begin() + count}, {all.begin() + count, all.end()});
    };
    Settings settings = settings_;
    settings.last_resort = 100 * epsilon_of(settings.dtype);
    return run_solver(
        std::make_shared<Integral>(sums_->derived(key, of_all, at_a_sample(inputs)), settings),
        inputs);
  }

  SharedFunction sums_;
  Settings settings_;
};

// With the user's closure: the rule is found unseen, and then applied in ops. Each bound adds the
// integral from its value to itself, which is 0 and has the right derivatives.
Tensor integrate_unrolled(FunctionRef<Tensors(const Tensors&)> sums, const Tensors& bounds,
                          const Tensor& sample, const Settings& settings) {
  const auto apply = [&](const Doubles& points, const Doubles& weights) {
    return sums({vector_of(points, settings.dtype), vector_of(weights, settings.dtype)})[0];
  };
  const Rule rule = [&] {
    const Pause hidden;
    const auto on_host = [&](const Doubles& x, const Doubles& weights) {
      return doubles_of(apply(x, weights));
    };
    return integrate_adaptively(on_host, doubles_of(bounds[0])[0], doubles_of(bounds[1])[0],
                                settings)
        .rule;
  }();
  Tensor total = zeros_like(sample);
  for (std::size_t first = 0; first < rule.points.size(); first += points_a_panel) {
    const auto part = [&](const Doubles& all) {
      return Doubles(&all[first], &all[first] + points_a_panel);
    };
    total = total + apply(part(rule.points), part(rule.weights));
  }
  const Rule unit = unit_rule();
  for (std::size_t bound = 0; bound < 2; ++bound) {
    const Tensor& x = bounds[bound];
    if (!is_tracked_by_any(x) || !is_finite(x)) continue;
    const Tensor shift = ode::variation_of(x);
    const Tensor mean = sums({stop_gradient(x) + shift * vector_of(unit.points, settings.dtype),
                              vector_of(unit.weights, settings.dtype)})[0];
    total = total + mul_no_nan(mean, bound == 0 ? -shift : shift);
  }
  return total;
}

// C's INFINITY is a float, which should not decide the precision.
Operand widened_if_infinite(const Operand& bound) {
  const Scalar* number = bound.number();
  const bool is_infinity =
      number != nullptr && number->dtype() == float32 && std::isinf(number->real());
  return is_infinity ? Operand(number->real()) : bound;
}

// A number takes the dtype of a float tensor, if the other bound is one.
Tensors checked_bounds(const Operand& low, const Operand& high) {
  Tensors bounds =
      resolve_operands(function, {widened_if_infinite(low), widened_if_infinite(high)});
  for (Tensor& bound : bounds) {
    check_defined(function, bound);
    if (is_integer(bound.dtype())) bound = cast(bound, float64);
    check_dtype(function, bound.dtype(), wide_floats, "the bounds");
    if (bound.size() != 1) {
      fail<ShapeError>(function, "expected bounds of one element, got shape ", bound.shape(),
                       "; vmap integrates over many ranges");
    }
    bound = reshape(bound, {});
  }
  check_same_dtype(function, bounds[0], bounds[1], "the bounds");
  return bounds;
}

Settings checked_settings(DType dtype, const integrate::QuadOptions& options) {
  const double rtol = options.rtol.value_or(dtype == float32 ? 1e-5 : 1e-10);
  if (!(rtol >= 0 && options.atol >= 0 && options.max_intervals > 0)) {
    fail<ValueError>(function, "expected rtol >= 0, atol >= 0 and max_intervals > 0, got ", rtol,
                     ", ", options.atol, " and ", options.max_intervals);
  }
  return {dtype, std::max(rtol, 16 * epsilon_of(dtype)), options.atol, options.max_intervals};
}

Tensor weighted_sum(const Function& f, const Tensor& points, const Tensor& weights) {
  const Tensor values = f(points);
  check_defined(function, values);
  check_same_dtype(function, points, values, "the bounds and f(x)");
  if (values.rank() == 0 || values.dim(0) != points_a_panel) {
    fail<ShapeError>(function, "expected f to return a value or a row for each of ", points_a_panel,
                     " points, got shape ", values.shape());
  }
  const Tensor rows = reshape(values, {points_a_panel, values.size() / points_a_panel});
  return reshape(matmul(weights, rows), subshape(values.shape(), 1, values.rank()));
}

}  // namespace
}  // namespace detail::quadrature

Tensor integrate::quad(const Function& f, const Operand& low, const Operand& high,
                       const QuadOptions& options) {
  using namespace detail::quadrature;
  detail::callable(function, f);
  const Tensors bounds = checked_bounds(low, high);
  const Settings settings = checked_settings(bounds[0].dtype(), options);
  const auto sums = [&](const Tensors& rule) { return Tensors{weighted_sum(f, rule[0], rule[1])}; };
  const detail::Lifted lifted = detail::lift(sums, sample_rule(bounds[0], bounds[1]));
  const std::optional<Tensors> outputs =
      try_solver(std::make_shared<Integral>(lifted.function, settings), lifted, bounds);
  return outputs ? (*outputs)[0] : integrate_unrolled(sums, bounds, lifted.results[0], settings);
}

}  // namespace xtape
