// Compares both modes with central differences along random directions, then does the same to the
// derivatives themselves.
#include <algorithm>
#include <cmath>
#include <complex>
#include <random>
#include <string>

#include "autodiff/tangent.hpp"
#include "transforms/modes.hpp"
#include "xtape/elementwise.hpp"

namespace xtape {
namespace detail {
namespace {

constexpr const char* function = "check_gradients";

using Number = std::complex<double>;
using Numbers = std::vector<Number>;

Numbers numbers_in(const Tensor& x) { return x.to_vector<Number>(); }

// How closely differences can follow a derivative, in the narrowest dtype in sight. A check passes
// at any one of the steps: a long one may cross a kink, and a short one drowns in rounding.
struct Precision {
  double epsilon, tolerance;
  double least_error;  // what differences give where the true slope is zero, as for a cube at 0
  double steps[3];

  static Precision of(const Tensors& inputs, const Tensors& outputs) {
    DType narrowest = float64;
    for (const Tensors* list : {&inputs, &outputs}) {
      for (const Tensor& x : *list) {
        if (is_differentiable(x.dtype())) narrowest = std::min(narrowest, real_dtype(x.dtype()));
      }
    }
    if (narrowest == float64) return {0x1p-52, 1e-6, 1e-8, {1e-5, 1e-7, 1e-9}};
    if (narrowest == float32) return {0x1p-23, 5e-3, 1e-4, {1e-2, 2e-3, 4e-4}};
    throw_wrong_dtype(function, narrowest, wide_floats | complexes, "the dtype");
  }
};

class Checker {
 public:
  void check(const MultiFunction& f, const Tensors& inputs, int order, const std::string& subject) {
    const Tensors outputs = f(inputs);
    for (const Tensor& output : outputs) check_defined(function, output);
    Tensors cotangents;
    for (const Tensor& output : outputs) cotangents.push_back(random_like(output));
    const Tensors gradients = Trace(function, f, inputs).pull_back(cotangents);

    const Point point{f, inputs, outputs, Precision::of(inputs, outputs)};
    Tensors directions;
    bool has_forward_mode = true;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      directions.push_back(random_like(inputs[i]));
      if (!directions[i].defined()) continue;
      const Tensors tangents = tangents_along(f, inputs, i, directions[i]);
      has_forward_mode = has_forward_mode && !tangents.empty();
      const Claim claim{i, directions[i], cotangents, gradients[i], tangents};
      const std::string fault = fault_in(point, claim);
      if (!fault.empty())
        fail<GradientError>(function, "for input ", i, " of ", subject, ", ", fault);
    }
    if (order == 1) return;

    // The cotangents and directions are inputs too, which shows that rules are themselves recorded.
    const std::size_t count = inputs.size();
    const auto reverse = [&](const Tensors& all) {
      return Trace(function, f, {all.begin(), all.begin() + count})
          .pull_back(restore_gaps(cotangents, all, count));
    };
    check(reverse, with_defined(inputs, cotangents), order - 1, "the gradient of " + subject);
    if (!has_forward_mode) return;
    const auto forward = [&](const Tensors& all) {
      return push_forward(function, f, {all.begin(), all.begin() + count},
                          restore_gaps(directions, all, count))
          .tangents;
    };
    check(forward, with_defined(inputs, directions), order - 1, "the tangent of " + subject);
  }

 private:
  struct Point {
    const MultiFunction& f;
    const Tensors& inputs;
    const Tensors& outputs;
    Precision precision;
  };

  // What the two modes say of the derivative along one direction of one input.
  struct Claim {
    std::size_t input;
    const Tensor& direction;
    const Tensors& cotangents;
    const Tensor& gradient;
    const Tensors& tangents;  // empty if a rule has no forward mode
  };

  // Undefined for a dtype that has no gradient. Entries grow with those of `x`, so that a step is
  // never lost in rounding.
  Tensor random_like(const Tensor& x) {
    if (!is_differentiable(x.dtype())) return {};
    const auto draw = [&] {
      const double unit = std::ldexp(static_cast<double>(generator_()), -32);
      return unit < 0.5 ? unit - 1 : unit;
    };
    Numbers values = numbers_in(x);
    for (Number& value : values) {
      const double scale = std::isfinite(std::abs(value)) ? std::max(1.0, std::abs(value)) : 1;
      value = scale * Number{draw(), draw()};
    }
    Tensor result = allocate_like(x);
    convert(mutable_data(result), x.dtype(), values.data(), complex128, x.size());
    return result;
  }

