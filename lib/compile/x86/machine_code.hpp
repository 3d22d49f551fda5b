// Turns plans' segments into x86-64 code.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "compile/scalar/runner.hpp"

namespace xtape::detail::scalar::x86 {

/// A mapping that is first writable and then executable, never both. It is empty if the system
/// refuses either.
class Pages {
 public:
  Pages() = default;
  explicit Pages(std::size_t capacity);
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  /// Keeps the first `size` bytes, and makes them executable.
  void seal(std::size_t size);

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Sets each runner's `code` and `frame_bytes`, and its segments' entries. They are of no use if
/// the result is empty, as it is for `Isa::baseline`.
Pages write_machine_code(std::vector<Runner>& runners, kernels::Isa isa);

}  // namespace xtape::detail::scalar::x86
