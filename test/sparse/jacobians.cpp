// Sparse Jacobians and Hessians, against dense ones.
#include "sparse/samples.hpp"
#include "xtape/compile.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn.hpp"
#include "xtape/vmap.hpp"

using namespace xtape;
using namespace xtape::testing;
using sparse::Matrix;
using In = const Tensor&;

namespace {

Tensor dense_jacobian(const Function& f, In x) { return reshape(jacobian(f, x), {-1, x.size()}); }

// Checks both orders, and gives how many entries the Jacobian stores beyond those that are not 0.
std::int64_t spare_entries(const Function& f, In x) {
  const Matrix found = sparse::jacobian(f)(x);
  const Tensor expected = dense_jacobian(f, x);
  CHECK_TENSOR(found.to_dense(), expected, 1e-11);
  const Function loss = [&](In at) { return reduce_sum(sin(f(at))); };
  CHECK_TENSOR(sparse::hessian(loss)(x).to_dense(), dense_jacobian(grad(loss), x), 1e-9);
  return found.values().size() - Matrix::from_dense(expected).values().size();
}

Tensor stencil(In u) {
  const Tensor wide = pad(u, {{1, 1}, {1, 1}});
  const Slice inner{1, -1}, before{none, -2}, after{2, none};
  return 4 * u - wide(before, inner) - wide(after, inner) - wide(inner, before) -
         wide(inner, after) + exp(u);
}

Tensor written(In x) {
  Tensor y = x * x;
  y.at(0, Slice{1, 3}) = x(2, 2);
  y.at(all, 3) += x(all, 0);
  y.at(constant({2, 1})) -= x[0];
  return y;
}

// The most memory that a call takes once the pattern is known, in tensors like `x`.
std::int64_t copies_needed(const std::function<Matrix(In)>& derivative, In x) {
  derivative(x);
  return peak_of([&] { derivative(x); }) / (8 * x.size());
}

}  // namespace

TEST_CASE("the pattern of each family of ops has just the entries that may not be 0") {
  random::set_seed(4);
  const Tensor x = 0.5 + random::uniform({3, 4}, float64), w = random::normal({4, 4}, float64);
  const Tensor picks = constant({2, 0, 2}), pairs = constant({{0, 1}, {2, 2}, {0, 1}});
  const Matrix a = Matrix::from_dense(thinned({4, 4}, 0.4));
  const auto valued = [&](In t) {
    return a.with_values(reshape(t, {-1})(Slice{0, a.values().size()}));
  };
  const auto blocks = [](In t) { return reshape(t, {3, 2, 2}) + 3 * eye(2, float64); };
  const std::vector<Function> functions = {
      stencil,
      written,
      [](In t) { return t; },
      [&](In /*t*/) { return w; },
      [](In t) { return t[0] * stop_gradient(t[1]) + floor(t[2]); },
      [](In t) {
        return t(all, 0, newaxis) / t[2] + add_n({t, roll(t, 1, 1)});
      },
      [](In t) {
        return concat({transpose(t), reverse(reshape(t, {4, 3}), 0)}, 1);
      },
      [](In t) {
        return stack({unstack(t)[2], tile(split(t[0], 2)[1], {2})});
      },
      [](In t) {
        return pad(t, {{1, 0}, {0, 2}}, {PadMode::reflect}) * pad(t, {{0, 1}, {2, 0}}, {{}, 7});
      },
      [&](In t) { return gather(t, picks, 1) * gather_nd(t, pairs); },
      [&](In t) { return unsorted_segment_sum(t, picks - 1, 2); },
      [&](In t) {
        return tensor_scatter_nd_add(t, pairs, t(all, 0)) + scatter_nd(pairs, t(all, 3), {3, 4});
      },
      [&](In t) { return tensor_scatter_nd_update(t, pairs, t(all, 0)); },
      [&](In t) { return boolean_mask(t, picks > 0); },
      [](In t) { return sort(t); },
      [](In t) { return reduce_mean(t, 0) * reduce_prod(t, 0) + reduce_variance(t, 0); },
      [](In t) { return norm(t, 1, true) * reduce_logsumexp(t, 1, true); },
      [](In t) {
        return cumsum(t, 1, {true, true});
      },
      [](In t) { return cumsum(t, 0); },
      [](In t) { return nn::softmax(t, 0); },
      [&](In t) { return nn::layer_norm(t, w[0], w[1]); },
      [&](In t) { return nn::dense(t, w, t[0]); },
      [](In t) {
        return matmul(t, t, {true, false});
      },
      [](In t) {
        return matmul(t, t, {false, true});
      },
      [&](In t) {
        return matmul(t[0](Slice{0, 2}), blocks(t)) * matmul(blocks(t), t[1](Slice{0, 2}));
      },
      [&](In t) {
        return linalg::solve(blocks(t), reshape(t, {3, 2, 2})(ellipsis, Slice{0, 1}) + 1);
      },
      [&](In t) { return linalg::inv(blocks(t)); },
      [&](In t) { return linalg::det(blocks(t)); },
      [&](In t) {
        return linalg::diag(linalg::diag_part(t)) + linalg::band_part(t(all, Slice{1, 4}), 0, 1);
      },
      [&](In t) {
        return nn::conv2d(reshape(t, {1, 3, 4, 1}), reshape(w(Slice{0, 2}), {2, 2, 1, 2}),
                          {1, nn::Padding::same});
      },
      [](In t) { return abs(complex(t[0], t[1])); },
      [&](In t) { return matmul(a, transpose(t)); },
      [&](In t) { return matmul(t[2], valued(t)); },
      [&](In t) { return matmul(valued(t), valued(t)).values(); },
      compile(stencil),
      vmap([](In row) { return row * reduce_sum(row); })};
  for (std::size_t i = 0; i < functions.size(); ++i) {
    INFO("function " << i);
    CHECK(spare_entries(functions[i], x) == 0);
  }
}

