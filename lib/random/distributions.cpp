#include <algorithm>

#include "dispatch/op.hpp"
#include "random/draw.hpp"

namespace xtape {
namespace detail {
namespace {

__extension__ using Wide = unsigned __int128;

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
void fill_integers(const Tensor& out, const Tensor& keys, std::int64_t count, std::uint64_t low,
                   std::uint64_t span) {
  auto* values = mutable_data<std::uint64_t>(out);
  const auto scale = [=](std::int64_t i, const std::uint64_t* words) {
    values[i] = low + below<words_each>(span, words);
  };
  for_random_ranges(keys, count, std::int64_t{8} * words_each,
                    [&](std::int64_t first, std::int64_t length, kernels::RandomSource source) {
                      for_each_value<words_each>(first, length, source, scale);
                    });
}

// Fisher and Yates's shuffle, inside out: each new value displaces a random earlier one.
void fill_permutations(const Tensor& out, const Tensor& keys, std::int64_t count) {
  for_each_key(keys, [&](std::int64_t row, kernels::RandomSource source) {
    auto* values = mutable_data<std::int64_t>(out) + row * count;
    for_each_value<1>(0, count, source, [=](std::int64_t i, const std::uint64_t* words) {
      values[i] = i;
      std::swap(values[i], values[below<1>(i + 1, words)]);
    });
  });
}

// Rounding to the nearest would give 1, so the digits that a half lacks are cut.
void cut_digits(const Tensor& fractions, DType half) {
  const std::uint32_t kept = half == float16 ? 0xFFFFE000 : 0xFFFF0000;
  for (float& value : Span<float>(mutable_data<float>(fractions), node(fractions).size)) {
    value = same_bits<float>(same_bits<std::uint32_t>(value) & kept);
  }
}

enum class Kind : std::uint8_t { normal, uniform, integers, permutation };

struct Draw : Unlisted {
  static constexpr auto name = "Draw";
  static constexpr auto calculus = Calculus::cut;
  static constexpr auto batching = Batching::leading;
  const char* caller;
  Kind kind;
  Shape shape;
  DType dtype;
  std::int64_t low = 0, high = 0;

  void fields(Fields& field) {
    field.choice("kind", kind, {"normal", "uniform", "integers", "permutation"});
    field("shape", shape);
    field("dtype", dtype);
    field("low", low);
    field("high", high);
  }
  std::uint64_t span() const {
    return static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  }
  std::int64_t random_bytes() const {
    return span() >> 32 != 0 ? 16 : static_cast<std::int64_t>(dtype_size(working_dtype(dtype)));
  }
  Tensor from(random::Generator& generator) const {
    return run(*this, draw_key(generator, blocks_for(checked_size(caller, shape), random_bytes())));
  }

  Tensor forward(const Tensor& keys) const {
    const Shape rows = subshape(keys.shape(), 0, keys.shape().size() - 1);
    const Tensor out = allocate(caller, working_dtype(dtype), joined(rows, shape));
    const std::int64_t count = product(shape, 0, shape.size()), bytes = random_bytes();
    if (kind == Kind::permutation) {
      fill_permutations(out, keys, count);
    } else if (kind == Kind::integers) {
      (bytes == 8 ? fill_integers<1> : fill_integers<2>)(out, keys, count, low, span());
    } else {
      const kernels::RandomKernels& all = kernels::random_kernels();
      const auto fill = kernel_for(kind == Kind::normal ? all.normal : all.uniform, out.dtype());
      for_random_ranges(keys, count, bytes,
                        [&](std::int64_t first, std::int64_t length, kernels::RandomSource source) {
                          fill(mutable_data<char>(out) + first * bytes, length, source);
                        });
      if (kind == Kind::uniform && is_half(dtype)) cut_digits(out, dtype);
    }
    return converted(out, dtype);
  }
};

}  // namespace
}  // namespace detail

namespace random {

using detail::default_generator;
using detail::Draw;
using detail::Kind;

Tensor Generator::normal(const Shape& shape, DType dtype) {
  detail::check_dtype("normal", dtype, detail::floats);
  return Draw{{}, "normal", Kind::normal, shape, dtype}.from(*this);
}

Tensor Generator::uniform(const Shape& shape, DType dtype) {
  detail::check_dtype("uniform", dtype, detail::floats);
  return Draw{{}, "uniform", Kind::uniform, shape, dtype}.from(*this);
}

Tensor Generator::integers(const Shape& shape, std::int64_t low, std::int64_t high) {
  if (low >= high) {
    detail::fail<ValueError>("integers", "low must be less than high, got ", low, " and ", high);
  }
  return Draw{{}, "integers", Kind::integers, shape, int64, low, high}.from(*this);
}

Tensor Generator::permutation(std::int64_t n) {
  if (n < 0) detail::fail<ValueError>("permutation", "n must be at least 0, got ", n);
  return Draw{{}, "permutation", Kind::permutation, {n}, int64}.from(*this);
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
