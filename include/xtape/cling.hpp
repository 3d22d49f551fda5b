/// \file
/// All that cling, ROOT or a xeus-cling notebook needs: `#include "PREFIX/include/xtape/cling.hpp"`
/// adds the include path, loads the library, and makes xtape's values print.
#pragma once

#ifdef __CLING__

// The prefix may have been moved, so paths start from this file. A pragma can add to `__FILE__` but
// not shorten it, and ".." only leaves a folder: hence the folder named after this file.
#define XTAPE_PRAGMA_TEXT(words) _Pragma(#words)
#define XTAPE_PRAGMA(words) XTAPE_PRAGMA_TEXT(words)
#define XTAPE_IN_PREFIX(command, path) XTAPE_PRAGMA(cling command(__FILE__ ".d/../../../" path))

XTAPE_IN_PREFIX(add_include_path, "include")

#if __has_include("../../lib/libxtape.so")
XTAPE_IN_PREFIX(load, "lib/libxtape.so")
#elif __has_include("../../lib64/libxtape.so")
XTAPE_IN_PREFIX(load, "lib64/libxtape.so")
#elif defined(__x86_64__) && __has_include("../../lib/x86_64-linux-gnu/libxtape.so")
XTAPE_IN_PREFIX(load, "lib/x86_64-linux-gnu/libxtape.so")
#elif defined(__aarch64__) && __has_include("../../lib/aarch64-linux-gnu/libxtape.so")
XTAPE_IN_PREFIX(load, "lib/aarch64-linux-gnu/libxtape.so")
#else
#pragma cling load("libxtape")
#endif

#undef XTAPE_IN_PREFIX
#undef XTAPE_PRAGMA
#undef XTAPE_PRAGMA_TEXT

#endif

#include "xtape/cling.hpp.d/values.hpp"
#include "xtape/xtape.hpp"
