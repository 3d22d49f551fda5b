// Chooses among the copies of a kernel table.
//
// Each source in kernels/simd/ is compiled once for each instruction set, into the namespace
// kernels::XTAPE_ISA, and defines one function that returns a table of function pointers. Only the
// sources that arithmetic bounds, which lib/CMakeLists.txt lists, are compiled for AVX-512.
#pragma once

#include <cstdint>
#include <type_traits>

namespace xtape::kernels {

/// `baseline` is SSE2 on x86-64 and NEON on Arm.
enum class Isa : std::uint8_t { baseline, avx2, avx512 };

/// The best that was compiled, that the CPU has and that XTAPE_SIMD allows.
Isa active_isa();

/// Which copy of a table that has one for AVX-512. `narrow` is the best of the others. Short work
/// takes it, since one wide instruction slows some processors' clocks by a tenth for a millisecond.
enum class Width : std::uint8_t { narrow, wide };

/// The same kernels for float and for double.
template <template <class> class Kernels>
struct ByType {
  Kernels<float> floats;
  Kernels<double> doubles;

  template <class T>
  const Kernels<T>& of() const {
    if constexpr (std::is_same_v<T, float>) {
      return floats;
    } else {
      return doubles;
    }
  }
};

/// The same, for kernels that take untyped pointers.
template <class Kernels>
struct ByDType {
  Kernels float32, float64;
};

/// An elementwise loop over `count` elements. Input i is `count` contiguous elements or, if bit i
/// of `scalars` is set, one element to repeat. `out` may be one of the inputs.
using MapKernel = void (*)(void* out, std::int64_t count, const void* const* inputs,
                           unsigned scalars);

}  // namespace xtape::kernels

#ifdef XTAPE_HAS_AVX2
#define XTAPE_OR_AVX2(accessor) active_isa() >= Isa::avx2 ? avx2::accessor():
#else
#define XTAPE_OR_AVX2(accessor)
#endif

#ifdef XTAPE_HAS_AVX512
#define XTAPE_OR_AVX512(accessor) active_isa() == Isa::avx512 ? avx512::accessor():
#else
#define XTAPE_OR_AVX512(accessor)
#endif

#define XTAPE_DECLARE_COPY(isa, Table, accessor) \
  namespace isa {                                \
  const Table& accessor();                       \
  }

/// In namespace xtape::kernels: declares `accessor()` for each instruction set up to AVX2, and
/// defines the `kernels::accessor()` that gives the best one's table.
#define XTAPE_KERNEL_TABLE(Table, accessor)                                   \
  XTAPE_DECLARE_COPY(baseline, Table, accessor)                               \
  XTAPE_DECLARE_COPY(avx2, Table, accessor)                                   \
  inline const Table& accessor() {                                            \
    static const Table& table = XTAPE_OR_AVX2(accessor) baseline::accessor(); \
    return table;                                                             \
  }

/// The same with AVX-512 too, and `kernels::accessor(Width)`.
#define XTAPE_WIDE_KERNEL_TABLE(Table, accessor)                                    \
  XTAPE_DECLARE_COPY(baseline, Table, accessor)                                     \
  XTAPE_DECLARE_COPY(avx2, Table, accessor)                                         \
  XTAPE_DECLARE_COPY(avx512, Table, accessor)                                       \
  inline const Table& accessor(Width width) {                                       \
    static const Table* const tables[] = {                                          \
        &(XTAPE_OR_AVX2(accessor) baseline::accessor()),                            \
        &(XTAPE_OR_AVX512(accessor) XTAPE_OR_AVX2(accessor) baseline::accessor())}; \
    return *tables[static_cast<int>(width)];                                        \
  }
