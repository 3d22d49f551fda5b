// Products, quotients, sizes and exponentials of complex numbers. xsimd's own overflow early, and
// lose infinities.
#include "kernels/elementwise.hpp"
#include "kernels/long_tail.hpp"
#include "kernels/simd/complex.hpp"
#include "kernels/simd/floats.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using math::by_type;
using math::Mask;
using math::pick;
using std::int64_t;

// A whole register's numbers lie in the order that parts them with no move between its blocks of 16
// bytes, as those moves would take longer than a product.
template <class T>
struct Order {
  static constexpr int width = lanes<T>, half_block = 8 / sizeof(T);

  static constexpr int number_in(int lane) {
    const int piece = lane / half_block;
    return piece % 2 * width / 2 + piece / 2 * half_block + lane % half_block;
  }
  static constexpr int lane_of(int number) {
    const int within = number % (width / 2);
    return (within / half_block * 2 + number / (width / 2)) * half_block + within % half_block;
  }
};

// How a loop reads and writes a register's worth of reals, or of complex numbers.
template <class Value>
struct Stream;

template <class T, class Arch>
struct Stream<xsimd::batch<T, Arch>> {
  using Part = T;
  static constexpr int parts = 1;
  static Batch<T> repeat(const T* from) { return *from; }
  static Batch<T> read(const T* from, int64_t count) {
    if (count != lanes<T>) return load_partial(from, count);
    return shuffle(load(from), load(from), [](int i) { return Order<T>::number_in(i); });
  }
  static void write(T* to, Batch<T> x, int64_t count) {
    if (count != lanes<T>) return store_partial(to, x, count);
    store(to, shuffle(x, x, [](int i) { return Order<T>::lane_of(i); }));
  }
};

template <class T, class Arch>
struct Stream<Complex<xsimd::batch<T, Arch>>> {
  using Part = T;
  static constexpr int parts = 2;
  static Complexes<T> repeat(const T* from) { return repeat_complex(from); }
  // Ones pad a tail, since a zero would send a quotient down the careful path.
  static Complexes<T> read(const T* from, int64_t count) {
    if (count != lanes<T>) {
      const Complexes<T> z = load_complex(from, count);
      return {pick(first_lanes<T>(count), z.real, 1), z.imag};
    }
    const Batch<T> low = load(from), high = load(from + lanes<T>);
    return {shuffle(low, high, [](int i) { return 2 * Order<T>::number_in(i); }),
            shuffle(low, high, [](int i) { return 2 * Order<T>::number_in(i) + 1; })};
  }
  static void write(T* to, Complexes<T> z, int64_t count) {
    if (count != lanes<T>) return store_complex(to, z, count);
    constexpr int width = lanes<T>;
    store(to,
          shuffle(z.real, z.imag, [](int i) { return Order<T>::lane_of(i / 2) + i % 2 * width; }));
    store(to + width, shuffle(z.real, z.imag, [](int i) {
            return Order<T>::lane_of((i + width) / 2) + i % 2 * width;
          }));
  }
};

template <auto f, class Signature = decltype(f)>
struct Loop;

template <auto f, class Out, class... In>
struct Loop<f, Out (*)(In...)> {
  using T = typename Stream<Out>::Part;

  template <class Value>
  static Value fetch(const void* input, bool is_scalar, int64_t at, int64_t count) {
    const T* first = static_cast<const T*>(input);
    if (is_scalar) return Stream<Value>::repeat(first);
    return Stream<Value>::read(first + Stream<Value>::parts * at, count);
  }

  template <std::size_t... i>
  static void run(T* out, int64_t count, const void* const* inputs, unsigned scalars,
                  std::index_sequence<i...> /*unused*/) {
    const void* const from[] = {inputs[i]...};
    const auto step = [&](int64_t at, int64_t some) {
      Stream<Out>::write(out + Stream<Out>::parts * at,
                         f(fetch<In>(from[i], ((scalars >> i) & 1) != 0, at, some)...), some);
    };
    int64_t at = 0;
    for (; at + lanes<T> <= count; at += lanes<T>) step(at, lanes<T>);
    if (at < count) step(at, count - at);
  }

