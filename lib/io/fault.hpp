// How a reader or writer gives up. It states the cause; the public function adds the file's name.
#pragma once

#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/check.hpp"

namespace xtape::detail {

struct FileFault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void throw_fault(std::initializer_list<Piece> pieces);

template <class... Pieces>
[[noreturn]] __attribute__((cold)) void refuse(const Pieces&... pieces) {
  throw_fault({pieces...});
}

/// Refuses with `action` and the system's words for `errno`.
[[noreturn]] void refuse_for_errno(const char* action);

/// A file's own text made fit for a message: in quotes, clipped, its control characters escaped.
std::string excerpt(std::string_view text);

/// Runs `work`, and turns its refusal into an IoError from `function` that names the file.
template <class Work>
auto naming_file(const char* function, const std::string& path, const Work& work) {
  try {
    return work();
  } catch (const FileFault& fault) {
    fail<IoError>(function, path, ": ", fault.what());
  } catch (const MemoryError& error) {
    fail<IoError>(function, path, ": the contents do not fit in memory: ", error.what());
  } catch (const std::bad_alloc&) {
    fail<IoError>(function, path, ": the contents do not fit in memory");
  }
}

/// Runs `work`, and opens its refusal with the part of the file that it was reading.
template <class Work>
auto naming_part(const char* kind, const std::string& name, const Work& work) {
  try {
    return work();
  } catch (const FileFault& fault) {
    refuse(kind, ' ', excerpt(name), ": ", fault.what());
  }
}

}  // namespace xtape::detail
