#include "core/parallel.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <new>
#include <thread>

#include "core/check.hpp"
#include "core/cpu_quota.hpp"
#include "core/refusals.hpp"
#include "core/workers.hpp"
#include "xtape/runtime.hpp"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace xtape {
namespace detail {
namespace {

// Workers do not survive a fork, and the child may find their locks held.
std::atomic<bool> forked{false};
__attribute__((constructor(101))) void notice_forks() {
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

int allowed_cores() {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

int default_thread_count() {
  if (const char* setting = std::getenv("XTAPE_NUM_THREADS")) {
    const long count = std::strtol(setting, nullptr, 10);
    if (count >= 1) return static_cast<int>(std::min<long>(count, most_threads));
  }
  const int cores = std::min(allowed_cores(), most_threads);
  try {
    return static_cast<int>(std::min<double>(cores, std::ceil(cpu_quota("/"))));
  } catch (const std::bad_alloc&) {
    return cores;  // the op that asks may be half done, and must not fail
  }
}

// 0 until it is set or needed. The guard of a local static would be a lock that a fork could copy.
std::atomic<int> thread_count{0};

// Rounding and flushing to zero. Workers take the caller's, or bits would depend on the thread.
class FloatMode {
 public:
#ifdef __SSE2__
  void apply() const { _mm_setcsr(mode_); }

 private:
  unsigned mode_ = _mm_getcsr();
#else
  FloatMode() { std::fegetenv(&mode_); }
  void apply() const { std::fesetenv(&mode_); }

 private:
  std::fenv_t mode_;
#endif
};

void run_on_workers(std::int64_t count, int parts, RangeBody body) {
  const FloatMode callers_mode;
  std::mutex mutex;
  std::exception_ptr failure;
  int failed_part = parts;
  run_parts(parts, [&](int part) {
    const auto edge = [&](std::int64_t k) {
      return count / parts * k + std::min(k, count % parts);
    };
    const FloatMode own_mode;
    callers_mode.apply();
    try {
      body(edge(part), edge(part + 1));
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (part < failed_part) {  // the error that one thread would have met
        failed_part = part;
        failure = std::current_exception();
      }
    }
    own_mode.apply();
  });
  if (!failure) return;
  note_refusal();  // it may have been another thread's
  std::rethrow_exception(failure);
}

}  // namespace

void split_among_threads(std::int64_t count, double nanoseconds, RangeBody body) {
  const auto parts =
      static_cast<int>(std::min({static_cast<double>(num_threads()), static_cast<double>(count),
                                 2 * nanoseconds / least_parallel_nanoseconds}));
  if (parts > 1) return run_on_workers(count, parts, body);
  body(0, count);
}

}  // namespace detail

void set_num_threads(int count) {
  if (count < 1 || count > detail::most_threads) {
    detail::fail<ValueError>("set_num_threads", "expected 1 to ", detail::most_threads, ", got ",
                             count);
  }
  detail::thread_count = count;
}

int num_threads() {
  if (detail::forked) return 1;
  if (int unset = 0; detail::thread_count == unset) {
    detail::thread_count.compare_exchange_strong(unset, detail::default_thread_count());
  }
  return detail::thread_count;
}

}  // namespace xtape