  __attribute__((flatten)) static void kernel(void* out, int64_t count, const void* const* inputs,
                                              unsigned scalars) {
    run(static_cast<T*>(out), count, inputs, scalars, std::index_sequence_for<In...>());
  }
};

// Takes registers one by one, so that the usual path need not put them in memory.
template <class T>
__attribute__((noinline, cold)) Complexes<T> mend_lanes(Careful function, Batch<T> chosen,
                                                        Batch<T> real, Batch<T> imag, Batch<T> a,
                                                        Batch<T> b, Batch<T> c, Batch<T> d) {
  T results[2 * lanes<T>], x[2 * lanes<T>], y[2 * lanes<T>];
  store_complex<T>(results, {real, imag});
  store_complex<T>(x, {a, b});
  store_complex<T>(y, {c, d});
  for (int i = 0; i < lanes<T>; ++i) {
    if (chosen.data[i] != 0) compute_carefully(function, results + 2 * i, x + 2 * i, y + 2 * i);
  }
  return load_complex(results);
}

// `result` in the `usual` lanes, and the C++ library's in the others.
template <class T>
Complexes<T> or_carefully(Mask<T> usual, Complexes<T> result, Careful function, Complexes<T> x,
                          Complexes<T> y) {
  if (__builtin_expect(xsimd::all(usual), 1)) return result;
  return mend_lanes<T>(function, math::clear(usual, 1), result.real, result.imag, x.real, x.imag,
                       y.real, y.imag);
}

template <class T>
Mask<T> is_zero(Complexes<T> z) {
  return (z.real == 0) & (z.imag == 0);
}

template <class T>
Complexes<T> clear(Mask<T> condition, Complexes<T> z) {
  return {math::clear(condition, z.real), math::clear(condition, z.imag)};
}

// Not fused, so that it commutes, and z conj(z) is real.
template <class T>
Complexes<T> multiply(Complexes<T> x, Complexes<T> y) {
  const Complexes<T> product = {x.real * y.real - x.imag * y.imag,
                                x.real * y.imag + x.imag * y.real};
  return or_carefully<T>(product.real == product.real, product, Careful::multiply, x, y);
}

template <class T>
Complexes<T> mul_no_nan(Complexes<T> x, Complexes<T> y) {
  return clear<T>(is_zero(y), multiply(x, y));
}

template <class T>
Complexes<T> absorbing_multiply(Complexes<T> x, Complexes<T> y) {
  return clear<T>(is_zero(x) | is_zero(y), multiply(x, y));
}

template <class T>
Complexes<T> square(Complexes<T> x) {
  return multiply(x, x);
}

// Smith's method, which divides by a real number as the reals do.
template <class T>
Complexes<T> divide(Complexes<T> x, Complexes<T> y) {
  const Mask<T> steep = math::abs(y.imag) > math::abs(y.real);
  const Batch<T> major = pick(steep, y.imag, y.real), minor = pick(steep, y.real, y.imag);
  const Batch<T> ratio = minor / major, divisor = major + minor * ratio;
  const Batch<T> of_real = pick(steep, ratio, 1), of_imag = pick(steep, 1, ratio);
  const Complexes<T> scaled = {x.real * of_real + x.imag * of_imag,
                               x.imag * of_real - x.real * of_imag};
  const auto is_moderate = [](Batch<T> size) {
    return (size > by_type<T>(0x1p-100, 0x1p-960)) & (size < math::infinity<T>);
  };
  const Mask<T> usual = is_moderate(math::abs(divisor)) &
                        (is_moderate(math::abs(scaled.real) + math::abs(scaled.imag)) | is_zero(x));
  return or_carefully<T>(usual, {scaled.real / divisor, scaled.imag / divisor}, Careful::divide, x,
                         y);
}

template <class T>
Complexes<T> div_no_nan(Complexes<T> x, Complexes<T> y) {
  return clear<T>(is_zero(y), divide(x, y));
}

template <class T>
Complexes<T> xdivy(Complexes<T> x, Complexes<T> y) {
  return clear<T>(is_zero(x), divide(x, y));
}

template <class T>
Complexes<T> reciprocal(Complexes<T> x) {
  return divide<T>({T{1}, T{0}}, x);
}

template <class T>
Complexes<T> conj(Complexes<T> x) {
  return {x.real, negated(x.imag)};
}

