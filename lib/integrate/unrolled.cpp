#include "integrate/unrolled.hpp"

#include <cmath>

#include "integrate/adjoint.hpp"
#include "integrate/crossing.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail::ode {
namespace {

// With twice the state's unknowns, the rest are a probe: the tangent for a change in the start and
// in the speed of each element. It stands in for those in the captures, which are not known.
class ClosureSystem final : public System {
 public:
  explicit ClosureSystem(const ClosureProblem& problem)
      : System(problem.start.size(), problem.masses, problem.settings),
        problem_(problem),
        changes_(irregular_numbers(width)) {}

  Doubles start_with_probe() const {
    Doubles start = doubles_of(problem_.start);
    for (std::size_t i = 0; i < width; ++i)
      start.push_back(changes_[i] * std::max(std::abs(start[i]), 1.0));
    return start;
  }

  void slope(const Leg& leg, double distance, const Doubles& y, Doubles& result) override {
    const Tensor t = scalar(leg.time_at(distance)), rate = scalar(leg.direction);
    const auto of_state = [&](const Tensors& at) {
      return Tensors{problem_.slope(t, rate, at[0])};
    };
    if (y.size() > width && has_tangents_) {
      try {
        const OutputsAndTangents both =
            push_forward(problem_.settings.function, of_state, {state(y)},
                         {state({y.data() + width, y.data() + y.size()})});
        result = doubles_of(both.outputs[0]);
        for (const double tangent : doubles_of(both.tangents[0])) {
          const std::size_t i = result.size() - width;
          result.push_back((std::isfinite(tangent) ? tangent : 0) + changes_[i] * result[i]);
        }
        return;
      } catch (const GradientError&) {  // it is for whoever asks for a derivative to meet
        has_tangents_ = false;
      }
    }
    result = doubles_of(of_state({state(y)})[0]);
    result.resize(y.size());
  }

  // By differences, since the closure may compute on the host.
  void jacobian(const Leg& leg, double distance, const Doubles& y, Doubles& result) override {
    const Settings& settings = problem_.settings;
    Doubles point(y.data(), y.data() + width), here, there;
    slope(leg, distance, point, here);
    double largest = 0;
    for (const double x : point) largest = std::max(largest, std::abs(x));
    const double epsilon = epsilon_of(settings.dtype);
    const double least = std::max(settings.atol, 1000 * epsilon * largest * (has_mass ? 1 : 0));
    for (std::size_t j = 0; j < width; ++j) {
      const double nudge = std::max(std::sqrt(epsilon) * std::abs(y[j]), least);
      point[j] = y[j] + nudge;
      slope(leg, distance, point, there);
      point[j] = y[j];
      for (std::size_t i = 0; i < width; ++i) result[i * width + j] = (there[i] - here[i]) / nudge;
    }
  }

  sparse::Matrix sparse_jacobian(const Leg& leg, double distance, const Doubles& y) override {
    const Tensor t = scalar(leg.time_at(distance)), rate = scalar(leg.direction);
    return sparse_jacobians_([&](const Tensor& at) { return problem_.slope(t, rate, at); },
                             state(y));
  }

  Tensor tensor(const Doubles& values, const Shape& shape) const {
    return tensor_of(problem_.settings.function, values, problem_.settings.dtype, shape);
  }
  Tensor scalar(double value) const { return tensor({value}, {}); }
  Tensor state(const Doubles& y) const { return tensor(y, problem_.start.shape()); }

