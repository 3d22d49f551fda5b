#include "xtape/array.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include "support/shorthands.hpp"
#include "support/testing.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/registry.hpp"
#include "xtape/runtime.hpp"
#include "xtape/tape.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();

Tensor counting(const Shape& shape) {
  return reshape(range(static_cast<double>(zeros(shape).size())), shape);
}

Shape random_shape(std::mt19937& dice, std::int64_t size) {
  Shape shape;
  while (size > 1) {
    const auto length = static_cast<std::int64_t>(1 + dice() % 6);
    if (size % length != 0 || (length == 1 && shape.size() > 5)) continue;
    shape.push_back(length);
    size /= length;
  }
  return shape;
}

// A transposed, reversed, strided and cropped view.
Tensor random_view(std::mt19937& dice) {
  const Tensor x = counting(random_shape(dice, 720));
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  if (dice() % 2 == 0) std::shuffle(order.begin(), order.end(), dice);
  const std::int64_t steps[] = {1, 1, -1, 2};
  return transpose(x, order)(Slice{none, none, steps[dice() % 4]}, ellipsis,
                             Slice{none, none, steps[dice() % 4]});
}

}  // namespace

TEST_CASE("slices clamp as NumPy's do") {
  const Tensor x = range(6);
  CHECK(x(Slice{4, 1}).shape() == Shape{0});
  CHECK_VALUES(x(Slice{4, none, -2}), {4, 2, 0});
  CHECK_VALUES(x(Slice{-99, 99, 4}), {0, 4});
  CHECK_VALUES(x(Slice{most, -most - 1, -most - 1}), {5});
  CHECK_VALUES(x(Slice{-most - 1, most, most}), {0});
  CHECK(x[-1].item<int>() == 5);
  CHECK(x(newaxis, ellipsis, newaxis).shape() == Shape{1, 6, 1});
  CHECK(x(2, newaxis).shape() == Shape{1});
  CHECK(zeros({0, 3})(Slice{none, none, -1}, 2).shape() == Shape{0});
}

TEST_CASE("a bad index is named") {
  const Tensor x = counting({2, 3});
  CHECK_ERROR(ValueError, "position 2 is out of range for axis 0 of shape [2, 3]", x[2]);
  CHECK_ERROR(ValueError, "-4", x(0, -4));
  CHECK_ERROR(ValueError, "step", x(Slice{0, 1, 0}));
  CHECK_ERROR(ShapeError, "at most 2 indices, got 3", x(0, 0, 0));
  CHECK_ERROR(ShapeError, "at most 0", x[0][0][0]);
  CHECK_ERROR(ShapeError, "one ellipsis", x(ellipsis, ellipsis));
  CHECK_ERROR(ValueError, "gather: index 3 is not in [0, 3)", gather(x, constant({0, 3}), 1));
  CHECK_ERROR(ValueError, "index -1", gather(x, constant(-1)));
  CHECK_ERROR(ValueError, "index 0", gather(zeros({0, 2}), constant({0})));
  CHECK_ERROR(ValueError, "index 3", gather_nd(x, constant({0, 3})));
  CHECK_ERROR(ValueError, "index 2", take_along_axis(x, constant({{2}}), 0));
  CHECK_ERROR(ValueError, "index 5", scatter_nd(constant({{5}}), ones({1}), {5}));
  CHECK_ERROR(ValueError, "index 2", unsorted_segment_sum(x, constant({0, 2}), 2));
  CHECK_ERROR(ValueError, "length 4", reverse_sequence(x, constant({0, 4}), 1));
  CHECK_ERROR(TypeError, "indices", gather(x, constant(0.0)));
  CHECK_ERROR(TypeError, "mask", boolean_mask(x, constant({1, 0})));
}

