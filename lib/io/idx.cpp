// IDX: two zero bytes, a type, a rank, the dimensions and the data, all big-endian.
#include <zlib.h>

#include <algorithm>
#include <array>

#include "io/fault.hpp"
#include "io/file.hpp"
#include "io/stored_array.hpp"
#include "xtape/io.hpp"

namespace xtape::detail {
namespace {

/// A gzip file's contents. zlib's own `gzread` can miss that the checksum was cut off.
class GzipReader {
 public:
  explicit GzipReader(const InputFile& file) : file_(file) {
    constexpr int gzip_wrapper = 16;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_wrapper) != Z_OK) throw std::bad_alloc();
  }
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;
  ~GzipReader() { inflateEnd(&stream_); }

  /// Gives fewer than `count` bytes only at the end, when every checksum has been verified.
  std::uint64_t read(void* to, std::uint64_t count) {
    std::uint64_t done = 0;
    while (done < count) {
      if (stream_.avail_in == 0) refill();
      if (member_ended_) {
        if (stream_.avail_in == 0) break;
        inflateReset(&stream_);
      }
      const auto room = static_cast<uInt>(std::min<std::uint64_t>(count - done, 1U << 30));
      stream_.next_out = static_cast<Bytef*>(to) + done;
      stream_.avail_out = room;
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_BUF_ERROR) refuse("the gzip stream is truncated");
      if (status != Z_OK && status != Z_STREAM_END) {
        refuse("the gzip stream is corrupt: ", stream_.msg ? stream_.msg : zError(status));
      }
      member_ended_ = status == Z_STREAM_END;
      done += room - stream_.avail_out;
    }
    return done;
  }

 private:
  void refill() {
    const std::uint64_t count = std::min<std::uint64_t>(input_.size(), file_.size() - offset_);
    file_.read(offset_, input_.data(), count);
    offset_ += count;
    stream_.next_in = input_.data();
    stream_.avail_in = static_cast<uInt>(count);
  }

  const InputFile& file_;
  std::uint64_t offset_ = 0;
  z_stream stream_ = {};
  bool member_ended_ = false;
  std::array<Bytef, 1 << 15> input_;
};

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
  GzipReader gzip(file);
  const auto read_bytes = [&](void* to, std::uint64_t count) {
    if (gzip.read(to, count) != count) refuse("the data inside the gzip stream is truncated");
  };
  const StoredArray array = read_header(read_bytes);
  if (array.bytes() / greatest_deflate_ratio > file.size()) {
    refuse("the file is truncated: ", file.size(), " bytes cannot inflate to the shape ",
           array.shape());
  }
  Tensor x = array.read(read_bytes, true);
  char spare = 0;
  if (gzip.read(&spare, 1) != 0) refuse("spare bytes follow the data of shape ", array.shape());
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
