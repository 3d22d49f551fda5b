// Ops that pass their input on if it is as they expect.
#include <algorithm>

#include "graph/family.hpp"
#include "io/fault.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

/// A negative length stands for any, and no shape for any rank.
struct EnsureShape : Composite {
  static constexpr auto name = "EnsureShape", function = name;
  std::optional<Shape> shape;

  void fields(Fields& field) {
    if (shape) field("shape", *shape);
  }
  Tensor forward(const Tensor& x) const {
    const auto fits = [](std::int64_t wanted, std::int64_t got) {
      return wanted < 0 || wanted == got;
    };
    if (shape &&
        !std::equal(shape->begin(), shape->end(), x.shape().begin(), x.shape().end(), fits)) {
      fail<ShapeError>(name, "expected shape ", *shape, ", got ", x.shape());
    }
    return identity(x);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    EnsureShape op{};
    if (call.has("shape")) op.shape = Shape(call.integers("shape"));
    return {run(op, call.input(0))};
  }
};

struct CheckNumerics : Op {
  static constexpr auto name = "CheckNumerics", function = name;
  static constexpr auto calculus = Calculus::linear;
  static constexpr DTypeSet dtypes = floats;
  static constexpr bool refuses_values = true;
  std::string message;

  void fields(Fields& field) { field("message", message, Fields::optional); }
  Tensor forward(const Tensor& x) const {
    if (!reduce_all(is_finite(x))) {
      fail<ValueError>(name, excerpt(message), ": expected finite numbers, got ",
                       reduce_any(is_nan(x)) ? "NaN" : "an infinity");
    }
    return x;
  }
  // As in TensorFlow, derivatives are checked too.
  void backward(Backward& step) const { step.give(0, run(*this, step.grad())); }
  Tensor batch(Batch& rows) const { return run(*this, rows[0]); }
};

}  // namespace

void list_checking_ops(OpList& ops) { ops.add<EnsureShape, CheckNumerics>(); }

}  // namespace xtape::detail
