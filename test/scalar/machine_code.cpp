// Cases that machine code treats in its own way, and that random kernels seldom reach.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "running.hpp"
#include "support/catch.hpp"

namespace xtape::detail::scalar {
namespace {

using O = Opcode;
using std::int64_t;

// Of the first four elements of buffer 0, into the fifth.
Kernel root_of_difference() {
  Builder builder;
  const auto product = [&](int64_t at) {
    return builder.apply(O::multiply, builder.load(float64, 0, {at}),
                         builder.load(float64, 0, {at + 1}));
  };
  builder.store(0, {4}, builder.apply(O::sqrt, builder.apply(O::subtract, product(0), product(2))));
  return std::move(builder).finish();
}

TEST_CASE("equal products cancel exactly") {
  for (const kernels::Isa isa : usable_isas()) {
    double numbers[] = {0.1, 0.7, 0.7, 0.1, -1};
    run_first(Executable({root_of_difference()}, isa), {numbers});
    CHECK(numbers[4] == 0);
  }
}

TEST_CASE("a guard holds wherever its NaN would have gone") {
  const int64_t count = GENERATE(1, 3, 37, 1003), spoiled = count - 1 - count / 3;
  const int sink = GENERATE(0, 1, 2);
  Builder builder({count});
  const Value slope = builder.load(float64, 0, {0, {1}}), one = builder.constant(float64, 1);
  Value grad = builder.load(float64, 1, {0, {1}});
  for (int i = 0; i < 20; ++i) grad = builder.apply(O::mul_no_nan, slope, grad);
  const Value is_small = builder.apply(O::less, grad, builder.constant(float64, 2));
  if (sink == 2) builder.check(is_small, 1);
  builder.store(2, {0, {1}}, sink == 0 ? grad : sink == 1 ? builder.cast(is_small, float64) : one);
  const Kernel kernel = std::move(builder).finish();

  std::vector<double> slopes(count, 1), grads(count, 1);
  slopes[spoiled] = INFINITY;
  grads[spoiled] = 0;
  for (const kernels::Isa isa : usable_isas()) {
    std::vector<double> results(count, -1);
    CHECK(run_first(Executable({kernel}, isa), {slopes.data(), grads.data(), results.data()}) == 0);
    CHECK((results == (sink == 0 ? grads : std::vector<double>(count, 1))));
  }
}

TEST_CASE("a long chain counts each column once, whatever their number") {
  const DType type = GENERATE(float32, float64);
  for (int64_t columns = 60; columns < 2300; columns += columns < 200 ? 1 : 97) {
    Builder builder({5, columns});
    const Value step = builder.cast(builder.load(float32, 0, {}), type);
    Value x = builder.load(type, 1, {0, {0, 1}});
    for (int i = 0; i < 16; ++i) x = builder.apply(O::add, x, step);
    builder.accumulate(2, {0, {0, 0}}, builder.cast(x, float32), Reduction::sum);
    builder.accumulate(2, {1, {0, 1}}, builder.cast(x, float32), Reduction::sum);
    const Kernel kernel = std::move(builder).finish();
    float one = 1;
    std::vector<double> zeros(columns);
    std::vector<float> expected(1 + columns, 80);
    expected[0] *= static_cast<float>(columns);
    for (const kernels::Isa isa : usable_isas()) {
      CAPTURE(isa, columns);
      std::vector<float> totals(1 + columns);
      run_first(Executable({kernel}, isa), {&one, zeros.data(), totals.data()});
      REQUIRE((totals == expected));
    }
  }
}

int writable_and_executable_mappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find(" rwx") != line.npos ? 1 : 0;
  return count;
}

TEST_CASE("code is never writable and executable at once") {
  const int before = writable_and_executable_mappings();
  const Executable executable({root_of_difference()});
  CHECK(writable_and_executable_mappings() == before);
}

TEST_CASE("a process that may not make code interprets") {
  enum Outcome { interpreted, wrong, untested };
  const pid_t child = fork();
  if (child == 0) {
    constexpr int set_memory_deny_write_execute = 65;  // since Linux 6.3
    if (prctl(set_memory_deny_write_execute, 1L, 0L, 0L, 0L) != 0) _exit(untested);
    const Executable executable({root_of_difference()});
    double numbers[] = {5, 5, 4, 4, 0};
    run_first(executable, {numbers});
    _exit(executable.code_bytes() == 0 && numbers[4] == 3 ? interpreted : wrong);
  }
  int status = 0;
  waitpid(child, &status, 0);
  REQUIRE(WIFEXITED(status));
  if (WEXITSTATUS(status) == untested) {
    WARN("this system cannot forbid executable memory");
    return;
  }
  CHECK(WEXITSTATUS(status) == interpreted);
}

}  // namespace
}  // namespace xtape::detail::scalar
