// What only large kernels show: the accuracy of sums, threads, long bodies and far addresses.
#include <sys/mman.h>

#include <cmath>
#include <thread>

#include "kernels/elementwise.hpp"
#include "running.hpp"
#include "support/catch.hpp"
#include "xtape/runtime.hpp"

namespace xtape::detail::scalar {
namespace {

using O = Opcode;
using std::int64_t;

TEST_CASE("a float32 sum of millions is accurate along any loops") {
  struct Case {
    std::vector<int64_t> extents;
    Strides target;
    int64_t totals;
  };
  const Case cases[] = {
      {{4000003}, {0}, 1},      {{500000, 9}, {0, 1}, 9},        {{2, 2000000}, {1, 0}, 2},
      {{4000, 32}, {0, 1}, 32}, {{64, 9000, 4}, {4, 0, 1}, 256}, {{700, 3, 700}, {0, 1, 0}, 3}};
  for (const Case& sum : cases) {
    Builder builder(sum.extents);
    builder.accumulate(1, {0, sum.target}, builder.load(float32, 0, {}), Reduction::sum);
    const Kernel kernel = std::move(builder).finish();
    float term = 0.1F;
    double expected = term / static_cast<double>(sum.totals);
    for (const int64_t extent : sum.extents) expected *= static_cast<double>(extent);
    const auto check = [&](const auto& run) {
      std::vector<float> totals(sum.totals);
      REQUIRE(run(std::vector<void*>{&term, totals.data()}) == 0);
      for (const float total : totals) REQUIRE(std::abs(total / expected - 1) < 4e-6);
    };
    for (const kernels::Isa isa : usable_isas()) {
      CAPTURE(isa, sum.extents);
      check([&](const auto& buffers) { return run_first(Executable({kernel}, isa), buffers); });
    }
    check([&](const auto& buffers) { return CompiledC({kernel}).run(0, buffers); });
  }
}

TEST_CASE("a kernel gives the same bits on any number of threads, and to several at once") {
  const int64_t rows = GENERATE(1, 301), columns = 150001 / rows;
  Builder builder({rows, columns});
  const Value x = builder.load(float32, 0, {0, {columns, 1}});
  const Value y =
      builder.call({"sin", kernels::trigonometric_kernels().sin.float32, float32}, {&x, 1});
  builder.accumulate(1, {0, {0, 0}}, y, Reduction::sum);
  builder.accumulate(1, {1, {1, 0}}, builder.apply(O::multiply, x, y), Reduction::sum);
  builder.accumulate(1, {1 + rows, {0, 1}}, y, Reduction::sum);
  const Kernel kernel = std::move(builder).finish();
  std::vector<float> input(rows * columns);
  for (std::size_t i = 0; i < input.size(); ++i) input[i] = static_cast<float>(i % 1009) / 7;

  const int usual = num_threads();
  for (const kernels::Isa isa : usable_isas()) {
    const Executable executable({kernel}, isa);
    const auto sums = [&] {
      std::vector<float> totals(1 + rows + columns);
      run_first(executable, {input.data(), totals.data()});
      return totals;
    };
    set_num_threads(1);
    const std::vector<float> alone = sums();
    CHECK(alone[0] != 0);
    for (const int threads : {2, 3, 7}) {
      set_num_threads(threads);
      std::vector<float> others;
      std::thread other([&] { others = sums(); });
      const std::vector<float> own = sums();
      other.join();
      CHECK((own == alone && others == alone));
    }
  }
  set_num_threads(usual);
}

TEST_CASE("a body may be very long, with all its values alive at once") {
  constexpr int length = 100000;
  Builder builder;
  const Value one = builder.load(float64, 0, {});
  std::vector<Value> counts{one};
  while (counts.size() < length) counts.push_back(builder.apply(O::add, counts.back(), one));
  Value total = builder.absent(float64);
  for (; !counts.empty(); counts.pop_back()) total = builder.apply(O::add, total, counts.back());
  builder.store(0, {1}, total);
  const Kernel kernel = std::move(builder).finish();
  for (const kernels::Isa isa : usable_isas()) {
    double numbers[] = {1, 0};
    run_first(Executable({kernel}, isa), {numbers});
    CHECK(numbers[1] == length * (length + 1.0) / 2);
  }
}

TEST_CASE("offsets and strides may pass 32 bits") {
  constexpr int64_t far = int64_t{1} << 29, bytes = 3 * far * 8;
  void* const space = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (space == MAP_FAILED) {
    WARN("the system has no room for this test");
    return;
  }
  auto* const numbers = static_cast<double*>(space);
  const auto [extents, strides] = GENERATE(
      table<std::vector<int64_t>, Strides>({{{}, {}}, {{2, 19}, {far, 1}}, {{19, 2}, {1, far}}}));
  Builder builder(extents);
  builder.store(0, {far + 100, strides},
                builder.apply(O::negative, builder.load(float64, 0, {far, strides})));
  const Kernel kernel = std::move(builder).finish();
  const int64_t last = extents.empty() ? far : 2 * far + 18;
  for (const kernels::Isa isa : usable_isas()) {
    numbers[last] += 1;
    run_first(Executable({kernel}, isa), {numbers});
    CHECK(numbers[last + 100] == -numbers[last]);
  }
  munmap(space, bytes);
}

}  // namespace
}  // namespace xtape::detail::scalar