TEST_CASE("a bad shape is named") {
  const Tensor x = counting({2, 3});
  CHECK_ERROR(ShapeError, "6 elements of shape [2, 3] as [4, -1]", reshape(x, {4, -1}));
  CHECK_ERROR(ShapeError, "as [-1, -1]", reshape(x, {-1, -1}));
  CHECK_ERROR(ShapeError, "as [0, -1]", reshape(zeros({0}), {0, -1}));
  CHECK_ERROR(ShapeError, "does not broadcast to [3]", broadcast_to(x, {3}));
  CHECK_ERROR(ShapeError, "overflow", broadcast_to(x, {most, 2, 3}));
  CHECK_ERROR(ShapeError, "overflow", tile(x, {most, 1}));
  CHECK_ERROR(ShapeError, "overflow", pad(x, {{most, 1}, {0, 0}}));
  CHECK_ERROR(ShapeError, "transpose", transpose(x, {0, -2}));
  CHECK_ERROR(ShapeError, "length 1", squeeze(x, 0));
  CHECK_ERROR(ShapeError, "got [2, 3] and [3]", stack({x, x[0]}));
  CHECK_ERROR(ShapeError, "axis 0 only", concat({x, transpose(x)}, 0));
  CHECK_ERROR(ShapeError, "2 equal parts", split(x, 2, 1));
  CHECK_ERROR(ShapeError, "got [2, 2]", split_sizes(x, {2, 2}, 1));
  CHECK_ERROR(ShapeError, "updates of shape [1, 3]", tensor_scatter_nd_add(x, constant({{0}}), x));
  CHECK_ERROR(ShapeError, "batch_dims", gather(x, constant({0, 1, 0}), 1, 1));
  CHECK_ERROR(ShapeError, "leading", boolean_mask(x, constant({true})));
  CHECK_ERROR(ValueError, "at most 1, got 2", pad(x, {{2, 0}, {0, 0}}, {PadMode::reflect}));
  CHECK_ERROR(ValueError, "at least 0", pad(x, {{-1, 0}, {0, 0}}));
  CHECK_ERROR(ValueError, "at least 1", stack(Tensors{}));
  CHECK_ERROR(ValueError, "stack", stack({x, Tensor()}));
  CHECK_ERROR(TypeError, "cast", concat({x, zeros({2, 3})}, 0));
}

TEST_CASE("ops reach rank 32 and no further") {
  std::vector<std::int64_t> dims(32, 1);
  dims[3] = dims[30] = 2;
  const Tensor x = counting(dims);
  CHECK_VALUES(transpose(x), {0, 2, 1, 3});
  CHECK(tile(x, dims).size() == 16);
  CHECK_VALUES(slope([](const Tensor& y) { return y(ellipsis, 1, 0); }, x), {0, 1, 0, 1});
  CHECK_ERROR(ShapeError, "32", expand_dims(x, 0));
  CHECK_ERROR(ShapeError, "32", stack({x, x}));
  CHECK_ERROR(ShapeError, "32", x(newaxis));
}

TEST_CASE("views share their elements") {
  const Tensor x = counting({4, 6});
  for (const Tensor& view : {reshape(x, {-1}), transpose(x), reshape(transpose(x), {3, 2, 1, 4}),
                             reshape(x(all, Slice{none, none, 2}), {12}),
                             broadcast_to(x, {2, 4, 6}), split(x, 2, 1)[0], unstack(x)[0]}) {
    CHECK(view.raw_data() == x.raw_data());
  }
}

TEST_CASE("ops on any view give what they give on its copy") {
  std::mt19937 dice(1);
  for (int trial = 0; trial < 300; ++trial) {
    const Tensor view = random_view(dice), copy = contiguous(view);
    const int axis = static_cast<int>(dice() % view.rank());
    const Shape shape = random_shape(dice, view.size());
    const Tensor index = constant(dice() % view.dim(axis));
    CHECK_TENSOR(reshape(view, shape), constant(view.to_vector<double>(), float64, shape));
    CHECK_TENSOR(gather(view, index, axis), unstack(copy, axis)[index.item<int>()]);
    CHECK_TENSOR(concat({view, copy}, axis), concat({copy, copy}, axis));
    CHECK_TENSOR(stack(unstack(view, axis), axis), copy);
    CHECK_TENSOR(roll(roll(view, trial, axis), -trial, axis), copy);
  }
}

TEST_CASE("large joins, gathers and scatters do not depend on the thread count") {
  const Tensor x = cast(counting({1500, 100}), float32) / 7;
  const Tensor ids = (range(1500) * range(1500)) % 37;
  const auto results = [&] {
    return Tensors{concat({x, x}, 0),
                   stack({x, x}, -1),
                   gather(x, ids),
                   gather(x, ids, 1),
                   unsorted_segment_sum(x, ids, 37),
                   slope([&](const Tensor& y) { return gather(y, ids, 1) * 0.1; }, x),
                   slope(
                       [](const Tensor& y) {
                         return square(y(all, Slice{1, 90, 2}));
                       },
                       x)};
  };
  check_same_bits_with_threads(results);
  const Tensors serial = results();
  CHECK_TENSOR(serial[0](Slice{1500, none}), x);
  CHECK_TENSOR(serial[1](ellipsis, 1), x);
}

