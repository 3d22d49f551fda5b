#include <algorithm>

#include "core/check.hpp"
#include "core/storage.hpp"
#include "random/draw.hpp"

namespace xtape {
namespace detail {
namespace {

__extension__ using Wide = unsigned __int128;

// In float32, unless `dtype` is float64.
Tensor draw_floats(const char* function, random::Generator& generator, const Shape& shape,
                   DType dtype, const kernels::ByDType<kernels::RandomKernel>& kernels) {
  check_dtype(function, dtype, floats);
  const bool wide = dtype == float64;
  Tensor out = allocate(function, wide ? float64 : float32, shape);
  const std::int64_t count = node(out).size, bytes = wide ? 8 : 4;
  for_random_ranges(draw(generator, count, bytes), count, bytes,
                    [&](std::int64_t first, std::int64_t length, kernels::RandomSource source) {
                      kernel_for(kernels, node(out).dtype)(mutable_data<char>(out) + first * bytes,
                                                           length, source);
                    });
  return out;
}

// Calls `use(i, words)` for each i in [first, first + count), with `words_each` random words.
template <int words_each, class Use>
void for_each_value(std::int64_t first, std::int64_t count, kernels::RandomSource source,
                    const Use& use) {
  constexpr std::int64_t chunk = 256;
  std::uint64_t words[chunk * words_each];
  for (std::int64_t done = 0; done < count; done += chunk, source.block += chunk * words_each / 2) {
    const std::int64_t length = std::min(chunk, count - done);
    kernels::random_kernels().bits_64(words, length * words_each, source);
    for (std::int64_t i = 0; i < length; ++i) use(first + done + i, words + i * words_each);
  }
}

// Scales a random fraction of `words_each` words to [0, span). It has at least 32 bits more than
// the span, so no two values' chances differ by more than a part in 2^32.
template <int words_each>
std::uint64_t below(std::uint64_t span, const std::uint64_t* words) {
  const Wide carry = words_each == 2 ? Wide{words[words_each - 1]} * span >> 64 : 0;
  return static_cast<std::uint64_t>((Wide{words[0]} * span + carry) >> 64);
}

template <int words_each>
void draw_integers(random::Generator& generator, const Tensor& out, std::uint64_t low,
                   std::uint64_t span) {
  constexpr std::int64_t bytes = 8 * words_each;
  auto* values = mutable_data<std::uint64_t>(out);
  const auto scale = [=](std::int64_t i, const std::uint64_t* words) {
    values[i] = low + below<words_each>(span, words);
  };
  for_random_ranges(draw(generator, node(out).size, bytes), node(out).size, bytes,
                    [&](std::int64_t first, std::int64_t length, kernels::RandomSource source) {
                      for_each_value<words_each>(first, length, source, scale);
                    });
}

}  // namespace
}  // namespace detail

namespace random {

using detail::default_generator;

Tensor Generator::normal(const Shape& shape, DType dtype) {
  return detail::converted(
      detail::draw_floats("normal", *this, shape, dtype, kernels::random_kernels().normal), dtype);
}

Tensor Generator::uniform(const Shape& shape, DType dtype) {
  using namespace detail;
  const Tensor out = draw_floats("uniform", *this, shape, dtype, kernels::random_kernels().uniform);
  if (is_half(dtype)) {
    // Rounding to the nearest would give 1, so cut the digits that a half lacks.
    const std::uint32_t kept = dtype == float16 ? 0xFFFFE000 : 0xFFFF0000;
    for (float& value : Span<float>(mutable_data<float>(out), node(out).size)) {
      value = same_bits<float>(same_bits<std::uint32_t>(value) & kept);
    }
  }
  return converted(out, dtype);
}

Tensor Generator::integers(const Shape& shape, std::int64_t low, std::int64_t high) {
  if (low >= high) {
    detail::fail<ValueError>("integers", "low must be less than high, got ", low, " and ", high);
  }
  Tensor out = detail::allocate("integers", int64, shape);
  const std::uint64_t span = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  if (span >> 32 == 0) {
    detail::draw_integers<1>(*this, out, low, span);
  } else {
    detail::draw_integers<2>(*this, out, low, span);
  }
  return out;
}

Tensor Generator::permutation(std::int64_t n) {
  if (n < 0) detail::fail<ValueError>("permutation", "n must be at least 0, got ", n);
  Tensor out = detail::allocate("permutation", int64, {n});
  auto* values = detail::mutable_data<std::int64_t>(out);
  // Fisher and Yates's shuffle, inside out: each new value displaces a random earlier one.
  detail::for_each_value<1>(0, n, detail::draw(*this, n, 8),
                            [=](std::int64_t i, const std::uint64_t* words) {
                              values[i] = i;
                              std::swap(values[i], values[detail::below<1>(i + 1, words)]);
                            });
  return out;
}

Tensor normal(const Shape& shape, DType dtype) { return default_generator().normal(shape, dtype); }

Tensor uniform(const Shape& shape, DType dtype) {
  return default_generator().uniform(shape, dtype);
}

Tensor integers(const Shape& shape, std::int64_t low, std::int64_t high) {
  return default_generator().integers(shape, low, high);
}

Tensor permutation(std::int64_t n) { return default_generator().permutation(n); }

}  // namespace random
}  // namespace xtape
