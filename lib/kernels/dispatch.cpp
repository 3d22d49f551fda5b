#include "kernels/dispatch.hpp"

#include <strings.h>

#include <algorithm>
#include <cstdlib>

#include "xtape/runtime.hpp"

namespace xtape {
namespace kernels {
namespace {

#ifdef __x86_64__
constexpr const char* isa_names[] = {"sse2", "avx2", "avx512"};
#else
constexpr const char* isa_names[] = {"neon", "avx2", "avx512"};
#endif

Isa best_isa() {
#ifdef XTAPE_HAS_AVX2
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::baseline;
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
