#include "ops/elementwise/long_tail.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "core/dtypes.hpp"
#include "ops/elementwise/xtensor_compat.hpp"

namespace xtape::detail::long_tail {
namespace {

template <class T>
auto adapted(T* first, std::int64_t count) {
  const std::array<std::size_t, 1> shape{static_cast<std::size_t>(count)};
  return xt::adapt(+first, shape[0], xt::no_ownership(), shape);
}

// A scalar is spread over a block, so that one expression serves every mix of arrays and scalars.
template <class Operator, class T>
void evaluate(void* out, std::int64_t count, const void* const* inputs, unsigned scalars) {
  constexpr std::int64_t block = 2048 / sizeof(T);
  std::array<T, block> repeated[2];
  const auto part = [&](int input, std::int64_t start, std::int64_t length) {
    const T* first = static_cast<const T*>(inputs[input]);
    const bool is_scalar = ((scalars >> input) & 1) != 0;
    if (is_scalar && start == 0) std::fill_n(repeated[input].data(), length, *first);
    return adapted<const T>(is_scalar ? repeated[input].data() : first + start, length);
  };
  const std::int64_t stride = scalars == 0 ? count : block;
  for (std::int64_t start = 0; start < count; start += stride) {
    const std::int64_t length = std::min(stride, count - start);
    const auto x = part(0, start, length), y = part(1, start, length);
    auto result = adapted(static_cast<T*>(out) + start, length);
    xt::noalias(result) = Operator()(x, y);
  }
}

// int8 wraps to the same bits as uint8.
template <class Operator, DTypeSet dtypes = complexes | set_of({uint8, int16})>
kernels::MapKernel kernel_of(DType dtype) {
  return visit<dtypes>(dtype == int8 ? uint8 : dtype,
                       [](auto zero) { return &evaluate<Operator, decltype(zero)>; });
}

}  // namespace

kernels::MapKernel add(DType dtype) { return kernel_of<std::plus<>>(dtype); }
kernels::MapKernel subtract(DType dtype) { return kernel_of<std::minus<>>(dtype); }
kernels::MapKernel multiply(DType dtype) { return kernel_of<std::multiplies<>>(dtype); }
kernels::MapKernel divide(DType dtype) { return kernel_of<std::divides<>, complexes>(dtype); }

}  // namespace xtape::detail::long_tail
