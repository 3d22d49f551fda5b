// Writing to a part of a tensor, and reading many parts of one.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "support/own_allocator.hpp"
#include "support/shorthands.hpp"
#include "xtape/vmap.hpp"

using namespace xtape;
using namespace xtape::testing;

static_assert(!std::is_assignable_v<Tensor, Tensor> && !std::is_assignable_v<Tensor, double>);
static_assert(std::is_assignable_v<Tensor&, Tensor>);

TEST_CASE("at writes by the indices of operator(), and leaves copies alone") {
  Tensor x = reshape(range(6.0), {2, 3});
  const Tensor before = x, row = x[1];
  x.at(1) = 9;
  x.at(all, 0) += constant({10.0, 20.0});
  x.at(0, Slice{1, none}) *= 3;
  x.at(-1, -1) -= 1;
  x.at(ellipsis, 1) /= 2;
  CHECK_VALUES(x, {10, 1.5, 6, 29, 4.5, 8});
  CHECK_VALUES(before, {0, 1, 2, 3, 4, 5});
  CHECK_VALUES(row, {3, 4, 5});

  x.at(0) = x.at(1);
  x.at(1, 0) = x.at(0, 1) + 1;
  x.at(Slice{0, 0}) = 7;
  CHECK_VALUES(x, {29, 4.5, 8, 5.5, 4.5, 8});

  Tensor counts = transpose(constant({{1, 2}, {3, 4}})), flags = zeros({3}, boolean);
  counts.at(0) += 10;
  flags.at(1) = true;
  CHECK_VALUES(counts, {11, 13, 2, 4});
  CHECK_VALUES(flags, {0, 1, 0});
}

TEST_CASE("a value that overlaps its place is read before it is written") {
  Tensor x = range(1000.0) + 0;
  x.at(Slice{1, none}) = x(Slice{0, -1});
  CHECK_VALUES(x(Slice{0, 4}), {0, 0, 1, 2});
  x.at(Slice{none, none, -1}) = x;
  CHECK_VALUES(x(Slice{-4, none}), {2, 1, 0, 0});
  CHECK(x[0].item<double>() == 998);

  const double borrowed[] = {1, 2};
  Tensor y = from_buffer(borrowed, float64, {2});
  y.at(0) = 5;
  CHECK_VALUES(y, {5, 2});
  CHECK(borrowed[0] == 1);
}

TEST_CASE("at takes a tensor of rows") {
  Tensor table = ones({4, 2}, float64);
  const Tensor ids = constant({3, 0, 3}), rows = reshape(range(6.0), {3, 2});
  table.at(ids) -= rows;
  CHECK_VALUES(table, {-1, -2, 1, 1, 1, 1, -3, -5});
  table.at(ids) = rows;
  table.at(constant(1)) = 7;
  table.at(constant({2, 1})) *= constant({2.0, 3.0});
  CHECK_VALUES(table, {2, 3, 14, 21, 2, 3, 4, 5});
  CHECK_ERROR(ValueError, "row 3 twice", table.at(ids) /= 2);
}

TEST_CASE("a write that is refused changes nothing") {
  Tensor x = zeros({3, 2}), none_yet, whole = constant({4, 6});
  Variable v(x);
  CHECK_ERROR(ValueError, "out of range", x.at(3) = 1);
  CHECK_ERROR(ShapeError, "part's shape [2], got [3]", x.at(0) = ones({3}));
  CHECK_ERROR(TypeError, "float64", x.at(0) = ones({2}, float64));
  CHECK_ERROR(ValueError, "index 3", x.at(constant({0, 3})) = 1);
  CHECK_ERROR(ValueError, "index -1", v.at(constant({0, -1})) += 1);
  CHECK_ERROR(TypeError, "indices", x.at(constant({true, false, true})) = 1);
  CHECK_ERROR(ValueError, "undefined", none_yet.at(0) = 1);
  CHECK_ERROR(ValueError, "undefined", x.at(none_yet) = 1);
  CHECK_ERROR(TypeError, "int32", whole.at(0) /= 2);
  CHECK_VALUES(x + v, {0, 0, 0, 0, 0, 0});
}

TEST_CASE("at assigns to a Variable, and a tape keeps what it read") {
  Variable v(constant({1.0, 2.0, 3.0}));
  const Variable same = v;
  GradientTape tape;
  const Tensor y = square(v);
  v.at(0) = 5;
  v.at(Slice{1, none}) *= v[0];
  v.at(constant({2, 2})) += 1;
  CHECK_VALUES(same, {5, 10, 17});
  CHECK_VALUES(tape.gradient(y, v), {2, 4, 6});
}

TEST_CASE("writes are differentiable to any order, and under vmap") {
  const MultiFunction f = [](const Tensors& in) {
    Tensor x = in[0];
    x.at(0) = sin(in[1]);
    x.at(all, 1) *= x(all, 2);
    x.at(Slice{1, none}, newaxis) += in[1][0];
    x.at(2, Slice{none, none, -2}) /= 2 + square(in[1][1]);
    x.at(constant({1, 1})) -= x(Slice{0, 2}) * in[1];
    x.at(constant({0, 2, 0})) = square(x);
    x.at(constant({2, 1})) *= in[1];
    return Tensors{x};
  };
  random::set_seed(3);
  const Tensor x = random::normal({2, 3, 3}, float64), v = random::normal({2, 3}, float64);
  CHECK_NOTHROW(check_gradients(f, {x[0], v[0]}, 3));
  CHECK_TENSOR(vmap(f, {{}, 0, true})({x, v})[0][1], f({x[1], v[1]})[0], 1e-14);
  CHECK_TENSOR(vmap(f, {{none, 0}, 0, true})({x[0], v})[0][1], f({x[0], v[1]})[0], 1e-14);
}

