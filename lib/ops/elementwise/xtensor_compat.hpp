// The parts of xtensor that the library uses, wherever the installed version keeps them.
#pragma once

// xtensor's own SIMD loops compute their tails differently, so a value would depend on its
// position.
#undef XTENSOR_USE_XSIMD

#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/core/xnoalias.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xnoalias.hpp>
#endif
