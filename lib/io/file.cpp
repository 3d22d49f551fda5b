#include "io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>

#include "core/parallel.hpp"
#include "dispatch/state.hpp"
#include "io/fault.hpp"

namespace xtape::detail {
namespace {

void check_path(const std::string& path) {
  if (path.find('\0') != std::string::npos) refuse("the path holds a NUL");
}

Stream open_to_read(const std::string& path, struct stat& status) {
  untraceable("it reads a file");
  check_path(path);
  Stream stream(std::fopen(path.c_str(), "rbe"));
  if (!stream || fstat(fileno(stream.get()), &status) != 0) refuse_for_errno("cannot open");
  if (S_ISDIR(status.st_mode)) refuse("it is a directory");
  return stream;
}

void read_range(int descriptor, std::uint64_t offset, char* to, std::uint64_t count) {
  for (std::uint64_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor, to + done, count - done, static_cast<off_t>(offset + done));
    if (got == 0) refuse("the file was truncated while it was read");
    if (got < 0 && errno != EINTR) refuse_for_errno("cannot read");
    if (got > 0) done += static_cast<std::uint64_t>(got);
  }
}

/// Reads a file or a pipe piece by piece. After each, `check` is shown all that has been read, the
/// newest piece, and the size that the whole has at least.
template <class Check>
std::string read_checked(const std::string& path, const Check& check) {
  struct stat status = {};
  const Stream stream = open_to_read(path, status);
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) refuse("it is not a file or a pipe");
  const auto size = static_cast<std::size_t>(status.st_size);
  std::string bytes;
  std::array<char, 1 << 16> piece;
  while (const std::size_t got = std::fread(piece.data(), 1, piece.size(), stream.get())) {
    bytes.append(piece.data(), got);
    check(bytes, {piece.data(), got}, std::max(size, bytes.size()));
    if (bytes.capacity() < size) bytes.reserve(size);
  }
  if (std::ferror(stream.get()) != 0) refuse_for_errno("cannot read");
  if (bytes.empty()) refuse("the file is empty");
  return bytes;
}

/// With its final slash, or "" for the working directory.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// Saving through a symbolic link replaces what it points to, which need not exist yet.
std::string follow_links(std::string path) {
  constexpr int most_links = 40;
  std::array<char, PATH_MAX> buffer{};
  for (int links = 0; links < most_links; ++links) {
    const ssize_t length = readlink(path.c_str(), buffer.data(), buffer.size());
    if (length <= 0) return path;
    path = buffer[0] == '/' ? std::string() : folder_of(path);
    path.append(buffer.data(), static_cast<std::size_t>(length));
  }
  refuse("too many levels of symbolic links");
}

/// Gives the open file `to` the owner, group and permissions of the file at `path`. Only root may
/// give a file away, and others only to a group of theirs.
void copy_access(const std::string& path, const struct stat& old, int to) {
  const bool keeps_group = fchown(to, old.st_uid, old.st_gid) == 0 ||
                           fchown(to, static_cast<uid_t>(-1), old.st_gid) == 0;
  constexpr const char* access_list = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(path.c_str(), access_list, list.data(), list.size());
  if (size > 0) {
    fsetxattr(to, access_list, list.data(), static_cast<std::size_t>(size), 0);
  } else {
    fremovexattr(to, access_list);  // the folder's default
  }
  // Another group does not inherit the old one's rights: it gets those of everybody else.
  const mode_t group = keeps_group ? old.st_mode & S_IRWXG : (old.st_mode & S_IRWXO) << 3;
  fchmod(to, (old.st_mode & (S_IRWXU | S_IRWXO)) | group);
}

