// xtensor as the kernels use it: on xsimd, and under a name of its own for each instruction set,
// for the reason that batch.hpp gives.
#pragma once

#include "kernels/simd/batch.hpp"

#ifndef XTENSOR_USE_XSIMD
#define XTENSOR_USE_XSIMD
#endif
#define xsimd XTAPE_PASTE(xtape_xsimd_, XTAPE_ISA)
#define xt XTAPE_PASTE(xtape_xt_, XTAPE_ISA)
#define xt_simd XTAPE_PASTE(xtape_xt_simd_, XTAPE_ISA)
#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/core/xmath.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xmath.hpp>
#endif
#undef xt_simd
#undef xt
#undef xsimd

namespace xtape::kernels::XTAPE_ISA {

namespace xt = ::XTAPE_PASTE(xtape_xt_, XTAPE_ISA);

}  // namespace xtape::kernels::XTAPE_ISA
