// Files that are very large, that have very many parts, or that belong to someone else.
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <filesystem>

#include "files/fixture.hpp"
#include "xtape/creation.hpp"
#include "xtape/graph.hpp"
#include "xtape/io.hpp"

namespace xtape::testing {
namespace {

TEST_CASE("a huge file of the wrong kind is refused before it is read") {
  const Folder folder;
  const std::string path = folder.with("1,2\n");
  std::filesystem::resize_file(path, std::uintmax_t{1} << 40);  // a hole, larger than memory
  CHECK_ERROR(IoError, "NUL bytes", io::load_csv(path));
  CHECK_ERROR(IoError, "limit of 2147483647 bytes", Graph::load(path));
  CHECK_ERROR(IoError, "NUL bytes", io::load_csv(folder.with(Bytes(200'000, '\n') + '\0')));
}

TEST_CASE("an npz of more than 65,535 arrays counts them in a zip64 end record") {
  constexpr std::size_t count = 66'000, records_size = 56 + 20 + 22;
  const Folder folder;
  TensorMap arrays;
  for (std::size_t index = 0; index < count; ++index) {
    arrays[std::to_string(index)] = constant(static_cast<int>(index));
  }
  io::save_npz(folder.file("many.npz"), arrays);
  const Bytes bytes = contents(folder.file("many.npz"));
  const std::size_t start = bytes.size() - records_size;
  CHECK(bytes.substr(start, 4) == "PK\6\6");
  CHECK(bytes.substr(start + 24, 16) == raw<std::uint64_t>({count, count}));
  CHECK(bytes.substr(start + 56, 16) == "PK\6\7" + u32(0) + raw<std::uint64_t>({start}));
  const TensorMap loaded = io::load_npz(folder.file("many.npz"));
  CHECK(loaded.size() == count);
  CHECK_VALUES(loaded.at("65999"), {65'999});
}

TEST_CASE("saving over a file keeps who may use it") {
  const Folder folder;
  const std::string path = folder.with("the old file");
  // Only root can give a file away, and not every file system has ACLs: what holds must be kept.
  if (chown(path.c_str(), 1234, 5678) != 0) WARN("the file stays this user's");
  const auto entry = [](std::size_t tag, std::size_t rights, std::size_t id = UINT32_MAX) {
    return u16(tag) + u16(rights) + u32(id);
  };
  const Bytes one_more_reader =
      u32(2) + entry(1, 6) + entry(2, 4, 4321) + entry(4, 0) + entry(16, 4) + entry(32, 0);
  constexpr const char* acl = "system.posix_acl_access";
  setxattr(path.c_str(), acl, one_more_reader.data(), one_more_reader.size(), 0);
  const auto access = [&] {
    struct stat status = {};
    REQUIRE(stat(path.c_str(), &status) == 0);
    Bytes list(one_more_reader.size(), 0);
    getxattr(path.c_str(), acl, list.data(), list.size());
    return std::make_tuple(status.st_uid, status.st_gid, status.st_mode, list);
  };
  const auto before = access();
  io::save_npy(path, constant(1));
  CHECK((access() == before));
  CHECK_VALUES(io::load_npy(path), {1});
}

}  // namespace
}  // namespace xtape::testing
