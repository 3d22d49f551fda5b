#include "xtape/interop/xtensor.hpp"

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/runtime.hpp"

using namespace xtape;

TEST_CASE("from_xtensor evaluates expressions, copies arrays and takes over temporaries") {
  xt::xarray<double> array = {{1, 2, 3}, {4, 5, 6}};
  CHECK_TENSOR(from_xtensor(array > 3), constant({{0, 0, 0}, {1, 1, 1}}, boolean));
  const Tensor copy = from_xtensor(array);
  array(0, 0) = 9;
  CHECK_VALUES(copy, {1, 2, 3, 4, 5, 6});

  xt::xtensor<float, 2, xt::layout_type::column_major> by_columns = {{1, 2}, {3, 4}};
  const float* elements = by_columns.data();
  const Tensor taken = from_xtensor(std::move(by_columns));
  CHECK(taken.raw_data() == elements);
  CHECK_VALUES(taken, {1, 2, 3, 4});
  CHECK_TENSOR(from_xtensor(xt::xarray<std::size_t>{3, 4}), constant({3, 4}, int64));
}

TEST_CASE("borrow_xtensor copies nothing") {
  const xt::xarray<double> array = {{1, 2, 3}, {4, 5, 6}};
  const Tensor x = borrow_xtensor(xt::strided_view(array, {1, xt::range(2, xt::xnone(), -2)}));
  CHECK(x.raw_data() == &array(1, 2));
  CHECK_VALUES(x, {6, 4});
}

TEST_CASE("to_xtensor sees any layout in place") {
  const Tensor x = reshape(range(24.0), {2, 3, 4});
  for (const Tensor& view : {x, transpose(x), x(1, Slice{none, none, -1}, newaxis), x(0, 1, 2),
                             broadcast_to(x[1], {5, 3, 4}), x(all, Slice{0, 0})}) {
    const auto seen = to_xtensor<double>(view);
    static_assert(!std::is_assignable_v<decltype(to_xtensor<double>(view)()), double>);
    CHECK_TENSOR(from_xtensor(seen), view);
    CHECK_TENSOR(from_xtensor(2 * seen - seen), view);
    if (view.size() > 0) CHECK(&*seen.begin() == view.raw_data());
  }
  CHECK_ERROR(TypeError, "expected float32, got float64", to_xtensor<float>(x));
}

TEST_CASE("an xtensor view keeps its elements alive") {
  const std::int64_t before = memory_stats().live_bytes;
  {
    const auto view = to_xtensor<double>(range(1000.0));
    CHECK(memory_stats().live_bytes >= before + 8000);
    CHECK(view(999) == 999);
  }
  CHECK(memory_stats().live_bytes == before);
}
