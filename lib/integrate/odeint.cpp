// What odeint and odeint_until do with their arguments, before either way of solving.
#include "integrate/crossing.hpp"
#include "integrate/mass.hpp"
#include "integrate/unrolled.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"

namespace xtape {
namespace detail::ode {
namespace {

using integrate::OdeOptions;
using integrate::RightHandSide;

Settings checked_settings(const char* function, const Tensor& start, const OdeOptions& options) {
  check_defined(function, start);
  const DType dtype = start.dtype();
  check_dtype(function, dtype, wide_floats, "the start");
  const double rtol = options.rtol.value_or(dtype == float32 ? 1e-5 : 1e-8);
  const double atol = options.atol.value_or(dtype == float32 ? 1e-7 : 1e-10);
  const double max_step = options.max_step.value_or(HUGE_VAL);
  if (!(rtol >= 0 && atol > 0 && max_step > 0 && options.max_steps > 0)) {
    fail<ValueError>(function, "expected rtol >= 0, and positive atol, max_step and max_steps, ",
                     "got ", rtol, ", ", atol, ", ", max_step, " and ", options.max_steps);
  }
  const Method method = options.method;
  const bool is_sparse = options.sparse || options.sparse_mass;
  if (is_sparse && options.mass.defined()) {
    fail<ValueError>(function, "a sparse solve takes its mass as sparse_mass, but mass is set");
  }
  if ((options.mass.defined() || options.sparse_mass) && method != Method::stiff &&
      method != Method::automatic) {
    fail<ValueError>(function, "a mass needs Method::stiff or Method::automatic");
  }
  return {function,
          dtype,
          method,
          std::max(rtol, epsilon_of(dtype)),
          atol,
          options.max_step,
          options.max_steps,
          is_sparse && start.size() > 0,
          options.sparse_mass && start.size() > 0 ? SparseAccess::pattern(*options.sparse_mass)
                                                  : nullptr};
}

Tensor checked_knots(const char* function, const Tensor& times, const Tensor& jumps) {
  check_defined(function, times);
  check_dtype(function, times.dtype(), reals, "the times");
  if (times.rank() != 1 || times.size() == 0) {
    fail<ShapeError>(function, "expected a list of at least one time, got shape ", times.shape());
  }
  if (!jumps.defined()) return in_dtype(times, float64);
  check_dtype(function, jumps.dtype(), reals, "the jumps");
  if (jumps.rank() > 1) {
    fail<ShapeError>(function, "expected one jump or a list of them, got shape ", jumps.shape());
  }
  return concat(
      Tensors{in_dtype(times, float64), in_dtype(reshape(jumps, {jumps.size()}), float64)}, 0);
}

class Arguments {
 public:
  Arguments(const char* function, const RightHandSide& f, const Tensor& start, const Tensor& times,
            const OdeOptions& options)
      : f_(callable(function, f)),
        settings_(checked_settings(function, start, options)),
        knots_(checked_knots(function, times, options.jumps)),
        time_count_(times.size()),
        mass_(function, options, start),
        start_(mass_.to_unknowns(start)),
        first_time_(in_dtype(times[0], settings_.dtype)) {}

  Tensor solve() const {
    const Lifted slope = lift_slope();
    const auto flow = std::make_shared<Flow>(equation_of(slope), false);
    const std::optional<Tensors> states = try_solver(flow, slope, inputs());
    return mass_.to_state(states ? (*states)[0] : solve_unrolled(with_closure()));
  }

  integrate::Event solve_until(const RightHandSide& event) const {
    const RightHandSide checked = [&](const Tensor& t, const Tensor& z) {
      const Tensor value = event(t, mass_.to_state(z));
      check_defined(settings_.function, value);
      check_dtype(settings_.function, value.dtype(), floats, "the event");
      if (value.size() != 1) {
        fail<ShapeError>(settings_.function, "expected the event to return one element, got shape ",
                         value.shape());
      }
      return reshape(value, {});
    };
    Lifted both = lift_slope();
    const Lifted zero =
        lift([&](const Tensors& x) { return Tensors{checked(x[0], x[1])}; }, {first_time_, start_});
    const SharedSolver solver =
        both.function ? crossing_solver(equation_of(both), zero.function) : nullptr;
    if (!zero.function) both.function = nullptr;
    both.captures.insert(both.captures.end(), zero.captures.begin(), zero.captures.end());
    const std::optional<Tensors> outputs = try_solver(solver, both, inputs());
    const integrate::Event result =
        outputs ? integrate::Event{(*outputs)[0], (*outputs)[1], static_cast<bool>((*outputs)[2])}
                : solve_unrolled_until(with_closure(), checked);
    return {in_dtype(result.t, settings_.dtype), mass_.to_state(result.y), result.found};
  }

  /// The slope in the unknowns.
  Tensor operator()(const Tensor& t, const Tensor& rate, const Tensor& z) const {
    const Tensor slope = f_(t, mass_.to_state(z));
    check_defined(settings_.function, slope);
    check_same_dtype(settings_.function, z, slope, "y and f(t, y)");
    if (slope.shape() != z.shape()) {
      fail<ShapeError>(settings_.function, "expected f to return the shape of y, ", z.shape(),
                       ", got ", slope.shape());
    }
    return mass_.slope(slope, rate);
  }

 private:
  Lifted lift_slope() const {
    return lift([&](const Tensors& x) { return Tensors{(*this)(x[0], x[1], x[2])}; },
                {first_time_, ones({}, settings_.dtype), start_});
  }

  Equation equation_of(const Lifted& slope) const {
    return {settings_, time_count_, static_cast<std::size_t>(start_.size()), slope.function,
            slope.function};
  }

  Tensors inputs() const { return {start_, knots_, mass_.masses()}; }

  ClosureProblem with_closure() const {
    return {start_, knots_, mass_.masses(), time_count_, *this, settings_};
  }

  const RightHandSide& f_;
  Settings settings_;
  Tensor knots_;
  std::size_t time_count_;
  Mass mass_;
  Tensor start_, first_time_;
};

}  // namespace
}  // namespace detail::ode

Tensor integrate::odeint(const RightHandSide& f, const Tensor& start, const Tensor& times,
                         const OdeOptions& options) {
  return detail::ode::Arguments("odeint", f, start, times, options).solve();
}

integrate::Event integrate::odeint_until(const RightHandSide& f, const Tensor& start,
                                         const Tensor& times, const RightHandSide& event,
                                         const OdeOptions& options) {
  constexpr auto function = "odeint_until";
  const detail::ode::Arguments arguments(function, f, start, times, options);
  if (times.size() != 2) {
    detail::fail<ShapeError>(function, "expected a first and a last time, got shape ",
                             times.shape());
  }
  return arguments.solve_until(detail::callable(function, event));
}

}  // namespace xtape
