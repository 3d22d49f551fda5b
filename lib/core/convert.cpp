// Conversions between dtypes, and from C++ numbers.
#include "kernels/convert.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/check.hpp"
#include "core/map.hpp"
#include "core/observed.hpp"
#include "kernels/long_tail.hpp"

namespace xtape::detail {
namespace {

kernels::MapKernel direct_kernel(DType from, DType to) {
  if (is_complex(from) || is_complex(to)) {
    if (real_dtype(from) != real_dtype(to)) return nullptr;
    const kernels::ComplexArithmetic& table = kernels::complex_arithmetic();
    const kernels::ComplexKernels& parts = is_complex(to) ? table.from_real : table.real;
    return real_dtype(to) == float32 ? parts.complex64 : parts.complex128;
  }
  return kernels::convert_kernels().from_to[static_cast<int>(from)][static_cast<int>(to)];
}

// Rounding to odd keeps enough of the discarded bits for a second rounding, to a half, to be right.
float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || !std::isfinite(nearest)) return nearest;
  const auto bits = same_bits<std::uint32_t>(nearest);
  return same_bits<float>((std::abs(nearest) > std::abs(x) ? bits - 1 : bits) | 1);
}

// What has no kernel goes through a buffer of a dtype that loses nothing.
constexpr std::int64_t chunk = 256;

void convert_chunk(void* to, DType to_dtype, const void* from, DType from_dtype,
                   std::int64_t count) {
  double wide[chunk];
  float narrow[chunk];
  if (is_complex(from_dtype)) {
    visit<complexes>(from_dtype, [&](auto zero) {
      const auto* values = static_cast<const decltype(zero)*>(from);
      for (std::int64_t i = 0; i < count; ++i) {
        wide[i] = to_dtype == boolean ? values[i] != zero : static_cast<double>(values[i].real());
      }
    });
    convert(to, to_dtype, wide, float64, count);
  } else if (is_half(from_dtype)) {
    convert(narrow, float32, from, from_dtype, count);
    convert(to, to_dtype, narrow, float32, count);
  } else if (is_half(to_dtype)) {
    convert(wide, float64, from, from_dtype, count);
    std::transform(wide, wide + count, narrow, round_to_odd);
    convert(to, to_dtype, narrow, float32, count);
  } else if (to_dtype == complex64) {
    convert(narrow, float32, from, from_dtype, count);
    std::copy_n(narrow, count, static_cast<std::complex<float>*>(to));
  } else {
    convert(wide, float64, from, from_dtype, count);
    std::copy_n(wide, count, static_cast<std::complex<double>*>(to));
  }
}

// The number as an integer of that dtype, if it is one.
bool fits_integer(const Scalar& number, DType dtype, std::int64_t& value) {
  value = number.integer();
  if (is_differentiable(number.dtype())) {
    const double real = number.real();
    if (real != std::trunc(real) || real < -0x1p63 || real >= 0x1p63) return false;
    value = static_cast<std::int64_t>(real);
  }
  return visit<integers | booleans>(dtype, [&](auto zero) {
    using Limits = std::numeric_limits<decltype(zero)>;
    return value >= std::int64_t{Limits::min()} && value <= std::int64_t{Limits::max()};
  });
}

}  // namespace

void convert(void* to, DType to_dtype, const void* from, DType from_dtype, std::int64_t count) {
  if (count == 0) return;
  if (to_dtype == from_dtype) {
    std::memcpy(to, from, count * dtype_size(to_dtype));
  } else if (const kernels::MapKernel kernel = direct_kernel(from_dtype, to_dtype)) {
    kernel(to, count, &from, 0);
  } else if (is_complex(from_dtype) && is_complex(to_dtype)) {
    convert(to, real_dtype(to_dtype), from, real_dtype(from_dtype), 2 * count);
  } else {
    for (std::int64_t done = 0; done < count; done += chunk) {
      convert_chunk(static_cast<char*>(to) + done * dtype_size(to_dtype), to_dtype,
                    static_cast<const char*>(from) + done * dtype_size(from_dtype), from_dtype,
                    std::min(chunk, count - done));
    }
  }
}

Tensor converted(const Tensor& x, DType dtype) {
  note_host_read(x);
  const DType from = node(x).dtype;
  if (from == dtype) return x;
  check_dtype("cast", dtype, any_dtype);
  if (const kernels::MapKernel kernel = direct_kernel(from, dtype)) {
    return map({"cast", kernel, dtype}, x);
  }
  Tensor out = allocate_like(x, dtype);
  convert(mutable_data(out), dtype, data_of(packed(x)), from, node(x).size);
  return out;
}

void store_scalar(const char* function, const Scalar& number, DType dtype, void* to) {
  // Only an int64 has digits that its double may lack.
  if (contains(wide_floats, dtype) && number.imag() == 0 && std::abs(number.real()) < 0x1p53) {
    return visit<wide_floats>(dtype, [&](auto zero) {
      *static_cast<decltype(zero)*>(to) = static_cast<decltype(zero)>(number.real());
    });
  }
  std::int64_t integer = number.integer();
  if ((number.imag() != 0 && !is_complex(dtype)) ||
      (!is_differentiable(dtype) && !fits_integer(number, dtype, integer))) {
    fail<TypeError>(function, "the number ", number, " does not fit the dtype ", dtype,
                    "; convert the tensor with cast");
  }
  if (!is_differentiable(dtype) || !is_differentiable(number.dtype())) {
    convert(to, dtype, &integer, int64, 1);
  } else {
    const std::complex<double> value(number.real(), number.imag());
    convert(to, dtype, &value, complex128, 1);
  }
}

}  // namespace xtape::detail
