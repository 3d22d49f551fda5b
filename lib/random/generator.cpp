// Generators' states, and each thread's default one.
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include "autodiff/replay.hpp"
#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "core/parallel.hpp"
#include "core/storage.hpp"
#include "random/draw.hpp"

namespace xtape {
namespace detail {

struct GeneratorAccess {
  static RandomDraw advance(random::Generator& generator, std::uint64_t blocks) {
    return {generator.seed_, generator.stream_,
            std::exchange(generator.counter_, generator.counter_ + blocks)};
  }
};

namespace {

enum class Origin : std::uint8_t { nothing_yet, entropy, user };

// Trivially destructible, so that destructors that run at exit may still draw.
struct ThreadGenerator {
  random::Generator generator{0};
  Origin origin = Origin::nothing_yet;
};

ThreadGenerator& of_this_thread() {
  static thread_local ThreadGenerator mine;
  return mine;
}

void reseed_after_fork() {
  if (of_this_thread().origin == Origin::entropy) of_this_thread().origin = Origin::nothing_yet;
}

// Not on first use: `pthread_atfork` waits for a fork, which would copy a static's guard held.
__attribute__((constructor(101))) void notice_forks() {
  pthread_atfork(nullptr, nullptr, reseed_after_fork);
}

random::Generator unseeded_generator() {
  // Counting down keeps these streams apart from those that users number.
  static std::atomic<std::uint64_t> next_stream{~std::uint64_t{0}};
  std::uint64_t seed = 0;
  if (getentropy(&seed, sizeof seed) != 0) {
    seed = std::chrono::system_clock::now().time_since_epoch().count() ^
           static_cast<std::uint64_t>(getpid()) << 40;
  }
  return random::Generator(seed, next_stream.fetch_sub(1, std::memory_order_relaxed));
}

void replace_default(const random::Generator& generator) {
  if (!is_replaying()) of_this_thread() = {generator, Origin::user};
}

std::int64_t blocks_for(std::int64_t count, std::int64_t bytes) {
  return divide_up(count * bytes, kernels::random_block_bytes);
}

}  // namespace

random::Generator& default_generator() {
  ThreadGenerator& mine = of_this_thread();
  if (mine.origin == Origin::nothing_yet) mine = {unseeded_generator(), Origin::entropy};
  return mine.generator;
}

kernels::RandomSource draw(random::Generator& generator, std::int64_t count, std::int64_t bytes) {
  const RandomDraw start = replayable_draw(
      [&] { return GeneratorAccess::advance(generator, blocks_for(count, bytes)); });
  return {start[0], start[1], start[2]};
}

void for_random_ranges(
    kernels::RandomSource source, std::int64_t count, std::int64_t bytes,
    FunctionRef<void(std::int64_t first, std::int64_t length, kernels::RandomSource)> body) {
  constexpr double nanoseconds_a_block = 3;
  const std::int64_t values_a_block = kernels::random_block_bytes / bytes;
  parallel_for(blocks_for(count, bytes), nanoseconds_a_block,
               [&](std::int64_t begin, std::int64_t end) {
                 const std::int64_t first = begin * values_a_block;
                 body(first, std::min(count, end * values_a_block) - first,
                      {source.seed, source.stream, source.block + begin});
               });
}

}  // namespace detail

namespace random {

Tensor Generator::state() const {
  Tensor state = detail::allocate("state", int64, {3});
  auto* words = detail::mutable_data<std::uint64_t>(state);
  words[0] = seed_;
  words[1] = stream_;
  words[2] = counter_;
  return state;
}

void Generator::set_state(const Tensor& state) {
  detail::check_defined("set_state", state);
  detail::check_dtype("set_state", state.dtype(), detail::set_of({int64}));
  if (state.shape() != Shape{3}) {
    detail::fail<ShapeError>("set_state", "expected shape [3], got ", state.shape());
  }
  const Tensor dense = detail::packed(state);
  const auto* words = detail::data_of<std::uint64_t>(dense);
  seed_ = words[0];
  stream_ = words[1];
  counter_ = words[2];
}

void set_seed(std::uint64_t seed, std::uint64_t stream) {
  detail::replace_default(Generator(seed, stream));
}

Tensor state() { return detail::default_generator().state(); }

void set_state(const Tensor& state) {
  Generator generator(0);
  generator.set_state(state);
  detail::replace_default(generator);
}

}  // namespace random
}  // namespace xtape
