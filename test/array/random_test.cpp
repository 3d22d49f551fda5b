#include "xtape/random.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <thread>

#include "support/shorthands.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/nn/dropout.hpp"
#include "xtape/runtime.hpp"
#include "xtape/tape.hpp"

using namespace xtape;
using namespace xtape::testing;
using random::Generator;

namespace {

using Values = std::vector<double>;
using Block = std::array<std::uint32_t, 4>;

// Philox4x32-10, one word at a time.
Block philox(Block counter, std::array<std::uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round, key[0] += 0x9E3779B9, key[1] += 0xBB67AE85) {
    const std::uint64_t a = 0xD2511F53ULL * counter[0], b = 0xCD9E8D57ULL * counter[2];
    counter = {
        static_cast<std::uint32_t>(b >> 32) ^ counter[1] ^ key[0], static_cast<std::uint32_t>(b),
        static_cast<std::uint32_t>(a >> 32) ^ counter[3] ^ key[1], static_cast<std::uint32_t>(a)};
  }
  return counter;
}

template <class F>
double mean_of(const Values& values, const F& f) {
  double sum = 0;
  for (const double value : values) sum += f(value);
  return sum / static_cast<double>(values.size());
}

// Whether a mean of `count` samples is within 4.5 standard errors of what it should be.
bool is_plausible(double mean, double expected, double variance, std::size_t count) {
  return std::abs(mean - expected) <= 4.5 * std::sqrt(variance / static_cast<double>(count));
}

template <class F>
bool has_chance(const Values& values, double chance, const F& event) {
  return is_plausible(mean_of(values, event), chance, chance * (1 - chance), values.size());
}

bool are_uncorrelated(const Values& a, const Values& b, std::size_t lag = 0) {
  double sum = 0;
  for (std::size_t i = lag; i < a.size(); ++i) sum += a[i] * b[i - lag];
  return is_plausible(sum / static_cast<double>(a.size()), 0, 1, a.size());
}

std::uint64_t checksum(const Tensor& x) {
  std::uint64_t hash = 0;
  const auto* bytes = static_cast<const unsigned char*>(x.raw_data());
  for (std::size_t i = 0; i < x.size() * dtype_size(x.dtype()); ++i) hash = hash * 131 + bytes[i];
  return hash;
}

}  // namespace

TEST_CASE("the bits are Philox4x32-10's") {
  REQUIRE(philox({}, {}) == Block{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8});
  Generator generator(0);
  generator.set_state(constant({0x200000001, 0x400000003, 0xFFFFFFF0}, int64));
  Values expected;
  for (std::uint64_t block = 0xFFFFFFF0; expected.size() < 1100; ++block) {
    const Block counter{static_cast<std::uint32_t>(block), static_cast<std::uint32_t>(block >> 32),
                        3, 4};
    for (const std::uint32_t word : philox(counter, {1, 2})) {
      expected.push_back((word >> 8) * 0x1p-24);
    }
  }
  CHECK_VALUES(generator.uniform({1100}), expected);
}

TEST_CASE("normals are Box and Muller's transform of the uniforms, to rounding") {
  const Values uniforms = Generator(3).uniform({20000}, float64).to_vector<double>();
  const Values normals = Generator(3).normal({20000}, float64).to_vector<double>();
  double worst = 0;
  for (std::size_t i = 0; i < normals.size(); i += 2) {
    const double radius = std::sqrt(-2 * std::log(uniforms[i] + 0x1p-53));
    const double along = radius * std::cos((uniforms[i + 1] - 0.5) * M_PI / 2);
    worst = std::max({worst, std::abs(std::hypot(normals[i], normals[i + 1]) - radius),
                      std::abs(std::max(std::abs(normals[i]), std::abs(normals[i + 1])) - along)});
  }
  CHECK(worst < 4e-15);
}

