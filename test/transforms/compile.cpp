// What a compiled function does with its arguments, its branches and its derivatives.
#include <cstdlib>
#include <thread>

#include "transforms/samples.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

bool mentions(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

Tensor smooth(const Tensor& x) { return reduce_sum(sin(x) * x + 0.3 * square(x[0])); }

// Sets XTAPE_COMPILE while it lives.
struct CompileMode {
  explicit CompileMode(const char* mode) { setenv("XTAPE_COMPILE", mode, 1); }
  CompileMode(const CompileMode&) = delete;
  CompileMode& operator=(const CompileMode&) = delete;
  ~CompileMode() { unsetenv("XTAPE_COMPILE"); }
};

}  // namespace

TEST_CASE("compile records once for each set of shapes and dtypes, whatever the strides") {
  const auto f = compile(smooth);
  const Function copy = f;
  const Tensor x = wave({3, 3}), first = f(x);
  CHECK_TENSOR(first, smooth(x), 1e-15);
  CHECK_TENSOR(copy(transpose(x)), smooth(transpose(x)), 1e-15);
  CHECK(same_bits(f(x), first));
  CHECK(f.recordings() == 1);
  f(x[0]);
  f(cast(x, float32));
  f(x);
  CHECK(f.recordings() == 3);
  CHECK(mentions(f.summarize(), "program 2 for (float64[3])"));
  CHECK_ERROR(ValueError, "undefined", f(Tensor()));
  CHECK_ERROR(ValueError, "empty", compile(Function()));
}

TEST_CASE("the program least recently used goes") {
  const auto f = compile(smooth);
  for (int length = 1; length <= 65; ++length) {
    f(wave({length}));
    f(wave({1}));
  }
  f(wave({3}));
  CHECK(f.recordings() == 65);
  f(wave({2}));
  CHECK(f.recordings() == 66);
}

TEST_CASE("arguments may repeat, be returned or go unused, and results stay as they were") {
  const Tensor kept = constant({7.0, 8.0}), a = wave({2}), b = wave({2}, 1);
  const auto f = compile([&](const Tensors& in) {
    return Tensors{in[0] - in[1], in[1], kept, kept * in[0], Tensor()};
  });
  const Tensors first = f({kept, kept, b});
  Tensors second = f({a, b, b});
  CHECK_TENSOR(second[0], a - b);
  CHECK_TENSOR(second[1], b);
  CHECK_TENSOR(second[3], kept * a);
  CHECK_FALSE(second[4].defined());
  for (int i = 0; i < 4; ++i) second[i].at(0) = 99;
  CHECK_VALUES(first[0], {0, 0});
  CHECK_VALUES(f({a, b, b})[2], {7, 8});
  CHECK_TENSOR(b, wave({2}, 1));
  CHECK(f.recordings() == 1);

  const auto both = compile([](const Tensor& x) {
    return value_and_grads([](const Tensors& in) { return in[0] * in[1]; }, {x, 2 * x});
  });
  both(a);
  CHECK_TENSOR(both(b).grads[0], 2 * b);
  CHECK(compile([] { return constant(3) + 1; })().item<int>() == 4);
}

TEST_CASE("a branch leaves a guard, and each way is recorded once") {
  const Function branchy = [](const Tensor& x) {
    return x[0] > 0 ? log(x) : gather(x, constant({1}));
  };
  const auto f = compile(branchy);
  for (const double first : {1.0, -1.0, 2.0, -3.0, 0.5}) {
    const Tensor x = constant({first, 4.0});
    CHECK_TENSOR(f(x), branchy(x), 1e-15);
  }
  CHECK(f.recordings() == 2);
  CHECK(mentions(f.summarize(), "guard 1: a bool that it reads on the host is true"));

  // The side not taken must trip no check.
  const auto safe = compile([](const Tensor& n) { return n != 0 ? floordiv(6, n) : n; });
  CHECK(safe(constant(2)).item<int>() == 3);
  CHECK(safe(constant(0)).item<int>() == 0);
}

