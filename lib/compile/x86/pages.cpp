#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "compile/x86/machine_code.hpp"

namespace xtape::detail::scalar::x86 {

Pages::Pages(std::size_t capacity) {
  void* const start = mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return;
  data_ = static_cast<std::byte*>(start);
  size_ = capacity;
}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Pages::seal(std::size_t size) {
  const std::size_t kept = rounded_up(static_cast<std::int64_t>(size), sysconf(_SC_PAGESIZE));
  if (kept < size_) munmap(data_ + kept, size_ - kept);
  size_ = size;
  if (mprotect(data_, size_, PROT_READ | PROT_EXEC) != 0) *this = Pages();
}

}  // namespace xtape::detail::scalar::x86
