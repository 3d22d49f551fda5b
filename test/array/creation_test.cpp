#include "xtape/creation.hpp"

#include <cstdint>
#include <limits>

#include "support/shorthands.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/names.hpp"
#include "xtape/nn/encoding.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();

}  // namespace

TEST_CASE("a literal takes the widest type of its numbers, and loses no digit") {
  CHECK(constant(2).dtype() == int32);
  CHECK(constant({1, 2.5F}).dtype() == float32);
  CHECK(constant({{1, 2}, {3.0, 4}}).dtype() == float64);
  CHECK(constant({std::int8_t{-1}, std::uint8_t{200}}).dtype() == int16);
  CHECK(constant({0.1, std::complex<float>(0, 1)}).dtype() == complex128);
  CHECK(constant({most, 1}).to_vector<std::int64_t>() == std::vector<std::int64_t>{most, 1});
  CHECK_VALUES(constant({16777217, 0.5F}, float64), {16777217, 0.5});
  CHECK(constant({1}).shape() == Shape{1});
  CHECK(constant({}).shape() == Shape{0});
}

TEST_CASE("a literal may be any vector, and may be kept") {
  CHECK_TENSOR(constant(std::vector<bool>{true, false}), constant({true, false}));
  CHECK_TENSOR(constant(std::vector<std::size_t>{3, 4}), constant({3, 4}, int64));
  CHECK_TENSOR(constant(std::vector<std::vector<int>>{{1, 2}, {3, 4}}), constant({{1, 2}, {3, 4}}));
  CHECK_TENSOR(constant(std::vector<double>{}), zeros({0}, float64));
  const Literal kept = {{1, 2}, {3, 4}};
  CHECK_VALUES(constant(kept, float16, {4}), {1, 2, 3, 4});
}

TEST_CASE("constant refuses what does not fit") {
  CHECK_ERROR(ShapeError, "got [2] and [1]", constant({{1, 2}, {3}}));
  CHECK_ERROR(ShapeError, "takes 4 values, got 3", constant({1, 2, 3}, int32, {2, 2}));
  CHECK_ERROR(TypeError, "2.5", constant({1.0, 2.5}, int32));
  CHECK_ERROR(TypeError, "300", constant(std::vector<int>{1, 300}, uint8));
  CHECK_ERROR(TypeError, "float64", constant({std::complex<double>(1, 2)}, float64));
}

TEST_CASE("from_buffer copies nothing, and releases with the last view") {
  const float values[] = {0, 1, 2, 3, 4, 5};
  int released = 0;
  const auto release = [&] { ++released; };
  Tensor row = from_buffer(values, float32, {2, 3}, release)[1];
  CHECK(row.data<float>() == values + 3);
  CHECK(released == 0);
  row = from_buffer(values + 2, float32, {3, 2}, {-1, 3}, release);
  CHECK(released == 1);
  CHECK_VALUES(row, {2, 5, 1, 4, 0, 3});
  row = Tensor();
  CHECK(released == 2);

  const char* bytes = reinterpret_cast<const char*>(values);
  CHECK_ERROR(ValueError, "multiple of 4", from_buffer(bytes + 1, float32, {1}, release));
  CHECK_ERROR(ValueError, "null", from_buffer(nullptr, float32, {1}, release));
  CHECK_ERROR(ShapeError, "2 strides", from_buffer(values, float32, {2, 3}, {1}, release));
  CHECK_ERROR(ShapeError, "overflow", from_buffer(values, float32, {3}, {most}, release));
  CHECK(released == 2);
  CHECK(from_buffer(nullptr, float32, {0, 3}).size() == 0);
}

TEST_CASE("fills reach every element at any length") {
  for (const int length : {0, 1, 3, 4, 511, 513, 1500, 300001}) {
    CHECK_VALUES(fill({length}, 0.5F), std::vector<double>(length, 0.5));
    CHECK_VALUES(ones({length}, bfloat16), std::vector<double>(length, 1));
  }
  CHECK_VALUES(eye(2, boolean), {1, 0, 0, 1});
  CHECK_ERROR(TypeError, "zeros_like", zeros(constant({2.0, 3.0})));
  CHECK_ERROR(ShapeError, "ones", ones({most, 4}));
  CHECK_ERROR(ShapeError, "eye", eye(-1));
}

TEST_CASE("range stops short of its limit") {
  CHECK(range(1.F, 1.3F, .1F).size() == 3);
  CHECK(range(0.F, .3F, .1F).size() == 3);
  CHECK(range(1.0, 1.3, .1).size() == 3);
  CHECK(range(-1.0, -1.3, -.1).size() == 3);
  CHECK(range(0.0, 1e-300, 1e300).size() == 1);
  CHECK_VALUES(range(-1e308, 1.5e308, 1e308), {-1e308, 0, 1e308});
  CHECK(range(-most, most, most).to_vector<std::int64_t>() == std::vector<std::int64_t>{-most, 0});
  CHECK(range(100003.F)[-1].item<float>() == 100002);
  CHECK_ERROR(ValueError, "delta", range(0, 5, 0));
  CHECK_ERROR(ValueError, "from start 5 to limit 1", range(5, 1));
  CHECK_ERROR(ValueError, "finite", range(infinity));
  CHECK_ERROR(ShapeError, "overflows", range(0.0, 1e300, 1e-300));
  CHECK_ERROR(ShapeError, "overflows", range(-most, most));
}

TEST_CASE("linspace ends exactly on stop") {
  for (int num = 2; num < 60; ++num) {
    CHECK(linspace(0.1, 0.7, num)[-1].item<double>() == 0.7);
    CHECK(linspace(3.F, 1e-9F, num)[-1].item<float>() == 1e-9F);
  }
  CHECK_TENSOR(linspace(0, 1, 3), constant({0.0, 0.5, 1.0}));
  CHECK_VALUES(linspace(-1.5e308, 1.5e308, 3), {-1.5e308, 0, 1.5e308});
  CHECK(linspace(0, 1, 0).shape() == Shape{0});
  CHECK_ERROR(ValueError, "got -1", linspace(0, 1, -1));
}

TEST_CASE("one_hot of an index out of range is all off") {
  CHECK_VALUES(one_hot(constant({1, -1, 2}), 2), {0, 1, 0, 0, 0, 0});
  CHECK_ERROR(TypeError, "one_hot", one_hot(constant({1.0}), 2));
  CHECK_ERROR(TypeError, "0.5", one_hot(constant({1}), 2, {0.5, 0, -1, int32}));
  CHECK_ERROR(ValueError, "depth", one_hot(constant({1}), -2));
}

TEST_CASE("one_hot_encoding files its result under its scope") {
  const Tensor labels = constant({{1}, {0}}, uint8);
  CHECK_TENSOR(nn::one_hot_encoding(labels, 2, {7, -1}), constant({{{-1, 7}}, {{7, -1}}}));
  const NameScope scope("model");
  for (int i = 0; i < 3; ++i) nn::one_hot_encoding(labels, 2, {1.F, 0.F, {"first", "second"}});
  for (const char* collection : {"first", "second"}) {
    const std::vector<NamedTensor> members = get_collection(collection);
    REQUIRE(members.size() == 3);
    CHECK(members[0].name == "model/OneHotEncoding");
    CHECK(members[2].name == "model/OneHotEncoding_2");
    CHECK_TENSOR(members[1].value, one_hot(labels, 2));
    clear_collection(collection);
  }
}
