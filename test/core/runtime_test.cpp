#include "xtape/runtime.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <fstream>
#include <thread>

#include "support/own_allocator.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"
#include "xtape/variable.hpp"

using namespace xtape;

TEST_CASE("memory is counted, reused, and given back") {
  const std::int64_t live = memory_stats().live_bytes;
  reset_peak_memory();
  for (const std::int64_t size : {10, 1'000'000}) {
    {
      const Tensor x = contiguous(ones({size}) + 1);
      const Tensor view = reshape(x, {2, -1});
      CHECK(memory_stats().live_bytes == live + 4 * size);
    }
    CHECK(memory_stats().live_bytes == live);
    CHECK(memory_stats().peak_bytes >= live + 4 * size);
    const std::int64_t allocations = memory_stats().system_allocations;
    CHECK((ones({size}) + 1).size() == size);
    CHECK(memory_stats().system_allocations == allocations);
  }
  reset_peak_memory();
  CHECK(memory_stats().peak_bytes == live);
  const std::int64_t cached = memory_stats().cached_bytes;
  release_cached_memory();
  CHECK(memory_stats().cached_bytes <= cached - 4'000'000);
}

#if defined(__GLIBC__) && !defined(XTAPE_OWN_ALLOCATOR)
TEST_CASE("small blocks go back to the system, though a later one lives") {
  const auto resident_bytes = [] {
    std::int64_t mapped = 0, resident = 0;
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    return resident * sysconf(_SC_PAGESIZE);
  };
  release_cached_memory();
  const std::int64_t before = resident_bytes();
  Tensors scalars(300'000);
  for (Tensor& x : scalars) x = constant(1.0F);
  const std::int64_t taken = resident_bytes() - before;
  const Tensor last = scalars.back();
  scalars = Tensors();
  release_cached_memory();
  CHECK(resident_bytes() - before < taken / 4);
}
#endif

TEST_CASE("the shared cache keeps to its limit") {
  release_cached_memory();
  const std::int64_t others = memory_stats().cached_bytes;
  set_cache_limit(8 << 20);
  for (int millions = 1; millions < 8; ++millions) range(millions * 1'000'000);
  CHECK(memory_stats().cached_bytes <= others + (9 << 20));
  set_cache_limit(std::int64_t{1} << 30);
}

TEST_CASE("a tensor outlives its thread, and the totals follow it") {
  const std::int64_t live = memory_stats().live_bytes;
  Tensor x;
  std::thread([&] { x = range(1000); }).join();
  CHECK(memory_stats().live_bytes == live + 4000);
  CHECK(x[999].item<int>() == 999);
  std::thread([&] { x = Tensor(); }).join();
  CHECK(memory_stats().live_bytes == live);
}

TEST_CASE("readers of a Variable see whole values, and no update is lost") {
  Variable v(zeros({64}, int32));
  std::atomic<int> torn{0};
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int round = 0; round < 500; ++round) {
        v.assign_add(ones({64}, int32));
        const Tensor seen = v;
        if (reduce_max(seen) != reduce_min(seen)) ++torn;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(torn == 0);
  CHECK(v[0].item<int>() == 2000);
}

TEST_CASE("workers round as their caller does") {
  const int threads = num_threads();
  const Tensor x = range(1.0F, 500'000.0F);
  std::fesetround(FE_UPWARD);
  set_num_threads(1);
  const Tensor alone = 1 / x;
  set_num_threads(3);
  const Tensor shared = 1 / x;
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  set_num_threads(threads);
  CHECK(mode == FE_UPWARD);
  CHECK(testing::same_bits(alone, shared));
  CHECK_ERROR(ValueError, "set_num_threads", set_num_threads(0));
}

TEST_CASE("a forked child computes on one thread") {
  const int threads = num_threads();
  set_num_threads(2);
  const Tensor x = exp(range(1'000'000.0F) * 0);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(reduce_sum(x + x).item<int>() == 2'000'000 && num_threads() == 1 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  set_num_threads(threads);
  CHECK(status == 0);
}
