/// \file
/// Between DLPack and Tensor, without a copy. Opt-in: it needs `<dlpack/dlpack.h>`, 0.6 or later.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <string>
#include <vector>

#include "xtape/creation.hpp"

namespace xtape {
namespace detail {

inline DLDataType dlpack_dtype(DType dtype) {
  constexpr std::uint8_t bool_code = 6;  // kDLBool, which DLPack 0.8 named
  constexpr std::uint8_t codes[] = {bool_code, kDLInt,   kDLUInt,    kDLInt,
                                    kDLInt,    kDLInt,   kDLFloat,   kDLBfloat,
                                    kDLFloat,  kDLFloat, kDLComplex, kDLComplex};
  return {codes[static_cast<int>(dtype)], static_cast<std::uint8_t>(8 * dtype_size(dtype)), 1};
}

inline DType dtype_from_dlpack(DLDataType type) {
  for (int index = 0; type.lanes == 1 && index <= static_cast<int>(complex128); ++index) {
    const DLDataType candidate = dlpack_dtype(static_cast<DType>(index));
    if (candidate.code == type.code && candidate.bits == type.bits)
      return static_cast<DType>(index);
  }
  throw TypeError("from_dlpack: expected one of xtape's dtypes, got code " +
                  std::to_string(type.code) + " with " + std::to_string(type.bits) + " bits and " +
                  std::to_string(type.lanes) + " lanes");
}

}  // namespace detail

/// Exports `x`. The consumer must not write the elements, and calls `deleter` once when it is done.
[[nodiscard]] inline DLManagedTensor* to_dlpack(const Tensor& x) {
  struct Export {
    Tensor tensor;
    std::vector<std::int64_t> shape, strides;
    DLManagedTensor managed;
  };
  if (!x.defined()) detail::throw_undefined("to_dlpack");
  auto* kept = new Export{x, {x.shape().begin(), x.shape().end()}, x.strides(), {}};
  kept->managed = {{const_cast<void*>(x.raw_data()),
                    {kDLCPU, 0},
                    x.rank(),
                    detail::dlpack_dtype(x.dtype()),
                    kept->shape.data(),
                    kept->strides.data(),
                    0},
                   kept,
                   [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
  return &kept->managed;
}

/// Imports a tensor in the CPU's memory, whose elements must then stay unchanged. Its `deleter`
/// runs when the last Tensor over them goes; if this throws, it is still the caller's.
inline Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) throw ValueError("from_dlpack: expected a tensor, got null");
  const DLTensor& source = managed->dl_tensor;
  if (source.device.device_type != kDLCPU && source.device.device_type != kDLCUDAHost) {
    throw ValueError("from_dlpack: expected the CPU's memory, got device type " +
                     std::to_string(static_cast<int>(source.device.device_type)));
  }
  if (source.ndim < 0 || source.ndim > static_cast<int>(Shape::max_rank) ||
      (source.ndim > 0 && source.shape == nullptr)) {
    throw ShapeError("from_dlpack: expected a shape of rank 0 to 32, got rank " +
                     std::to_string(source.ndim));
  }
  const DType dtype = detail::dtype_from_dlpack(source.dtype);
  const Shape shape(std::vector<std::int64_t>(source.shape, source.shape + source.ndim));
  const char* first =
      source.data == nullptr ? nullptr : static_cast<const char*>(source.data) + source.byte_offset;
  const auto release = [managed] {
    if (managed->deleter != nullptr) managed->deleter(managed);
  };
  if (source.strides == nullptr) return from_buffer(first, dtype, shape, release);
  return from_buffer(first, dtype, shape,
                     std::vector<std::int64_t>(source.strides, source.strides + source.ndim),
                     release);
}

}  // namespace xtape
