// What a function does around its ops, which a program must not lose: handlers, tapes from outside,
// and rules that use state.
#include "transforms/samples.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

Function or_zeros(const Function& f) {
  return [f](const Tensor& x) {
    try {
      return f(x);
    } catch (const ValueError&) {
      return zeros_like(x);
    }
  };
}

// The identity, with its gradient times what `scale` gives in the backward pass.
Function with_scaled_gradient(const std::function<Tensor()>& scale) {
  const MultiFunction op = custom_gradient([](const Tensors& in) { return in; },
                                           [scale](const Operation& /*op*/, const Tensors& grads) {
                                             return Tensors{grads[0] * scale()};
                                           });
  return [op](const Tensor& x) { return op({x})[0]; };
}

}  // namespace

TEST_CASE("an error that a function catches is a branch") {
  const Function root = [](const Tensor& c) {
    return optim::find_root([&](const Tensor& x) { return x * x - c; }, ones_like(c));
  };
  const std::vector<std::pair<Function, Tensor>> cases = {
      {or_zeros(linalg::cholesky), 4 * eye(2, float64)}, {or_zeros(root), constant(4.0)}};
  for (const auto& each : cases) {
    const Function& f = each.first;
    const Tensor good = each.second, bad = -good;
    for (const Tensors& order : {Tensors{good, bad, good, bad}, Tensors{bad, good, bad, good}}) {
      const auto compiled = compile(f);
      for (const Tensor& x : order) CHECK_TENSOR(compiled(x), f(x), 1e-9);
      CHECK_TENSOR(vmap(f)(stack(order)), looped(f)(stack(order)), 1e-9);
    }
    CHECK_ERROR(ValueError, "catches", compile(f, {true})(bad));
  }
}

TEST_CASE("the effects of a call that catches an error happen once") {
  Variable calls(constant(0));
  const Function factor = or_zeros(linalg::cholesky);
  const auto f = compile([&](const Tensor& a) {
    calls.assign_add(constant(1));
    return factor(a);
  });
  for (const int sign : {1, -1, 1, -1}) f(sign * eye(2));
  CHECK_VALUES(calls.value(), {4});
}

TEST_CASE("a call whose histogram is refused changes nothing") {
  Variable total(constant(0.0));
  const auto add = compile([&](const Tensor& x) {
    total.assign_add(x);
    summary::histogram("x", x);
  });
  add(constant(1.0));
  CHECK_ERROR(ValueError, "finite", add(constant(not_a_number)));
  add(constant(2.0));
  CHECK_VALUES(total.value(), {3});
  summary::merge_all();
}

TEST_CASE("what a tape from outside holds is never frozen") {
  Variable w(constant(1.0));
  GradientTape tape;
  const auto descend = compile([&](const Tensor& loss) { w.assign_sub(tape.gradient(loss, w)); });
  for (int i = 0; i < 4; ++i) {
    tape.reset();
    descend(0.25 * square(w));
  }
  CHECK_VALUES(w.value(), {0.0625});
  CHECK(descend.summarize().find("a tape that was made outside") != std::string::npos);
}

TEST_CASE("a rule in a compiled backward pass reads, draws and assigns at each call") {
  const Tensor x = constant(1.0);
  Variable scale(constant(1.0));
  const Function reads = compile(with_scaled_gradient([&] { return scale.value(); }));
  for (const double value : {2.0, -3.0, 5.0}) {
    scale.assign(constant(value));
    CHECK_VALUES(grad(reads)(x), {value});
    CHECK_VALUES(jvp(reads, x, x).tangent, {value});
  }

  const Function noisy = with_scaled_gradient([] { return random::normal({}, float64); });
  const auto slopes = [&](const Function& f) {
    random::set_seed(1);
    return stack({grad(f)(x), grad(f)(x), grad(f)(x)});
  };
  CHECK_TENSOR(slopes(compile(noisy)), slopes(noisy), 1e-12);

  Variable count(constant(0.0));
  const Function counts = compile(with_scaled_gradient([&] {
    count.assign_add(x);
    return count.value();
  }));
  for (const double expected : {1.0, 2.0, 3.0}) CHECK_VALUES(grad(counts)(x), {expected});
}

TEST_CASE("a rule may refer to its row though its op's inputs are shared") {
  const Tensor rows = constant({1.0, 2.0, 4.0});
  const Function total = [&](const Tensor& w) {
    return vmap([&](const Tensor& row) { return with_scaled_gradient([row] { return row; })(w); })(
        rows);
  };
  CHECK_VALUES(grad(total)(constant(1.0)), {7});
}

TEST_CASE("a vmap that loops for an effect loops in recompute_grad's second run too") {
  Variable first(constant(2.0)), second(constant(5.0)), calls(constant(0));
  const Function rows = vmap([&](const Tensor& x) {
    calls.assign_add(constant(1));
    return x * first;
  });
  const MultiFunction f =
      recompute_grad([&](const Tensors& in) { return Tensors{rows(in[0]) * second}; });
  CHECK_VALUES(slope([&](const Tensor& x) { return f({x})[0]; }, wave({3})), {10, 10, 10});
  CHECK_VALUES(calls.value(), {3});
}

TEST_CASE("a user's code can ask for data() however a program lays its input out") {
  const auto last_of = [](const Tensor& x) { return x.data<double>()[x.size() - 1]; };
  const MultiFunction last =
      custom_gradient([&](const Tensors& in) { return Tensors{constant(last_of(in[0]))}; },
                      [&](const Operation& op, const Tensors& grads) {
                        return Tensors{grads[0] * last_of(op.input(0)) * ones_like(op.input(0))};
                      });
  const Tensor ids = constant({{0, 2}, {1, 1}, {3, 0}});
  const auto on_table = [&](const auto& map) -> Function {
    return [&, map](const Tensor& table) {
      return map([&](const Tensor& row) { return last({gather(table, row, 1)})[0]; })(ids);
    };
  };
  const Function mapped = on_table([](const Function& f) { return vmap(f); });
  const Tensor table = wave({2, 4});
  CHECK_TENSOR(mapped(table), on_table(&looped)(table));
  CHECK_TENSOR(grad(mapped)(table), grad(on_table(&looped))(table), 1e-12);
}

TEST_CASE("a user's op inside a clone reads the clone's Variables in a program too") {
  struct Scaled : nn::Module {
    nn::Dense layer = add_module("layer", nn::Dense(1, 1));
    MultiFunction op = custom_gradient(
        [own = layer](const Tensors& in) {
          const Tensor x = cast(in[0], float32);
          return Tensors{x > 0 ? own(x) : -own(x)};
        },
        [](const Operation& /*op*/, const Tensors& grads) { return grads; });

    Tensor operator()(const Tensor& x) const { return op({x})[0]; }
  };
  const Scaled original;
  const auto copy = nn::clone(original);
  for (Variable variable : original.variables()) variable.assign(variable + 1);
  const Function f = [&](const Tensor& x) { return cast(copy(x), float64); };
  const Tensor rows = wave({3, 1});
  CHECK_TENSOR(compile(f)(rows[1]), f(rows[1]), 1e-5);
  CHECK_TENSOR(vmap(f)(rows), looped(f)(rows), 1e-5);
}
