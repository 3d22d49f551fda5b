#include "integrate/crossing.hpp"

#include <cmath>

#include "ops/casts.hpp"
#include "transforms/some_inputs.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail::ode {
namespace {

class Search {
 public:
  Search(System& system, const Settings& settings, const Doubles& start, const Legs& legs,
         FunctionRef<double(double, const Doubles&)> event)
      : settings_(settings),
        legs_(legs),
        event_(event),
        integrator_(system, settings, start, legs) {}

  Crossing run() {
    integrator_.enter(legs_.front());
    start_ = integrator_.y();
    double value = value_at(legs_.front(), 0, start_), longest = HUGE_VAL;
    for (const Leg& leg : Span<const Leg>(legs_.data() + 1, legs_.size() - 1)) {
      for (integrator_.enter(leg); !integrator_.has_arrived(); integrator_.take_proposal()) {
        const double length = integrator_.propose(longest);
        const double next = value_at(leg, integrator_.distance() + length, integrator_.proposal());
        if (value != 0 && (next == 0 || (next < 0) != (value < 0))) {
          Crossing crossing = close_in(leg, length, value, next);
          if (!is_the_start(crossing)) return crossing;
          integrator_.try_part(length);
        }
        // A step goes little past where the event is heading for zero, or it might cross twice.
        const double ahead = length * next / (value - next);
        longest = ahead > 0 ? std::max(1.25 * ahead, integrator_.natural_length() / 1e6) : HUGE_VAL;
        value = next;
      }
    }
    const Leg& last = legs_.back();
    return {last.from + last.direction * last.length, integrator_.y(), false};
  }

 private:
  double value_at(const Leg& leg, double distance, const Doubles& y) const {
    const double value = event_(leg.time_at(distance), y);
    if (!std::isfinite(value)) {
      fail<ValueError>(settings_.function,
                       "the event gives a NaN or an infinity at t = ", leg.time_at(distance));
    }
    return value;
  }

  // By false position, on the step's length. An end that stays counts for half as much each time.
  Crossing close_in(const Leg& leg, double length, double at_near, double at_far) {
    const double from = integrator_.distance();
    double near = 0, far = length;
    Doubles y = integrator_.proposal();
    for (int round = 0, stayed = 0; round < 200 && at_far != 0; ++round) {
      if (far - near <= 2 * epsilon_of(float64) * far) break;
      double middle = near + (far - near) * at_near / (at_near - at_far);
      if (!(middle > near && middle < far) || round % 8 == 7) middle = (near + far) / 2;
      if (!integrator_.try_part(middle)) break;
      const double value = value_at(leg, from + middle, integrator_.proposal());
      if (value != 0 && (value < 0) == (at_near < 0)) {
        near = middle;
        at_near = value;
        if (std::exchange(stayed, 1) == 1) at_far /= 2;
      } else {
        far = middle;
        at_far = value;
        y = integrator_.proposal();
        if (std::exchange(stayed, -1) == -1) at_near /= 2;
      }
    }
    return {leg.time_at(from + far), std::move(y), true};
  }

  // A solve that starts where another stopped is on either side of the zero, by rounding.
  bool is_the_start(const Crossing& crossing) const {
    const double epsilon = epsilon_of(settings_.dtype), began = legs_.front().from;
    const double waited = std::abs(crossing.time - began);
    if (waited <= 4 * epsilon * std::abs(began)) return true;
    double size = 0, moved = 0;
    for (std::size_t i = 0; i < start_.size(); ++i) {
      size = std::max(size, std::abs(start_[i]));
      moved = std::max(moved, std::abs(crossing.y[i] - start_[i]));
    }
    const double span = std::abs(legs_.back().from - began) + legs_.back().length;
    return moved > 0
               ? moved <= std::pow(epsilon, 0.75) * size && waited <= std::sqrt(epsilon) * span
               : waited <= 4 * epsilon * span;
  }

  const Settings& settings_;
  const Legs& legs_;
  FunctionRef<double(double, const Doubles&)> event_;
  Integrator integrator_;
  Doubles start_;
};

// Its rules are those of a solve to a given time, and of the time that keeps the event at zero.
class CrossingSolver final : public Solver {
 public:
  CrossingSolver(Equation equation, SharedFunction event)
      : equation_(std::move(equation)),
        event_(std::move(event)),
        flow_inputs_(equation_.slope->program().inputs.size()) {}