TEST_CASE("a pattern does not depend on values") {
  const Tensor x = floats({0, 0, 0, 0}, float64);
  const auto both_sides = sparse::jacobian([](In t) { return where(t > 0, roll(t, 1, 0), t * t); });
  CHECK(both_sides(x).values().size() == 8);
  CHECK_TENSOR(both_sides(x + 1).to_dense(), roll(eye(4, float64), 1, 0));
  CHECK(sparse::jacobian([&](In t) {
          return matmul(zeros({2, 4}, float64), t);
        })(x)
            .values()
            .size() == 8);
  CHECK(spare_entries([](In t) { return reduce_max(reshape(t, {2, 2}), 1); }, range(4.0)) == 2);
}

TEST_CASE("a user's op or rule, and a solve, join all that they take") {
  const Tensor x = floats({1, 2, 3, 4}, float64);
  // Its rule says what its ops do not, and reads its gradient on the host.
  const auto odd =
      custom_gradient([](const Tensors& in) { return Tensors{in[0] + 0}; },
                      [](const Operation& /*op*/, const Tensors& grads) {
                        return Tensors{constant(reverse(grads[0], 0).to_vector<double>())};
                      });
  const Function f = [&](In t) { return concat({odd({t(Slice{0, 2})})[0], t}, 0); };
  const Matrix found = sparse::jacobian(f)(x);
  CHECK(found.values().size() == 8);
  CHECK_TENSOR(found.to_dense(), dense_jacobian(f, x));
  CHECK(spare_entries([](In t) { return solve(laplacian(2, 1) + sparse::diag(t), t); }, x) == 0);
}

TEST_CASE("the pattern is found again when a branch, an index or a shape changes") {
  Tensor picks = constant({0, 1});
  double scale = 1;
  Variable weight(constant(2.0));
  const Function f = [&](In t) {
    return scale * weight * (t[0] > 0 ? gather(t, picks) : gather(t, argsort(t))(Slice{0, 2})) *
           t[1];
  };
  const auto derivative = sparse::jacobian(f);
  const auto check = [&](const std::vector<double>& at) {
    const Tensor x = floats(at, float64);
    CHECK_TENSOR(derivative(x).to_dense(), dense_jacobian(f, x), 1e-14);
  };
  check({1, 2, 3});
  check({-1, 2, 3});
  check({-1, 2, -3});
  picks = constant({2, 2});
  scale = 5;
  weight.assign(constant(3.0));
  check({1, 2, 3});
  check({1, 2, 3, 4});
}

