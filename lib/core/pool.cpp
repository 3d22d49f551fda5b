#include "core/pool.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "core/check.hpp"
#include "core/thread_cache.hpp"
#include "xtape/runtime.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace xtape {
namespace detail {

/// The cache that threads share, and the totals. It is never destroyed: tensors die during exit.
class SharedPool {
 public:
  static SharedPool& get() {
    static SharedPool& pool = *new SharedPool;
    return pool;
  }

  void* acquire(std::size_t payload) {
    const SizeClass size = SizeClass::of(payload);
    {
      const std::lock_guard lock(mutex_);
      if (!lists_[size.index].empty()) {
        cached_ -= static_cast<std::int64_t>(size.block_bytes);
        return lists_[size.index].pop();
      }
    }
    void* block = from_system(size.block_bytes);
    if (block == nullptr) {
      trim();
      block = from_system(size.block_bytes);
    }
    if (block == nullptr) fail<MemoryError>("allocate", "the system refused ", payload, " bytes");
    return block;
  }

  void release(void* block, SizeClass size) {
    const std::lock_guard lock(mutex_);
    keep(block, size);
  }

  void absorb(ThreadCache& thread) {
    const std::lock_guard lock(mutex_);
    std::size_t index = 0;
    for (FreeList& list : thread.lists_) {
      while (!list.empty()) {
        FreeBlock* block = list.pop();
        keep(block, {index, block->bytes});
      }
      ++index;
    }
    thread.cached_.set(0);
  }

  void take_report(ThreadCache& thread) {
    const std::lock_guard lock(mutex_);
    peak_ = std::max(peak_, live_ + thread.unreported_peak_.get() + unreported_by_others(&thread));
    live_ += thread.unreported_.get();
    thread.unreported_.set(0);
    thread.unreported_peak_.set(0);
  }

  void enrol(ThreadCache* thread) {
    const std::lock_guard lock(mutex_);
    threads_.push_back(thread);
  }

  void dismiss(ThreadCache* thread) {
    const std::lock_guard lock(mutex_);
    threads_.erase(std::find(threads_.begin(), threads_.end(), thread));
  }

  MemoryStats stats() {
    const std::lock_guard lock(mutex_);
    MemoryStats total{live_, live_, cached_, system_allocations_};
    for (const ThreadCache* thread : threads_) {
      total.live_bytes += thread->unreported_.get();
      total.peak_bytes += thread->unreported_peak_.get();
      total.cached_bytes += thread->cached_.get();
    }
    total.peak_bytes = peak_ = std::max({peak_, total.peak_bytes, total.live_bytes});
    return total;
  }

  void reset_peak() {
    const std::lock_guard lock(mutex_);
    peak_ = 0;
    for (ThreadCache* thread : threads_) thread->unreported_peak_.set(thread->unreported_.get());
  }

  void trim() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
  }

  void set_limit(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    limit_ = bytes;
    shrink_to(bytes);
  }

 private:
  SharedPool() {
    const auto unlock = [] { get().mutex_.unlock(); };
    pthread_atfork([] { get().mutex_.lock(); }, unlock, unlock);
  }

