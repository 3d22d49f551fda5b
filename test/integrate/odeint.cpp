// odeint's steps, its ways of differentiating, and how it meets compile and vmap.
#include <thread>

#include "integrate/problems.hpp"
#include "xtape/random.hpp"
#include "xtape/registry.hpp"
#include "xtape/runtime.hpp"

namespace xtape::testing {
namespace {

// y' = p0 y cos(t), from p1 at t = p2, at t = p3 and p4.
Tensor swelling(const Tensor& p, Way way, const OdeOptions& options = {}) {
  const auto f = [&](const Tensor& t, const Tensor& y) { return p[0] * y * cos(t); };
  return reduce_sum(square(odeint(by_way(way, f, p), p[1], p(Slice{2, 5}), options)));
}

Tensor swelling_exactly(const Tensor& p) {
  return reduce_sum(square(p[1] * exp(p[0] * (sin(p(Slice{2, 5})) - sin(p[2])))));
}

Tensor decay(const Tensor& /*t*/, const Tensor& y) { return -y; }

}  // namespace

TEST_CASE("odeint sees a short pulse, keeps within its times, and starts steeply at any time") {
  for (const Method method : {Method::automatic, Method::dormand_prince, Method::stiff}) {
    INFO("method " << static_cast<int>(method));
    const auto pulse = [](const Tensor& t, const Tensor& /*y*/) {
      return cast(logical_and(t > 4, t < 5), float64);
    };
    CHECK_VALUES(odeint(pulse, wide(0), wide({0, 10}), {method})[1], {1}, 1e-5);
    const auto root = [](const Tensor& t, const Tensor& /*y*/) { return sqrt(0.9 - t); };
    CHECK_VALUES(odeint(root, wide(0), wide({0.3, 0.9}), {method})[1], {std::pow(0.6, 1.5) / 1.5},
                 1e-6);
    const auto steep = [](const Tensor& /*t*/, const Tensor& y) { return 1e40 / y; };
    CHECK_VALUES(odeint(steep, wide(1e5), wide({2, 3}), {method})[1], {std::sqrt(2e40)}, 1e-7);
  }
}

TEST_CASE("every method and way gives derivatives of the first three orders") {
  for (const Tensor& p : {wide({0.7, 1.3, 0.2, 1, 2.5}), wide({0.7, 1.3, 2, 2, -1})}) {
    const auto third = [&](const Function& f) {
      return jvp([&](const Tensor& x) { return hvp(f, x, p); }, p, cos(p)).tangent;
    };
    for (const OdeOptions& options :
         {OdeOptions{}, OdeOptions{Method::stiff}, OdeOptions{Method::rk4, none, none, 0.02}}) {
      for (const Way way : ways) {
        INFO("method " << static_cast<int>(options.method) << ", way " << static_cast<int>(way));
        const Function f = [&](const Tensor& x) { return swelling(x, way, options); };
        CHECK_TENSOR(grad(f)(p), grad(swelling_exactly)(p), 1e-6);
        CHECK_TENSOR(jvp(grad(f), p, p).tangent, hvp(swelling_exactly, p, p), 1e-5);
        CHECK_TENSOR(third(f), third(swelling_exactly), 1e-4);
      }
    }
  }
}

TEST_CASE("the gradient of rk4 is that of its own coarse steps") {
  for (const Way way : ways) {
    const MultiFunction coarse = [&](const Tensors& p) {
      const auto f = [&](const Tensor& t, const Tensor& y) { return sin(p[0] * y + t); };
      return Tensors{odeint(by_way(way, f, p[0]), p[1], p[2], {Method::rk4})};
    };
    CHECK_NOTHROW(check_gradients(coarse, {wide(0.8), wide({0.3, -1}), wide({0, 1, 3})}));
  }
}

TEST_CASE("a derivative is right where the state is at rest and shows nothing") {
  for (const Way way : ways) {
    const Function forced = [&](const Tensor& weight) {
      const auto f = [&](const Tensor& t, const Tensor& /*y*/) { return weight * cos(3 * t); };
      return odeint(by_way(way, f, weight), wide(0), wide({0, 5}))[1];
    };
    CHECK_VALUES(grad(forced)(wide(0)), {std::sin(15) / 3}, 1e-7);
  }
  const Function shaken = [](const Tensor& weight) {
    return odeint([&](const Tensor& t, const Tensor& /*y*/) { return weight * cos(90 * t); },
                  wide(0), wide({0, 5}))[1];
  };
  for (const double size : {1e-30, 1.0, 1e30}) {
    CHECK_VALUES(jvp(shaken, wide(0), wide(size)).tangent / size, {std::sin(450) / 90}, 1e-7);
  }
}

TEST_CASE("jumps are met exactly, and have gradients") {
  // An infusion from p0 to p1, which is cleared at the rate p2.
  const auto exact = [](const Tensor& p) {
    return (exp(p[2] * (p[1] - 6)) - exp(p[2] * (p[0] - 6))) / p[2];
  };
  for (const Tensor& p : {wide({2.001, 2.002, 0.5}), wide({1, 3, 0.5})}) {
    for (const Method method : {Method::automatic, Method::stiff}) {
      for (const Way way : ways) {
        INFO("method " << static_cast<int>(method) << ", way " << static_cast<int>(way));
        const Function level = [&](const Tensor& q) {
          const auto f = [&](const Tensor& t, const Tensor& y) {
            return cast(logical_and(t >= q[0], t <= q[1]), float64) - q[2] * y;
          };
          OdeOptions options{method};
          options.jumps = stack({q[1], 100, q[0], 0});
          return odeint(by_way(way, f, q), wide(0), wide({0, 3, 6}), options)[2];
        };
        CHECK_TENSOR(level(p), exact(p), 1e-8);
        CHECK_TENSOR(grad(level)(p), grad(exact)(p), 1e-7);
        CHECK_TENSOR(hessian(level, p), hessian(exact, p), 1e-6);
      }
    }
  }
}

TEST_CASE("the derivative in a time is the slope there, whatever came before") {
  const auto pulse = [](const Tensor& t, const Tensor& /*y*/) { return where(t < 1, wide(5), 2); };
  const Function last = [&](const Tensor& times) { return odeint(pulse, wide(0), times)[1]; };
  CHECK_VALUES(grad(last)(wide({0, 3})), {-5, 2}, 1e-12);
  const auto root = [](const Tensor& t, const Tensor& /*y*/) { return sqrt(t); };
  const Function area = [&](const Tensor& times) { return odeint(root, wide(0), times)[1]; };
  CHECK_VALUES(grad(area)(wide({0, 4})), {0, 2}, 1e-7);
}

TEST_CASE("a solve is recorded once, and mapped with no loop") {
  const Tensor rows = wide({{0.7, 1.3, 0.2, 1, 2.5}, {-3, 0.1, 9, 4, -7}, {0, 1, 0, 0, 0}});
  for (const Way way : {Way::tangents, Way::adjoint}) {
    const Function f = [&](const Tensor& p) { return swelling(p, way); };
    const auto value = compile(f, {true});
    const auto gradient = compile(grad(f), {true});
    for (const Tensor& p : unstack(rows)) {
      CHECK_TENSOR(value(p), swelling_exactly(p), 1e-6);
      CHECK_TENSOR(gradient(p), grad(swelling_exactly)(p), 1e-6);
      CHECK_TENSOR(grad(value)(p), grad(swelling_exactly)(p), 1e-6);
    }
    const Function exact = vmap(Function(swelling_exactly));
    CHECK_TENSOR(vmap(f, {{}, 0, true})(rows), exact(rows), 1e-6);
    CHECK_TENSOR(vmap(grad(f), {{}, 0, true})(rows), grad(exact)(rows), 1e-6);
    CHECK_TENSOR(compile(grad(vmap(f)), {true})(rows), grad(exact)(rows), 1e-6);
    CHECK_TENSOR(jvp(vmap(f), rows, rows).tangent, jvp(exact, rows, rows).tangent, 1e-6);
  }
}

TEST_CASE("a function that branches is solved under compile and vmap too") {
  const Function f = [](const Tensor& k) {
    const auto switched = [&](const Tensor& t, const Tensor& y) { return t < 1 ? k * y : -y; };
    OdeOptions options;
    options.jumps = wide(1);
    return odeint(switched, wide(1), wide({0, 2}), options)[1];
  };
  const Tensor ks = wide({0.5, 2});
  const auto compiled = compile(grad(f));
  for (const Tensor& k : unstack(ks)) CHECK_TENSOR(compiled(k), exp(k - 1), 1e-7);
  CHECK_TENSOR(grad(vmap(f))(ks), exp(ks - 1), 1e-7);
  CHECK_ERROR(ValueError, "branches", compile(f, {true})(ks[0]));
}

TEST_CASE("Variables and watched tensors are followed, by a program too") {
  Variable rate(wide(0.5));
  const Tensor source = wide(2);
  for (const Way way : ways) {
    const auto solved = [&] {
      const auto f = [&](const Tensor& /*t*/, const Tensor& y) { return source - rate * y; };
      return odeint(by_way(way, f, source), wide(0), wide({0, 1}))[1];
    };
    const auto compiled = compile(solved);
    const MultiFunction recomputed =
        recompute_grad([&](const Tensors& /*none*/) { return Tensors{solved()}; });
    for (const double k : {0.5, 3.0}) {
      rate.assign(wide(k));
      const double share = (1 - std::exp(-k)) / k;
      CHECK_VALUES(compiled(), {2 * share}, 1e-7);
      GradientTape tape({true});
      tape.watch(source);
      for (const Tensor& y : {solved(), compiled(), recomputed({source})[0]}) {
        CHECK_VALUES(tape.gradient(y, source), {share}, 1e-7);
        CHECK_VALUES(tape.gradient(y, rate), {2 * (std::exp(-k) - share) / k}, 1e-7);
      }
    }
  }
}

TEST_CASE("a function may draw, and compute on the host") {
  const auto noisy = [](const Tensor& /*t*/, const Tensor& y) {
    return random::normal(y.shape(), float64);
  };
  const auto walk = [&] {
    return odeint(noisy, zeros({2000}, float64), linspace(0.0, 1.0, 26), {Method::rk4})[-1];
  };
  random::set_seed(1);
  const Tensor plain = walk();
  CHECK_VALUES(reduce_std(plain), {std::sqrt(10.0 / 36 / 25)}, 0.01);
  random::set_seed(1);
  CHECK_TENSOR(compile(walk)(), plain, 1e-12);

  const auto by_hand = [](const Tensor& /*t*/, const Tensor& y) {
    return wide(-1e6 * (y.item<double>() - 1));
  };
  const NoGrad no_grad;
  CHECK_VALUES(odeint(by_hand, wide(0), wide({0, 100}))[1], {1}, 1e-9);
}

TEST_CASE("a function may have a rule of the user's, and shapes that come from values") {
  const Function with_rule = [](const Tensor& k) {
    const GradientOverride doubled("Sin", [](const Operation& op, const Tensors& grads) {
      return Tensors{2 * cos(op.input(0)) * grads[0]};
    });
    return odeint([&](const Tensor& t, const Tensor& /*y*/) { return sin(k * t); }, wide(0),
                  wide({0, 1}))[1];
  };
  const auto compiled = compile(grad(with_rule));
  for (const double k : {1.0, 2.0}) {
    CHECK_VALUES(compiled(wide(k)), {2 * (std::cos(k) - 1 + k * std::sin(k)) / (k * k)}, 1e-8);
  }

  const auto count_down = [](const Tensor& /*t*/, const Tensor& y) {
    return -ones_like(y) * reduce_sum(ones_like(boolean_mask(y, y > 0)));
  };
  CHECK_VALUES(odeint(count_down, wide({1, 3}), wide({0, 1}))[1], {-0.5, 1.5}, 1e-6);
}

TEST_CASE("threads share a compiled solve, and each gets the same bits") {
  const auto slopes = compile(grad([](const Tensor& k) {
    return odeint(by_way(Way::adjoint, robertson(k), k), wide({1, 0, 0}), wide({0, 40}))(1, 0);
  }));
  const Tensor k = wide({0.04, 3e7, 1e4});
  Tensors results(4);
  std::vector<std::thread> threads;
  for (Tensor& result : results) threads.emplace_back([&] { result = slopes(k); });
  for (std::thread& thread : threads) thread.join();
  for (const Tensor& result : results) CHECK(same_bits(result, slopes(k)));
}

TEST_CASE("a complex capture has a gradient") {
  const Tensor z = complex(wide(0.3), wide(-0.4));
  const Function exact = [](const Tensor& c) { return exp(-abs(c)); };
  const Function solved = [](const Tensor& c) {
    const auto f = [&](const Tensor& /*t*/, const Tensor& y) {
      return -abs(c * cast(y, complex128));
    };
    return odeint(f, wide(1), wide({0, 1}))[1];
  };
  const Function integrated = [](const Tensor& c) {
    return 1 -
           integrate::quad(
               [&](const Tensor& x) { return abs(c * cast(exp(-abs(c) * x), complex128)); }, 0, 1);
  };
  for (const Function& f : {solved, integrated}) {
    CHECK_TENSOR(grad(f)(z), grad(exact)(z), 1e-8);
    CHECK_TENSOR(hvp(f, z, z * z), hvp(exact, z, z * z), 1e-7);
  }
}

TEST_CASE("a stiff solve finds its Jacobians under NoGrad") {
  const NoGrad no_grad;
  const OdeOptions few_steps{Method::stiff, none, none, none, 1000};
  CHECK_VALUES(
      odeint(robertson(wide({0.04, 3e7, 1e4})), wide({1, 0, 0}), wide({0, 1e5}), few_steps)(1, 0),
      {0.0178659211}, 1e-8);
}

TEST_CASE("a gradient's tensors do not grow with the steps") {
  const Tensor matrix = random::Generator(3).normal({10, 10}, float64) / 4;
  const Function solved = [](const Tensor& a) {
    const auto f = [&](const Tensor& /*t*/, const Tensor& y) { return matmul(a, y); };
    return odeint(f, ones({10}, float64), wide({0, 1}), {Method::automatic, none, none, 2e-4})[1];
  };
  const Function exact = [](const Tensor& a) { return reduce_sum(linalg::expm(a), 1); };
  const Tensor expected = grad(exact)(matrix);
  reset_peak_memory();
  const auto before = memory_stats().live_bytes;
  CHECK_TENSOR(grad(solved)(matrix), expected, 1e-10);
  CHECK(memory_stats().peak_bytes - before < 2'000'000);
}

TEST_CASE("odeint names what is not finite") {
  const Tensor times = wide({0, 2});
  CHECK_ERROR(ValueError, "finite start", odeint(decay, wide(NAN), times));
  CHECK_ERROR(ValueError, "finite times", odeint(decay, wide(1), wide({0, NAN})));
  const auto logarithm = [](const Tensor& /*t*/, const Tensor& y) { return log(y); };
  CHECK_ERROR(ValueError, "f gives a NaN or an infinity at t = 0",
              odeint(logarithm, wide(-1), times));
  const auto explode = [](const Tensor& /*t*/, const Tensor& y) { return square(y); };
  for (const Method method : {Method::automatic, Method::stiff}) {
    CHECK_ERROR(ValueError, "blows up", odeint(explode, wide(1), times, {method}));
  }
  OdeOptions options;
  options.jumps = wide({NAN});
  CHECK_ERROR(ValueError, "finite jumps", odeint(decay, wide(1), times, options));
  options.jumps = eye(2);
  CHECK_ERROR(ShapeError, "one jump or a list", odeint(decay, wide(1), times, options));
}

}  // namespace xtape::testing
