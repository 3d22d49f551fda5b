// What the fuzz targets share. A parser may give a result or refuse; all else is a finding.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "io/fault.hpp"
#include "xtape/runtime.hpp"

namespace xtape::fuzz {

/// Each target defines this.
void parse(std::string_view input);

/// The path of a file in memory that holds `bytes` until the next call.
inline std::string as_file(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  const auto size = static_cast<ssize_t>(bytes.size());
  if (ftruncate(descriptor, size) != 0 ||
      pwrite(descriptor, bytes.data(), bytes.size(), 0) != size) {
    std::abort();
  }
  return "/proc/self/fd/" + std::to_string(descriptor);
}

}  // namespace xtape::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers): a target is one source file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    xtape::fuzz::parse({reinterpret_cast<const char*>(data), size});
  } catch (const xtape::IoError&) {
  } catch (const xtape::detail::FileFault&) {
  }
  if (xtape::memory_stats().live_bytes != 0) std::abort();  // the pool hides leaks from ASan
  xtape::release_cached_memory();
  return 0;
}
