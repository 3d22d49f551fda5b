// Decides how many columns a turn of a routine's loop takes.
#pragma once

#include "compile/x86/routine.hpp"

namespace xtape::detail::scalar::x86 {

inline constexpr int most_ways = 4;

/// Chooses the vectors' width.
Layout layout_of(const Plan& plan, const Segment& segment, bool has_avx512);

/// If the loop would wait for one long chain of results, repeats each of its instructions for
/// several vectors, and sets the layout's `ways`.
void interleave(Routine& routine, const Plan& plan);

}  // namespace xtape::detail::scalar::x86
