#include <limits>
#include <sstream>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/names.hpp"
#include "xtape/variable.hpp"

using namespace xtape;

TEST_CASE("a shape holds up to 32 dimensions") {
  Shape shape;
  for (int axis = 0; axis < 32; ++axis) shape.push_back(axis == 9 ? 3 : 1);
  const Shape copy = shape;
  CHECK(copy == shape);
  CHECK(copy[9] == 3);
  CHECK_VALUES(ones(shape) + ones({2}), {2, 2, 2, 2, 2, 2});
  CHECK_ERROR(ShapeError, "at most 32", shape.push_back(1));
  std::ostringstream text;
  text << Shape{std::size_t{1000}, 3} << Shape();
  CHECK(text.str() == "[1000, 3][]");
}

TEST_CASE("a bad shape is refused before anything is allocated") {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  CHECK_ERROR(ShapeError, "overflows", zeros({huge, huge}));
  CHECK_ERROR(ShapeError, "overflows", zeros({0, huge, huge}));
  CHECK_ERROR(ShapeError, "negative", zeros({2, -1}));
  CHECK_ERROR(ShapeError, "overflows",
              broadcast_to(constant(1), {huge, 1}) + broadcast_to(constant(1), {huge}));
  CHECK_ERROR(TypeError, "zeros_like", zeros(constant({2.0, 3.0})));
}

TEST_CASE("an undefined tensor throws") {
  const Tensor x;
  CHECK_FALSE(x.defined());
  CHECK_ERROR(ValueError, "undefined", x.shape());
  CHECK_ERROR(ValueError, "undefined", x.item<float>());
  CHECK_ERROR(ValueError, "add: ", x + 1);
  CHECK_ERROR(ValueError, "undefined", Variable(x));
}

TEST_CASE("elements are read out in any C++ type") {
  const Tensor x = constant({{1.5, -2.0}, {0.0, 300.0}});
  CHECK(transpose(x).to_vector<float>() == std::vector<float>{1.5, 0, -2, 300});
  CHECK(x.to_vector<bool>() == std::vector<bool>{true, true, false, true});
  CHECK(x(1, 1).item<std::size_t>() == 300);
  CHECK(x(1, 1).item<long long>() == 300);
  CHECK(x(0, 0).item<std::complex<float>>() == std::complex<float>(1.5, 0));
  CHECK(constant(std::int64_t{9007199254740993}).item<std::int64_t>() == 9007199254740993);
  CHECK(x.data<double>()[3] == 300);
  CHECK(transpose(x).strides() == std::vector<std::int64_t>{1, 2});
  CHECK_ERROR(ShapeError, "one element", x.item<double>());
  CHECK_ERROR(TypeError, "float64", x.data<float>());
  CHECK_ERROR(ValueError, "contiguous(x)", transpose(x).data<double>());
  CHECK_ERROR(TypeError, "std::complex", cast(x, complex64).to_vector<double>());
  CHECK_ERROR(ShapeError, "axis 2", x.dim(2));
}

TEST_CASE("a tensor of one element is a condition") {
  const Tensor x = constant({2.0, -1.0});
  CHECK(static_cast<bool>(x[0] > 0));
  CHECK_FALSE(static_cast<bool>(x[1] > 0));
  CHECK_ERROR(ShapeError, "reduce_any", static_cast<bool>(x > 0));
}

TEST_CASE("a number takes the dtype beside it, if it fits") {
  CHECK((constant({1, 2}, uint8) + 255).dtype() == uint8);
  CHECK_VALUES(constant({1, 2}) * 2.0, {2, 4});
  CHECK_ERROR(TypeError, "2.5", constant({1, 2}) * 2.5);
  CHECK_ERROR(TypeError, "1099511627776", constant({1, 2}) + (std::int64_t{1} << 40));
  CHECK_ERROR(TypeError, "-1", constant({1, 2}, uint8) + -1);
  CHECK_ERROR(TypeError, "0+1j", constant(1) * std::complex<double>(0, 1));
  CHECK(add(1, 2.0F).dtype() == float32);
  CHECK(add(1.0, std::complex<float>(0, 1)).dtype() == complex128);
}

TEST_CASE("conversions saturate, and round once") {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  for (const DType from : {float32, float64}) {
    const Tensor x = tile(constant({nan, 1e30, -1e30, -1.9, 127.9}, from), {7});
    CHECK_TENSOR(cast(x, int8), tile(constant({0, 127, -128, -1, 127}, int8), {7}));
    CHECK_TENSOR(cast(x, uint8), tile(constant({0, 255, 0, 0, 127}, uint8), {7}));
    CHECK(cast(x, int32)[31].item<int>() == std::numeric_limits<int>::max());
    CHECK(cast(x, int64)[2].item<std::int64_t>() == std::numeric_limits<std::int64_t>::min());
  }
  // Just above a tie, by less than float32 can see.
  CHECK_VALUES(cast(constant(1 + 0x1p-11 + 0x1p-40), float16), {1 + 0x1p-10});
  CHECK_VALUES(cast(constant(1 + 0x1p-8 + 0x1p-40), bfloat16), {1 + 0x1p-7});
  CHECK_VALUES(cast(constant({65519.0, 65520.0, 0x1p-25, 0x1.8p-24}), float16),
               {65504, std::numeric_limits<double>::infinity(), 0, 0x1p-23});
}

TEST_CASE("every finite half survives a trip through float32") {
  std::vector<std::uint16_t> bits;
  for (std::uint16_t pattern = 0; pattern < 0x7C00; ++pattern) {
    bits.insert(bits.end(), {pattern, static_cast<std::uint16_t>(pattern | 0x8000)});
  }
  for (const DType dtype : {float16, bfloat16}) {
    const Tensor x = from_buffer(bits.data(), dtype, {bits.size()});
    CHECK(testing::same_bits(cast(cast(x, float32), dtype), x));
  }
}

TEST_CASE("a Variable is a slot") {
  const NameScope scope("model");
  Variable v(constant({1.0, 2.0}), {"w"});
  const Variable copy = v;
  const Tensor before = v;
  v.assign_add(constant({10.0, 10.0}));
  v.assign_sub(constant({1.0, 0.0}));
  CHECK(copy.is(v));
  CHECK(v.name() == "model/w");
  CHECK_VALUES(copy, {10, 12});
  CHECK_VALUES(before, {1, 2});
  CHECK(v[1].item<int>() == 12);
  CHECK(v.dim(0) == 2);
  CHECK_ERROR(ShapeError, "'model/w' has shape [2], got [3]", v.assign(zeros({3}, float64)));
  CHECK_ERROR(TypeError, "cast", v.assign(zeros({2})));
  CHECK_VALUES(v, {10, 12});
}

TEST_CASE("collections name their members uniquely until they are cleared") {
  const auto names = [] {
    std::string text;
    for (const NamedTensor& member : get_collection("seen")) text += member.name + ' ';
    return text;
  };
  for (const char* name : {"a", "a_1", "a", "a"}) {
    const NameScope scope("net");
    add_to_collection("seen", constant(1), name);
  }
  CHECK(names() == "net/a net/a_1 net/a_2 net/a_3 ");
  clear_collection("seen");
  add_to_collection("seen", constant(1), "a");
  CHECK(names() == "a ");
  clear_collection("seen");
}
