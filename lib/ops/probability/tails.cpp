// The incomplete gamma and beta functions, and the tails of the distributions that are made of
// them.
#include "core/parallel.hpp"
#include "ops/casts.hpp"
#include "ops/elementwise/elementwise_op.hpp"
#include "ops/probability/probability.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/special.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::tail_probability;

constexpr Tail lower = {false, false}, upper = {true, false};

// A partial derivative of a tail. Its own derivatives are the same op, with one order raised.
struct TailDerivative : Unlisted {
  static constexpr auto name = "TailDerivative", function = "cdf";
  static constexpr auto calculus = Calculus::elementwise;
  static constexpr auto batching = Batching::elementwise;
  static constexpr DTypeSet dtypes = wide_floats;
  static constexpr auto saved = saves::inputs;
  Law law;
  Tail tail;
  kernels::Orders orders;

  void fields(Fields& field) {
    field.choice("law", law, {"gamma", "gamma_by_log", "beta", "beta_by_logit", "student"});
    field("upper", tail.upper), field("log", tail.log);
    field.derived("orders", std::vector<std::int64_t>(orders.begin(), orders.end()));
  }

  Tensor forward(const Tensors& arguments) const {
    Shape shape;
    for (const Tensor& x : arguments) shape = broadcast_shapes(function, shape, x.shape());
    Tensors spread;
    for (const Tensor& x : arguments) spread.push_back(packed(broadcast_to(x, shape)));
    Tensor out = allocate(function, arguments[0].dtype(), shape);
    visit<wide_floats>(out.dtype(), [&](auto zero) {
      using T = decltype(zero);
      parallel_for(out.size(), 500, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t at = begin; at < end; ++at) {
          std::array<T, 3> values{};
          for (std::size_t i = 0; i < spread.size(); ++i) values[i] = data_of<T>(spread[i])[at];
          mutable_data<T>(out)[at] = tail_probability(law, tail, values, orders);
        }
      });
    });
    return out;
  }

  void backward(Backward& step) const {
    Tensors arguments;
    for (int i = 0; i < step.input_count(); ++i) arguments.push_back(step.input(i));
    for (int i = 0; i < step.input_count(); ++i) {
      if (step.needs(i)) step.give(i, absorbing_multiply(run(along(i), arguments), step.grad()));
    }
  }

  TailDerivative along(int argument) const {
    TailDerivative next = *this;
    ++next.orders[argument];
    return next;
  }
};

template <class D, bool is_upper>
struct IncompleteGamma : BinaryOp<D> {
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 80;
  static constexpr Tail tail = is_upper ? upper : lower;

  template <class T>
  static T formula(T a, T x) {
    return tail_probability<T>(Law::gamma, tail, {a, 1, x});
  }
  static Tensor gradient(const Point& at) {
    const Tensor rate = constant(1, at.x.dtype());
    if (at.input == 0) return at.chain(tail_slope(Law::gamma, tail, {at.x, rate, at.y}, 0));
    const Tensor density = exp(gamma_log_density(at.x, rate, at.y));
    return at.chain(is_upper ? -density : density);
  }
};

struct Igamma : IncompleteGamma<Igamma, false> {
  static constexpr auto name = "Igamma", function = "igamma";
};

struct Igammac : IncompleteGamma<Igammac, true> {
  static constexpr auto name = "Igammac", function = "igammac";
};

struct Betainc : ElementwiseOp<Betainc, 0, 1, 2> {
  static constexpr auto name = "Betainc", function = "betainc";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 200;

  template <class T>
  static T formula(T a, T b, T x) {
    return tail_probability<T>(Law::beta, lower, {a, b, x});
  }
  static void backward(Backward& step) {
    const Tensors in = {widened(step.input(0)), widened(step.input(1)), widened(step.input(2))};
    for (int i = 0; i < 3; ++i) {
      if (!step.needs(i)) continue;
      const Tensor slope =
          i < 2 ? tail_slope(Law::beta, lower, in, i) : exp(beta_log_density(in[0], in[1], in[2]));
      step.give(i, in_dtype(mul_no_nan(slope, widened(step.grad())), step.grad().dtype()));
    }
  }
};

}  // namespace

Tensor tail_of(Law law, Tail tail, const Tensors& arguments) {
  return run(TailDerivative{{}, law, tail, {}}, arguments);
}

Tensor tail_slope(Law law, Tail tail, const Tensors& arguments, int by) {
  return run(TailDerivative{{}, law, tail, {}}.along(by), arguments);
}

void list_tail_ops(OpList& ops) { ops.add<Igamma, Igammac, Betainc>(); }

}  // namespace detail

Tensor igamma(const Operand& a, const Operand& x) {
  return detail::run_binary<detail::Igamma>(a, x);
}

Tensor igammac(const Operand& a, const Operand& x) {
  return detail::run_binary<detail::Igammac>(a, x);
}

Tensor betainc(const Operand& a, const Operand& b, const Operand& x) {
  const Tensors inputs = detail::resolve_operands(detail::Betainc::function, {a, b, x});
  return run(detail::Betainc{}, inputs[0], inputs[1], inputs[2]);
}

}  // namespace xtape
