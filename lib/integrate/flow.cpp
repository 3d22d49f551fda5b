#include "integrate/flow.hpp"

#include "integrate/adjoint.hpp"
#include "ops/array/slice.hpp"
#include "ops/casts.hpp"
#include "program/rows.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail::ode {
namespace {

// An adjoint costs as much as several tangents, and holds each gradient to the tolerances less
// closely, but its memory does not grow with the number of inputs.
constexpr std::int64_t most_tangents = 16, most_tangent_elements = 1 << 18;

// The inputs of a slope, with room for those that change, in the shapes that it was recorded for.
Tensors slope_inputs(const PureFunction& slope, const Tensors& inputs) {
  const Program& program = slope.program();
  Tensors all;
  for (const Slot slot : program.inputs) {
    const Program::SlotInfo& info = program.slots[slot];
    all.push_back(all.size() < input::captures ? allocate("odeint", info.dtype, info.shape)
                                               : packed(inputs[all.size()]));
  }
  return all;
}

// The slope as a function of the state alone.
Function of_state(const PureFunction& slope, Tensors inputs) {
  return [&slope, inputs = std::move(inputs)](const Tensor& state) {
    Tensors point = inputs;
    point[2] = state;
    return slope(std::move(point))[0];
  };
}

// For a few doubles, `convert` takes longer to choose its loop than to run it.
void write(const Doubles& values, const Tensor& x) {
  if (node(x).dtype == float64) {
    std::copy_n(values.data(), node(x).size, mutable_data<double>(x));
  } else {
    convert(mutable_data(x), float32, values.data(), float64, node(x).size);
  }
}

void read(const Tensor& x, Doubles& values) {
  if (node(x).dtype == float64) {
    std::copy_n(data_of<double>(x), node(x).size, values.data());
  } else {
    convert(values.data(), float64, data_of(x), float32, node(x).size);
  }
}

Tensor rows_after(const Tensor& first, const Tensor& rest, std::int64_t count) {
  const Tensor rows = rest.defined() ? rest : zeros(joined({count}, first.shape()), first.dtype());
  return concat(Tensors{expand_dims(first, 0), rows}, 0);
}

// The slope and its tangents, from the inputs of the wider slope.
Tensor wider_slope(const PureFunction& slope, const Tensors& inputs, const Tensors& seeded,
                   std::int64_t count) {
  Tensors point, seeds;
  const Tensor* next_seed = inputs.data() + seeded.size();
  for (std::size_t i = 0; i < seeded.size(); ++i) {
    if (i < input::captures) {
      const bool has_tangent = i == 2 || seeded[input::knots].defined();
      point.push_back(inputs[i][0]);
      seeds.push_back(has_tangent ? narrow(inputs[i], 0, 1, count) : Tensor());
    } else {
      point.push_back(inputs[i]);
      seeds.push_back(seeded[i].defined() ? *next_seed++ : Tensor());
    }
  }
  Tensor value;
  const auto along = [&](const Tensors& row) {
    OutputsAndTangents both = push_forward("odeint", slope, point, row);
    value = both.outputs[0];
    return both.tangents;
  };
  if (count > 1) {
    const Tensor tangents = map_rows("odeint", along, seeds)[0];
    return rows_after(value, tangents, count);
  }
  for (Tensor& seed : seeds) {
    if (seed.defined()) seed = seed[0];
  }
  const Tensor tangent = along(seeds)[0];
  return stack(Tensors{value, tangent});
}

// One number for each row, so that it broadcasts against that many axes after it.
Tensor as_column(const Tensor& numbers, DType dtype, std::int64_t axes) {
  Shape shape = numbers.shape();
  for (std::int64_t i = 0; i < axes; ++i) shape.push_back(1);
  return reshape(in_dtype(numbers, dtype), shape);
}

// The states' tangent for each row of the seeds, along axis 1. Each is solved for at the scale at
// which some input changes by its own size, or by 1, so that `atol` means what it does to the
// state.
Tensor tangents_along(const Problem& problem, Tensors seeds, std::int64_t count) {
  Tensor scales = zeros({count}, float64);
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    if (!seeds[i].defined() || seeds[i].size() == 0) continue;
    const Tensor ratios =
        abs(stop_gradient(seeds[i])) / maximum(abs(stop_gradient(problem.inputs[i])), 1);
    const Tensor rows = reshape(ratios, {count, ratios.size() / count});
    scales = maximum(scales, in_dtype(reduce_max(rows, 1), float64));
  }
  scales = where(scales > 0, scales, 1);
  for (Tensor& seed : seeds) {
    if (seed.defined()) seed = seed / as_column(scales, seed.dtype(), seed.rank() - 1);
  }
  const Tensor tangents = narrow(states_of(widened(problem, seeds, count)), 1, 1, count);
  return tangents * as_column(scales, tangents.dtype(), tangents.rank() - 2);
}

