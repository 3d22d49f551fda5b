#include "xtape/registry.hpp"

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"
#include "xtape/runtime.hpp"
#include "xtape/tape.hpp"

using namespace xtape;

namespace {

Tensors twice(const Tensors& inputs, const Attrs& /*attrs*/ = {}) { return {inputs[0] * 2}; }

GradientFunction giving(const Tensors& gradients) {
  return [=](const Operation& /*op*/, const Tensors& /*grads*/) { return gradients; };
}

GradientFunction scaling_by(double factor) {
  return
      [=](const Operation& /*op*/, const Tensors& grads) -> Tensors { return {grads[0] * factor}; };
}

Function doubling_with(const GradientFunction& rule) {
  return [f = custom_gradient([](const Tensors& x) { return twice(x); }, rule)](const Tensor& x) {
    return f({x})[0];
  };
}

}  // namespace

TEST_CASE("a user's op has attributes, several outputs, and derivatives in both modes") {
  register_op("PickExp", [](const Tensors& in, const Attrs& attrs) -> Tensors {
    const double rate = std::get<double>(attrs.at("rate"));
    return {exp(gather(in[0], in[1]) * rate), argmax(in[0], 0), square(in[0])};
  });
  register_gradient("PickExp", [](const Operation& op, const Tensors& grads) -> Tensors {
    CHECK(op.name() == "PickExp");
    CHECK_FALSE(op.needs_gradient(1));
    CHECK_FALSE(grads[1].defined());
    const Tensor picked = grads[0] * op.output(0) * std::get<double>(op.attr("rate"));
    return {
        unsorted_segment_sum(picked, op.input(1), op.input(0).dim(0)) + 2 * op.input(0) * grads[2],
        Tensor()};
  });
  const Tensors inputs = {constant({0.5, -1.0, 2.0}), constant({2, 2, 0})};
  const MultiFunction f = [](const Tensors& in) { return call("PickExp", in, {{"rate", 0.5}}); };
  CHECK_NOTHROW(check_gradients(f, inputs, 3));
  CHECK_VALUES(grad([&](const Tensor& x) { return f({x, inputs[1]})[2]; })(inputs[0]), {1, -2, 4});
  CHECK(op_info("PickExp").gradient == GradientKind::rule);
}

TEST_CASE("a name is registered once unless it is replaced, and tapes keep the old rule") {
  register_op("Twice", twice);
  register_gradient("Twice", scaling_by(2));
  CHECK_ERROR(ValueError, "replace", register_op("Twice", twice));
  CHECK_ERROR(ValueError, "replace", register_gradient("Twice", scaling_by(2)));
  CHECK_ERROR(ValueError, "replace", register_gradient("Tanh", scaling_by(2)));
  CHECK_ERROR(ValueError, "built-in", register_op("Tanh", twice, {true}));
  CHECK_ERROR(ValueError, "'Thrice'", call("Thrice", {}));

  const Tensor x = constant(1.0);
  GradientTape tape({true});
  tape.watch(x);
  const Tensor before = call("Twice", {x})[0];
  register_op("Twice", [](const Tensors& in, const Attrs&) { return Tensors{in[0] * 7}; }, {true});
  register_gradient("Twice", scaling_by(7), {true});
  const Tensor after = call("Twice", {x})[0];
  CHECK_VALUES(after, {7});
  CHECK_VALUES(tape.gradient(before, x), {2});
  CHECK_VALUES(tape.gradient(after, x), {7});
}

TEST_CASE("an op with no gradient is an error only on the path") {
  register_op("Opaque", twice);
  const Tensor x = constant(3.0);
  const Function through = [](const Tensor& v) { return call("Opaque", {v})[0] * v; };
  const Function beside = [](const Tensor& v) { return stop_gradient(call("Opaque", {v})[0]) * v; };
  CHECK_ERROR(GradientError, "Opaque: the op has no gradient", grad(through)(x));
  CHECK_ERROR(GradientError, "Opaque: the op has no gradient", jvp(through, x, x));
  CHECK_VALUES(grad(beside)(x), {6});
  CHECK_VALUES(jvp(beside, x, constant(1.0)).tangent, {6});
}

