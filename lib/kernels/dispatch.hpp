// Chooses among the copies of a kernel table.
//
// Each source in kernels/simd/ is compiled once for each instruction set, into the namespace
// kernels::XTAPE_ISA, and defines one function that returns a table of function pointers.
#pragma once

#include <cstdint>

namespace xtape::kernels {

/// `baseline` is SSE2 on x86-64 and NEON on Arm.
enum class Isa : std::uint8_t { baseline, avx2, avx512 };

/// The best that was compiled, that the CPU has and that XTAPE_SIMD allows.
Isa active_isa();

/// An elementwise loop over `count` elements. Input i is `count` contiguous elements or, if bit i
/// of `scalars` is set, one element to repeat. `out` may be one of the inputs.
using MapKernel = void (*)(void* out, std::int64_t count, const void* const* inputs,
                           unsigned scalars);

}  // namespace xtape::kernels

#ifdef XTAPE_HAS_AVX2
#define XTAPE_OR_AVX2(accessor) active_isa() == Isa::avx2 ? avx2::accessor():
#else
#define XTAPE_OR_AVX2(accessor)
#endif
#ifdef XTAPE_HAS_AVX512
#define XTAPE_OR_AVX512(accessor) active_isa() == Isa::avx512 ? avx512::accessor():
#else
#define XTAPE_OR_AVX512(accessor)
#endif

/// In namespace xtape::kernels: declares `accessor()` for each instruction set, and defines the
/// `kernels::accessor()` that gives the active one's table.
#define XTAPE_KERNEL_TABLE(Table, accessor)                                     \
  namespace baseline {                                                          \
  const Table& accessor();                                                      \
  }                                                                             \
  namespace avx2 {                                                              \
  const Table& accessor();                                                      \
  }                                                                             \
  namespace avx512 {                                                            \
  const Table& accessor();                                                      \
  }                                                                             \
  inline const Table& accessor() {                                              \
    static const Table& table =                                                 \
        XTAPE_OR_AVX512(accessor) XTAPE_OR_AVX2(accessor) baseline::accessor(); \
    return table;                                                               \
  }
