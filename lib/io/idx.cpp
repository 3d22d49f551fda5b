// IDX: two zero bytes, a type, a rank, the dimensions and the data, all big-endian.
#include <array>

#include "io/fault.hpp"
#include "io/inflater.hpp"
#include "io/stored_array.hpp"
#include "xtape/io.hpp"

namespace xtape::detail {
namespace {

StoredArray read_header(ReadBytes read_bytes) {
  std::array<std::uint8_t, 4> magic = {};
  read_bytes(magic.data(), magic.size());
  if (magic[0] != 0 || magic[1] != 0) refuse("not an IDX file, which opens with two zero bytes");
  const StoredType* type = find_stored_type(&StoredType::idx, magic[2]);
  if (type == nullptr) refuse("not an IDX file: ", magic[2], " is no element type");
  std::vector<std::uint64_t> dims(magic[3]);
  for (std::uint64_t& dim : dims) {
    std::uint32_t big_endian = 0;
    read_bytes(&big_endian, sizeof big_endian);
    dim = __builtin_bswap32(big_endian);
  }
  return {*type, dims};
}

Tensor read_plain(const InputFile& file) {
  const FileCursor cursor(file);
  const StoredArray array = read_header(cursor);
  array.check_fills(cursor.remaining());
  return array.read(cursor, true);
}

Tensor read_gzipped(const InputFile& file) {
  Inflater gzip(FileCursor(file), Inflater::Wrapper::gzip);
  const auto read_bytes = [&](void* to, std::uint64_t count) { gzip.read(to, count); };
  const StoredArray array = read_header(read_bytes);
  if (array.bytes() / greatest_deflate_ratio > file.size()) {
    refuse("the file is truncated: ", file.size(), " bytes cannot inflate to the shape ",
           array.shape());
  }
  Tensor x = array.read(read_bytes, true);
  gzip.finish();
  return x;
}

}  // namespace
}  // namespace xtape::detail

xtape::Tensor xtape::io::load_idx(const std::string& path) {
  using namespace detail;
  return naming_file("load_idx", path, [&] {
    const InputFile file(path);
    return file.opening(2) == "\x1F\x8B" ? read_gzipped(file) : read_plain(file);
  });
}