TEST_CASE("a faulty rule is named") {
  const Tensor x = constant({1.0, 2.0});
  CHECK_ERROR(GradientError, "custom_gradient: the rule must give a gradient for each of the 1",
              grad(doubling_with(giving({x, x})))(x));
  CHECK_ERROR(GradientError, "must have shape [2], but the rule gave [3, 2]",
              grad(doubling_with(giving({ones({3, 2}, float64)})))(x));
  CHECK_ERROR(GradientError, "must have dtype float64, but the rule gave float32",
              grad(doubling_with(giving({ones({2})})))(x));
  GradientTape tape;
  tape.watch(x);
  CHECK_ERROR(GradientError, "cut at custom_gradient",
              tape.gradient(doubling_with(giving({Tensor()}))(x), x));
}

TEST_CASE("check_gradients finds a wrong rule at the order where it is wrong") {
  const auto squaring = [](const std::function<Tensor(const Tensor&)>& slope) {
    return custom_gradient([](const Tensors& x) { return Tensors{square(x[0])}; },
                           [=](const Operation& op, const Tensors& grads) {
                             return Tensors{slope(op.input(0)) * grads[0]};
                           });
  };
  const MultiFunction slightly_off = squaring([](const Tensor& x) { return 2.05 * x; });
  const MultiFunction frozen = squaring([](const Tensor& x) { return 2 * stop_gradient(x); });
  for (const DType dtype : {float32, float64}) {
    const Tensor x = constant({0.7, -1.3, 2.0}, dtype);
    CHECK_ERROR(GradientError, "input 0 of f", check_gradients(slightly_off, {x}, 1));
    CHECK_NOTHROW(check_gradients(frozen, {x}, 1));
    CHECK_NOTHROW(
        check_gradients([](const Tensors& v) { return Tensors{pow(v[0], 3)}; }, {x * 0}, 2));
    CHECK_ERROR(GradientError, "the gradient of f", check_gradients(frozen, {x}, 2));
    CHECK_NOTHROW(check_gradients(squaring([](const Tensor& v) { return 2 * v; }), {x}, 2));
  }
}

TEST_CASE("a rule in plain loops serves reverse mode, and forward mode says why not") {
  const Function f = doubling_with([](const Operation& /*op*/, const Tensors& grads) {
    const auto* g = grads[0].data<double>();
    return Tensors{constant({2 * g[0], 2 * g[1]})};
  });
  const Tensor x = constant({1.0, 2.0});
  CHECK_VALUES(grad(f)(x), {2, 2});
  CHECK_VALUES(jacobian([&](const Tensor& v) { return tile(f(v), {2}); }, x),
               {2, 0, 0, 2, 2, 0, 0, 2});
  CHECK_ERROR(GradientError, "written in ops", jvp(f, x, x));
}

TEST_CASE("a body may not read a watched value from outside its inputs") {
  const Tensor x = constant(1.0), w = constant(2.0);
  const Variable v(w, {"v"});
  const auto run = [&](const Function& body) {
    return custom_gradient([&](const Tensors& in) { return Tensors{body(in[0])}; },
                           scaling_by(1))({x});
  };
  GradientTape tape;
  tape.watch(x);
  tape.watch(w);
  CHECK_ERROR(GradientError, "outside its inputs", run([&](const Tensor& in) { return in * w; }));
  CHECK_ERROR(GradientError, "outside its inputs", run([&](const Tensor&) { return w; }));
  CHECK_ERROR(GradientError, "outside its inputs",
              run([&](const Tensor& in) { return in * w.item<double>(); }));
  CHECK_ERROR(GradientError, "'v'", run([&](const Tensor& in) { return in * v; }));
  CHECK_VALUES(run([&](const Tensor& in) { return in * stop_gradient(w); })[0], {2});
  CHECK_VALUES(run(grad([](const Tensor& in) { return in * in * in; }))[0], {3});
  CHECK_VALUES(tape.gradient(x * w, x), {2});
}