TEST_CASE("a seed gives the same bits at any length, thread count and instruction set") {
  // The suite runs at each instruction set, and these sums are the same for all.
  CHECK(checksum(Generator(1).normal({5000})) == 0xF4E83E6C48FA9C72);
  CHECK(checksum(Generator(1).normal({5000}, float64)) == 0xC1267F4016A5150F);
  const auto draws = [](int threads, std::int64_t count) {
    const Threads in_use(threads);
    const auto fresh = [] { return Generator(5, 6); };
    random::set_seed(5);
    return Tensors{fresh().normal({count}),         fresh().normal({count}, float64),
                   fresh().uniform({count}),        fresh().uniform({count}, float64),
                   fresh().integers({count}, 0, 9), fresh().integers({count}, 0, 1LL << 40),
                   nn::dropout(ones({count}), 0.3)};
  };
  const Tensors threaded = draws(3, 100003);
  for (const std::int64_t count : {1, 3, 17, 515, 100003}) {
    const Tensors serial = draws(1, count);
    for (std::size_t i = 0; i < serial.size(); ++i) {
      CHECK(same_bits(serial[i], threaded[i](Slice{0, count})));
    }
  }
}

TEST_CASE("normals have the right moments and tails") {
  const DType dtype = GENERATE(float32, float64);
  const Values z = Generator(11).normal({2000000}, dtype).to_vector<double>();
  CHECK(is_plausible(mean_of(z, [](double x) { return x; }), 0, 1, z.size()));
  CHECK(is_plausible(mean_of(z, [](double x) { return x * x; }), 1, 2, z.size()));
  CHECK(is_plausible(mean_of(z, [](double x) { return x * x * x; }), 0, 15, z.size()));
  CHECK(is_plausible(mean_of(z, [](double x) { return x * x * x * x; }), 3, 96, z.size()));
  for (const double bound : {0.1, 1.0, 3.0, 4.0}) {
    const double tail = std::erfc(bound / std::sqrt(2.0)) / 2;
    CHECK(has_chance(z, tail, [=](double x) { return x > bound; }));
    CHECK(has_chance(z, tail, [=](double x) { return x < -bound; }));
  }
  CHECK(are_uncorrelated(z, z, 1));
}

TEST_CASE("uniforms fill [0, 1) in every float dtype") {
  const DType dtype = GENERATE(float16, bfloat16, float32, float64);
  const Values u = Generator(12).uniform({200000}, dtype).to_vector<double>();
  CHECK(*std::min_element(u.begin(), u.end()) >= 0);
  CHECK(*std::max_element(u.begin(), u.end()) < 1);
  for (const double bound : {0x1p-10, 0.25, 0.5, 0.96875}) {
    CHECK(has_chance(u, bound, [=](double x) { return x < bound; }));
  }
  CHECK_ERROR(TypeError, "uniform", random::uniform({2}, int32));
}

TEST_CASE("integers are even over any span") {
  Generator generator(13);
  const Values small = generator.integers({60000}, -2, 4).to_vector<double>();
  for (int value = -3; value <= 4; ++value) {
    const double chance = value == -3 || value == 4 ? 0 : 1.0 / 6;
    CHECK(has_chance(small, chance, [=](double x) { return x == value; }));
  }
  // Scaling 64 bits to three quarters of their range would favour every third value.
  constexpr std::int64_t low = std::numeric_limits<std::int64_t>::min();
  Values residues;
  for (const auto value : generator.integers({9000}, low, 1LL << 62).to_vector<std::int64_t>()) {
    residues.push_back(static_cast<double>((static_cast<std::uint64_t>(value) - low) % 3));
  }
  CHECK(has_chance(residues, 1.0 / 3, [](double x) { return x == 0; }));
  CHECK_ERROR(ValueError, "got 3 and 3", generator.integers({1}, 3, 3));
}

