#include "integrate/adjoint.hpp"

#include <cmath>
#include <map>

#include "dispatch/algebra.hpp"
#include "integrate/retake.hpp"
#include "ops/casts.hpp"
#include "transforms/some_inputs.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail::ode {
namespace {

// The way back through a journal.
class Return {
 public:
  Return(const Problem& problem, const PureSystem& clock, const std::vector<bool>& needed)
      : problem_(problem),
        clock_(clock),
        start_(problem.inputs[input::start]),
        knots_(problem.inputs[input::knots]),
        knot_gradients_(needed[input::knots] ? knots_.size() : 0),
        wanted_(needed),
        totals_(needed.size()),
        retaker_(problem.equation.settings, 1) {
    // A step's inputs are a slope's, and then some that have no gradient.
    wanted_[0] = wanted_[1] = needed[input::knots];
    wanted_[2] = true;
    totals_[2] = zeros_like(start_);
  }

  void add_to_state(const Tensor& gradient) { totals_[2] = totals_[2] + gradient; }

  // Undoes the journal's last step, and drops it.
  void step_back(Journal& journal) {
    const auto [stride, kind] = journal.entries.back();
    journal.entries.pop_back();
    const Span<const double> shares = shares_of(kind);
    Tensors inputs = problem_.inputs;
    const auto unknown_count = static_cast<std::int64_t>(Journal::unknowns_of(kind));
    const Tensor unknowns = pop(journal.states, joined({unknown_count}, start_.shape()));
    inputs[2] = pop(journal.states, start_.shape());
    read_clock(stride, shares, inputs[0], inputs[1]);
    inputs.insert(inputs.end(), {tensor({stride.length}, {}), unknowns,
                                 problem_.inputs[input::masses], totals_[2]});
    Tensors gradients = pull_back(kind, inputs);
    totals_[2] = std::move(gradients[2]);
    for (std::size_t i = input::captures; i < totals_.size(); ++i) {
      if (!wanted_[i]) continue;
      if (totals_[i].defined()) {
        algebra::add_to(totals_[i], std::move(gradients[i]));
      } else {
        totals_[i] = std::move(gradients[i]);
      }
    }
    if (wanted_[0])
      add_to_knots(stride, shares, doubles_of(gradients[0]), doubles_of(gradients[1]));
  }

  // A gradient for each of the problem's inputs, or undefined.
  Tensors finish() {
    totals_[input::start] = std::exchange(totals_[2], Tensor());
    if (wanted_[0])
      totals_[input::knots] = tensor_of("odeint", knot_gradients_, float64, knots_.shape());
    return totals_;
  }

 private:
  std::size_t block_count() const { return knots_.size() / knots_.dim(-1); }

  Tensor tensor(const Doubles& values, const Shape& shape) const {
    return tensor_of("odeint", values, start_.dtype(), shape);
  }

  Tensor pop(std::deque<double>& states, const Shape& shape) const {
    const auto first = states.end() - product(shape, 0, shape.size());
    const Doubles values(first, states.end());
    states.erase(first, states.end());
    return tensor(values, shape);
  }

  // The clock has the probe's blocks too, after ours.
  void read_clock(const Stride& stride, Span<const double> shares, Tensor& times,
                  Tensor& rate) const {
    const std::size_t blocks = block_count();
    Doubles all_times((shares.size() + 1) * blocks), rates(2 * blocks);
    for (std::size_t i = 0; i < shares.size(); ++i) {
      clock_.read_clock(*stride.leg, stride.distance_at(shares[i]), &all_times[i * blocks],
                        rates.data());
    }
    const Shape shape = subshape(knots_.shape(), 0, knots_.rank() - 1);
    times = tensor(all_times, joined({static_cast<std::int64_t>(shares.size())}, shape));
    rate = tensor(rates, shape);
  }

  void add_to_knots(const Stride& stride, Span<const double> shares, const Doubles& of_times,
                    const Doubles& of_rates) {
    const std::size_t blocks = of_rates.size();
    for (std::size_t i = 0; i < shares.size(); ++i) {
      const auto add = [&](std::uint32_t knot, double share, double rate) {
        for (std::size_t block = 0; block < blocks; ++block) {
          knot_gradients_[block * knots_.dim(-1) + knot] +=
              share * of_times[i * blocks + block] + (i == 0 ? rate * of_rates[block] : 0);
        }
      };
      stride.leg->for_each_knot(stride.distance_at(shares[i]), add);
    }
  }

  Tensors pull_back(StepKind kind, const Tensors& inputs) {
    if (const auto found = pull_backs_.find(kind); found != pull_backs_.end())
      return found->second(inputs);
    const PureFunction& slope = *problem_.equation.slope;
    const std::size_t count = wanted_.size();
    const auto step = [&](const Tensors& all) {
      const auto slope_at = [&](const Tensor& t, const Tensor& rate, const Tensor& y) {
        Tensors point = {t, rate, y};
        point.insert(point.end(), all.data() + input::captures, all.data() + count);
        return slope(std::move(point))[0];
      };
      const StepTensors tensors{all[0], all[1], all[count], all[2], all[count + 1], all[count + 2]};
      return Tensors{retaker_.retake(kind, slope_at, tensors)};
    };
    const auto in_ops = [&](const Tensors& all) {
      return pull_back_some("odeint", step, all, wanted_, {all.back()});
    };
    // A sparse Jacobian's pattern may change from step to step, so no recording stands for it.
    if (problem_.equation.settings.is_sparse && Journal::unknowns_of(kind) > 0)
      return in_ops(inputs);
    const std::string key = text("step back ", static_cast<int>(kind), ' ', key_for(wanted_));
    return pull_backs_.emplace(kind, slope.derived(key, in_ops, inputs)).first->second(inputs);
  }