 private:
  const ClosureProblem& problem_;
  Doubles changes_;
  bool has_tangents_ = true;
  SparseJacobians sparse_jacobians_;
};

Legs legs_of(const ClosureProblem& problem, bool knots_move) {
  return plan_legs(problem.settings.function, doubles_of(problem.knots), problem.time_count,
                   problem.settings.dtype, problem.settings.stretch(knots_move));
}

// Both runs of a `recompute_grad` must call the closure alike, though only the second is recorded.
int orders_to_give() {
  const int depth = is_recording() ? recording_depth() - (is_tracing() ? 3 : 0) : 0;
  return ThreadRecorders::mine().replay != nullptr ? std::max(depth, 3) : depth;
}

Tensor retake_all(const ClosureProblem& problem, const ClosureSystem& system, const Legs& legs,
                  const Journal& journal, int orders) {
  const Tensor variations = in_dtype(variation_of(problem.knots), problem.settings.dtype);
  StepTensors step{{}, {}, {}, problem.start, {}, problem.masses};
  Retaker retaker(problem.settings, orders);
  Tensors states;
  auto entry = journal.entries.begin();
  auto values = journal.states.begin();
  for (const Leg& leg : legs) {
    for (; entry != journal.entries.end() && entry->stride.leg == &leg; ++entry) {
      const Stride& stride = entry->stride;
      Doubles times, offsets;
      for (const double share : shares_of(entry->kind)) {
        times.push_back(leg.time_at(stride.distance_at(share)));
        offsets.push_back(share * stride.length);
      }
      const Shape shape{static_cast<std::int64_t>(times.size())};
      step.times = system.tensor(times, shape);
      step.rate = system.scalar(leg.direction);
      leg.for_each_knot(stride.from, [&](std::uint32_t knot, double share, double rate) {
        step.times = step.times + (share + rate * system.tensor(offsets, shape)) * variations[knot];
        step.rate = step.rate + rate * variations[knot];
      });
      step.length = system.scalar(stride.length);
      const auto count = static_cast<std::int64_t>(Journal::unknowns_of(entry->kind));
      const auto first = values + step.y.size();
      values = first + count * step.y.size();
      step.unknowns = system.tensor({first, values}, joined({count}, step.y.shape()));
      step.y = retaker.retake(entry->kind, problem.slope, step);
    }
    if (leg.ends_at_output) states.push_back(step.y);
  }
  return stack(states);
}

}  // namespace

Tensor solve_unrolled(const ClosureProblem& problem) {
  ClosureSystem system(problem);
  const int orders = orders_to_give();
  if (orders == 0) {
    const Legs legs = legs_of(problem, false);
    Tensors states;
    Integrator(system, problem.settings, doubles_of(problem.start), legs)
        .run([&](const Doubles& y) { states.push_back(system.state(y)); });
    return stack(states);
  }
  const Legs legs = legs_of(
      problem, is_tracked_by_any(problem.knots) || ThreadRecorders::mine().replay != nullptr);
  Journal journal{system.width};
  {
    // The probe cannot see a force whose weight is 0 for now, so steps are short enough to sample
    // one.
    Settings settings = problem.settings;
    const Doubles knots = doubles_of(problem.knots);
    const double span = std::abs(knots[problem.time_count - 1] - knots[0]);
    const bool adapts = settings.method != Method::rk4;
    if (adapts && !settings.max_step) settings.max_step = span / 100;
    const Pause hidden;
    Integrator(system, settings, adapts ? system.start_with_probe() : doubles_of(problem.start),
               legs, &journal)
        .run([](const Doubles& /*y*/) {});
  }
  return retake_all(problem, system, legs, journal, orders);
}

integrate::Event solve_unrolled_until(const ClosureProblem& problem,
                                      const integrate::RightHandSide& event) {
  ClosureSystem system(problem);
  const Crossing crossing = [&] {
    const Pause hidden;
    return find_crossing(system, problem.settings, doubles_of(problem.start),
                         legs_of(problem, false), [&](double t, const Doubles& y) {
                           return doubles_of(event(system.scalar(t), system.state(y)))[0];
                         });
  }();
  Tensor time = crossing.is_found ? scalar_tensor(problem.settings.function, crossing.time, float64)
                                  : problem.knots[1];
  const int orders = orders_to_give();
  if (orders == 0) return {time, system.state(crossing.y), crossing.is_found};
  const auto state_at = [&](const Tensor& t) {
    ClosureProblem until = problem;
    until.knots.at(1) = t;
    return solve_unrolled(until)[1];
  };
  const auto event_at = [&](const Tensor& t) {
    return in_dtype(event(in_dtype(t, problem.settings.dtype), state_at(t)), float64);
  };
  if (crossing.is_found) time = with_implicit_derivatives(event_at, time, orders);
  return {time, system.state(crossing.y) + variation_of(state_at(time)), crossing.is_found};
}

}  // namespace xtape::detail::ode