TEST_CASE("a sparse Jacobian is differentiated, mapped and compiled like any function") {
  const Tensor x = random::normal({2, 3}, float64);
  const auto values = [](const Tensors& in) {
    const auto f = [&](In t) {
      return concat({reshape(stencil(t * in[1]), {-1}), reshape(reduce_prod(t), {1})}, 0);
    };
    return Tensors{sparse::jacobian(f)(in[0]).values()};
  };
  CHECK_NOTHROW(check_gradients(values, {x, constant(0.7)}));
  const auto derivative = sparse::jacobian(stencil);
  const auto step = [&](In u) { return solve(derivative(u), reshape(stencil(u), {-1})); };
  const auto compiled = compile(step);
  for (const Tensor& u : {x, x + 1}) CHECK_TENSOR(compiled(u), step(u), 1e-13);
  CHECK(compiled.recordings() == 1);
  CHECK_TENSOR(vmap(step, {{}, 0, true})(stack({x, x + 1}))[1], step(x + 1), 1e-13);
  const auto sorting = sparse::jacobian([](In t) { return sort(t); });
  const auto order = compile([&](In t) { return sorting(t).to_dense(); });
  CHECK_VALUES(order(floats({1, 2})), {1, 0, 0, 1});
  CHECK_VALUES(order(floats({2, 1})), {0, 1, 1, 0});
}

TEST_CASE("dense rows and columns cost a few sweeps") {
  const Function row = [](In t) { return concat({t * roll(t, 1, 0), reshape(norm(t), {1})}, 0); };
  const Function column = [](In t) { return sin(t) * t[0]; };
  const Function both = [&](In t) { return row(column(t)); };
  const Function blocks = [](In t) { return reduce_sum(reshape(t, {50, -1}) * t[0], 1); };
  const Tensor small = 1 + random::uniform({300}, float64),
               large = 1 + random::uniform({20000}, float64);
  for (const Function& f : {row, column, both, blocks}) {
    CHECK_TENSOR(sparse::jacobian(f)(small).to_dense(), dense_jacobian(f, small), 1e-12);
    CHECK(copies_needed(sparse::jacobian(f), large) < 40);
  }
  CHECK(copies_needed(sparse::hessian(column), large) < 40);
}

TEST_CASE("long sums in a loop, and more colours than a word has bits") {
  const Function f = [](In t) {
    Tensor sum = t[0];
    Tensors sums;
    for (std::int64_t i = 1; i < t.size(); ++i) {
      sum = sum + t[i] * t[i - 1];
      if (i % 4 == 0) sums.push_back(sum);
    }
    return stack(sums);
  };
  CHECK(spare_entries(f, 0.1 * random::normal({300}, float64)) == 0);
}

TEST_CASE("random patterns are recovered") {
  random::set_seed(5);
  for (int round = 0; round < 40; ++round) {
    Tensor dense = thinned({3 + round % 7 * 4, 3 + round % 5 * 6}, 0.12);
    if (round % 2 == 0) dense.at(round % 3) = 1;
    if (round % 3 == 0) dense.at(all, round % 2) = 2;
    const Matrix a = Matrix::from_dense(dense);
    const Matrix found =
        sparse::jacobian([&](In t) { return matmul(a, t); })(ones({dense.dim(1)}, float64));
    CHECK_TENSOR(found.columns(), a.columns());
    CHECK_TENSOR(found.values(), a.values());
  }
}

TEST_CASE("sparse derivatives check their arguments") {
  CHECK_ERROR(ValueError, "an empty one", sparse::hessian(nullptr));
  CHECK_ERROR(TypeError, "the input", sparse::jacobian(stencil)(constant({1})));
  CHECK_ERROR(TypeError, "the result", sparse::jacobian([](In t) { return t > 0; })(ones({2})));
  CHECK_ERROR(GradientError, "read out",
              sparse::jacobian([](In t) { return constant(t.item<float>()); })(ones({1})));
  CHECK(sparse::jacobian([](In t) { return t * 2; })(ones({0})).shape() == Shape{0, 0});
  const auto dense = sparse::jacobian([](In t) { return t * reduce_sum(t); });
  CHECK_ERROR(ShapeError, "entries", dense(ones({50000})));
}
