// The pool's fast path: one thread's free lists and counters, with no lock and no atomic update.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/per_thread.hpp"
#include "core/pool.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

namespace xtape::detail {

/// Payloads grow in units of 64 bytes, and then by four steps a doubling.
struct SizeClass {
  static constexpr std::size_t unit = 64, linear_limit = 8 * unit, count = 256;

  std::size_t index;
  std::size_t block_bytes;

  /// `payload` is at most `linear_limit`.
  static constexpr SizeClass of_small(std::size_t payload) {
    const std::size_t units = (payload + unit - 1) / unit;
    return {units, block_header_bytes + units * unit};
  }

  static constexpr SizeClass of(std::size_t payload) {
    if (payload <= linear_limit) return of_small(payload);
    const std::size_t units = (payload + unit - 1) / unit;
    const int shift = 61 - __builtin_clzll(units - 1);
    const std::size_t steps = ((units - 1) >> shift) + 1;
    return {4 * static_cast<std::size_t>(shift) + steps,
            block_header_bytes + (steps << shift) * unit};
  }
};

/// A block while it waits in a cache.
struct FreeBlock {
  FreeBlock* next;
  std::size_t bytes;
};

/// Freed blocks of one size class, newest first: the newest is likeliest to be in the CPU's cache.
class FreeList {
 public:
  bool empty() const { return first_ == nullptr; }

  void push(void* block, std::size_t bytes) {
    auto* freed = static_cast<FreeBlock*>(block);
    *freed = {first_, bytes};
    ASAN_POISON_MEMORY_REGION(freed + 1, bytes - sizeof(FreeBlock));
    first_ = freed;
  }

  FreeBlock* pop() {
    FreeBlock* block = first_;
    first_ = block->next;
    return block;
  }

 private:
  FreeBlock* first_ = nullptr;
};

/// A number that one thread writes and any may read.
class Tally {
 public:
  std::int64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(std::int64_t value) { value_.store(value, std::memory_order_relaxed); }
  std::int64_t add(std::int64_t change) {
    const std::int64_t value = get() + change;
    set(value);
    return value;
  }

 private:
  std::atomic<std::int64_t> value_{0};
};

class ThreadCache {
 public:
  static ThreadCache& mine() { return PerThread<ThreadCache>::get(); }

  ThreadCache();
  ThreadCache(const ThreadCache&) = delete;
  ThreadCache& operator=(const ThreadCache&) = delete;
  ~ThreadCache();

  void* acquire(std::size_t payload);
  void release(void* block, std::size_t payload) noexcept;

  std::uint64_t next_id() {
    if (!has_id()) lease_ids();
    return take_id();
  }

  // The same for a small block at hand, with no call. Where one gives null or false, it has changed
  // nothing.

  bool has_id() const { return next_id_ % ids_in_a_lease != 0; }
  std::uint64_t take_id() { return next_id_++; }

  __attribute__((always_inline)) void* try_acquire(std::size_t payload) {
    if (XTAPE_UNLIKELY(payload > SizeClass::linear_limit)) return nullptr;
    const SizeClass size = SizeClass::of_small(payload);
    const std::int64_t unreported = unreported_.get() + static_cast<std::int64_t>(payload);
    if (XTAPE_UNLIKELY(lists_[size.index].empty() || unreported > unreported_peak_.get()))
      return nullptr;
    void* block = lists_[size.index].pop();
    ASAN_UNPOISON_MEMORY_REGION(block, block_header_bytes + payload);
    cached_.add(-static_cast<std::int64_t>(size.block_bytes));
    unreported_.set(unreported);
    return block;
  }

  __attribute__((always_inline)) bool try_release(void* block, std::size_t payload) noexcept {
    if (XTAPE_UNLIKELY(payload > SizeClass::linear_limit)) return false;
    const SizeClass size = SizeClass::of_small(payload);
    const std::int64_t cached = cached_.get() + static_cast<std::int64_t>(size.block_bytes);
    const std::int64_t unreported = unreported_.get() - static_cast<std::int64_t>(payload);
    if (XTAPE_UNLIKELY(cached > most_cached || unreported < -most_unreported)) return false;
    lists_[size.index].push(block, size.block_bytes);
    cached_.set(cached);
    unreported_.set(unreported);
    return true;
  }

  /// Moves every cached block to the cache that threads share.
  void spill() noexcept;

 private:
  friend class SharedPool;

  static constexpr std::size_t largest_payload = 256 << 10;
  static constexpr std::int64_t most_cached = 16 << 20;
  // With several threads, `peak_bytes` can be off by this much for each.
  static constexpr std::int64_t most_unreported = 128 << 10;

  void report() noexcept;
  void lease_ids();

  std::uint64_t next_id_ = 0;
  Tally cached_;
  Tally unreported_, unreported_peak_;  // live bytes that the shared count does not include yet
  FreeList lists_[SizeClass::of(largest_payload).index + 1];
};

}  // namespace xtape::detail
