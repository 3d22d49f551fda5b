// Where a file's next record goes, agreed among threads and forked processes.
#pragma once

#include <cstdint>

namespace xtape::detail {

/// An offset and its lock, in memory that `fork` shares instead of copying. A child's copy of the
/// lock might be held for ever, and with a copy of the offset it would write over its parent.
class FileEnd {
 public:
  FileEnd();
  FileEnd(const FileEnd&) = delete;
  FileEnd& operator=(const FileEnd&) = delete;
  ~FileEnd();

  void lock();
  void unlock();
  /// Where the last whole record ends. It is for the holder of the lock.
  std::int64_t& offset();

 private:
  struct Shared;
  Shared* shared_;
};

}  // namespace xtape::detail