  const Problem& problem_;
  const PureSystem& clock_;
  const Tensor &start_, &knots_;
  Doubles knot_gradients_;
  std::vector<bool> wanted_;
  Tensors totals_;
  Retaker retaker_;
  std::map<StepKind, Evaluator> pull_backs_;
};

// Its inputs are the problem's and then the states' gradient, and its outputs the needed gradients.
class Adjoint final : public Solver {
 public:
  Adjoint(Equation equation, std::vector<bool> needed)
      : equation_(std::move(equation)), needed_(std::move(needed)) {}

  // The way back is exactly the transpose of a tangent's way forward by the same steps. So steps
  // that suit a tangent along all the inputs at once, the probe, suit the gradient.
  Tensors solve(const Tensors& inputs) const override {
    const Problem problem = problem_in(inputs);
    const Problem probed = widened(problem, probe_for(problem.inputs), 1);
    PureSystem system(probed.equation, probed.inputs);
    const Legs& legs = system.legs();
    Journal journal{static_cast<std::size_t>(inputs[input::start].size())};
    Integrator(system, equation_.settings, doubles_of(probed.inputs[input::start]), legs, &journal)
        .run([](const Doubles& /*y*/) {});

    Return way_back(problem, system, needed_);
    auto output = static_cast<std::int64_t>(equation_.time_count);
    for (auto leg = legs.rbegin(); leg != legs.rend(); ++leg) {
      if (leg->ends_at_output) way_back.add_to_state(inputs.back()[--output]);
      while (!journal.entries.empty() && journal.entries.back().stride.leg == &*leg) {
        way_back.step_back(journal);
      }
    }
    Tensors gradients = way_back.finish();
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (needed_[i] && !gradients[i].defined()) gradients[i] = zeros_like(inputs[i]);
    }
    return only(gradients, needed_);
  }

  // Its outputs, dotted with `grads`, are the states' tangent along those, dotted with its last
  // input.
  Tensors gradients(const Solved& at, const Tensors& grads,
                    const std::vector<bool>& needed) const override {
    if (!any_defined(grads)) return Tensors(needed.size());
    const Tensors seeds = spread(grads, needed_);
    const auto dotted = [&](const Tensors& inputs) {
      return Tensors{tangent_of(problem_in(inputs), seeds) * inputs.back()};
    };
    return pull_back_some("odeint", dotted, at.inputs, needed, {});
  }

  // Second derivatives are symmetric, so this is a gradient too.
  Tensors tangents(const Solved& at, const Tensors& of_inputs) const override {
    const Tensors seeds(of_inputs.begin(), of_inputs.end() - 1);
    const auto dotted = [&](const Tensors& inputs) {
      const Problem problem = problem_in(inputs);
      Tensors terms;
      if (any_defined(seeds)) terms.push_back(tangent_of(problem, seeds) * inputs.back());
      if (of_inputs.back().defined()) terms.push_back(states_of(problem) * of_inputs.back());
      return terms;
    };
    return only(pull_back_some("odeint", dotted, at.inputs, needed_, {}), needed_);
  }

  bool refuses_values() const override { return false; }

 private:
  Problem problem_in(const Tensors& inputs) const {
    return {equation_, {inputs.begin(), inputs.end() - 1}};
  }

  // Each element changes by about its own size, or by the mean size where it is zero.
  Tensors probe_for(const Tensors& inputs) const {
    Tensors seeds(inputs.size());
    std::size_t skipped = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!needed_[i]) continue;
      const Doubles sizes = doubles_of(abs(inputs[i]));
      double mean = 0;
      for (const double size : sizes)
        mean += std::isfinite(size) ? size / static_cast<double>(sizes.size()) : 0;
      Doubles seed = irregular_numbers(sizes.size(), skipped);
      skipped += sizes.size();
      for (std::size_t k = 0; k < seed.size(); ++k) {
        seed[k] *= std::isnormal(sizes[k]) ? sizes[k] : mean > 0 ? mean : 1;
      }
      seeds[i] = tensor_of("odeint", seed, inputs[i].dtype(), joined({1}, inputs[i].shape()));
    }
    return seeds;
  }

  Equation equation_;
  std::vector<bool> needed_;
};

}  // namespace

Tensors gradients_by_adjoint(const Problem& problem, const Tensor& grad,
                             const std::vector<bool>& needed) {
  Tensors inputs = problem.inputs;
  inputs.push_back(grad);
  return spread(run_solver(std::make_shared<Adjoint>(problem.equation, needed), inputs), needed);
}

Doubles irregular_numbers(std::size_t count, std::size_t skipped) {
  constexpr double golden_angle = 2.399963229728653;
  Doubles numbers(count);
  for (std::size_t i = 0; i < count; ++i) {
    const double wave = std::cos(golden_angle * static_cast<double>(skipped + i));
    numbers[i] = (wave + std::copysign(1.0, wave)) / 2;
  }
  return numbers;
}

}  // namespace xtape::detail::ode
