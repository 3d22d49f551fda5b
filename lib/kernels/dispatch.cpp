#include "kernels/dispatch.hpp"

#include <strings.h>

#include <algorithm>
#include <cstdlib>

#include "xtape/runtime.hpp"

#ifdef XTAPE_HAS_AVX2
#include <cpuid.h>
#endif

namespace xtape {
namespace kernels {
namespace {

#ifdef __x86_64__
constexpr const char* isa_names[] = {"sse2", "avx2", "avx512"};
#else
constexpr const char* isa_names[] = {"neon", "avx2", "avx512"};
#endif

#ifdef XTAPE_HAS_AVX2
// Not every compiler's `__builtin_cpu_supports` knows it.
bool has_f16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

// All that the copy's flags in lib/CMakeLists.txt let the compiler use, what they imply included:
// a virtual machine can hide any one of them.
bool runs_avx2_copy() {
  return __builtin_cpu_supports("sse3") && __builtin_cpu_supports("ssse3") &&
         __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("sse4.2") &&
         __builtin_cpu_supports("popcnt") && __builtin_cpu_supports("avx") &&
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
}
#endif

Isa best_isa() {
#ifdef XTAPE_HAS_AVX2
  __builtin_cpu_init();
  if (!runs_avx2_copy()) return Isa::baseline;
#ifdef XTAPE_HAS_AVX512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    return Isa::avx512;
  }
#endif
  return Isa::avx2;
#else
  return Isa::baseline;
#endif
}

Isa allowed_isa() {
  const char* setting = std::getenv("XTAPE_SIMD");
  if (setting == nullptr) return Isa::avx512;
  if (strcasecmp(setting, "baseline") == 0 || strcasecmp(setting, isa_names[0]) == 0) {
    return Isa::baseline;
  }
  return strcasecmp(setting, "avx2") == 0 ? Isa::avx2 : Isa::avx512;
}

}  // namespace

Isa active_isa() {
  static const Isa isa = std::min(best_isa(), allowed_isa());
  return isa;
}

}  // namespace kernels

std::string simd_level() { return kernels::isa_names[static_cast<int>(kernels::active_isa())]; }

}  // namespace xtape
