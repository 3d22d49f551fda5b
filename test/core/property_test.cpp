// Seeded properties over random shapes, views and broadcasts.
#include <random>

#include "support/testing.hpp"
#include "support/views.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/runtime.hpp"

using namespace xtape;

namespace {

class Dice {
 public:
  int below(int limit) { return static_cast<int>(engine_() % limit); }

  // Lengths on both sides of a SIMD batch and of a tile, now and then enough for threads.
  Shape shape() {
    constexpr std::int64_t lengths[] = {1, 1, 2, 3, 5, 8, 17, 48, 67, 300, 4500};
    Shape result;
    std::int64_t size = 1;
    for (int rank = below(6); rank > 0; --rank) {
      const std::int64_t length = below(40) == 0 ? 0 : lengths[below(11)];
      if (size * length > 150'000) continue;
      result.push_back(length);
      size *= std::max<std::int64_t>(length, 1);
    }
    return result;
  }

  // Broadcasts to `shape`.
  Tensor operand(Shape shape, DType dtype) {
    const Shape whole = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (below(4) == 0) shape[axis] = 1;
    }
    Tensor x = cast(random::normal(shape, float64) * 3, dtype);
    if (below(3) > 0) x = testing::in_layout(x, testing::layouts[below(4)]);
    return below(4) == 0 ? broadcast_to(x, whole) : x;
  }

 private:
  std::mt19937 engine_{11};
};

}  // namespace

TEST_CASE("views, broadcasts and threads give the bits that contiguous copies give") {
  const std::vector<MultiFunction> ops = {
      [](const Tensors& x) -> Tensors {
        return {x[0] + x[1], x[0] * x[1], maximum(x[0], x[1])};
      },
      [](const Tensors& x) -> Tensors {
        return {x[0] < x[1], where(x[0] > 0, x[1], x[2])};
      },
      [](const Tensors& x) -> Tensors {
        return {abs(x[0] - x[1]), clip_by_value(x[0], x[1], x[2])};
      },
      [](const Tensors& x) -> Tensors {
        return {tanh(cast(x[0], float32)) / cast(x[1], float32)};
      }};
  constexpr DType dtypes[] = {float32, float32, float64, int32, int64, uint8, float16};
  const int threads = num_threads();
  Dice dice;
  random::set_seed(3);
  for (int trial = 0; trial < 300; ++trial) {
    const Shape shape = dice.shape();
    const DType dtype = dtypes[dice.below(7)];
    INFO("trial " << trial << ": " << dtype << shape);
    Tensors views, copies;
    for (int i = 0; i < 3; ++i) {
      views.push_back(dice.operand(shape, dtype));
      copies.push_back(contiguous(broadcast_to(views.back(), shape)));
    }
    const MultiFunction& op = ops[dice.below(4)];
    set_num_threads(1);
    const Tensors expected = op(copies);
    set_num_threads(1 + dice.below(3));
    const Tensors got = op(views);
    for (std::size_t i = 0; i < got.size(); ++i) {
      CHECK(testing::same_bits(contiguous(broadcast_to(got[i], shape)), expected[i]));
    }
  }
  set_num_threads(threads);
}

TEST_CASE("a copy of a view holds the view's elements") {
  Dice dice;
  random::set_seed(4);
  for (int trial = 0; trial < 120; ++trial) {
    const Shape shape = dice.shape();
    const Tensor x = dice.operand(shape, static_cast<DType>(dice.below(12)));
    INFO("trial " << trial << ": " << x.dtype() << x.shape());
    CHECK(testing::same_bits(contiguous(x), x));
  }
}

TEST_CASE("ops along an axis give the same bits for any view and thread count") {
  const auto along = [](const Tensor& x, int axis) -> Tensors {
    return {reduce_sum(x, axis),      reduce_sum(x),   reduce_max(x, axis), reduce_mean(x, axis),
            reduce_variance(x, axis), cumsum(x, axis), nn::softmax(x, axis)};
  };
  const int threads = num_threads();
  Dice dice;
  random::set_seed(5);
  for (int trial = 0; trial < 150; ++trial) {
    const Tensor x = dice.operand(dice.shape(), dice.below(2) == 0 ? float32 : float64);
    if (x.rank() == 0) continue;
    const int axis = dice.below(x.rank());
    set_num_threads(1);
    const Tensors expected = along(contiguous(x), axis);
    set_num_threads(2 + dice.below(2));
    const Tensors got = along(x, axis);
    for (std::size_t i = 0; i < got.size(); ++i) {
      INFO("trial " << trial << ", result " << i << ": " << x.shape() << " on axis " << axis);
      CHECK(testing::same_bits(contiguous(got[i]), contiguous(expected[i])));
    }
  }
  set_num_threads(threads);
}