TEST_CASE("every read on the host is guarded") {
  const std::vector<Function> readers = {
      [](const Tensor& x) { return x * (x * 0.3 + x)[0].item<double>(); },
      [](const Tensor& x) { return x * x.to_vector<double>()[1]; },
      [](const Tensor& x) { return x * *contiguous(x).data<double>(); },
      [](const Tensor& x) { return x * static_cast<double>(x.summarize().size()); },
      [](const Tensor& x) { return allclose(x, abs(x)) ? x : -x; },
      [](const Tensor& x) { return boolean_mask(x, x > 0); },
      [](const Tensor& x) { return x * boolean_mask(x, x > 0).dim(0); },
      [](const Tensor& x) { return zeros(cast(abs(x) * 3, int32)); },
      [](Tensor x) {
        while (reduce_sum(abs(x)) < 1e6) x = x * 1.5;
        return x;
      }};
  for (const Function& reader : readers) {
    const auto f = compile(reader);
    for (int i = 0; i < 30; ++i) {
      const Tensor x = wave({2}, i % 25) * (1 + i % 5);
      CHECK_TENSOR(f(x), reader(x), 1e-13);
    }
    CHECK_FALSE(mentions(f.summarize(), "program 9"));
  }
}

TEST_CASE("strict refuses a second recording and a plain call, and names the cause") {
  const auto f = compile([](const Tensor& x) { return x[0] > 0 ? x : -x; }, {true});
  CHECK_VALUES(f(constant({1.0})), {1});
  CHECK_ERROR(ValueError, "a guard failed", f(constant({-1.0})));
  CHECK_ERROR(ValueError, "other shapes", f(constant({1.0, 2.0})));
  CHECK_VALUES(f(constant({2.0})), {2});
  CHECK(f.recordings() == 1);
  Variable v(constant(0));
  CHECK_ERROR(ValueError, "it sets the seed",
              compile(
                  [&] {
                    v.assign(constant(1));
                    random::set_seed(1);
                  },
                  {true})());
  CHECK(v.item<int>() == 0);
}

TEST_CASE("what throws eagerly throws the same compiled") {
  const Tensor table = wave({3});
  const std::vector<std::tuple<Function, Tensor, Tensor>> cases = {
      {[&](const Tensor& i) { return gather(table, i); }, constant({1}), constant({3})},
      {[](const Tensor& n) { return floordiv(6, n); }, constant({2}), constant({0})},
      {[](const Tensor& m) { return linalg::inv(m); }, eye(2), ones({2, 2})},
      {[](const Tensor& m) { return linalg::cholesky(m), m; }, eye(2), -eye(2)}};
  for (const auto& each : cases) {
    const auto f = compile(std::get<0>(each));
    const Tensor &good = std::get<1>(each), &bad = std::get<2>(each);
    const std::string eager = message_of<ValueError>([&] { std::get<0>(each)(bad); });
    CHECK(eager != "nothing was thrown");
    CHECK(message_of<ValueError>([&] { f(bad); }) == eager);
    CHECK_TENSOR(f(good), std::get<0>(each)(good));
    CHECK(message_of<ValueError>([&] { f(bad); }) == eager);
    CHECK_TENSOR(f(good), std::get<0>(each)(good));
    CHECK(f.recordings() == 3);
  }
}

TEST_CASE("no rewrite changes a NaN or an infinity") {
  const Function f = [](const Tensor& x) {
    return stack({exp(log(x)), 0 * x, x - x, x / x, x * 1e300 * 1e-300});
  };
  const auto compiled = compile(f);
  compiled(wave({5}));
  const Tensor x = constant({-1.0, 0.0, infinity, not_a_number, 1e20});
  CHECK_TENSOR(compiled(x), f(x), 1e-14);
  const Function masked = grad([](const Tensor& v) { return where(v > 0, log(v), 0); });
  CHECK_VALUES(compile(masked)(constant({0.0, 2.0})), {0, 0.5});
}

TEST_CASE("under a tape a compiled function is one entry, and what it captures has a gradient") {
  Variable w(wave({3}, 1)), unused(wave({3}));
  const Tensor scale = constant(0.7), x = wave({3});
  const Function plain = [&](const Tensor& v) {
    const Tensor fixed = [&] {
      const NoGrad off;
      return unused * w;
    }();
    return smooth(v * w * exp(scale) + fixed);
  };
  const auto f = compile(plain);
  {
    const NoGrad off;
    f(x);
  }
  const auto gradients = [&](const Function& g, std::string& dot) {
    GradientTape tape;
    tape.watch(x);
    tape.watch(scale);
    const Tensor y = g(x);
    dot = tape.to_dot();
    return tape.gradients(y, {x, w, scale, unused}, {{}, {}, Unconnected::undefined});
  };
  for (int round = 0; round < 2; ++round) {
    std::string dot;
    const Tensors expected = gradients(plain, dot), got = gradients(f, dot);
    for (int i = 0; i < 3; ++i) CHECK_TENSOR(got[i], expected[i], 1e-14);
    CHECK_FALSE(got[3].defined());
    CHECK((mentions(dot, "Compiled") && !mentions(dot, "Sin")));
    w.assign(w * 2);
  }
  CHECK_NOTHROW(check_gradients([&](const Tensors& in) { return Tensors{f(in[0])}; }, {x}, 3));
  CHECK(f.recordings() == 1);
}

