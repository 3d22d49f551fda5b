#include "xtape/interop/dlpack.hpp"

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/runtime.hpp"

using namespace xtape;

TEST_CASE("every dtype and layout goes through DLPack and back in place") {
  const std::int64_t before = memory_stats().live_bytes;
  for (int index = 0; index <= static_cast<int>(complex128); ++index) {
    const Tensor x = constant({{1, 0, 0}, {1, 1, 0}}, static_cast<DType>(index));
    for (const Tensor& view : {x, transpose(x), reverse(x, 1), x(all, 1), x(1, 1)}) {
      const Tensor back = from_dlpack(to_dlpack(view));
      CHECK(back.raw_data() == view.raw_data());
      CHECK_TENSOR(back, view);
    }
  }
  CHECK(memory_stats().live_bytes == before);
}

TEST_CASE("every contiguous export is aligned to 64 bytes") {
  for (int index = 0; index <= static_cast<int>(complex128); ++index) {
    const Tensor x = constant({{1, 0, 0}, {0, 1, 1}}, static_cast<DType>(index));
    for (const Tensor& part : {x, x[1], x(Slice{1, 2}), x(1, 1), x(1, Slice{1, 1})}) {
      DLManagedTensor* managed = to_dlpack(part);
      CHECK(reinterpret_cast<std::uintptr_t>(managed->dl_tensor.data) % 64 == 0);
      CHECK(managed->dl_tensor.byte_offset == 0);
      CHECK_TENSOR(from_dlpack(managed), part);
    }
  }
}

TEST_CASE("an export outlives its tensor") {
  DLManagedTensor* managed = to_dlpack(transpose(constant({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}})));
  const Tensor reuses_freed_memory = zeros({2, 3});
  const DLTensor& seen = managed->dl_tensor;
  CHECK((seen.dtype.code == kDLFloat && seen.dtype.bits == 32 && seen.ndim == 2));
  CHECK((seen.shape[0] == 3 && seen.strides[0] == 1 && seen.strides[1] == 3));
  CHECK(static_cast<const float*>(seen.data)[5] == 6);
  managed->deleter(managed);
}

TEST_CASE("an import is deleted once, and only if it was taken") {
  std::int16_t values[] = {0, 1, 2, 3, 4};
  std::int64_t shape[] = {2, 2};
  int deleted = 0;
  DLManagedTensor managed{{values, {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape, nullptr, 2},
                          &deleted,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  CHECK_TENSOR(from_dlpack(&managed), constant({{1, 2}, {3, 4}}, int16));
  CHECK(deleted == 1);

  shape[0] = -1;
  CHECK_ERROR(ShapeError, "-1", from_dlpack(&managed));
  managed.dl_tensor.dtype.code = kDLUInt;
  CHECK_ERROR(TypeError, "16 bits", from_dlpack(&managed));
  managed.dl_tensor.device.device_type = kDLCUDA;
  CHECK_ERROR(ValueError, "CPU", from_dlpack(&managed));
  CHECK_ERROR(ValueError, "null", from_dlpack(nullptr));
  CHECK(deleted == 1);
}