  Tensors solve(const Tensors& inputs) const override {
    const char* function = equation_.settings.function;
    const Tensor& start = inputs[input::start];
    PureSystem system(equation_, inputs);
    Evaluator evaluator(event_);
    const auto event = [&](double t, const Doubles& y) {
      return doubles_of(evaluator(event_inputs(tensor_of(function, {t}, start.dtype(), {}),
                                               tensor_of(function, y, start.dtype(), start.shape()),
                                               inputs))[0])[0];
    };
    const Crossing crossing =
        find_crossing(system, equation_.settings, doubles_of(start), system.legs(), event);
    return {scalar_tensor(function, crossing.time, float64),
            tensor_of(function, crossing.y, start.dtype(), start.shape()),
            scalar_tensor(function, crossing.is_found, boolean)};
  }

  Tensors gradients(const Solved& at, const Tensors& grads,
                    const std::vector<bool>& needed) const override {
    const Tensor& found = at.outputs[2];
    const Tensors speeds = speeds_at(at);
    const Tensor of_y = grads[1].defined() ? grads[1] : zeros_like(at.outputs[1]);
    Tensor of_time = in_dtype(reduce_sum(of_y * speeds[0]), float64);
    if (grads[0].defined()) of_time = of_time + grads[0];
    const Tensor of_event = where(found, -of_time / speeds[1], 0);
    const auto arrive = [&](const Tensors& inputs) { return arrival(at.outputs[0], inputs); };
    Tensors gradients =
        pull_back_some(equation_.settings.function, arrive, at.inputs, needed, {of_y, of_event});
    if (needed[input::knots]) gradients[input::knots].at(1) += where(found, 0, of_time);
    return gradients;
  }

  Tensors tangents(const Solved& at, const Tensors& of_inputs) const override {
    const Tensors speeds = speeds_at(at);
    const auto arrive = [&](const Tensors& inputs) { return arrival(at.outputs[0], inputs); };
    const Tensors changes =
        push_forward(equation_.settings.function, arrive, at.inputs, of_inputs).tangents;
    const Tensor& of_knots = of_inputs[input::knots];
    const Tensor of_time = where(at.outputs[2], -changes[1] / speeds[1],
                                 of_knots.defined() ? of_knots[1] : zeros({}, float64));
    return {of_time, changes[0] + speeds[0] * in_dtype(of_time, speeds[0].dtype()), {}};
  }

 private:
  Tensors event_inputs(const Tensor& t, const Tensor& y, const Tensors& inputs) const {
    Tensors all = {t, y};
    all.insert(all.end(), inputs.data() + flow_inputs_, inputs.data() + inputs.size());
    return all;
  }

  // The state at `time`, and the event there in float64.
  Tensors arrival(const Tensor& time, const Tensors& inputs) const {
    Problem problem{equation_, {inputs.data(), inputs.data() + flow_inputs_}};
    problem.inputs[input::knots].at(1) = time;
    const Tensor y = states_of(problem)[1];
    return {y, in_dtype((*event_)(event_inputs(in_dtype(time, y.dtype()), y, inputs))[0], float64)};
  }

  // How fast those change with the time. Where there was no crossing, the event's counts as 1.
  Tensors speeds_at(const Solved& at) const {
    const auto arrive = [&](const Tensors& time) { return arrival(time[0], at.inputs); };
    Tensors speeds =
        push_forward(equation_.settings.function, arrive, {at.outputs[0]}, {ones({}, float64)})
            .tangents;
    speeds[1] = where(at.outputs[2], speeds[1], 1);
    return speeds;
  }

  Equation equation_;
  SharedFunction event_;
  std::size_t flow_inputs_;
};

}  // namespace

Crossing find_crossing(System& system, const Settings& settings, const Doubles& start,
                       const Legs& legs, FunctionRef<double(double t, const Doubles& y)> event) {
  return Search(system, settings, start, legs, event).run();
}

SharedSolver crossing_solver(Equation equation, SharedFunction event) {
  return std::make_shared<CrossingSolver>(std::move(equation), std::move(event));
}

}  // namespace xtape::detail::ode
