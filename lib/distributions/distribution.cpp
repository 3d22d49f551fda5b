// What all distributions share: their dtypes, their checks and their sources of random numbers.
#include <optional>

#include "core/check.hpp"
#include "core/storage.hpp"
#include "distributions/family.hpp"
#include "ops/casts.hpp"
#include "random/draw.hpp"

namespace xtape {
namespace detail {
namespace {

// The arguments of one call, in the dtype that the formulas take.
class Arguments {
 public:
  Arguments(const DistributionFamily& family, const std::vector<Operand>& parameters,
            const Operand* x = nullptr)
      : function_(family.name) {
    for (std::size_t i = 0; i < parameters.size(); ++i)
      note(parameters[i], family.parameters[i].name);
    if (x != nullptr) note(*x, "x");
    parameters_.reserve(parameters.size());
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const Parameter& parameter = family.parameters[i];
      parameters_.push_back(
          require(function_, parameter.name, parameter.range, read(parameters[i])));
    }
  }

  const Tensors& parameters() const { return parameters_; }
  DType dtype() const { return working_dtype(result_dtype()); }

  Tensor read(const Operand& operand) const {
    if (const Scalar* number = operand.number()) return scalar_tensor(function_, *number, dtype());
    const Variable* variable = operand.variable();
    return in_dtype(variable != nullptr ? variable->value() : *operand.tensor(), dtype());
  }

  /// Rounds a result that was computed for halves.
  Tensor finish(const Tensor& result) const {
    return result.dtype() == dtype() ? in_dtype(result, result_dtype()) : result;
  }

 private:
  DType result_dtype() const { return of_tensors_.value_or(of_numbers_.value_or(float64)); }

  void note(const Operand& operand, const char* name) {
    if (const Tensor* tensor = operand.tensor()) check_defined(function_, *tensor);
    const DType dtype = operand.number() != nullptr     ? operand.number()->dtype()
                        : operand.variable() != nullptr ? operand.variable()->dtype()
                                                        : operand.tensor()->dtype();
    if (is_complex(dtype)) fail<TypeError>(function_, name, " must be real, got ", dtype);
    if (!contains(floats, dtype)) return;
    if (operand.number() != nullptr) {
      of_numbers_ = wider(of_numbers_.value_or(dtype), dtype);
    } else if (!of_tensors_) {
      of_tensors_ = dtype;
      first_name_ = name;
    } else if (dtype != *of_tensors_) {
      throw_mixed_dtypes(function_, *of_tensors_, dtype, text(first_name_, " and ", name).c_str());
    }
  }

  const char* function_;
  const char* first_name_ = nullptr;
  std::optional<DType> of_tensors_, of_numbers_;
  Tensors parameters_;
};

// A tail that holds all the mass, or none of it.
double settled(bool is_full, Tail which) {
  return which.log ? (is_full ? 0 : -infinity) : (is_full ? 1 : 0);
}

}  // namespace

Tensor Draws::exponential() const { return -log1p(-uniform()); }

Tensor Draws::seeds() const {
  using Limits = std::numeric_limits<std::int64_t>;
  return generator.integers(shape, Limits::min(), Limits::max());
}

Tensor Draws::log_gamma(const Tensor& concentration) const {
  return log_gamma_variates(seeds(), in_dtype(concentration, float64));
}

Tensor Draws::narrowed(const Tensor& x) const { return in_dtype(x, dtype); }

Tensor Draws::interior(const Tensor& x, bool below_one) const {
  const bool is_wide = dtype == float64;
  const double greatest = below_one ? 1 - (is_wide ? 0x1p-53 : 0x1p-24) : infinity;
  return clip_by_value(narrowed(x), is_wide ? 0x1p-1022 : 0x1p-126, greatest);
}

Shape common_shape(const char* function, const Tensors& parameters) {
  Shape shape;
  for (const Tensor& x : parameters) shape = broadcast_shapes(function, shape, x.shape());
  return shape;
}

Tensor beyond_support(const Tensor& below, const Tensor& tail, Tail which) {
  return where(below, settled(which.upper, which), tail);
}

Tensor beyond_support(const Tensor& below, const Tensor& above, const Tensor& tail, Tail which) {
  return beyond_support(below, where(above, settled(!which.upper, which), tail), which);
}

}  // namespace detail

namespace distributions {

using detail::Arguments;

Distribution::Distribution(const detail::DistributionFamily& family,
                           std::initializer_list<Operand> parameters)
    : family_(&family) {
  parameters_.reserve(parameters.size());
  for (const Operand& parameter : parameters) {
    // An Operand only refers to a named Tensor.
    const Tensor* tensor = parameter.tensor();
    parameters_.push_back(tensor != nullptr ? Operand(Tensor(*tensor)) : parameter);
  }
  family.draw_shape(Arguments(family, parameters_).parameters());
}

Tensor Distribution::log_prob(const Operand& x) const {
  const Arguments arguments(*family_, parameters_, &x);
  return arguments.finish(family_->log_prob(arguments.parameters(), arguments.read(x)));
}

Tensor Distribution::sample(const Shape& shape) const {
  return sample(shape, detail::default_generator());
}

Tensor Distribution::sample(const Shape& shape, random::Generator& generator) const {
  detail::checked_size(family_->name, shape);
  const Arguments arguments(*family_, parameters_);
  const Shape whole = detail::joined(shape, family_->draw_shape(arguments.parameters()));
  return arguments.finish(
      family_->sample(arguments.parameters(), {generator, whole, arguments.dtype()}));
}

Tensor ScalarDistribution::tail(const Operand& x, bool upper, bool log) const {
  const Arguments arguments(*family_, parameters_, &x);
  return arguments.finish(family_->tail(arguments.parameters(), arguments.read(x), {upper, log}));
}

Tensor ScalarDistribution::cdf(const Operand& x) const { return tail(x, false, false); }
Tensor ScalarDistribution::log_cdf(const Operand& x) const { return tail(x, false, true); }
Tensor ScalarDistribution::survival_function(const Operand& x) const {
  return tail(x, true, false);
}
Tensor ScalarDistribution::log_survival_function(const Operand& x) const {
  return tail(x, true, true);
}

}  // namespace distributions
}  // namespace xtape
