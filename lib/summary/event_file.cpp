#include "summary/event_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <mutex>
#include <protozero/pbf_writer.hpp>
#include <system_error>

#include "core/check.hpp"

namespace xtape::detail {
namespace {

constexpr std::array<std::uint32_t, 256> crc32c_table = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78 : 0);
    table[byte] = crc;
  }
  return table;
}();

std::uint32_t masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) crc = (crc >> 8) ^ crc32c_table[(crc ^ byte) & 0xFF];
  crc = ~crc;
  return (crc >> 15 | crc << 17) + 0xA282EAD8;
}

std::string little_endian(std::uint64_t value, int size) {
  std::string bytes;
  for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

std::string checksummed(const std::string& bytes) {
  return bytes + little_endian(masked_crc32c(bytes), 4);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard reads a folder's files in the order of their names.
std::string new_file_name() {
  static std::atomic<int> files{0};
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return text("events.out.tfevents.", static_cast<std::int64_t>(seconds_since_1970()), '.',
              static_cast<const char*>(host), '.', getpid(), '.', files++);
}

[[noreturn]] void fail_to(const char* function, const char* action, const std::string& path,
                          int error) {
  fail<IoError>(function, "cannot ", action, ' ', path, ": ",
                std::generic_category().message(error));
}

}  // namespace

EventFile::EventFile(const std::string& folder) : path_(folder + '/' + new_file_name()) {
  if (folder.empty() || folder.find('\0') != std::string::npos) {
    fail<IoError>("Writer", "the folder's name is empty or holds a NUL");
  }
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail_to("Writer", "make the folder", folder, error.value());
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_to("Writer", "create", path_, errno);
  try {
    // Without this first, a reader drops earlier points whenever a step goes back.
    write("Writer", Content::file_version, "brain.Event:2", 0);
  } catch (...) {
    close(descriptor_);
    unlink(path_.c_str());
    throw;
  }
}

EventFile::~EventFile() { close(descriptor_); }

void EventFile::write(const char* function, Content content, std::string_view bytes,
                      std::int64_t step) {
  constexpr std::size_t largest_content = 2'000'000'000;  // a protocol buffer holds under 2 GiB
  if (bytes.size() > largest_content) {
    fail<ValueError>(function, "an event holds at most ", largest_content, " bytes, got ",
                     bytes.size());
  }
  enum EventField { wall_time_field = 1, step_field = 2 };
  std::string event;
  protozero::pbf_writer fields(event);
  fields.add_double(wall_time_field, seconds_since_1970());
  fields.add_int64(step_field, step);
  fields.add_bytes(static_cast<protozero::pbf_tag_type>(content), bytes.data(), bytes.size());
  const std::string record = checksummed(little_endian(event.size(), 8)) + checksummed(event);

  const std::lock_guard lock(end_);
  std::int64_t end = end_.offset();
  for (std::string_view rest = record; !rest.empty();) {
    const ssize_t written = pwrite(descriptor_, rest.data(), rest.size(), end);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) {
      // Readers stop at a torn record. If it cannot be cut off, the next write goes over it.
      const int cause = errno;
      [[maybe_unused]] const int ignored = ftruncate(descriptor_, end_.offset());
      fail_to(function, "write to", path_, cause);
    }
    rest.remove_prefix(written);
    end += written;
  }
  end_.offset() = end;
}

void EventFile::sync() {
  if (fsync(descriptor_) != 0) fail_to("flush", "write to", path_, errno);
}

}  // namespace xtape::detail
