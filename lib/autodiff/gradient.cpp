#include "autodiff/gradient.hpp"

#include <algorithm>

#include "autodiff/sweep.hpp"
#include "core/check.hpp"
#include "core/small_array.hpp"
#include "dispatch/algebra.hpp"

namespace xtape {
namespace detail {
namespace {

const Tensor& tensor_in(const char* function, const Operand& operand) {
  if (operand.tensor() == nullptr) {
    fail<TypeError>(function, "a source must be a Tensor or a Variable, got the number ",
                    *operand.number());
  }
  check_defined(function, *operand.tensor());
  return *operand.tensor();
}

}  // namespace

Source::Source(const char* function, const Tape& tape, const Operand& operand)
    : variable(operand.variable()) {
  if (variable != nullptr) {
    value = tape.find(*variable);
    shape = &variable->shape();
    dtype = variable->dtype();
  } else {
    const Tensor& x = tensor_in(function, operand);
    value = tape.find(x);
    shape = &x.shape();
    dtype = x.dtype();
  }
}

Tensor as_result(Tensor&& x) {
  return is_unique(x) && x.is_contiguous() ? std::move(x) : algebra::fresh(x);
}

void check_matches(const char* function, const char* what, const Tensor& x, const Tensor& like) {
  check_defined(function, x);
  if (x.dtype() != like.dtype()) {
    fail<TypeError>(function, what, " must have dtype ", like.dtype(), ", got ", x.dtype(),
                    "; convert it with cast");
  }
  if (x.shape() != like.shape()) {
    fail<ShapeError>(function, what, " must have shape ", like.shape(), ", got ", x.shape());
  }
}

Tensors gradients(const char* function, Tape& tape, Span<const Tensor> targets,
                  Span<const Operand> sources, const GradientOptions& options) {
  const Tensors& given = options.output_gradients;
  if (!given.empty() && given.size() != targets.size()) {
    fail<ValueError>(function, "expected an output gradient for each of the ", targets.size(),
                     " targets, got ", given.size());
  }
  SmallArray<Tensor, 2> seeds(targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    check_defined(function, targets[i]);
    if (given.empty() || !given[i].defined()) {
      seeds[i] = filled(targets[i].shape(), targets[i].dtype(), 1);
    } else {
      check_matches(function, "an output gradient", given[i], targets[i]);
      seeds[i] = given[i];
    }
  }
  for (const Tensor& stop : options.stop_gradients) check_defined(function, stop);
  SmallArray<Value*, 16> values(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    values[i] = Source(function, tape, sources[i]).value;
    // Known before the sweep, so this mistake need not use the tape up.
    if (values[i] == nullptr && options.unconnected == Unconnected::error) {
      throw_unconnected(function, tape, targets, sources, i);
    }
  }

  Tensors results(sources.size());
  const Tape::Use use(tape, function);
  Sweep(tape, {values.data(), sources.size()}, targets, options.stop_gradients)
      .backward(targets, seeds.data(), results.data(), !tape.options().persistent);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (results[i].defined()) {
      results[i] = as_result(std::move(results[i]));
    } else if (options.unconnected == Unconnected::zero) {
      const Source source(function, tape, sources[i]);
      results[i] = allocate_zeros(function, source.dtype, *source.shape);
    } else if (options.unconnected == Unconnected::error) {
      throw_unconnected(function, tape, targets, sources, i, options.stop_gradients);
    }
  }
  return results;
}

}  // namespace detail

Sources::Sources(std::initializer_list<Operand> sources) {
  sources_.reserve(sources.size());
  for (const Operand& source : sources) {
    sources_.push_back(source.tensor() != nullptr ? Operand(Tensor(*source.tensor())) : source);
  }
}

Sources::Sources(const Tensors& sources) {
  sources_.reserve(sources.size());
  for (const Tensor& source : sources) sources_.emplace_back(Tensor(source));
}

Sources::Sources(const Variables& sources) : sources_(sources.begin(), sources.end()) {}

GradientTape::GradientTape(TapeOptions options) : tape_(std::make_unique<detail::Tape>(options)) {}

GradientTape::~GradientTape() = default;

void GradientTape::watch(const Tensor& x) {
  detail::check_defined("watch", x);
  tape_->watch(x);
}

void GradientTape::watch(const Variable& variable) { tape_->watch(variable); }
void GradientTape::stop() { tape_->stop(); }
void GradientTape::reset() { tape_->reset(); }

Variables GradientTape::watched_variables() const {
  Variables variables;
  variables.reserve(tape_->variables().size());
  for (const auto& watched : tape_->variables()) variables.push_back(watched.variable);
  return variables;
}

Tensor GradientTape::gradient(const Tensor& target, const Operand& source,
                              const GradientOptions& options) {
  return std::move(detail::gradients("gradient", *tape_, {&target, 1}, {&source, 1}, options)[0]);
}

Tensors GradientTape::gradients(const Tensor& target, const Sources& sources,
                                const GradientOptions& options) {
  return detail::gradients("gradients", *tape_, {&target, 1}, detail::TapeAccess::list(sources),
                           options);
}

Tensors GradientTape::gradients(std::initializer_list<Tensor> targets, const Sources& sources,
                                const GradientOptions& options) {
  return detail::gradients("gradients", *tape_, {targets.begin(), targets.size()},
                           detail::TapeAccess::list(sources), options);
}

Tensors GradientTape::gradients(const Tensors& targets, const Sources& sources,
                                const GradientOptions& options) {
  return detail::gradients("gradients", *tape_, targets, detail::TapeAccess::list(sources),
                           options);
}

}  // namespace xtape
