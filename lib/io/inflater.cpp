#include "io/inflater.hpp"

#include <algorithm>

#include "io/fault.hpp"

namespace xtape::detail {

Inflater::Inflater(const FileCursor& source, Wrapper wrapper) : source_(source), wrapper_(wrapper) {
  const int window_bits = wrapper == Wrapper::gzip ? MAX_WBITS + 16 : -MAX_WBITS;
  if (inflateInit2(&stream_, window_bits) != Z_OK) throw std::bad_alloc();
}

Inflater::~Inflater() { inflateEnd(&stream_); }

void Inflater::read(void* to, std::uint64_t count) {
  if (read_some(to, count) != count) refuse("the data was truncated before it was compressed");
}

void Inflater::finish() {
  char spare = 0;
  if (read_some(&spare, 1) != 0) refuse("spare bytes follow the data");
}

std::uint64_t Inflater::read_some(void* to, std::uint64_t count) {
  std::uint64_t done = 0;
  while (done < count) {
    if (stream_.avail_in == 0) {
      stream_.next_in = input_.data();
      stream_.avail_in =
          static_cast<uInt>(std::min<std::uint64_t>(input_.size(), source_.remaining()));
      source_(input_.data(), stream_.avail_in);
    }
    if (has_ended_) {
      if (stream_.avail_in == 0) break;
      if (wrapper_ == Wrapper::gzip && *stream_.next_in == 0) {  // padding to a block's size
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      inflateReset(&stream_);  // gzip files may be joined end to end
    }
    const auto room = static_cast<uInt>(std::min<std::uint64_t>(count - done, 1U << 30));
    stream_.next_out = static_cast<Bytef*>(to) + done;
    stream_.avail_out = room;
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_BUF_ERROR) refuse("the compressed data is truncated");
    if (status != Z_OK && status != Z_STREAM_END) {
      refuse("the compressed data is corrupt: ", stream_.msg ? stream_.msg : zError(status));
    }
    has_ended_ = status == Z_STREAM_END;
    done += room - stream_.avail_out;
  }
  return done;
}

}  // namespace xtape::detail