Tensors gradients_by_tangents(const Problem& problem, const Tensor& grad,
                              const std::vector<bool>& needed, std::int64_t count) {
  const auto split_like_inputs = [&](const Tensor& joint) {
    const std::size_t axis = joint.rank() - 1;
    Tensors parts(needed.size());
    std::int64_t first = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (!needed[i]) continue;
      const Tensor& x = problem.inputs[i];
      const Shape shape = joined(subshape(joint.shape(), 0, axis), x.shape());
      parts[i] = in_dtype(reshape(narrow(joint, axis, first, x.size()), shape), x.dtype());
      first += x.size();
    }
    return parts;
  };
  const Tensor tangents = tangents_along(problem, split_like_inputs(eye(count, float64)), count);
  const Tensor products = tangents * expand_dims(grad, 1);
  return split_like_inputs(
      reduce_sum(reshape(products, {grad.dim(0), count, grad.size() / grad.dim(0)}), {0, 2}));
}

}  // namespace

Problem widened(const Problem& problem, const Tensors& seeds, std::int64_t count) {
  Problem wide = problem;
  std::string key = text("tangents ", count, seeds[input::knots].defined() ? " in time" : "");
  for (const std::size_t i : {input::start, input::knots}) {
    wide.inputs[i] = rows_after(problem.inputs[i], seeds[i], count);
  }
  for (std::size_t i = input::captures; i < seeds.size(); ++i) {
    if (!seeds[i].defined()) continue;
    wide.inputs.push_back(seeds[i]);
    key += text(' ', i);
  }
  Tensors samples = wide.inputs;
  const Tensor& knots = wide.inputs[input::knots];
  samples[2] = wide.inputs[input::start];
  samples[0] = in_dtype(squeeze(narrow(knots, knots.rank() - 1, 0, 1), -1), samples[2].dtype());
  samples[1] = ones_like(samples[0]);
  const PureFunction& slope = *problem.equation.slope;
  wide.equation.slope = slope.derived(
      key, [&](const Tensors& all) { return Tensors{wider_slope(slope, all, seeds, count)}; },
      samples);
  wide.equation.knots_move = problem.equation.knots_move || seeds[input::knots].defined();
  return wide;
}

PureSystem::PureSystem(const Equation& equation, const Tensors& inputs)
    : System(equation.width, inputs[input::masses], equation.settings),
      equation_(equation),
      knots_(doubles_of(inputs[input::knots])),
      knot_count_(inputs[input::knots].dim(-1)),
      legs_(plan_legs(equation.settings.function, {knots_.data(), knots_.data() + knot_count_},
                      equation.time_count, equation.settings.dtype,
                      equation.settings.stretch(equation.knots_move))),
      times_(knots_.size() / knot_count_),
      rates_(times_),
      slope_{Evaluator(equation.slope), slope_inputs(*equation.slope, inputs)} {}

void PureSystem::read_clock(const Leg& leg, double distance, double* times, double* rates) const {
  times[0] = leg.time_at(distance);
  rates[0] = leg.direction;
  for (std::size_t block = 1; block < times_.size(); ++block) {
    times[block] = rates[block] = 0;
    leg.for_each_knot(distance, [&](std::uint32_t knot, double share, double rate) {
      times[block] += share * knots_[block * knot_count_ + knot];
      rates[block] += rate * knots_[block * knot_count_ + knot];
    });
  }
}