TEST_CASE("size-0 dimensions pass through, and get zeros for gradients") {
  const Tensor x = counting({2, 3}), nothing = zeros({0}, int32);
  const std::vector<std::function<Tensor(const Tensor&)>> ops = {
      [](const Tensor& y) {
        return y(Slice{1, 1});
      },
      [](const Tensor& y) {
        return tile(y, {0, 2});
      },
      [](const Tensor& y) {
        return broadcast_to(y, {0, 2, 3});
      },
      [](const Tensor& y) {
        return boolean_mask(y, constant({false, false}));
      },
      [](const Tensor& y) {
        return unsorted_segment_sum(y, constant({-1, -1}), 0);
      },
      [&](const Tensor& y) { return gather(y, nothing, 1); }};
  for (const auto& op : ops) {
    CHECK(op(x).size() == 0);
    CHECK_TENSOR(slope(op, x), zeros_like(x));
  }
  const auto cut_into_nothing = [](const Tensor& y) {
    CHECK(unstack(y(Slice{0, 0})).empty());
    return y;
  };
  CHECK_TENSOR(slope(cut_into_nothing, x), ones_like(x));
  CHECK(roll(nothing, 3, 0).size() == 0);
  CHECK_VALUES(pad(nothing, {{1, 1}}, {PadMode::constant, 5}), {5, 5});
}

TEST_CASE("stack takes numbers and Variables beside tensors") {
  const Variable v(constant(3.F));
  CHECK_TENSOR(stack({constant({5.F})[0], 1.0, v, 2}), constant({5.F, 1.F, 3.F, 2.F}));
  CHECK_TENSOR(stack({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}), range(17));
  CHECK_ERROR(TypeError, "2.5", stack({constant(1), 2.5}));
  GradientTape tape;
  CHECK_VALUES(tape.gradient(stack({v, 1.0, v}), v), {2});
}

TEST_CASE("repeated indices add up, but of updates the last wins") {
  const Tensor x = counting({3}), twice = constant({{1}, {1}}), updates = constant({10.0, 20.0});
  CHECK_VALUES(tensor_scatter_nd_add(x, twice, updates), {0, 31, 2});
  CHECK_VALUES(tensor_scatter_nd_update(x, twice, updates), {0, 20, 2});
  CHECK_VALUES(slope([&](const Tensor& y) { return gather_nd(y, twice); }, x), {0, 2, 0});
  CHECK_VALUES(
      slope([&](const Tensor& u) { return tensor_scatter_nd_update(x, twice, u); }, updates),
      {0, 1});
  CHECK_VALUES(unsorted_segment_sum(x, constant({1, -1, 1}), 2), {0, 2});
}

TEST_CASE("long sums at one index keep their digits") {
  const auto total = [](const Tensor& each, std::int64_t count) {
    return unsorted_segment_sum(broadcast_to(each, {count}), zeros({count}, int8), 1);
  };
  CHECK_VALUES(total(constant(0.1F), 1000000), {100000}, 1e-7);
  CHECK_VALUES(total(constant(1, float16), 3000), {3000});
  CHECK_VALUES(total(constant(100, int8), 2), {-56});
}

TEST_CASE("the gradient of a loop over positions needs no copy of the source for each") {
  constexpr int length = 300000;  // at a copy each, this would move 700 GB
  const Tensor x = counting({length});
  const auto loop = [](const Tensor& y) {
    Tensor sum = y[0] + gather(y, constant(0));
    for (int i = 1; i < length; ++i) sum += y[i];
    return sum;
  };
  std::vector<double> expected(length, 1);
  expected[0] = 2;
  CHECK_VALUES(slope(loop, x), expected);
}

TEST_CASE("leading positions pick one block, and their gradient lands there") {
  const Tensor x = counting({2, 3, 2});
  CHECK_VALUES(x(1, -2), {8, 9});
  CHECK_TENSOR(x(), x);
  CHECK_VALUES(slope([](const Tensor& y) { return y(1, -2) + y(0, 2, 1); }, x),
               {0, 0, 0, 0, 0, 2, 0, 0, 1, 1, 0, 0});
}

TEST_CASE("unused pieces get zeros") {
  const Tensor x = counting({2, 3});
  CHECK_VALUES(slope([](const Tensor& y) { return unstack(y, 1)[1]; }, x), {0, 1, 0, 0, 1, 0});
  CHECK_VALUES(slope(
                   [](const Tensor& y) {
                     return split_sizes(y, {1, -1}, 1)[1];
                   },
                   x),
               {0, 1, 1, 0, 1, 1});
}

TEST_CASE("a user's rule sees a slice as TensorFlow describes it") {
  const Tensor x = counting({3, 4, 5});
  Tensor again;
  const GradientOverride inspect("StridedSlice", [&](const Operation& op, const Tensors&) {
    Attrs attrs;
    for (const char* name : {"begin", "end", "strides", "begin_mask", "end_mask", "ellipsis_mask",
                             "new_axis_mask", "shrink_axis_mask"}) {
      attrs[name] = op.attr(name);
    }
    again = call("StridedSlice", {op.input(0)}, attrs)[0];
    return Tensors{zeros_like(op.input(0))};
  });
  const auto index = [](const Tensor& y) {
    return y(Slice{none, none, -2}, newaxis, -1, Slice{1, 4}, newaxis);
  };
  slope(index, x);
  CHECK_TENSOR(again, index(x));
}
