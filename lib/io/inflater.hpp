// Deflated data in a range of a file.
#pragma once

#include <zlib.h>

#include <array>
#include <cstdint>

#include "io/file.hpp"

namespace xtape::detail {

/// Deflate cannot shrink data further, so a header that claims more is false.
inline constexpr std::uint64_t greatest_deflate_ratio = 1032;

/// zlib's own `gzread` would not do: it can miss that the checksum was cut off.
class Inflater {
 public:
  enum class Wrapper : std::uint8_t { none, gzip };

  Inflater(const FileCursor& source, Wrapper wrapper);
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  /// Reads exactly `count` bytes.
  void read(void* to, std::uint64_t count);

  /// Refuses unless the data ends here, and gzip's checksums match.
  void finish();

 private:
  std::uint64_t read_some(void* to, std::uint64_t count);

  FileCursor source_;
  Wrapper wrapper_;
  z_stream stream_ = {};
  bool has_ended_ = false;
  std::array<Bytef, 1 << 15> input_;
};

}  // namespace xtape::detail
