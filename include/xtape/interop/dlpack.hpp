/// \file
/// Between DLPack and Tensor. Opt-in: it needs `<dlpack/dlpack.h>`, 0.6 or later.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <cstring>
#include <memory>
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

/// What a consumer of a `Managed` tensor holds.
template <class Managed>
class DLPackExport {
 public:
  static Managed* of(const Tensor& x) {
    if (!x.defined()) throw_undefined("to_dlpack");
    return &(new DLPackExport(x))->managed_;
  }

  /// Its elements; but where they are a copy that was made here, the original's.
  static const void* elements_of(const Managed& managed) {
    const void* const data = managed.dl_tensor.data;
    if (managed.deleter != &destroy) return data;
    const auto& own = *static_cast<const DLPackExport*>(managed.manager_ctx);
    return data == own.copy_.get() ? own.tensor_.raw_data() : data;
  }

 private:
  // TensorFlow aborts on contiguous elements that are less aligned. It refuses other layouts.
  static constexpr std::size_t alignment = 64;
  struct alignas(alignment) Line {
    unsigned char bytes[alignment];
  };

  explicit DLPackExport(const Tensor& x)
      : tensor_(x), shape_(x.shape().begin(), x.shape().end()), strides_(x.strides()) {
    DLTensor& seen = managed_.dl_tensor;
    seen = {hold(x),       {kDLCPU, 0},     x.rank(), dlpack_dtype(x.dtype()),
            shape_.data(), strides_.data(), 0};
    managed_.manager_ctx = this;
    managed_.deleter = &destroy;
  }

  static void destroy(Managed* self) { delete static_cast<DLPackExport*>(self->manager_ctx); }

  /// The elements of `x`, or an aligned copy of them that it keeps.
  void* hold(const Tensor& x) {
    if (!x.is_contiguous() || reinterpret_cast<std::uintptr_t>(x.raw_data()) % alignment == 0) {
      return const_cast<void*>(x.raw_data());
    }
    const std::size_t bytes = static_cast<std::size_t>(x.size()) * dtype_size(x.dtype());
    copy_.reset(new Line[bytes / alignment + 1]);
    return std::memcpy(copy_.get(), x.raw_data(), bytes);
  }

  Tensor tensor_;
  std::unique_ptr<Line[]> copy_;
  std::vector<std::int64_t> shape_, strides_;
  Managed managed_ = {};
};

template <class Managed>
Tensor import_dlpack(Managed* managed) {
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
  const DType dtype = dtype_from_dlpack(source.dtype);
  const Shape shape(std::vector<std::int64_t>(source.shape, source.shape + source.ndim));
  const char* first = nullptr;
  if (source.data != nullptr) {
    first = static_cast<const char*>(DLPackExport<Managed>::elements_of(*managed));
    first += source.byte_offset;
  }
  const auto release = [managed] {
    if (managed->deleter != nullptr) managed->deleter(managed);
  };
  if (source.strides == nullptr) return from_buffer(first, dtype, shape, release);
  return from_buffer(first, dtype, shape,
                     std::vector<std::int64_t>(source.strides, source.strides + source.ndim),
                     release);
}

}  // namespace detail

/// Exports `x`, in place unless it is contiguous and not aligned to 64 bytes, as a row may be. The
/// consumer must not write the elements, and calls `deleter` once when it is done.
[[nodiscard]] inline DLManagedTensor* to_dlpack(const Tensor& x) {
  return detail::DLPackExport<DLManagedTensor>::of(x);
}

/// Imports a tensor in the CPU's memory, whose elements must then stay unchanged. Its `deleter`
/// runs when the last Tensor over them goes; if this throws, it is still the caller's.
inline Tensor from_dlpack(DLManagedTensor* managed) { return detail::import_dlpack(managed); }

#ifdef DLPACK_FLAG_BITMASK_READ_ONLY

/// Exports `x` as `to_dlpack` does, marked read-only. It needs DLPack 1.0 or later.
[[nodiscard]] inline DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& x) {
  auto* managed = detail::DLPackExport<DLManagedTensorVersioned>::of(x);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  return managed;
}

/// Imports a versioned tensor, read-only or not. Another major version is a ValueError.
template <class = void>  // so that a bare `nullptr` is not ambiguous
Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  if (managed != nullptr && managed->version.major != DLPACK_MAJOR_VERSION) {
    throw ValueError("from_dlpack: expected major version " + std::to_string(DLPACK_MAJOR_VERSION) +
                     ", got " + std::to_string(managed->version.major));
  }
  return detail::import_dlpack(managed);
}

#endif

}  // namespace xtape
