#include "ops/probability/require.hpp"

#include <cmath>
#include <limits>

#include "dispatch/op.hpp"

namespace xtape::detail {
namespace {

template <class T>
Bounds bounds_in(Range range) {
  using Limits = std::numeric_limits<T>;
  switch (range) {
    case Range::any_number:
      return {-Limits::infinity(), Limits::infinity(), "a number"};
    case Range::below_infinity:
      return {-Limits::infinity(), Limits::max(), "less than infinity"};
    case Range::finite:
      return {-Limits::max(), Limits::max(), "finite"};
    case Range::positive:
      return {Limits::denorm_min(), Limits::max(), "positive and finite"};
    case Range::nonnegative:
      return {0, Limits::max(), "finite and at least 0"};
    case Range::count:
      return {0, Limits::max(), "a whole number of at least 0", true};
    case Range::fraction:
      return {0, 1, "from 0 to 1"};
    case Range::below_one:
      return {0, 1 - Limits::epsilon() / 2, "at least 0 and less than 1"};
    case Range::about_one:
      break;
  }
  const auto slack = static_cast<T>(sum_tolerance(dtype_of<T>()));
  return {1 - slack, 1 + slack, "1"};
}

struct Require : Unlisted {
  static constexpr auto name = "Require", function = "a parameter's check";
  static constexpr auto calculus = Calculus::elementwise;
  static constexpr auto batching = Batching::elementwise;
  static constexpr bool refuses_values = true;
  static constexpr DTypeSet dtypes = wide_floats;
  const char *caller, *what;
  Range range;

  void fields(Fields& field) {
    field.identity(caller), field.identity(what),
        field.derived("range", static_cast<std::int64_t>(range));
  }

  template <class T>
  void check(Span<const T> values) const {
    const Bounds bounds = bounds_in<T>(range);
    for (const T x : values) {
      if (!(x >= bounds.low && x <= bounds.high) || (bounds.whole && x != std::floor(x)))
        fail<ValueError>(caller, what, " must be ", bounds.description, ", got ", Scalar(x));
    }
  }

  Tensor forward(const Tensor& x) const {
    const Tensor values = packed(x);
    visit<wide_floats>(x.dtype(), [&](auto zero) {
      using T = decltype(zero);
      check<T>({data_of<T>(values), static_cast<std::size_t>(values.size())});
    });
    return x;
  }
  static void backward(Backward& step) { step.give(0, step.grad()); }
};

}  // namespace

Bounds bounds_of(Range range, DType dtype) {
  return dtype == float32 ? bounds_in<float>(range) : bounds_in<double>(range);
}

Tensor require(const char* function, const char* what, Range range, const Tensor& x) {
  return run(Require{{}, function, what, range}, x);
}

}  // namespace xtape::detail
