// A recorder's memory. What is placed in it never moves, and all goes back to the pool at once.
#pragma once

#include <algorithm>
#include <cstddef>

#include "core/likely.hpp"
#include "core/pool.hpp"

namespace xtape::detail {

class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() { clear(); }

  /// Room aligned to 8 bytes.
  void* allocate(std::size_t bytes) {
    bytes = (bytes + 7) & ~std::size_t{7};
    if (XTAPE_UNLIKELY(bytes > static_cast<std::size_t>(end_ - next_))) grow(bytes);
    next_ += bytes;
    return next_ - bytes;
  }

  void clear() noexcept {
    while (const Chunk* chunk = last_) {
      last_ = chunk->previous;
      release_block(const_cast<Chunk*>(chunk), chunk->bytes);
    }
    next_ = end_ = nullptr;
  }

 private:
  struct Chunk {
    Chunk* previous;
    std::size_t bytes;
  };

  __attribute__((noinline)) void grow(std::size_t needed) {
    constexpr std::size_t first = 4 << 10, largest = 256 << 10;
    const std::size_t bytes =
        std::max(needed, last_ == nullptr ? first : std::min(4 * last_->bytes, largest));
    last_ = new (acquire_block(bytes)) Chunk{last_, bytes};
    next_ = reinterpret_cast<char*>(last_) + block_header_bytes;
    end_ = next_ + bytes;
  }

  Chunk* last_ = nullptr;
  char* next_ = nullptr;
  char* end_ = nullptr;
};

}  // namespace xtape::detail
