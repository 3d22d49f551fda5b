#include "driver/hardware.hpp"

#include <chrono>
#include <memory>
#include <thread>
#include <vector>

namespace bench {
namespace {

using std::int64_t;

template <int Bytes>
struct Lanes {
  using Floats [[gnu::vector_size(Bytes)]] = float;
};

// The loops are written once, and inlined into a function for each instruction set.
template <int Bytes>
[[gnu::always_inline]] inline void multiply_add(int64_t flops) {
  using Floats = typename Lanes<Bytes>::Floats;
  // Enough independent sums to hide the latency; the 16-byte units of Arm cores come in fours.
#ifdef __aarch64__
  constexpr int chains = 24;
#else
  constexpr int chains = 12;
#endif
  volatile float opaque = 0.5F;
  const Floats half = Floats{} + opaque;
  Floats sums[chains];
#pragma GCC unroll 24
  for (Floats& sum : sums) sum = Floats{} + opaque;
  for (int64_t done = 0; done < flops; done += chains * Bytes / 2) {
#pragma GCC unroll 24
    for (Floats& sum : sums) sum = sum * half + half;
  }
#pragma GCC unroll 24
  for (const Floats& sum : sums) opaque = sum[0] + sum[Bytes / 4 - 1];
}

struct alignas(64) Block {
  float values[64];
};

// `b` and `out` may be null.
struct Stream {
  const Block *a, *b;
  Block* out;
  int64_t blocks;
};

template <int Bytes>
[[gnu::always_inline]] inline void stream(const Stream& arrays) {
  using Floats = typename Lanes<Bytes>::Floats;
  const auto* a = reinterpret_cast<const volatile Floats*>(arrays.a);
  const auto* b = reinterpret_cast<const volatile Floats*>(arrays.b);
  auto* out = reinterpret_cast<Floats*>(arrays.out);
  const int64_t count = arrays.blocks * static_cast<int64_t>(sizeof(Block)) / Bytes;
  if (out == nullptr) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) {
      [[maybe_unused]] const Floats value = a[i];
    }
  } else if (b == nullptr) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) out[i] = a[i];
  } else {
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) out[i] = a[i] + b[i];
  }
}

struct Loops {
  void (*multiply_add)(int64_t flops);
  void (*stream)(const Stream& arrays);
};

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] void multiply_add_avx2(int64_t flops) { multiply_add<32>(flops); }
[[gnu::target("avx2,fma")]] void stream_avx2(const Stream& arrays) { stream<32>(arrays); }
[[gnu::target("avx512f")]] void multiply_add_avx512(int64_t flops) { multiply_add<64>(flops); }
[[gnu::target("avx512f")]] void stream_avx512(const Stream& arrays) { stream<64>(arrays); }
#endif

Loops widest_loops() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return {multiply_add_avx512, stream_avx512};
  if (__builtin_cpu_supports("avx2")) return {multiply_add_avx2, stream_avx2};
#endif
  return {multiply_add<16>, stream<16>};
}

double seconds_on_threads(int threads, const std::function<void(int part)>& work) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> others;
  for (int part = 1; part < threads; ++part) others.emplace_back(work, part);
  work(0);
  for (std::thread& other : others) other.join();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Timer cycle_timer() {
  return [](int64_t cycles) {
    return seconds_on_threads(1, [=](int /*part*/) {
      // Each addition waits for the one before.
      std::uint64_t value = 1;
#pragma GCC unroll 8
      for (int64_t i = 0; i < cycles; ++i) {
        value += static_cast<std::uint64_t>(cycles);
        asm volatile("" : "+r"(value));
      }
    });
  };
}

Timer flop_timer(bool float64, int threads) {
  // The units take half as many doubles as floats, at the same rate. Cores do not share them, so
  // one thread's rate gives them all.
  return [=, loops = widest_loops()](int64_t flops) {
    return seconds_on_threads(
        1, [&](int /*part*/) { loops.multiply_add(flops * (float64 ? 2 : 1) / threads); });
  };
}

Timer stream_timer(int64_t bytes, int arrays_read, int arrays_written, int threads) {
  const int64_t blocks = bytes / static_cast<int64_t>(sizeof(Block)) / threads;
  const int arrays = arrays_read + arrays_written;
  const auto memory = std::make_shared<std::vector<Block>>(blocks * threads * arrays);
  return [=, loops = widest_loops()](int64_t calls) {
    const auto passes = [&](int64_t count) {
      return seconds_on_threads(threads, [&](int part) {
        Block* first = memory->data() + part * blocks * arrays;
        const Stream mine{first, arrays_read > 1 ? first + blocks : nullptr,
                          arrays_written > 0 ? first + arrays_read * blocks : nullptr, blocks};
        for (int64_t i = 0; i < count; ++i) loops.stream(mine);
      });
    };
    passes(1);
    return passes(calls);
  };
}

}  // namespace bench
