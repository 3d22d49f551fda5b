#include <dlpack/dlpack.h>

#include <cstdint>

// A header older than 1.0 lacks the versioned struct, so its layout is stated here.
#ifndef DLPACK_FLAG_BITMASK_READ_ONLY
#define DLPACK_FLAG_BITMASK_READ_ONLY 1U
#define DLPACK_MAJOR_VERSION 1
#define DLPACK_MINOR_VERSION 0
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

#include "support/testing.hpp"
#include "xtape/interop/dlpack.hpp"
#include "xtape/runtime.hpp"

using namespace xtape;

TEST_CASE("a versioned export is read-only, and only its major version is taken back") {
  const std::int64_t before = memory_stats().live_bytes;
  {
    const Tensor x = constant({{1, 2}, {3, 4}});
    DLManagedTensorVersioned* managed = to_dlpack_versioned(x);
    CHECK(managed->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
    CHECK(managed->dl_tensor.data == x.raw_data());
    ++managed->version.major;
    CHECK_ERROR(ValueError, "major version 1, got 2", from_dlpack(managed));
    --managed->version.major;
    ++managed->version.minor;
    CHECK_TENSOR(from_dlpack(managed), x);
    CHECK_TENSOR(from_dlpack(to_dlpack_versioned(x[1])), x[1]);
    CHECK_ERROR(ValueError, "null", from_dlpack(nullptr));
  }
  CHECK(memory_stats().live_bytes == before);
}