void PureSystem::evaluate(Call& call, const Leg& leg, double distance, const Doubles& y,
                          Doubles& result) {
  read_clock(leg, distance, times_.data(), rates_.data());
  write(times_, call.inputs[0]);
  write(rates_, call.inputs[1]);
  write(y, call.inputs[2]);
  Tensor output;
  call.evaluator.run(call.addresses, {&output, 1});
  read(output, result);
}

void PureSystem::slope(const Leg& leg, double distance, const Doubles& y, Doubles& result) {
  evaluate(slope_, leg, distance, y, result);
}

Tensors PureSystem::first_inputs(const Leg& leg, double distance, const Doubles& y) const {
  Tensors inputs = slope_inputs(*equation_.first_slope, slope_.inputs);
  write({leg.time_at(distance)}, inputs[0]);
  write({leg.direction}, inputs[1]);
  write(y, inputs[2]);
  return inputs;
}

void PureSystem::jacobian(const Leg& leg, double distance, const Doubles& y, Doubles& result) {
  if (jacobian_ == nullptr) {
    const PureFunction& slope = *equation_.first_slope;
    const Tensors inputs = first_inputs(leg, distance, y);
    const auto in_the_state = [&](const Tensors& all) {
      return Tensors{xtape::jacobian(of_state(slope, all), all[2])};
    };
    jacobian_.reset(new Call{Evaluator(slope.derived("jacobian", in_the_state, inputs)), inputs});
  }
  evaluate(*jacobian_, leg, distance, y, result);
}

// It is not recorded, since its pattern follows any indices that the state or the captures give.
sparse::Matrix PureSystem::sparse_jacobian(const Leg& leg, double distance, const Doubles& y) {
  const Tensors inputs = first_inputs(leg, distance, y);
  return sparse_jacobians_(of_state(*equation_.first_slope, inputs), inputs[2]);
}

Tensors Flow::solve(const Tensors& inputs) const {
  const Tensor& start = inputs[input::start];
  PureSystem system(equation_, inputs);
  const auto count = static_cast<std::int64_t>(equation_.time_count);
  const Tensor states =
      allocate(equation_.settings.function, start.dtype(), joined({count}, start.shape()));
  char* next = mutable_data<char>(states);
  Integrator(system, equation_.settings, doubles_of(start), system.legs())
      .run([&](const Doubles& y) {
        if (!y.empty()) convert(next, start.dtype(), y.data(), float64, start.size());
        next += y.size() * dtype_size(start.dtype());
      });
  return {states};
}

Tensors Flow::gradients(const Solved& at, const Tensors& grads,
                        const std::vector<bool>& needed) const {
  std::int64_t count = 0;
  bool is_real = true;
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) continue;
    count += at.inputs[i].size();
    is_real = is_real && is_float(at.inputs[i].dtype());
  }
  if (!grads[0].defined() || count == 0 || grads[0].size() == 0) return Tensors(needed.size());
  const Problem problem{equation_, at.inputs};
  const bool are_few =
      count <= most_tangents && (count + 1) * grads[0].size() <= most_tangent_elements;
  return is_real && are_few ? gradients_by_tangents(problem, grads[0], needed, count)
                            : gradients_by_adjoint(problem, grads[0], needed);
}

Tensors Flow::tangents(const Solved& at, const Tensors& of_inputs) const {
  return {tangent_of({equation_, at.inputs}, of_inputs)};
}

Tensor states_of(const Problem& problem) {
  return run_solver(std::make_shared<Flow>(problem.equation, true), problem.inputs)[0];
}

Tensor tangent_of(const Problem& problem, const Tensors& of_inputs) {
  Tensors seeds;
  for (const Tensor& x : of_inputs) seeds.push_back(x.defined() ? expand_dims(x, 0) : x);
  return squeeze(tangents_along(problem, std::move(seeds), 1), 1);
}

}  // namespace xtape::detail::ode