TEST_CASE("a user's op is called as it is") {
  int calls = 0;
  const Function sine = host_sine(calls);
  const Function plain = [&](const Tensor& x) { return exp(sine(x * 2)); };
  const auto f = compile(plain), slope = compile(grad(plain));
  for (int i = 0; i < 3; ++i) {
    const Tensor x = wave({3}, i);
    CHECK_TENSOR(slope(x), grad(plain)(x), 1e-14);
    CHECK_TENSOR(grad(f)(x), grad(plain)(x), 1e-14);
  }
  calls = 0;
  f(wave({3}));
  CHECK(calls == 1);
  CHECK(f.recordings() + slope.recordings() == 2);

  static double sensor = 0;
  register_op("ReadSensor",
              [](const Tensors& in, const Attrs& /*attrs*/) { return Tensors{in[0] + sensor}; },
              {true});
  const auto sensed = compile([] { return call("ReadSensor", {constant(1.0)})[0] * 2; });
  for (sensor = 0; sensor < 3; ++sensor) CHECK(sensed().item<double>() == 2 * sensor + 2);
  CHECK(sensed.recordings() == 1);
}

TEST_CASE("a rule that is made during a call is never kept for another") {
  const auto f = compile(with_captured_slope);
  const auto slope = compile(grad(with_captured_slope));
  for (int i = 0; i < 3; ++i) {
    const Tensor x = wave({3}, i);
    CHECK_TENSOR(f(x), x);
    CHECK_TENSOR(grad(f)(x), x);
    CHECK_TENSOR(slope(x), x);
  }
  CHECK(slope.recordings() == 1);
}

TEST_CASE("overrides and CheckNumerics hold inside a compiled function") {
  const auto slope = compile(grad([](const Tensor& x) { return sqrt(x); }));
  CHECK_VALUES(slope(constant(4.0)), {0.25});
  {
    const GradientOverride same("Sqrt",
                                [](const Operation& /*op*/, const Tensors& g) { return g; });
    CHECK_VALUES(slope(constant(4.0)), {1});
  }
  const CheckNumerics checking;
  CHECK_ERROR(ValueError, "Sqrt", slope(constant(-1.0)));
}

TEST_CASE("XTAPE_COMPILE checks each call, or turns compiling off") {
  double gain = 2;
  Variable count(constant(0));
  const auto scaled = [&](const Tensor& x) {
    count.assign_add(constant(1));
    return x * gain + random::uniform({}, float64);
  };
  const Tensor x = wave({3}, 1);
  {
    const CompileMode mode("check");
    const auto f = compile(scaled);
    f(x);
    f(x * 2);
    CHECK(count.item<int>() == 2);
    gain = 3;
    CHECK_ERROR(ValueError, "differ in result 0", f(x));
  }
  const CompileMode mode("off");
  const auto f = compile(scaled);
  f(x);
  f(x);
  CHECK(f.recordings() == 2);
  const CompileMode wrong("yes");
  CHECK_ERROR(ValueError, "on, off or check", compile(scaled));
}

TEST_CASE("what a function computes on a thread of its own is not taken for a constant") {
  const Function f = [](const Tensor& x) {
    Tensor y;
    std::thread([&] { y = sin(x); }).join();
    return x + exp(y);
  };
  const auto compiled = compile(f);
  for (int i = 0; i < 4; ++i) CHECK_TENSOR(compiled(wave({2}, i)), f(wave({2}, i)), 1e-15);
  CHECK_TENSOR(vmap(f)(wave({3, 2})), f(wave({3, 2})));
}

TEST_CASE("threads may share a compiled function from its first call") {
  Variable count(constant(0));
  const auto f = compile([&](const Tensor& x) {
    count.assign_add(constant(1));
    return x[0] > 0 ? smooth(x) : -smooth(x);
  });
  constexpr int calls = 200;
  std::vector<std::thread> threads;
  std::array<double, 4> errors = {};
  threads.reserve(errors.size());
  for (double& error : errors) {
    threads.emplace_back([&] {
      for (int i = 0; i < calls; ++i) {
        const Tensor x = wave({1 + i % 3}, i);
        error += abs(f(x) - (x[0] > 0 ? smooth(x) : -smooth(x))).item<double>();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const double error : errors) CHECK(error < 1e-12);
  CHECK(count.item<int>() == 4 * calls);
  CHECK(f.recordings() == 6);
}
