// The memory pool: geometric size classes, a small cache a thread, and one capped cache for all.
#pragma once

#include <cstddef>
#include <cstdint>

namespace xtape::detail {

/// Every block has this much room in front of its payload, where a tensor keeps its header.
inline constexpr std::size_t block_header_bytes = 128;

/// A block aligned to 64 bytes, of `block_header_bytes + payload`. The payload counts as live.
void* acquire_block(std::size_t payload);

/// Returns a block, from any thread. `payload` is what it was acquired with.
void release_block(void* block, std::size_t payload) noexcept;

/// A number that no other call in this process returns. It grows on any one thread.
std::uint64_t next_id();

/// A thread takes its ids in leases of this many, which are numbered in the order of their taking.
inline constexpr std::uint64_t ids_in_a_lease = 1 << 20;

/// The number of the next lease that any thread will take.
std::uint64_t next_lease();

/// Uninitialised working space from the pool, aligned to 64 bytes.
template <class T>
class Scratch {
 public:
  explicit Scratch(std::int64_t count)
      : bytes_(static_cast<std::size_t>(count) * sizeof(T)), block_(acquire_block(bytes_)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release_block(block_, bytes_); }

  T* data() const { return reinterpret_cast<T*>(static_cast<char*>(block_) + block_header_bytes); }
  T& operator[](std::int64_t index) const { return data()[index]; }

 private:
  std::size_t bytes_;
  void* block_;
};

}  // namespace xtape::detail
