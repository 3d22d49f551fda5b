// Files to read, and files that replace a path only once they are whole. All failures `refuse`.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace xtape::detail {

struct CloseStream {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};
using Stream = std::unique_ptr<std::FILE, CloseStream>;

/// A regular file, whose size bounds what its header may claim.
class InputFile {
 public:
  explicit InputFile(const std::string& path);

  std::uint64_t size() const { return size_; }

  /// Refuses unless the file has `count` bytes at `offset`.
  void check_holds(std::uint64_t offset, std::uint64_t count) const;

  /// Reads exactly `count` bytes.
  void read(std::uint64_t offset, void* to, std::uint64_t count) const;
  std::string bytes(std::uint64_t offset, std::uint64_t count) const;

  /// The first `count` bytes, or all of a shorter file.
  std::string opening(std::size_t count) const;

 private:
  Stream stream_;
  std::uint64_t size_ = 0;
};

/// Reads a file, or a range of it, in order.
class FileCursor {
 public:
  explicit FileCursor(const InputFile& file) : FileCursor(file, 0, file.size()) {}
  FileCursor(const InputFile& file, std::uint64_t offset, std::uint64_t count)
      : file_(file), end_(offset + count), offset_(offset) {}

  void operator()(void* to, std::uint64_t count) const {
    file_.read(offset_, to, count);
    offset_ += count;
  }
  std::uint64_t remaining() const { return end_ - offset_; }

 private:
  const InputFile& file_;
  std::uint64_t end_;
  mutable std::uint64_t offset_;  // a FunctionRef calls through const
};

/// All of a file or a pipe. One that is longer than `most_bytes` is refused as soon as that shows.
std::string read_whole_file(const std::string& path, std::uint64_t most_bytes);

/// All of a file or a pipe of text. Anything else is refused as soon as that shows.
std::string read_text_file(const std::string& path);

inline bool starts_with(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

/// The text without its UTF-8 byte-order mark. UTF-16 is refused.
std::string_view utf8_text(std::string_view bytes);

/// A temporary file beside `path`. `commit` moves it there; otherwise it is removed.
/// It has the owner, group and permissions of the file that it replaces, as far as the user may.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  std::FILE* stream() const { return stream_.get(); }
  void write(std::string_view bytes);
  void commit();

 private:
  std::string target_, temporary_;
  Stream stream_;
};

}  // namespace xtape::detail
