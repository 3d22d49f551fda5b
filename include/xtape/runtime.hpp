/// \file
/// Threads, the instruction set, and memory.
#pragma once

#include <cstdint>
#include <string>

#include "xtape/export.hpp"

namespace xtape {

/// Sets how many threads a large op may use. It starts as `XTAPE_NUM_THREADS`, or else the number
/// of cores, within a container's CPU quota. Results have the same bits at any count.
XTAPE_API void set_num_threads(int count);

/// How many threads a large op may use.
XTAPE_API int num_threads();

/// The kernels in use: "sse2", "avx2", "avx512" or "neon". `XTAPE_SIMD` can lower it.
XTAPE_API std::string simd_level();

/// What the memory pool holds, totalled over threads.
struct MemoryStats {
  std::int64_t live_bytes;          ///< In tensors' elements, tapes and ops' scratch space.
  std::int64_t peak_bytes;          ///< The most that was live since `reset_peak_memory()`.
  std::int64_t cached_bytes;        ///< Freed, and kept for reuse.
  std::int64_t system_allocations;  ///< How often the pool has asked the system for memory.
};

/// Reads the pool's counters.
XTAPE_API MemoryStats memory_stats();

/// Starts `peak_bytes` again from `live_bytes`.
XTAPE_API void reset_peak_memory();

/// Gives the shared cache, and this thread's, back to the system.
XTAPE_API void release_cached_memory();

/// Caps the cache that threads share. It starts at 1 GiB.
XTAPE_API void set_cache_limit(std::int64_t bytes);

}  // namespace xtape
