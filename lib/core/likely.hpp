// Hints for the paths of small ops. Unaided, the compiler takes the end of a long row of checks for
// a rare case, and compiles it for size.
#pragma once

#define XTAPE_LIKELY(...) __builtin_expect(static_cast<bool>(__VA_ARGS__), 1)
#define XTAPE_UNLIKELY(...) __builtin_expect(static_cast<bool>(__VA_ARGS__), 0)
