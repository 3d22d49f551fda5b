// Where a zip archive's members lie. minizip only writes them: Debian 12's cannot read zip64 sizes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/file.hpp"

namespace xtape::detail {

struct ZipMember {
  std::string name;
  bool is_deflated;
  std::uint32_t checksum;
  std::uint64_t size, stored_size, offset;  // the offset is that of the stored bytes
};

/// The members, whose stored bytes are all in the file and could expand to their sizes.
std::vector<ZipMember> read_zip_directory(const InputFile& file);

/// Gives the finished archive in `file` the zip64 end record that its count of `members` needs, if
/// it lacks one. Older minizips write one only for an archive past 4 GiB.
void complete_zip_directory(AtomicFile& file, std::uint64_t members);

}  // namespace xtape::detail