/// Makes a rename durable. Some file systems cannot, and the file is whole either way.
void sync_folder(const std::string& folder) {
  const int descriptor = open((folder + ".").c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

InputFile::InputFile(const std::string& path) {
  struct stat status = {};
  stream_ = open_to_read(path, status);
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  size_ = static_cast<std::uint64_t>(status.st_size);
  if (size_ == 0) refuse("the file is empty, or truncated to nothing");
}

void InputFile::check_holds(std::uint64_t offset, std::uint64_t count) const {
  if (offset > size_ || count > size_ - offset) {
    refuse("the file is truncated: it ends after ", size_, " bytes");
  }
}

void InputFile::read(std::uint64_t offset, void* to, std::uint64_t count) const {
  check_holds(offset, count);
  // From the page cache, the time goes into copying and page faults, which threads share well.
  constexpr std::uint64_t block = std::uint64_t{8} << 20;
  constexpr double nanoseconds_each = 2e6;
  const int descriptor = fileno(stream_.get());
  const auto blocks = static_cast<std::int64_t>((count + block - 1) / block);
  parallel_for(blocks, nanoseconds_each, [&](std::int64_t first, std::int64_t last) {
    const std::uint64_t begin = static_cast<std::uint64_t>(first) * block;
    const std::uint64_t end = std::min(static_cast<std::uint64_t>(last) * block, count);
    read_range(descriptor, offset + begin, static_cast<char*>(to) + begin, end - begin);
  });
}

std::string InputFile::bytes(std::uint64_t offset, std::uint64_t count) const {
  check_holds(offset, count);
  std::string result(count, '\0');
  read(offset, result.data(), count);
  return result;
}

std::string InputFile::opening(std::size_t count) const {
  return bytes(0, std::min<std::uint64_t>(count, size_));
}

std::string read_whole_file(const std::string& path, std::uint64_t most_bytes) {
  return read_checked(path, [&](std::string_view, std::string_view, std::uint64_t least_size) {
    if (least_size > most_bytes) refuse("it is past its format's limit of ", most_bytes, " bytes");
  });
}

std::string read_text_file(const std::string& path) {
  return read_checked(path, [](std::string_view bytes, std::string_view newest, std::uint64_t) {
    if (starts_with(bytes, "PK\3\4") || starts_with(bytes, "\xD0\xCF\x11\xE0")) {
      refuse("it is a spreadsheet or a zip archive; save it as text");
    }
    if (starts_with(bytes, "\x1F\x8B")) refuse("it is compressed with gzip; unpack it first");
    if (newest.find('\0') != std::string_view::npos) {
      refuse("it holds NUL bytes, so it is UTF-16 or not text; save it as UTF-8");
    }
  });
}

std::string_view utf8_text(std::string_view bytes) {
  if (starts_with(bytes, "\xFF\xFE") || starts_with(bytes, "\xFE\xFF")) {
    refuse("the text is UTF-16; save it as UTF-8");
  }
  return bytes.substr(starts_with(bytes, "\xEF\xBB\xBF") ? 3 : 0);
}

AtomicFile::AtomicFile(const std::string& path) {
  untraceable("it writes a file");
  check_path(path);
  target_ = follow_links(path);
  struct stat old = {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) refuse("cannot write: it is not a regular file");
  if (replaces && access(target_.c_str(), W_OK) != 0) refuse_for_errno("cannot write");

  static std::atomic<std::uint64_t> serial{0};
  do {
    temporary_ = text(folder_of(target_), ".xtape-", getpid(), '-', serial++, ".tmp");
    stream_.reset(std::fopen(temporary_.c_str(), "w+bxe"));
  } while (!stream_ && errno == EEXIST);
  if (!stream_) refuse_for_errno("cannot write");
  if (replaces) copy_access(target_, old, fileno(stream()));
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), stream()) != bytes.size()) {
    refuse_for_errno("cannot write");
  }
}

void AtomicFile::commit() {
  if (std::fflush(stream()) != 0 || std::ferror(stream()) != 0 || fsync(fileno(stream())) != 0 ||
      std::fclose(stream_.release()) != 0 ||
      std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    refuse_for_errno("cannot write");
  }
  temporary_.clear();
  sync_folder(folder_of(target_));
}

}  // namespace xtape::detail