  static Tensors with_defined(Tensors inputs, const Tensors& more) {
    std::copy_if(more.begin(), more.end(), std::back_inserter(inputs),
                 [](const Tensor& x) { return x.defined(); });
    return inputs;
  }

  static Tensors restore_gaps(Tensors pattern, const Tensors& all, std::size_t next) {
    for (Tensor& x : pattern) {
      if (x.defined()) x = all[next++];
    }
    return pattern;
  }

  static Tensors tangents_along(const MultiFunction& f, const Tensors& inputs, std::size_t input,
                                const Tensor& direction) {
    Tensors seeds(inputs.size());
    seeds[input] = direction;
    try {
      return push_forward(function, f, inputs, seeds).tangents;
    } catch (const OpaqueRuleError&) {
      return {};
    }
  }

  static std::string fault_in(const Point& point, const Claim& claim) {
    std::string first;
    for (const double step : point.precision.steps) {
      const std::string fault = fault_at_step(point, claim, step);
      if (fault.empty()) return "";
      if (first.empty()) first = fault;
    }
    return first;
  }

  static std::string fault_at_step(const Point& point, const Claim& claim, double step) {
    const auto moved = [&](double distance) {
      Tensors inputs = point.inputs;
      inputs[claim.input] = inputs[claim.input] + claim.direction * distance;
      return point.f(inputs);
    };
    const Tensors ahead = moved(step), behind = moved(-step);
    double expected = 0, squared_allowances = 0;
    std::string forward_fault;
    for (std::size_t o = 0; o < point.outputs.size(); ++o) {
      if (!claim.cotangents[o].defined()) continue;
      if (ahead[o].shape() != point.outputs[o].shape() || behind[o].shape() != ahead[o].shape()) {
        return text("the shape of output ", o, " changes with a small step");
      }
      const Numbers high = numbers_in(ahead[o]), low = numbers_in(behind[o]);
      const Numbers weights = numbers_in(claim.cotangents[o]);
      const Numbers tangents = claim.tangents.empty() ? Numbers() : numbers_in(claim.tangents[o]);
      double largest_slope = 0, largest_value = 0;
      for (std::size_t k = 0; k < high.size(); ++k) {
        largest_slope = std::max(largest_slope, std::abs(high[k] - low[k]) / (2 * step));
        largest_value = std::max(largest_value, std::abs(high[k]));
      }
      const Precision& precision = point.precision;
      const double allowance = precision.tolerance * largest_slope +
                               4 * precision.epsilon * largest_value / step + precision.least_error;
      for (std::size_t k = 0; k < high.size(); ++k) {
        const Number slope = (high[k] - low[k]) / (2 * step);
        expected += (std::conj(weights[k]) * slope).real();
        squared_allowances += std::norm(weights[k] * allowance);
        if (forward_fault.empty() && !tangents.empty() &&
            !(std::abs(tangents[k] - slope) <= allowance)) {
          forward_fault = text("forward mode gives ", shown(tangents[k]), " at element ", k,
                               " of output ", o, ", but finite differences give ", shown(slope));
        }
      }
    }
    const Numbers gradient = numbers_in(claim.gradient), direction = numbers_in(claim.direction);
    double got = 0;
    for (std::size_t k = 0; k < gradient.size(); ++k) {
      got += (std::conj(gradient[k]) * direction[k]).real();
    }
    if (std::abs(got - expected) <= std::sqrt(squared_allowances) + 0x1p-40 * std::abs(got)) {
      return forward_fault;
    }
    return text("reverse mode gives a slope of ", got,
                " along a random direction, but finite differences give ", expected);
  }

  static std::string shown(Number x) { return x.imag() == 0 ? text(x.real()) : text(Scalar(x)); }

  std::mt19937 generator_;  // its own, so that a check repeats and leaves the thread's alone
};

}  // namespace
}  // namespace detail

void check_gradients(const MultiFunction& f, const Tensors& inputs, int order) {
  using namespace detail;
  if (order < 1) fail<ValueError>(function, "the order must be at least 1, got ", order);
  if (inputs.empty()) fail<ValueError>(function, "expected at least one input, got none");
  for (const Tensor& input : inputs) check_defined(function, input);
  const Pause hidden_from_outer_tapes;
  const MayRecord may_record;
  Checker().check(callable(function, f), inputs, order, "f");
}

}  // namespace xtape