TEST_CASE("every permutation is as likely") {
  Generator generator(14);
  std::map<std::vector<int>, int> counts;
  for (int i = 0; i < 6000; ++i) ++counts[generator.permutation(3).to_vector<int>()];
  CHECK(counts.size() == 6);
  for (const auto& count : counts) {
    CHECK(is_plausible(count.second / 6000.0, 1.0 / 6, 5.0 / 36, 6000));
  }
  Values values = generator.permutation(1000).to_vector<double>();
  std::sort(values.begin(), values.end());
  CHECK_VALUES(range(1000), values);
  CHECK(generator.permutation(0).size() == 0);
  CHECK_ERROR(ValueError, "got -1", generator.permutation(-1));
}

TEST_CASE("categorical follows the softmax") {
  constexpr double never = -std::numeric_limits<double>::infinity();
  const Tensor logits = constant({never, 1000, 1000 + std::log(3.0), never});
  const Values classes =
      Generator(15).categorical(broadcast_to(logits, {20000, 4})).to_vector<double>();
  CHECK(has_chance(classes, 0.25, [](double x) { return x == 1; }));
  CHECK(has_chance(classes, 1, [](double x) { return x == 1 || x == 2; }));
  CHECK_ERROR(ValueError, "finite", random::categorical(constant({never, never})));
  CHECK_ERROR(ShapeError, "classes", random::categorical(zeros({2, 0})));
}

TEST_CASE("seeds, streams and successive draws are independent") {
  const auto draw = [](Generator& generator) {
    return generator.normal({100000}).to_vector<double>();
  };
  Generator generator(1, 0), other_seed(2, 0), other_stream(1, 1);
  const Values first = draw(generator);
  CHECK(are_uncorrelated(first, draw(generator)));
  CHECK(are_uncorrelated(first, draw(other_seed)));
  CHECK(are_uncorrelated(first, draw(other_stream)));
}

TEST_CASE("a state goes on where it was taken") {
  random::set_seed(9, 2);
  random::normal({5});
  const Tensor state = random::state(), next = random::normal({5});
  Generator generator(0);
  generator.set_state(state);
  CHECK(same_bits(generator.normal({5}), next));
  random::set_state(state);
  CHECK(same_bits(random::normal({5}), next));
  CHECK_ERROR(ShapeError, "[3]", random::set_state(zeros({2}, int64)));
  CHECK_ERROR(TypeError, "int64", random::set_state(zeros({3})));
}

TEST_CASE("threads and forked processes that set no seed differ") {
  Tensor first, second;
  std::thread([&] { first = random::uniform({4}); }).join();
  std::thread([&] { second = random::uniform({4}); }).join();
  CHECK(!same_bits(first, second));

  int status = -1;
  std::thread([&] {
    const Tensor parents = random::state();
    const pid_t child = fork();
    if (child == 0) _exit(same_bits(random::state(), parents) ? 1 : 0);
    waitpid(child, &status, 0);
  }).join();
  CHECK(status == 0);
}

TEST_CASE("dropout keeps the mean, and sends the gradient through its mask") {
  random::set_seed(16);
  const Tensor x = ones({100000});
  GradientTape tape;
  tape.watch(x);
  const Tensor y = nn::dropout(x, 0.2);
  CHECK(has_chance(y.to_vector<double>(), 0.2, [](double value) { return value == 0; }));
  CHECK(has_chance(y.to_vector<double>(), 0.8, [](double value) { return value == 1.25; }));
  CHECK(!same_bits(nn::dropout(x, 0.2), y));
  CHECK_TENSOR(tape.gradient(y, x), y);
  CHECK_TENSOR(nn::dropout(x, 0), x);
  const Tensor infinite = fill({1000}, std::numeric_limits<float>::infinity());
  CHECK(has_chance(nn::dropout(infinite, 0.5).to_vector<double>(), 0.5,
                   [](double value) { return value == 0; }));
  CHECK_ERROR(ValueError, "[0, 1), got 1", nn::dropout(x, 1));
  CHECK_ERROR(TypeError, "dropout", nn::dropout(range(3), 0.5));
}
