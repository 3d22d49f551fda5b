#include <cfenv>
#include <cmath>
#include <cstdlib>

#include "support/shorthands.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/activations.hpp"

using namespace xtape;
using namespace xtape::testing;

TEST_CASE("C's functions of numbers stay C's") {
  CHECK(std::is_same_v<decltype(exp(1.0)), double>);
  CHECK(std::is_same_v<decltype(pow(2, 3)), double>);
  CHECK(std::is_same_v<decltype(abs(-2)), int>);
  CHECK(div(7, 2).rem == 1);
}

TEST_CASE("operators take tensors, variables and numbers") {
  const Variable v(constant({1.0, -2.0}));
  CHECK_VALUES(2 * v - v / 2 + -v % 3, {3.5, -1});
  CHECK_VALUES(v > 0 || !(v > -5), {1, 0});
  CHECK_VALUES(true && v < 0, {0, 1});
  CHECK(static_cast<bool>(v[0] > 0 && v[1] < 0));
  CHECK_VALUES(imag(cast(v, complex128) * std::complex<double>(0, 2)), {2, -4});
}

TEST_CASE("compound assignment changes no other tensor") {
  Tensor x = constant({1.0, 2.0});
  const Tensor copy = x;
  x += x;
  const Tensor first = x[0];
  x *= x;
  x -= copy;
  x += x;
  x /= 2;
  CHECK_VALUES(x, {3, 14});
  CHECK_VALUES(copy, {1, 2});
  CHECK_VALUES(first, {2});
  x += constant({{0.0}, {1.0}});
  CHECK_VALUES(x, {3, 14, 4, 15});
}

TEST_CASE("errors name the op, what it expected and what it got") {
  const Tensor x = ones({2, 3}), whole = constant({1, 2});
  CHECK_ERROR(ShapeError, "add: shapes [2, 3] and [4] do not broadcast", x + ones({4}));
  CHECK_ERROR(ShapeError, "greater: shapes [2, 3] and [4]", x > ones({4}));
  CHECK_ERROR(ShapeError, "add_n: expected terms of one shape", add_n({x, x[0]}));
  CHECK_ERROR(ValueError, "add_n", add_n({}));
  CHECK_ERROR(ValueError, "exp", exp(Tensor()));
  CHECK_ERROR(TypeError, "x and y must have the same dtype", x * cast(x, float64));
  CHECK_ERROR(TypeError, "divide", whole / cast(whole, int64));
  CHECK_ERROR(TypeError, "clip_by_value", clip_by_value(x, 0, whole));
  CHECK_ERROR(TypeError, "float32", exp(whole));
  CHECK_ERROR(TypeError, "2.5", whole + 2.5);
  CHECK_ERROR(TypeError, "int32", whole + (std::int64_t{1} << 40));
  CHECK_ERROR(TypeError, "where: the condition", where(x, x, x));
}

TEST_CASE("numbers with no tensor beside them take their widest type") {
  CHECK(where(constant(true), 1.0, 0).dtype() == float64);
  CHECK(add(1, 2).dtype() == int32);
}

TEST_CASE("the four divisions") {
  CHECK_TENSOR(div(constant(-9), 4), constant(-3));
  CHECK_TENSOR(div(constant(-9.F), 4), constant(-2.25F));
  CHECK_TENSOR(constant(-9) / 4, constant(-2.25));
  CHECK_TENSOR(truediv(constant(-9, int16), 4), constant(-2.25F));
  CHECK_VALUES(floordiv(constant({-9, 9}), constant({4, -4})), {-3, -3});
  CHECK_VALUES(floormod(constant({-9, 9}), constant({4, -4})), {3, -3});
  CHECK_VALUES(floordiv(1.F, .1F), {9});
  CHECK_VALUES(floordiv(1.0, .1), {9});
  CHECK_VALUES(floordiv(floats({1, -1, 1, infinity, 0, -1e-40}),
                        floats({0, infinity, infinity, 2, 0, 1e20})),
               {infinity, -1, 0, infinity, not_a_number, -1});
  CHECK_VALUES(div_no_nan(floats({1, not_a_number, 6}), floats({0, 0, 3})), {0, 0, 2});
  CHECK_VALUES(mul_no_nan(floats({infinity, not_a_number, 0}), floats({0, 0, infinity})),
               {0, 0, not_a_number});
}

TEST_CASE("integers wrap, and never trap") {
  for (const DType dtype : {int8, int16, int32, int64}) {
    const Tensor least = cast(constant(-1e30), dtype), greatest = cast(constant(1e30), dtype);
    for (const Tensor& x :
         {greatest + 1, -least, abs(least), least * -1, floordiv(least, -1), div(least, -1)})
      CHECK(same_bits(x, least));
    CHECK_VALUES(least % -1, {0});
    CHECK_VALUES(square(greatest), {1});
    CHECK_VALUES(squared_difference(least, greatest), {1});
    CHECK_VALUES(pow(constant(2, dtype), 64), {0});
    CHECK_ERROR(ValueError, "floordiv", floordiv(greatest, 0));
    CHECK_ERROR(ValueError, "floormod", greatest % 0);
    CHECK_ERROR(ValueError, "div: ", div(greatest, 0));
    CHECK_ERROR(ValueError, "must not be negative", pow(greatest, -1));
  }
  CHECK_ERROR(ValueError, "floordiv", floordiv(1, range(1000000) - 999999));
  CHECK(pow(constant(3, int64), 39).item<std::int64_t>() == 4052555153018976267);
}