template <class T>
Batch<T> magnitude(Complexes<T> x) {
  const Batch<T> sum = mul_add(x.real, x.real, x.imag * x.imag);
  const Mask<T> usual =
      ((sum > by_type<T>(0x1p-100, 0x1p-960)) & (sum < math::infinity<T>)) | is_zero(x);
  return or_carefully<T>(usual, {xsimd::sqrt(sum), T{0}}, Careful::abs, x, x).real;
}

template <class T>
Complexes<T> sign(Complexes<T> x) {
  const Batch<T> size = pick(is_zero(x), 1, magnitude(x));
  return {x.real / size, x.imag / size};
}

template <class T>
Batch<T> real_part(Complexes<T> x) {
  return x.real;
}

template <class T>
Batch<T> imag_part(Complexes<T> x) {
  return x.imag;
}

template <class T>
Complexes<T> from_real(Batch<T> x) {
  return {x, T{0}};
}

template <class T>
Complexes<T> from_parts(Batch<T> real, Batch<T> imag) {
  return {real, imag};
}

template <class T>
Complexes<T> finish_exp(Complexes<T> x, Batch<T> size, Batch<T> cosine, Batch<T> sine) {
  const Mask<T> usual =
      (math::abs(x.real) < by_type<T>(87, 708)) & (math::abs(x.imag) < math::infinity<T>);
  return or_carefully<T>(usual, {size * cosine, size * sine}, Careful::exp, x, x);
}

// The real kernels do the work, on a cached block at a time.
template <class T>
void exponential(void* out, int64_t count, const void* const* inputs, unsigned scalars) {
  constexpr int64_t block = 256;
  const auto of_type = [](const FloatKernels& kernels) {
    return sizeof(T) == 4 ? kernels.float32 : kernels.float64;
  };
  alignas(64) T size[block], cosine[block], sine[block];
  for (int64_t start = 0; start < count; start += block) {
    const int64_t some = smaller(block, count - start);
    const void* const from[] = {static_cast<const T*>(inputs[0]) + (scalars != 0 ? 0 : 2 * start),
                                size, cosine, sine};
    Loop<&real_part<T>>::kernel(size, some, from, scalars);
    Loop<&imag_part<T>>::kernel(sine, some, from, scalars);
    of_type(exponential_kernels().exp)(size, some, from + 1, 0);
    of_type(trigonometric_kernels().cos)(cosine, some, from + 3, 0);
    of_type(trigonometric_kernels().sin)(sine, some, from + 3, 0);
    Loop<&finish_exp<T>>::kernel(static_cast<T*>(out) + 2 * start, some, from, scalars);
  }
}

#define XTAPE_COMPLEX_KERNELS(f) \
  ComplexKernels { Loop<&f<float>>::kernel, Loop<&f<double>>::kernel }

constexpr ComplexArithmetic make_table() {
  ComplexArithmetic table{};
  table.multiply = XTAPE_COMPLEX_KERNELS(multiply);
  table.mul_no_nan = XTAPE_COMPLEX_KERNELS(mul_no_nan);
  table.absorbing_multiply = XTAPE_COMPLEX_KERNELS(absorbing_multiply);
  table.square = XTAPE_COMPLEX_KERNELS(square);
  table.divide = XTAPE_COMPLEX_KERNELS(divide);
  table.div_no_nan = XTAPE_COMPLEX_KERNELS(div_no_nan);
  table.xdivy = XTAPE_COMPLEX_KERNELS(xdivy);
  table.reciprocal = XTAPE_COMPLEX_KERNELS(reciprocal);
  table.conj = XTAPE_COMPLEX_KERNELS(conj);
  table.abs = XTAPE_COMPLEX_KERNELS(magnitude);
  table.sign = XTAPE_COMPLEX_KERNELS(sign);
  table.exp = {exponential<float>, exponential<double>};
  table.real = XTAPE_COMPLEX_KERNELS(real_part);
  table.imag = XTAPE_COMPLEX_KERNELS(imag_part);
  table.from_real = XTAPE_COMPLEX_KERNELS(from_real);
  table.from_parts = XTAPE_COMPLEX_KERNELS(from_parts);
  return table;
}

}  // namespace

const ComplexArithmetic& complex_arithmetic() {
  static constexpr ComplexArithmetic table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
