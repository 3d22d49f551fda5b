// Generators' states, and each thread's default one.
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "core/parallel.hpp"
#include "core/storage.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/state.hpp"
#include "random/draw.hpp"

namespace xtape {
namespace detail {

struct GeneratorAccess {
  static Tensor key_of(const random::Generator& generator) {
    Tensor key = allocate("state", int64, {3});
    auto* words = mutable_data<std::uint64_t>(key);
    words[0] = generator.seed_;
    words[1] = generator.stream_;
    words[2] = generator.counter_;
    return key;
  }
  static void skip(random::Generator& generator, std::uint64_t blocks) {
    generator.counter_ += blocks;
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
  untraceable("it sets the seed");
  if (!is_replaying()) of_this_thread() = {generator, Origin::user};
}

}  // namespace

random::Generator& default_generator() {
  ThreadGenerator& mine = of_this_thread();
  if (mine.origin == Origin::nothing_yet) mine = {unseeded_generator(), Origin::entropy};
  return mine.generator;
}

std::uint64_t blocks_for(std::int64_t count, std::int64_t bytes) {
  // In two parts, so that the size of a tensor too large to make cannot overflow.
  constexpr std::int64_t block = kernels::random_block_bytes;
  return count / block * bytes + divide_up(count % block * bytes, block);
}

Tensor draw_key(random::Generator& generator, std::uint64_t blocks) {
  // A program cannot know whether the function makes such a generator anew at each call.
  if (&generator != &of_this_thread().generator)
    untraceable("it draws from a Generator of its own");
  return present_draw(blocks, [&] {
    Tensor key = GeneratorAccess::key_of(generator);
    GeneratorAccess::skip(generator, blocks);
    return key;
  });
}

Tensor later_keys(const Tensor& key, std::uint64_t blocks, std::int64_t first, std::int64_t count) {
  const Tensor steps = allocate_zeros("vmap", int64, {count, 3});
  for (std::int64_t i = 0; i < count; ++i)
    mutable_data<std::uint64_t>(steps)[3 * i + 2] = (first + i) * blocks;
  return algebra::plus(steps, key);
}

void for_each_key(const Tensor& keys,
                  FunctionRef<void(std::int64_t row, kernels::RandomSource)> body) {
  const Tensor dense = packed(keys);
  const auto* words = data_of<std::uint64_t>(dense);
  for (std::int64_t row = 0; row < dense.size() / 3; ++row, words += 3)
    body(row, {words[0], words[1], words[2]});
}

void for_random_ranges(
    const Tensor& keys, std::int64_t count, std::int64_t bytes,
    FunctionRef<void(std::int64_t first, std::int64_t length, kernels::RandomSource)> body) {
  constexpr double nanoseconds_a_block = 3;
  const std::int64_t values_a_block = kernels::random_block_bytes / bytes;
  for_each_key(keys, [&](std::int64_t row, kernels::RandomSource source) {
    parallel_for(static_cast<std::int64_t>(blocks_for(count, bytes)), nanoseconds_a_block,
                 [&](std::int64_t begin, std::int64_t end) {
                   const std::int64_t first = begin * values_a_block;
                   body(row * count + first, std::min(count, end * values_a_block) - first,
                        {source.seed, source.stream, source.block + begin});
                 });
  });
}

}  // namespace detail

namespace random {

Tensor Generator::state() const {
  detail::untraceable("it reads a generator's state");
  return detail::GeneratorAccess::key_of(*this);
}

void Generator::set_state(const Tensor& state) {
  detail::check_defined("set_state", state);
  detail::check_dtype("set_state", state.dtype(), detail::set_of({int64}));
  if (state.shape() != Shape{3}) {
    detail::fail<ShapeError>("set_state", "expected shape [3], got ", state.shape());
  }
  detail::untraceable("it sets a generator's state");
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