TEST_CASE("casts saturate and rounding goes to even") {
  CHECK_VALUES(cast(floats({not_a_number, 1e10, -1e10, -1.9}), int32),
               {0, 2147483647, -2147483648., -1});
  CHECK_VALUES(round(floats({0.5, 1.5, 2.5, -2.5, 8388609})), {0, 2, 2, -2, 8388609});
}

TEST_CASE("halves round once") {
  const Tensor big = constant(2048, float16), one = constant(1, float16);
  CHECK_VALUES(add_n({big, one, one}), {2050});
  CHECK_VALUES(nn::softplus(constant(60000, float16)), {60000});
}

TEST_CASE("NaN propagates") {
  for (const DType dtype : {float16, float32, float64}) {
    const Tensor x = floats({not_a_number, 1}, dtype), y = floats({1, not_a_number}, dtype);
    CHECK_VALUES(maximum(x, y), {not_a_number, not_a_number});
    CHECK_VALUES(minimum(x, y), {not_a_number, not_a_number});
    CHECK_VALUES(clip_by_value(x, 2, 3), {not_a_number, 2});
    CHECK_VALUES(clip_by_value(x, y, 3), {not_a_number, not_a_number});
    for (Unary* f : {nn::relu, nn::relu6, sign}) CHECK_VALUES(f(x), {not_a_number, 1});
    CHECK_VALUES(nn::leaky_relu(x), {not_a_number, 1});
    CHECK_VALUES(x != x, {1, 0});
    CHECK_VALUES(x >= y || x < y, {0, 0});
  }
}

TEST_CASE("C's special cases") {
  for (const DType dtype : {float32, float64}) {
    CHECK_VALUES(pow(floats({0, infinity, not_a_number, 3, -2, -2, 1}, dtype),
                     floats({0, 0, 0, 5, 7, .25, not_a_number}, dtype)),
                 {1, 1, 1, 243, -128, not_a_number, 1});
    CHECK_VALUES(tanh(floats({30, infinity, -infinity}, dtype)), {1, 1, -1});
    CHECK_VALUES(nn::softplus(floats({200, infinity, -infinity}, dtype)), {200, infinity, 0});
    CHECK_VALUES(xlogy(0, floats({0, not_a_number}, dtype)), {0, 0});
  }
  CHECK(std::isfinite(exp(constant(88.6F)).item<float>()));
  CHECK_VALUES(real(pow(constant(std::complex<double>(0, 1)), 2)), {-1});
  CHECK_VALUES(real(pow(zeros({}, complex64), 0)), {1});
  CHECK(std::fegetround() == FE_TONEAREST);
}

TEST_CASE("quotients and roots of floats are rounded as C's are") {
  std::vector<float> numbers{HUGE_VALF, 3e38F, 1e-30F};
  for (int i = 1; i < 300; ++i) numbers.push_back(static_cast<float>(i));
  std::vector<float> quotients = numbers, roots = numbers;
  for (float& x : quotients) x = 21 / x;
  for (float& x : roots) x = std::sqrt(x);
  const Tensor x = constant(numbers);
  CHECK((21 / x).to_vector<float>() == quotients);
  CHECK(sqrt(x).to_vector<float>() == roots);
}

TEST_CASE("a power that fits is exact") {
  std::vector<double> bases, exponents, powers;
  for (int base = -99; base < 100; ++base) {
    double power = 1;
    for (int exponent = 0; exponent < 60 && std::abs(power) < 0x1p53; ++exponent, power *= base) {
      bases.push_back(base);
      exponents.push_back(exponent);
      powers.push_back(power);
    }
  }
  CHECK_VALUES(pow(constant(bases), constant(exponents)), powers);
}

TEST_CASE("complex expm1 and log1p are accurate near 0") {
  const Tensor z = constant(std::complex<double>(1e-20, 2e-20));
  CHECK_TENSOR(expm1(z) * 1e20, z * 1e20, 1e-15);
  CHECK_TENSOR(log1p(z) * 1e20, z * 1e20, 1e-15);
}

TEST_CASE("polygamma of any order") {
  // The expected values are mpmath's.
  CHECK_VALUES(polygamma(constant({0.0, 1.0, 2.0, 5.0, 40.0, 300.0}),
                         constant({1.0, -0.5, -3.25, 0.75, 12.0, 100.0})),
               {-0.5772156649015329, 8.934802200544679, 123.95521103942203, 678.7533428745797,
                -4808.71134922841, -3222042538708.512},
               1e-12);
  CHECK_VALUES(polygamma(constant({0.5, -1.0, 1.0, 2.0}), constant({1.0, 1.0, -2.0, infinity})),
               {not_a_number, not_a_number, infinity, 0});
  CHECK_VALUES(polygamma(1e30F, 1e30F), {0});
}

TEST_CASE("allclose") {
  CHECK(allclose(floats({1, infinity}), floats({1.000001, infinity})));
  CHECK(allclose(constant({3, 4}), constant(4), 0, 1));
  CHECK(allclose(zeros({0}), ones({1})));
  CHECK_FALSE(allclose(floats({1}), floats({1.001})));
  CHECK_FALSE(allclose(floats({1}), floats({infinity})));
  CHECK_FALSE(allclose(floats({not_a_number}), floats({not_a_number})));
  CHECK_ERROR(ShapeError, "allclose", allclose(zeros({2}), zeros({3})));
  CHECK_ERROR(ValueError, "tolerances", allclose(zeros({2}), zeros({2}), -1));
}