TEST_CASE("a write is in place when nothing else sees the buffer") {
  Tensor x = zeros({100'000, 8});
  Variable v(zeros({100'000, 8}));
  const Tensor row = ones({8}), place = constant({{5}});
  CHECK(peak_of([&] {
          for (int i = 1; i < 10; ++i) {
            x.at(i) = row;
            const Tensor last = x[i];
            x.at(i + 1) += last;
            v.at(i) = row;
            v.at(constant({i})) -= v[i - 1];
          }
          x = tensor_scatter_nd_update(std::move(x), place, row(newaxis));
          x = tensor_scatter_nd_add(std::move(x), place, x[5](newaxis));
        }) < 10'000);
  CHECK(x(5, 0).item<float>() == 2);
}

// A cost in the square of the length would take minutes and gigabytes at these lengths.
TEST_CASE("the derivatives of a loop of writes take memory linear in its length") {
  constexpr int length = 20'000;
  const Function last = [](const Tensor& first) {
    Tensor x = zeros({length}, float64);
    x.at(0) = first;
    for (int i = 1; i < length; ++i) x.at(i) = sin(x[i - 1]);
    return x[-1];
  };
  double value = 1, rate = 1;
  for (int i = 1; i < length; ++i, value = std::sin(value)) rate *= std::cos(value);
  const Tensor one = constant(1.0);
  const std::int64_t peak = peak_of([&] {
    CHECK_VALUES(grad(last)(one) / rate, {1}, 1e-9);
    CHECK_VALUES(jvp(last, one, one).tangent / rate, {1}, 1e-9);
    CHECK_TENSOR(hvp(last, one, one), jvp(grad(last), one, one).tangent, 1e-12);
  });
  CHECK(peak < 6000 * length);
}

TEST_CASE("parts of views, and of a Variable that is read each time, add into one gradient") {
  Variable w(reshape(range(200'000.0), {100, 2000}));
  const std::int64_t bytes = w.size() * 8;
  GradientTape tape;
  const Tensor watched_row = w[7];
  Tensor sum = watched_row[3];
  for (int i = 0; i < 50; ++i) {
    sum += w[i][1] + transpose(w)[2][i] + reshape(w, {-1})[2000 * i + 3] + reverse(w, 1)(i, 0) +
           reduce_sum(gather(w, constant({i}))) * 10;
  }
  Tensors gradients;
  CHECK(peak_of([&] { gradients = tape.gradients(sum, {w, watched_row}); }) < bytes * 3 / 2);
  CHECK_VALUES(gradients[0](7, Slice{0, 5}), {10, 11, 11, 12, 10});
  CHECK_VALUES(gradients[0](Slice{49, 51}, -1), {11, 0});
  CHECK_VALUES(reduce_sum(gradients[1]), {1});
}

TEST_CASE("a persistent tape gives each of many gradients from its own entries") {
  const Tensor x = constant(2.0), other = constant(3.0);
  GradientTape tape({true});
  tape.watch(x);
  tape.watch(other);
  Tensors powers = {x};
  for (int i = 1; i < 6; ++i) powers.push_back(powers.back() * (i == 4 ? other : x));
  tape.stop();
  CHECK_VALUES(tape.gradient(powers[2], x), {12});
  CHECK_VALUES(stack(tape.gradients(powers[5], {powers[3], other, x})), {6, 32, 240});
  CHECK_VALUES(tape.gradient(powers[5], x, {{}, {powers[3]}}), {48});
  CHECK_ERROR(GradientError, "does not depend", tape.gradient(powers[3], other));
  CHECK_ERROR(GradientError, "does not depend", tape.gradient(powers[1], powers[3]));
}

TEST_CASE("stack takes rows, and concat numbers") {
  const Tensor a = constant(2.0F), b = constant(3.0F);
  CHECK_TENSOR(stack({{a, -b}, {b, 1}}), constant({{2.0F, -3.0F}, {3.0F, 1.0F}}));
  CHECK_TENSOR(stack({{1, 0, 0}, {0, 0, a}}), constant({{1.0F, 0.0F, 0.0F}, {0.0F, 0.0F, 2.0F}}));
  CHECK_TENSOR(stack({{a, b}}), stack({a, b}));
  CHECK_TENSOR(stack({{a}, {b}}), stack({a, b}));
  CHECK_ERROR(ShapeError, "same length", stack({{a, b}, {a, b, a}}));
  CHECK_TENSOR(concat({0.0, stack({a, b}), 7}, 0), constant({0.0F, 2.0F, 3.0F, 7.0F}));
  CHECK_VALUES(concat({zeros({2, 1}), 1}, -1), {0, 1, 0, 1});
}

#ifndef XTAPE_OWN_ALLOCATOR
TEST_CASE("more pieces than memory holds are a MemoryError") {
  CHECK_ERROR(MemoryError, "", split(zeros({0}), 2'147'483'647));
}
#endif

TEST_CASE("a forked child can use a Variable that another thread was assigning") {
  Variable v(zeros({200'000}));
  std::atomic<bool> done{false};
  std::thread writer([&] {
    for (const Tensor delta = ones({200'000}); !done;) v.assign_add(delta);
  });
  for (int i = 0; i < 10; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      _exit(v[0] == v[-1] ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  done = true;
  writer.join();
}
