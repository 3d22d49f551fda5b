#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/shorthands.hpp"

namespace xtape::testing {
namespace {

using Reducer = Tensor (*)(const Tensor&, const Axes&, bool);

Function whole(Reducer reduce) {
  return [reduce](const Tensor& x) { return reduce(x, all, false); };
}

TEST_CASE("axes are all, none or a list") {
  const Tensor x = constant({{1, 2, 3}, {4, 5, 6}});
  CHECK_TENSOR(reduce_sum(x, {}), x);
  CHECK_TENSOR(reduce_sum(x), constant(21));
  CHECK_TENSOR(reduce_sum(x, -1, true), constant({{6}, {15}}));
  CHECK_VALUES(norm(floats({-3, 4}), {}), {3, 4});
  CHECK_VALUES(reduce_variance(floats({-3, 4}), {}), {0, 0});
  CHECK_VALUES(reduce_logsumexp(constant(2.5)), {2.5});
  CHECK_ERROR(ShapeError, "reduce_sum", reduce_sum(x, {0, -2}));
  CHECK_ERROR(ShapeError, "reduce_max", reduce_max(x, 2));
  CHECK_ERROR(TypeError, "reduce_all", reduce_all(x));
  CHECK_ERROR(ValueError, "reduce_mean", reduce_mean(Tensor()));
}

TEST_CASE("reducing nothing gives the identity") {
  const Tensor x = zeros({2, 0});
  CHECK_VALUES(reduce_sum(x, 1), {0, 0});
  CHECK_VALUES(reduce_prod(x), {1});
  CHECK_VALUES(reduce_mean(x), {not_a_number});
  CHECK_VALUES(reduce_variance(x), {not_a_number});
  CHECK_VALUES(reduce_max(x), {-infinity});
  CHECK_VALUES(reduce_min(x), {infinity});
  CHECK_VALUES(reduce_logsumexp(x), {-infinity});
  CHECK_VALUES(norm(x), {0});
  CHECK_VALUES(reduce_max(zeros({0}, int8)), {-128});
  CHECK_VALUES(reduce_all(zeros({0}, boolean)), {1});
  CHECK_VALUES(reduce_any(zeros({0}, boolean)), {0});
  CHECK(reduce_sum(x, 0).shape() == Shape{0});
  CHECK(argmax(x, 0).shape() == Shape{0});
  CHECK(cumsum(x, 1).shape() == x.shape());
  CHECK(sort(x).shape() == x.shape());
  CHECK_ERROR(ValueError, "argmax", argmax(x, 1));
  CHECK_ERROR(ValueError, "reduce_mean", reduce_mean(zeros({0}, int32)));
  for (const Reducer reduce :
       {reduce_sum, reduce_mean, reduce_prod, reduce_max, reduce_std, norm, reduce_logsumexp}) {
    CHECK_TENSOR(slope([&](const Tensor& v) { return reduce(v, 1, false); }, x), x);
  }
}

TEST_CASE("sums are blocked along every axis") {
  const Tensor x = ones({20000000, 2});
  CHECK_VALUES(reduce_sum(x, 0), {2e7, 2e7});
  CHECK_VALUES(reduce_sum(x), {4e7});
  CHECK_VALUES(cumsum(x(all, 0), 0)[-1], {2e7});
  CHECK_VALUES(reduce_mean(fill({3000, 700}, 0.1F)), {0.1}, 2e-7);
  CHECK_VALUES(reduce_sum(ones({5000}, float16)), {5000});
}

TEST_CASE("a broadcast view is not expanded") {
  const Tensor x = broadcast_to(floats({1, 3}), {1 << 16, 1 << 16, 2});
  reset_peak_memory();
  const std::int64_t before = memory_stats().live_bytes;
  CHECK_VALUES(reduce_sum(x), {0x1p34});
  CHECK_VALUES(reduce_mean(x, {0, 1}), {1, 3});
  CHECK_VALUES(reduce_std(x), {1});
  CHECK_VALUES(reduce_max(x), {3});
  CHECK_VALUES(argmax(x, 0)[5], {0, 0});
  CHECK(memory_stats().peak_bytes - before < 4 << 20);
}

TEST_CASE("layout and threads do not change a reduction's bits") {
  random::set_seed(1);
  const std::pair<Shape, Axes> cases[] = {
      {{5, 7}, 0},       {{133, 11}, 1},         {{3, 300}, all},
      {{5000}, 0},       {{37, 70}, 0},          {{37, 70}, 1},
      {{20, 1100}, 0},   {{4200, 19}, 0},        {{3, 9000}, 1},
      {{130, 301}, all}, {{300, 5, 41}, {0, 2}}, {{6, 50, 3, 9}, 1},
      {{2100, 140}, 0},  {{9, 40, 33}, {-1, 1}}, {{2, 3, 4, 5, 6}, {0, 2, 4}}};
  for (const auto& one : cases) {
    for (const DType dtype : {float32, float64}) {
      const Tensor x = random::normal(one.first, dtype);
      INFO(x.shape() << ' ' << dtype);
      for (const Reducer reduce : {reduce_sum, reduce_min, reduce_std, reduce_logsumexp}) {
        const Function f = [&](const Tensor& v) { return reduce(v, one.second, false); };
        check_reproducible(f, x);
        const Tensor repeated = broadcast_to(x(Slice{0, 1}), x.shape());
        CHECK(same_bits(f(repeated), f(contiguous(repeated))));
      }
      // Integers are summed by other kernels, and exactly.
      const Tensor counts = round(x * 8);
      CHECK_TENSOR(reduce_sum(counts, one.second),
                   cast(reduce_sum(cast(counts, int16), one.second), dtype));
      const Tensor centered = x - reduce_mean(x, one.second, true);
      CHECK_TENSOR(reduce_variance(x, one.second), reduce_mean(square(centered), one.second), 1e-5);
    }
  }
}

TEST_CASE("an intermediate does not overflow or underflow where the result fits") {
  CHECK_VALUES(reduce_variance(floats({10001, 10002, 10003})), {0.6666667}, 1e-7);
  CHECK_VALUES(reduce_variance(floats({16777216, 16777218})), {1});
  CHECK_VALUES(norm(floats({3e20, 4e20})), {5e20}, 1e-6);
  CHECK_VALUES(slope(whole(norm), floats({3e20, 4e20})), {0.6, 0.8}, 1e-6);
  CHECK_VALUES(norm(floats({3e-30, 4e-30})) * 1e30, {5}, 1e-6);
  CHECK_VALUES(norm(constant({{3e200, 4e200}, {3e-200, 4e-200}, {3.0, 4.0}}), 1) *
                   constant({1e-200, 1e200, 1.0}),
               {5, 5, 5}, 1e-14);
  CHECK_VALUES(reduce_mean(floats({3e38, 3e38, 3e38})), {3e38}, 1e-6);
  CHECK_VALUES(reduce_mean(fill({100000}, 1e308)), {1e308}, 1e-14);
  CHECK_VALUES(reduce_std(floats({3e38, -3e38})), {3e38}, 1e-6);
  CHECK_VALUES(reduce_std(floats({1e-30, 3e-30})) * 1e30, {1}, 1e-6);
  CHECK_VALUES(reduce_variance(floats({1.5e19, -1.5e19})), {2.25e38}, 1e-6);
  CHECK_VALUES(reduce_logsumexp(floats({1000, 1000})), {1000.6931}, 1e-6);
  CHECK_VALUES(slope(whole(reduce_logsumexp), floats({3e8, 3e8})), {0.5, 0.5});
  CHECK_VALUES(reduce_prod(floats({1e30, 1e-30, 1e30, 1e-30})), {1}, 1e-6);
  CHECK_VALUES(reduce_prod(constant({1e300, 1e-300, -1e300, 0.5})), {-5e299}, 1e-14);
  CHECK_VALUES(reduce_prod(floats({1e30, 0, 1e30, 2})), {0});
  CHECK_VALUES(reduce_prod(floats({1e30, -1e30})), {-infinity});
  CHECK_VALUES(slope(whole(reduce_mean), ones({1 << 17}, float16))[0], {0x1p-17});
}

TEST_CASE("integer sums wrap, and means truncate without overflow") {
  constexpr std::int64_t huge = std::numeric_limits<std::int64_t>::max();
  CHECK_VALUES(reduce_sum(constant({100, 100}, int8)), {-56});
  CHECK_VALUES(reduce_mean(constant({100, 101}, int8)), {100});
  CHECK_VALUES(reduce_mean(constant({-3, -4})), {-3});
  CHECK(reduce_mean(constant({huge, huge - 2, huge - 4})).item<std::int64_t>() == huge - 2);
}

TEST_CASE("NaN propagates from any position") {
  for (int at = 0; at < 70; ++at) {
    const Tensor x = where(range(70) == at, not_a_number, range(70.F));
    const Tensor columns = stack({x, x}, 1);
    CHECK_VALUES(stack({reduce_max(x), reduce_min(columns, 0)[1], reduce_logsumexp(x), norm(x)}),
                 std::vector<double>(4, not_a_number));
    CHECK_VALUES(stack({argmax(x, 0), argmin(columns, 0)[1]}), std::vector<double>(2, at));
  }
  CHECK_VALUES(argmax(floats({2, not_a_number, 9}), 0), {1});
  CHECK_VALUES(reduce_logsumexp(floats({infinity, 1})), {infinity});
  CHECK_VALUES(reduce_mean(floats({infinity, 1})), {infinity});
  CHECK_VALUES(norm(floats({-infinity, 1})), {infinity});
}

TEST_CASE("ties share a gradient, and go to the first index") {
  CHECK_VALUES(slope(whole(reduce_max), floats({5, 1, 5, 5})), {1 / 3., 0, 1 / 3., 1 / 3.}, 1e-7);
  CHECK_VALUES(slope(whole(reduce_min), floats({1, 1, 5})), {0.5, 0.5, 0});
  CHECK_VALUES(argmax(floats({1, 5, 5}), 0), {1});
  CHECK_VALUES(argmin(zeros({100, 3}), 0), {0, 0, 0});
  CHECK_VALUES(argsort(floats({0.0, -0.0, -1, 0.0})), {2, 0, 1, 3});
}

TEST_CASE("a gradient is 0 where the slope is undefined") {
  CHECK_VALUES(slope(whole(norm), zeros({2})), {0, 0});
  CHECK_VALUES(slope(whole(reduce_std), floats({4, 4, 4})), {0, 0, 0});
  CHECK_TENSOR(slope(whole(reduce_std), fill({77}, 0.1F)), zeros({77}));
  CHECK_VALUES(slope(whole(reduce_logsumexp), floats({-infinity, -infinity})), {0, 0});
}

TEST_CASE("products with zeros have the right derivatives") {
  const Tensor x = floats({5, 0, 3});
  CHECK_VALUES(slope(whole(reduce_prod), x), {0, 15, 0});
  CHECK_VALUES(hessian(whole(reduce_prod), x), {0, 3, 0, 3, 0, 5, 0, 5, 0});
  CHECK_VALUES(slope([](const Tensor& v) { return cumprod(v, 0); }, floats({3, 0, 5})), {1, 18, 0});
  CHECK_NOTHROW(check_gradients(
      [](const Tensors& in) -> Tensors {
        return {reduce_prod(in[0], 1), cumprod(in[0], 1, {false, true})};
      },
      {constant({{0.0, 2.0, 0.0}, {3.0, 0.5, 0.0}})}, 3));
}

TEST_CASE("long scans agree along rows and columns") {
  random::set_seed(2);
  const Tensor x = random::normal({30, 1300});
  for (const ScanOptions options : {ScanOptions{}, ScanOptions{true, true}}) {
    check_reproducible([&](const Tensor& v) { return cumsum(v, 0, options); }, x);
    CHECK_TENSOR(cumprod(x, 0, options), transpose(cumprod(transpose(x), 1, options)));
  }
}

TEST_CASE("NaN is greatest in every ordering") {
  const Tensor x = floats({2, -not_a_number, infinity, -1});
  CHECK_VALUES(sort(x), {-1, 2, infinity, not_a_number});
  CHECK_VALUES(top_k(x, 2).values, {not_a_number, infinity});
  CHECK_VALUES(searchsorted(sort(x), x), {1, 3, 2, 0});
  CHECK_VALUES(searchsorted(sort(x), x, true), {2, 4, 3, 1});
}

TEST_CASE("ordering agrees with the standard library at every length") {
  random::set_seed(3);
  for (const int length : {1, 2, 17, 48, 49, 300, 3000}) {
    for (const DType dtype : {float32, float64, int16, int64}) {
      INFO(length << ' ' << dtype);
      const Tensor x = cast(round(random::normal({length}) * 200) / 4, dtype);
      const std::vector<double> values = x.to_vector<double>();
      std::vector<double> order(values.size());
      const auto sort_order = [&](double direction) {
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](std::size_t i, std::size_t j) {
          return direction * values[i] < direction * values[j];
        });
      };
      sort_order(1);
      CHECK_VALUES(argsort(x), order);
      const std::vector<double> sorted = sort(x).to_vector<double>();
      std::vector<double> points;
      points.reserve(values.size());
      for (const double value : values) {
        points.push_back(std::upper_bound(sorted.begin(), sorted.end(), value) - sorted.begin());
      }
      CHECK_VALUES(searchsorted(sort(x), x, true), points);
      sort_order(-1);
      for (const int wanted : {0, 1, 5, 40, length}) {
        const int k = std::min(wanted, length);
        CHECK_VALUES(top_k(x, k).indices, std::vector<double>(order.begin(), order.begin() + k));
      }
    }
  }
}

TEST_CASE("ordering checks its arguments") {
  const Tensor rows = constant({{1, 3}, {2, 4}});
  CHECK_TENSOR(searchsorted(rows, constant({{2}, {2}})), constant({{1}, {0}}, int64));
  CHECK_VALUES(searchsorted(zeros({0}), ones({2})), {0, 0});
  CHECK_ERROR(ShapeError, "[2, 2] and [2]", searchsorted(rows, rows[0]));
  CHECK_ERROR(TypeError, "same dtype", searchsorted(rows, ones({2, 2})));
  CHECK_ERROR(ValueError, "expected k in [0, 2]", top_k(rows, 3));
  CHECK_ERROR(ShapeError, "top_k", top_k(constant(1), 1));
  CHECK_ERROR(ShapeError, "sort", sort(rows, 2));
}

}  // namespace
}  // namespace xtape::testing
