// The No-U-Turn sampler (Hoffman and Gelman, 2014), in the form that draws from the whole path by
// weight (Betancourt, 2017). It adapts its step and a diagonal metric while it warms up.
#pragma once

#include <cmath>
#include <functional>
#include <random>
#include <valarray>
#include <vector>
#include <xtape/xtape.hpp>

namespace examples {

using Vector = std::valarray<double>;

/// Tunes the step by dual averaging, until proposals are accepted as often as wanted.
class StepTuner {
 public:
  explicit StepTuner(double step) : centre_(std::log(10 * step)), log_step_(std::log(step)) {}

  void learn(double acceptance) {
    constexpr double wanted = 0.9;
    ++count_;
    shortfall_ += (wanted - acceptance - shortfall_) / (count_ + 10);
    log_step_ = centre_ - 20 * std::sqrt(count_) * shortfall_;
    average_ += (log_step_ - average_) * std::pow(count_, -0.75);
  }
  double trial() const { return std::exp(log_step_); }
  double settled() const { return std::exp(average_); }

 private:
  double centre_, log_step_, average_ = 0, shortfall_ = 0, count_ = 0;
};

class NoUTurn {
 public:
  /// A log-density and its gradient, at a float64 vector.
  using Model = std::function<xtape::ValueAndGrad(const xtape::Tensor&)>;

  NoUTurn(Model model, const Vector& start, unsigned seed)
      : model_(std::move(model)), variances_(1.0, start.size()), bits_(seed) {
    here_.position = start;
    evaluate(here_);
  }

  /// The metric is measured over windows that double, between a first stretch that finds the bulk
  /// and a last one that settles the step.
  void warm_up() {
    StepTuner tuner(step_);
    const auto run = [&](int length) {
      Vector mean(variances_.size()), squares(variances_.size());
      for (int done = 1; done <= length; ++done) {
        step_ = tuner.trial();
        tuner.learn(move());
        const Vector surprise = here_.position - mean;
        mean += surprise / static_cast<double>(done);
        squares += surprise * (here_.position - mean);
      }
      return Vector((squares + 0.005) / (length + 4.0));  // never 0
    };
    run(75);
    for (const int window : {25, 50, 100, 200, 500}) {
      variances_ = run(window);
      tuner = StepTuner(tuner.settled());
    }
    run(50);
    step_ = tuner.settled();
    divergences_ = 0;
  }

  const Vector& draw() {
    move();
    return here_.position;
  }

  /// How many paths since the warm-up ended because their energy ran away.
  int divergences() const { return divergences_; }

 private:
  struct State {
    Vector position, momentum, gradient;
    double log_density = 0;
  };

  struct Path {
    State oldest, newest, chosen;
    Vector momenta;  // their sum
    double weight;   // of all its states, relative to that of the start
    bool has_ended;
  };

  void evaluate(State& state) const {
    const auto size = static_cast<std::int64_t>(state.position.size());
    try {
      const auto [value, grad] =
          model_(xtape::from_buffer(&state.position[0], xtape::float64, {size}));
      state.log_density = value.item<double>();
      state.gradient = Vector(grad.to_vector<double>().data(), size);
    } catch (const xtape::ValueError&) {
      // A wild step has pushed a parameter out of its range. Before the first step it is a fault.
      if (state.gradient.size() == 0) throw;
      state.log_density = -HUGE_VAL;
    }
  }

  double energy(const State& state) const {
    return (variances_ * state.momentum * state.momentum).sum() / 2 - state.log_density;
  }

  Path leapfrog(State state, double step) {
    state.momentum += step / 2 * state.gradient;
    state.position += step * variances_ * state.momentum;
    evaluate(state);
    state.momentum += step / 2 * state.gradient;
    const double excess = energy(state) - first_energy_;
    const bool diverges = !(excess < 1000);
    const double weight = diverges ? 0 : std::exp(-excess);
    divergences_ += diverges ? 1 : 0;
    acceptances_ += std::min(weight, 1.0);
    ++steps_;
    return {state, state, state, state.momentum, weight, diverges};
  }

  bool turns(const Vector& momenta, const State& one_end, const State& other_end) const {
    return (variances_ * momenta * one_end.momentum).sum() <= 0 ||
           (variances_ * momenta * other_end.momentum).sum() <= 0;
  }

  // Appends `more`, and moves to its chosen state with the chance `more.weight / whole`.
  void join(Path& path, const Path& more, double whole) {
    if (more.has_ended) {
      path.has_ended = true;
      return;
    }
    if (uniform_(bits_) * whole < more.weight) path.chosen = more.chosen;
    // The last two checks catch a turn that lies across the seam.
    path.has_ended = turns(path.momenta + more.momenta, path.oldest, more.newest) ||
                     turns(path.momenta + more.oldest.momentum, path.oldest, more.oldest) ||
                     turns(more.momenta + path.newest.momentum, path.newest, more.newest);
    path.newest = more.newest;
    path.momenta += more.momenta;
    path.weight += more.weight;
  }

  // 2^depth steps.
  Path explore(const State& from, double step, int depth) {
    if (depth == 0) return leapfrog(from, step);
    Path path = explore(from, step, depth - 1);
    if (path.has_ended) return path;
    const Path more = explore(path.newest, step, depth - 1);
    join(path, more, path.weight + more.weight);
    return path;
  }

  // One transition. It gives the mean chance of acceptance along its path.
  double move() {
    here_.momentum = 1.0 / std::sqrt(variances_);
    for (double& component : here_.momentum) component *= normal_(bits_);
    first_energy_ = energy(here_);
    acceptances_ = steps_ = 0;
    Path path = {here_, here_, here_, here_.momentum, 1, false};
    double step = step_;
    for (int depth = 0; depth < 10 && !path.has_ended; ++depth) {
      if (uniform_(bits_) < 0.5) {
        std::swap(path.oldest, path.newest);
        step = -step;
      }
      const Path more = explore(path.newest, step, depth);
      join(path, more, path.weight);  // which favours the newer half
    }
    here_ = path.chosen;
    return acceptances_ / steps_;
  }

  Model model_;
  State here_;
  Vector variances_;
  double step_ = 0.25, first_energy_ = 0, acceptances_ = 0, steps_ = 0;
  int divergences_ = 0;
  std::mt19937_64 bits_;
  std::uniform_real_distribution<double> uniform_;
  std::normal_distribution<double> normal_;
};

}  // namespace examples