  void* from_system(std::size_t bytes) {
    constexpr std::size_t huge_page = 2 << 20;
    void* block = nullptr;
    if (posix_memalign(&block, bytes < huge_page ? 64 : huge_page, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
    if (bytes >= huge_page) madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    ++system_allocations_;
    ASAN_POISON_MEMORY_REGION(block, bytes);
    return block;
  }

  // A full cache makes room, since what it holds may be sizes that the program no longer uses.
  void keep(void* block, SizeClass size) {
    const auto bytes = static_cast<std::int64_t>(size.block_bytes);
    if (bytes > limit_) return std::free(block);
    if (cached_ + bytes > limit_) shrink_to(limit_ - bytes);
    lists_[size.index].push(block, size.block_bytes);
    cached_ += bytes;
  }

  void shrink_to(std::int64_t bytes) {
    for (std::size_t index = SizeClass::count; index-- > 0 && cached_ > bytes;) {
      while (cached_ > bytes && !lists_[index].empty()) {
        FreeBlock* block = lists_[index].pop();
        cached_ -= static_cast<std::int64_t>(block->bytes);
        std::free(block);
      }
    }
  }

  std::int64_t unreported_by_others(const ThreadCache* except) const {
    std::int64_t total = 0;
    for (const ThreadCache* thread : threads_) {
      if (thread != except) total += thread->unreported_.get();
    }
    return total;
  }

  std::mutex mutex_;
  FreeList lists_[SizeClass::count];
  std::vector<ThreadCache*> threads_;
  std::int64_t live_ = 0, peak_ = 0, cached_ = 0, limit_ = std::int64_t{1} << 30;
  std::atomic<std::int64_t> system_allocations_{0};
};

namespace {

// Made as the library loads, so that no fork finds it half made. Its lock is taken inside others,
// and `fork` runs the handlers that were registered first last.
__attribute__((constructor(101))) void make_shared_pool() { SharedPool::get(); }

// glibc's `free` gives back only the top of its heap, which one live block pins.
void return_free_pages() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace

ThreadCache::ThreadCache() { SharedPool::get().enrol(this); }

ThreadCache::~ThreadCache() {
  spill();
  report();
  SharedPool::get().dismiss(this);
}

void* ThreadCache::acquire(std::size_t payload) {
  const SizeClass size = SizeClass::of(payload);
  void* block = nullptr;
  if (payload <= largest_payload && !lists_[size.index].empty()) {
    block = lists_[size.index].pop();
    cached_.add(-static_cast<std::int64_t>(size.block_bytes));
  } else {
    block = SharedPool::get().acquire(payload);
  }
  ASAN_UNPOISON_MEMORY_REGION(block, block_header_bytes + payload);
  const std::int64_t unreported = unreported_.add(static_cast<std::int64_t>(payload));
  unreported_peak_.set(std::max(unreported, unreported_peak_.get()));
  if (unreported > most_unreported) report();
  return block;
}

void ThreadCache::release(void* block, std::size_t payload) noexcept {
  const SizeClass size = SizeClass::of(payload);
  if (payload <= largest_payload) {
    lists_[size.index].push(block, size.block_bytes);
    if (cached_.add(static_cast<std::int64_t>(size.block_bytes)) > most_cached) spill();
  } else {
    SharedPool::get().release(block, size);
  }
  if (unreported_.add(-static_cast<std::int64_t>(payload)) < -most_unreported) report();
}

void ThreadCache::spill() noexcept { SharedPool::get().absorb(*this); }

void ThreadCache::report() noexcept { SharedPool::get().take_report(*this); }

namespace {
std::atomic<std::uint64_t> leases{1};  // so that no id is 0
}

std::uint64_t next_lease() { return leases.load(std::memory_order_relaxed); }

void ThreadCache::lease_ids() {
  next_id_ = leases.fetch_add(1, std::memory_order_relaxed) * ids_in_a_lease;
}

void* acquire_block(std::size_t payload) {
  ThreadCache& cache = ThreadCache::mine();
  if (void* block = cache.try_acquire(payload)) return block;
  if (payload >> 62 != 0) fail<MemoryError>("allocate", "cannot address ", payload, " bytes");
  return cache.acquire(payload);
}

void release_block(void* block, std::size_t payload) noexcept {
  ThreadCache& cache = ThreadCache::mine();
  if (!cache.try_release(block, payload)) cache.release(block, payload);
}

std::uint64_t next_id() { return ThreadCache::mine().next_id(); }

}  // namespace detail

MemoryStats memory_stats() { return detail::SharedPool::get().stats(); }

void reset_peak_memory() { detail::SharedPool::get().reset_peak(); }

void release_cached_memory() {
  detail::ThreadCache::mine().spill();
  detail::SharedPool::get().trim();
  detail::return_free_pages();
}

void set_cache_limit(std::int64_t bytes) {
  if (bytes < 0) detail::fail<ValueError>("set_cache_limit", "expected 0 or more, got ", bytes);
  detail::SharedPool::get().set_limit(bytes);
  detail::return_free_pages();
}

}  // namespace xtape
