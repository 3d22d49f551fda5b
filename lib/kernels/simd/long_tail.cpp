// Narrow integers, and sums of complex numbers, as xtensor expressions.
#include "kernels/long_tail.hpp"
#include "kernels/simd/swapped.hpp"
#include "kernels/simd/xtensor.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int16_t;
using std::int64_t;
using std::int8_t;
using std::uint8_t;

// An expression that is never destroyed. Each holds an empty shared_ptr, whose destructor would
// leave code for this instruction set where any other code may be handed it.
template <class Expression>
union Kept {
  Expression value;
  ~Kept() {}  // NOLINT(modernize-use-equals-default): a union's would be deleted
};

template <class Make>
auto kept(const Make& make) {
  return Kept<decltype(make())>{make()};
}

template <class T>
auto adapted(T* first, int64_t count) {
  const std::array<std::size_t, 1> shape{static_cast<std::size_t>(count)};
  return kept([&] { return xt::adapt(+first, shape[0], xt::no_ownership(), shape); });
}

template <class Result, class Formula, class... Operands>
void assign(Result result, Formula formula, const Operands&... operands) {
  const auto expression =
      kept([&] { return xt::make_lambda_xfunction(Formula(formula), operands.value...); });
  xt::assign_data(result.value, expression.value, /*trivial=*/true);
}

// Evaluates `formula` on elements that are each `parts` Ts. A scalar is spread over a block, so
// that one expression serves every mix of arrays and scalars.
template <const auto& formula, class Out, class T, int parts, std::size_t... i>
__attribute__((flatten)) void evaluate(void* out, int64_t count, const void* const* inputs,
                                       unsigned scalars) {
  constexpr int64_t block = 2048 / sizeof(T);
  alignas(64) T repeated[sizeof...(i)][block];
  const int64_t total = count * parts, stride = scalars == 0 ? total : smaller(total, block);
  const T* from[] = {static_cast<const T*>(inputs[i])...};
  for (std::size_t input = 0; input < sizeof...(i); ++input) {
    if (((scalars >> input) & 1) == 0) continue;
    for (int64_t at = 0; at < stride; at += parts) {
      std::memcpy(repeated[input] + at, from[input], parts * sizeof(T));
    }
  }
  for (int64_t start = 0; start < total; start += stride) {
    const int64_t length = smaller(stride, total - start);
    assign(adapted(static_cast<Out*>(out) + start, length), formula,
           adapted<const T>(((scalars >> i) & 1) != 0 ? repeated[i] : from[i] + start, length)...);
  }
}

// These take numbers or batches. C++ widens a narrow number, which the return type undoes.
constexpr auto add = [](auto x, auto y) -> decltype(x) { return x + y; };
constexpr auto subtract = [](auto x, auto y) -> decltype(x) { return x - y; };
constexpr auto multiply = [](auto x, auto y) -> decltype(x) { return x * y; };
constexpr auto negative = [](auto x) -> decltype(x) { return -x; };
constexpr auto square = [](auto x) { return multiply(x, x); };
constexpr auto squared_difference = [](auto x, auto y) { return square(subtract(x, y)); };
constexpr auto maximum = [](auto x, auto y) -> decltype(x) { return xsimd::max(x, y); };
constexpr auto minimum = [](auto x, auto y) -> decltype(x) { return xsimd::min(x, y); };
constexpr auto clip = [](auto x, auto low, auto high) { return maximum(minimum(x, high), low); };
constexpr auto magnitude = [](auto x) { return maximum(x, negative(x)); };
constexpr auto same = [](auto x) { return x; };

// xtensor stores no batch of truths as bytes, so it is the compiler that vectorises these.
constexpr auto equal = [](int x, int y) { return x == y; };
constexpr auto not_equal = [](int x, int y) { return x != y; };
constexpr auto less = [](int x, int y) { return x < y; };
constexpr auto less_equal = [](int x, int y) { return x <= y; };

template <const auto& formula, class T, std::size_t... i>
constexpr MapKernel of_integers = evaluate<formula, T, T, 1, i...>;

// An int8 wraps to the same bits as a uint8.
template <const auto& formula, std::size_t... i>
constexpr NarrowKernels wrapping = {of_integers<formula, uint8_t, i...>,
                                    of_integers<formula, uint8_t, i...>,
                                    of_integers<formula, int16_t, i...>};

template <const auto& formula, std::size_t... i>
constexpr NarrowKernels ordering = {of_integers<formula, int8_t, i...>,
                                    of_integers<formula, uint8_t, i...>,
                                    of_integers<formula, int16_t, i...>};

template <const auto& formula, class Int8 = int8_t>
constexpr NarrowKernels comparing = {evaluate<formula, uint8_t, Int8, 1, 0, 1>,
                                     evaluate<formula, uint8_t, uint8_t, 1, 0, 1>,
                                     evaluate<formula, uint8_t, int16_t, 1, 0, 1>};

template <const NarrowKernels& kernels>
constexpr NarrowKernels mirrored = {swapped<kernels.int8>, swapped<kernels.uint8>,
                                    swapped<kernels.int16>};

template <const auto& formula, std::size_t... i>
constexpr ComplexKernels by_part = {evaluate<formula, float, float, 2, i...>,
                                    evaluate<formula, double, double, 2, i...>};

constexpr LongTailKernels make_table() {
  LongTailKernels table{};
  table.add = wrapping<add, 0, 1>;
  table.subtract = wrapping<subtract, 0, 1>;
  table.multiply = wrapping<multiply, 0, 1>;
  table.negative = wrapping<negative, 0>;
  table.square = wrapping<square, 0>;
  table.squared_difference = wrapping<squared_difference, 0, 1>;
  table.abs = {of_integers<magnitude, int8_t, 0>, of_integers<same, uint8_t, 0>,
               of_integers<magnitude, int16_t, 0>};
  table.maximum = ordering<maximum, 0, 1>;
  table.minimum = ordering<minimum, 0, 1>;
  table.clip = ordering<clip, 0, 1, 2>;
  table.equal = comparing<equal, uint8_t>;
  table.not_equal = comparing<not_equal, uint8_t>;
  table.less = comparing<less>;
  table.less_equal = comparing<less_equal>;
  table.greater = mirrored<comparing<less>>;
  table.greater_equal = mirrored<comparing<less_equal>>;
  table.complex_add = by_part<add, 0, 1>;
  table.complex_subtract = by_part<subtract, 0, 1>;
  table.complex_negative = by_part<negative, 0>;
  return table;
}

}  // namespace

const LongTailKernels& long_tail_kernels() {
  static constexpr LongTailKernels table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
