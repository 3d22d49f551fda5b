#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "dispatch/op.hpp"
#include "ops/array/family.hpp"
#include "random/draw.hpp"

namespace xtape {
namespace detail {
namespace {

struct Categorical : Op {
  static constexpr auto name = "Categorical";
  static constexpr auto function = "categorical";
  static constexpr auto calculus = Calculus::cut;
  static constexpr DTypeSet dtypes = floats;
  static constexpr auto batching = Batching::leading;
  static constexpr bool refuses_values = true;
  static constexpr std::uint8_t own_inputs = 1;

  // The class at which the running total of the weights passes `fraction` of the whole.
  static std::int64_t choose(const double* logits, std::int64_t classes, double fraction,
                             double* totals) {
    const double greatest = *std::max_element(logits, logits + classes);
    double total = 0;
    for (std::int64_t i = 0; i < classes; ++i) totals[i] = total += std::exp(logits[i] - greatest);
    if (std::isnan(total)) {
      fail<ValueError>(function, "each row needs a finite logit, and no NaN or +inf");
    }
    return std::upper_bound(totals, totals + classes - 1, fraction * total) - totals;
  }

  static Tensor forward(const Tensor& logits, const Tensor& uniform) {
    const std::int64_t classes = node(logits).shape.back();
    const Tensor wide = packed(converted(logits, float64)), fractions = packed(uniform);
    Tensor out = allocate_like(fractions, int64);
    parallel_for(node(out).size, 5.0 * static_cast<double>(classes),
                 [&](std::int64_t begin, std::int64_t end) {
                   const Scratch<double> totals(classes);
                   for (std::int64_t row = begin; row < end; ++row) {
                     mutable_data<std::int64_t>(out)[row] =
                         choose(data_of<double>(wide) + row * classes, classes,
                                data_of<double>(fractions)[row], totals.data());
                   }
                 });
    return out;
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    return {random::categorical(call.input(0))};
  }
};

}  // namespace

void list_categorical_ops(OpList& ops) { ops.add<Categorical>(); }

}  // namespace detail

Tensor random::Generator::categorical(const Tensor& logits) {
  using detail::Categorical;
  detail::check_defined(Categorical::function, logits);
  detail::check_dtype(Categorical::function, logits.dtype(), Categorical::dtypes);
  const Shape& shape = logits.shape();
  if (shape.empty() || shape.back() == 0) {
    detail::fail<ShapeError>(Categorical::function,
                             "expected a last dimension of one or more classes, got ", shape);
  }
  return run(Categorical{}, logits, uniform(detail::subshape(shape, 0, shape.size() - 1), float64));
}

Tensor random::categorical(const Tensor& logits) {
  return detail::default_generator().categorical(logits);
}

}  // namespace xtape