TEST_CASE("an override holds for what is recorded while it lives") {
  const Tensor x = constant({{1.4, 2.6}}), one = ones_like(x);
  GradientTape tape({true});
  tape.watch(x);
  Tensor rounded, summed;
  {
    const GradientOverride outer("Round", scaling_by(1));
    CHECK_VALUES(jvp(xtape::round, x, one).tangent, {1, 1});
    const GradientOverride inner("Round", scaling_by(5));
    const GradientOverride sum("Sum", [](const Operation& op, const Tensors& grads) {
      CHECK(std::get<bool>(op.attr("keep_dims")));
      CHECK_ERROR(ValueError, "no attribute 'colour'", op.attr("colour"));
      CHECK_ERROR(ValueError, "no input 4", op.input(4));
      return Tensors{op.input(0) * grads[0]};
    });
    rounded = round(x);
    summed = reduce_sum(x, 1, true);
  }
  CHECK_VALUES(tape.gradient(rounded, x), {5, 5});
  CHECK_VALUES(tape.gradient(summed, x), {1.4, 2.6});
  CHECK_ERROR(GradientError, "cut at Round", tape.gradient(round(x), x));
}

TEST_CASE("call takes axes as TensorFlow's tensors or as attributes") {
  const Tensor x = constant({{1, 5}, {3, 2}});
  CHECK_VALUES(call("Max", {x, constant(1)})[0], {5, 3});
  CHECK_VALUES(call("Max", {x}, {{"axis", std::int64_t{0}}})[0], {3, 5});
  CHECK_ERROR(TypeError, "'keep_dims' must be a bool", call("Max", {x}, {{"keep_dims", 1.0}}));
  CHECK_ERROR(ValueError, "expected 1 input, got 2", call("Neg", {x, x}));
}

TEST_CASE("an exception leaves the thread's tapes usable, and leaks nothing") {
  const auto fail = [](const auto&...) -> Tensors { throw std::logic_error("on purpose"); };
  const Function bad_rule = doubling_with(fail);
  const Function bad_body = [&](const Tensor& x) {
    return custom_gradient(fail, fail)({exp(x)})[0];
  };
  const Function bad_segment = [&](const Tensor& x) {
    return recompute_grad([&](const Tensors& in) { return Tensors{bad_rule(exp(in[0]))}; })({x})[0];
  };
  const Tensor x = constant({1.0, 2.0});
  const std::int64_t live = memory_stats().live_bytes;
  for (const Function& f : {bad_rule, bad_body, bad_segment}) {
    GradientTape tape;
    tape.watch(x);
    const Tensor y = x * x;
    CHECK_THROWS_AS(grad(f)(y), std::logic_error);
    CHECK_THROWS_AS(jvp(f, y, x), std::logic_error);
    CHECK_THROWS_AS(hessian(f, y), std::logic_error);
    CHECK_THROWS_AS(jvp(grad(f), y, x), std::logic_error);
    CHECK_VALUES(tape.gradient(y * x, x), {3, 12});
  }
  CHECK(memory_stats().live_bytes == live);
}

TEST_CASE("a user's op may have the name of a built-in one that is newer than the first release") {
  register_op("Softsign",
              [](const Tensors& in, const Attrs& /*attrs*/) { return Tensors{in[0] * 3}; });
  register_gradient("Softsign",
                    [](const Operation& /*op*/, const Tensors& grads) { return grads; });
  const Function mine = [](const Tensor& x) { return call("Softsign", {x})[0]; };
  CHECK_VALUES(mine(constant(2.0)), {6});
  CHECK_VALUES(grad(mine)(constant(2.0)), {1});
}
