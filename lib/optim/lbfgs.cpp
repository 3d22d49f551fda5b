#include "xtape/optim/lbfgs.hpp"

#include <ostream>

#include "core/check.hpp"
#include "dispatch/recorder.hpp"
#include "dispatch/state.hpp"
#include "optim/descent.hpp"
#include "optim/hessian_division.hpp"
#include "optim/joined_variables.hpp"
#include "optim/search.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {
namespace {

using optim::LbfgsOptions;
using optim::Minimum;

constexpr auto function = "lbfgs";

DescentSettings settings_of(const LbfgsOptions& options) {
  if (options.max_iterations < 0 || options.history < 1 || !(options.tolerance >= 0)) {
    fail<ValueError>(function,
                     "expected max_iterations >= 0, history >= 1 and tolerance >= 0, got ",
                     options.max_iterations, ", ", options.history, " and ", options.tolerance);
  }
  return {options.max_iterations, options.tolerance, options.history};
}

Tensor checked_loss(Tensor loss) {
  if (!loss.defined()) fail<ValueError>(function, "the loss is an undefined tensor");
  check_dtype(function, loss.dtype(), floats, "the loss");
  if (loss.size() != 1) {
    fail<ShapeError>(function, "expected a loss of one element, got shape ", loss.shape());
  }
  return loss;
}

Tensor with_derivatives(const Function& gradient, const Tensor& x, const Start& start) {
  // A decomposition copes with any scaling, but its time grows with the cube of the size.
  constexpr std::int64_t most_decomposed = 256;
  return with_derivatives_of_minimum(
      gradient, x, start, x.size() <= most_decomposed ? by_dense_hessian() : by_hessian_products());
}

Minimum minimize(const Function& loss, const Tensor& x, const LbfgsOptions& options) {
  const Start start = flat_start(function, "the start", x, options.lower, options.upper);
  const Function flat_loss = [&](const Tensor& at) {
    return checked_loss(loss(reshape(at, x.shape())));
  };
  const auto search = [settings = settings_of(options)](Subject& subject, const Start& from) {
    const auto recipe = [](const Function& f, const Tensor& at) {
      const ValueAndGrad result = value_and_grad(f)(at);
      return Tensors{result.value, result.grad};
    };
    const auto objective = [&](const Tensor& at) {
      const Tensors result = subject.evaluate("loss and gradient", recipe, at);
      return ValueAndGrad{result[0], result[1]};
    };
    return descend(objective, from, settings);
  };
  Minimum minimum = run_minimum_search(function, search, flat_loss, start, options.tensors_only);
  minimum.x = reshape(with_derivatives(grad(flat_loss), minimum.x, start), x.shape());
  return minimum;
}

Minimum minimize(const std::function<Tensor()>& loss, const Variables& variables,
                 const LbfgsOptions& options) {
  untraceable("it calls lbfgs on Variables");
  JoinedVariables joined(function, variables);
  const Tensor before = joined.values();
  const Start start = flat_start(function, "the start", before, options.lower, options.upper);
  const auto checked = [&] { return checked_loss(loss()); };
  const auto search = [&](Subject& /*subject*/, const Start& from) {
    const auto objective = [&](const Tensor& x) {
      joined.assign(x);
      return joined.value_and_grad(checked);
    };
    return descend(objective, from, settings_of(options));
  };
  try {
    Minimum minimum = run_minimum_search(function, search, nullptr, start, options.tensors_only);
    joined.assign(minimum.x);
    if (is_recording())
      minimum.x = with_derivatives(joined.gradient_function(checked), minimum.x, start);
    return minimum;
  } catch (...) {
    joined.assign(before);
    throw;
  }
}

}  // namespace
}  // namespace xtape::detail

namespace xtape::optim {

std::ostream& operator<<(std::ostream& stream, Stop reason) {
  switch (reason) {
    case Stop::small_gradient:
      return stream << "the gradient is within the tolerance";
    case Stop::precision_limit:
      return stream << "the loss is as low as rounding can tell";
    case Stop::max_iterations:
      return stream << "the iterations ran out";
    case Stop::no_descent:
      return stream << "no step lowers the loss";
  }
  return stream;
}

Minimum lbfgs(const Function& loss, const Tensor& start, const LbfgsOptions& options) {
  return detail::minimize(detail::callable(detail::function, loss), start, options);
}

Minimum lbfgs(const std::function<Tensor()>& loss, const Variables& variables,
              const LbfgsOptions& options) {
  return detail::minimize(detail::callable(detail::function, loss), variables, options);
}

}  // namespace xtape::optim
