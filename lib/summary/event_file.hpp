// TensorBoard's file: a run of checksummed records, each holding an Event message.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "dispatch/state.hpp"
#include "summary/file_end.hpp"

namespace xtape::detail {

class EventFile {
 public:
  /// What an Event holds. The values are its field numbers.
  enum class Content : std::uint8_t { file_version = 3, graph = 4, summary = 5 };

  /// Makes `folder` if need be, and a new file in it.
  explicit EventFile(const std::string& folder);
  EventFile(const EventFile&) = delete;
  EventFile& operator=(const EventFile&) = delete;
  ~EventFile();

  /// Appends an Event, or throws an IoError from `function` and leaves the file as it was.
  void write(const char* function, Content content, std::string_view bytes, std::int64_t step);
  /// Waits for the disk.
  void sync();
  const std::string& path() const { return path_; }
  const Lifetime& lifetime() const { return lifetime_; }

 private:
  std::string path_;
  int descriptor_ = -1;
  FileEnd end_;
  Lifetime lifetime_;
};

}  // namespace xtape::detail
