// Complex numbers and narrow integers, at lengths that reach the SIMD loops.
#include <cmath>
#include <limits>

#include "support/shorthands.hpp"
#include "xtape/matmul.hpp"

namespace xtape::testing {
namespace {

using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;

template <class T>
std::vector<std::complex<T>> edge_numbers() {
  using Limits = std::numeric_limits<T>;
  const T parts[] = {0,
                     -T{0},
                     1,
                     T(-2.7),
                     95,
                     Limits::denorm_min(),
                     -Limits::min(),
                     std::sqrt(Limits::min()) / 8,
                     -std::sqrt(Limits::max()) * 8,
                     Limits::max() / T(1.5),
                     Limits::infinity(),
                     Limits::quiet_NaN()};
  std::vector<std::complex<T>> numbers;
  for (const T real : parts) {
    for (const T imag : parts) numbers.emplace_back(real, imag);
  }
  return numbers;
}

// The same infinities and NaNs, and otherwise within a few roundings of the greater part.
template <class T>
bool is_close(std::complex<T> got, std::complex<T> expected) {
  const T size = std::max(std::abs(expected.real()), std::abs(expected.imag()));
  const auto matches = [&](T a, T b) {
    if (!std::isfinite(b)) return std::isnan(b) ? std::isnan(a) : a == b;
    return !(std::abs(a - b) >
             4 * std::numeric_limits<T>::epsilon() * size + std::numeric_limits<T>::min()) &&
           !std::isnan(a);
  };
  return matches(got.real(), expected.real()) && matches(got.imag(), expected.imag());
}

template <class T>
void check_edges() {
  using Z = std::complex<T>;
  const std::vector<Z> numbers = edge_numbers<T>();
  const Tensor z = constant(numbers);
  // Where a result overflows, the library may lose it to a NaN that long double avoids.
  const auto check = [&](const char* name, const Tensor& result, const auto& f) {
    using Wide = std::complex<long double>;
    const std::vector<Z> got = result.to_vector<Z>();
    REQUIRE(got.size() >= numbers.size());
    for (std::size_t at = 0; at < got.size(); ++at) {
      const Z x = numbers[at % numbers.size()], y = numbers[at / numbers.size()];
      if (is_close(got[at], Z(f(x, y))) || is_close(got[at], Z(f(Wide(x), Wide(y))))) continue;
      FAIL(name << x << y << " gave " << got[at] << ", not " << f(x, y));
    }
  };
  check("multiply", z * z(all, newaxis), std::multiplies<>());
  check("divide", z / z(all, newaxis), std::divides<>());
  check("subtract", z - z(all, newaxis), std::minus<>());
  check("abs", abs(z), [](auto x, auto /*unused*/) { return std::abs(x); });
  check("exp", exp(z), [](auto x, auto /*unused*/) { return std::exp(x); });
}

Tensor noise(const Shape& shape, DType part) {
  return complex(random::normal(shape, part), random::normal(shape, part));
}

}  // namespace

TEST_CASE("complex arithmetic agrees with the C++ library at huge, tiny and infinite numbers") {
  check_edges<float>();
  check_edges<double>();
}

TEST_CASE("a complex result has the same bits at any position, and beside any neighbour") {
  random::set_seed(1);
  const std::vector<Binary> functions = {
      add, multiply, divide, div_no_nan,
      [](const Tensor& x, const Tensor& y) { return exp(x) * abs(y) - sign(conj(y)); }};
  for (const DType part : {float32, float64}) {
    const Tensor x = noise({601}, part),
                 y = where(range(601) % 7 == 3, infinity, noise({601}, part));
    for (const Binary& f : functions) {
      const Tensor whole = f(x, y);
      for (const int at : {0, 1, 2, 301, 592, 600}) {
        CHECK(same_bits(whole[at], f(x[at], y[at])));
        CHECK(same_bits(whole[at], f(x, y[at])[at]));
        CHECK(same_bits(whole[at], f(x[at], y)[at]));
      }
    }
    CHECK(bool(reduce_all(imag(x * conj(x)) == 0)));
    CHECK(same_bits(real(x / 3), real(x) / 3));
  }
}

TEST_CASE("a real operand beside a complex one of its precision needs no cast") {
  random::set_seed(2);
  const Tensor z = noise({2, 3}, float64), x = random::uniform({3}, float64) + 0.5;
  const Tensor mask = constant({true, false, true});
  const std::vector<Binary> functions = {
      add,
      subtract,
      multiply,
      divide,
      squared_difference,
      [](const Tensor& a, const Tensor& b) { return pow(a, b); },
      [&](const Tensor& a, const Tensor& b) { return where(mask, a, b); },
      [](const Tensor& a, const Tensor& b) {
        return matmul(a(ellipsis, all, newaxis), b(ellipsis, newaxis, all));
      },
      [](Tensor a, const Tensor& b) { return a *= b; }};
  for (const Binary& f : functions) {
    CHECK(same_bits(f(z, x), f(z, cast(x, complex128))));
    CHECK(same_bits(f(x, z), f(cast(x, complex128), z)));
    CHECK(f(cast(x, float32), cast(z, complex64)).dtype() == complex64);
    const auto both_ways = [&](const Tensors& in) {
      return Tensors{f(in[0], in[1]), f(in[1], in[0])};
    };
    CHECK_NOTHROW(check_gradients(both_ways, {z, x}, 2));
    CHECK_ERROR(TypeError, "cast", f(cast(x, float32), z));
    CHECK_ERROR(TypeError, "cast", f(cast(z, complex64), x));
  }
  CHECK(bool(reduce_all(x == cast(x, complex128))));

  // The loss is the sum of re(x z), so x gets the column sums of re(z), as a real tensor.
  CHECK_TENSOR(slope([&](const Tensor& v) { return real(v * z); }, x), reduce_sum(real(z), 0),
               1e-15);

  Tensor large = ones({1000}, complex64), reals = ones({1000});
  large += reals;
  reals -= large;
  CHECK_TENSOR(reals, -ones({1000}, complex64));
}

TEST_CASE("a complex number beside a real tensor takes its precision") {
  const std::complex<double> i(0, 1);
  CHECK_TENSOR(ones({2}) * i, complex(zeros({2}), 1));
  CHECK_TENSOR(i + Variable(ones({2}, float64)), complex(ones({2}, float64), 1));
  CHECK_ERROR(TypeError, "does not fit", range(2) * i);
}

TEST_CASE("narrow integers give what int32 gives, wrapped") {
  const std::vector<Binary> functions = {
      add,
      subtract,
      multiply,
      squared_difference,
      maximum,
      minimum,
      equal,
      not_equal,
      less,
      less_equal,
      greater,
      greater_equal,
      [](const Tensor& x, const Tensor& /*unused*/) { return -x; },
      [](const Tensor& x, const Tensor& /*unused*/) { return abs(x); },
      [](const Tensor& x, const Tensor& /*unused*/) { return square(x); },
      [](const Tensor& x, const Tensor& y) { return clip_by_value(x, y, 100); }};
  for (const DType dtype : {int8, uint8, int16}) {
    const Tensor x = cast(range(5003) * 251 + 32768, dtype),
                 y = cast(range(5003) * 7919 + 32768, dtype);
    for (const Binary& f : functions) {
      const auto check = [&](const Tensor& a, const Tensor& b) {
        const Tensor got = f(a, b);
        CHECK_TENSOR(got, cast(f(cast(a, int32), cast(b, int32)), got.dtype()));
      };
      check(x, y);
      check(x(Slice{3}), y[77]);
      check(x[77], y(Slice{1, 40}));
    }
  }
}

}  // namespace xtape::testing
