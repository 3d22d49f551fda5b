// Times log-densities beside SciPy's, in float64 and on one thread.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "xtape/creation.hpp"
#include "xtape/distributions.hpp"
#include "xtape/reduction.hpp"
#include "xtape/runtime.hpp"

namespace {

using namespace xtape;
using namespace xtape::distributions;
using Numbers = const std::vector<double>&;

constexpr int count = 1000000, turns = 3, repeats = 10;

struct Row {
  const char* family;
  Distribution (*make)(Numbers);
  std::vector<double> parameters;
  double low, high;
};

struct Timing {
  double seconds = HUGE_VAL, sum = 0;
};

std::string for_shell(const std::string& word) {
  std::string result = "'";
  for (const char letter : word) result += letter == '\'' ? "'\\''" : std::string(1, letter);
  return result + "' ";
}

Timing with_scipy(const std::string& python, const Row& row) {
  std::string command = for_shell(python) + for_shell(SCIPY_SCRIPT) + row.family;
  for (const double x : {double{count}, row.low, row.high, double{repeats}})
    command += ' ' + std::to_string(x);
  for (const double x : row.parameters) command += ' ' + std::to_string(x);
  Timing timing;
  std::FILE* output = popen(command.c_str(), "r");
  if (output == nullptr) throw std::runtime_error("cannot run " + command);
  const int read = std::fscanf(output, "%lf %lf", &timing.seconds, &timing.sum);
  if (pclose(output) != 0 || read != 2) throw std::runtime_error("failed: " + command);
  return timing;
}

Timing with_xtape(const Row& row) {
  const Tensor points = linspace(row.low, row.high, count);
  Timing timing;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    const Tensor result = row.make(row.parameters).log_prob(points);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    timing = {std::min(timing.seconds, elapsed.count()), reduce_sum(result).item<double>()};
  }
  return timing;
}

void compare(const std::string& python, const Row& row) {
  double ours = HUGE_VAL, theirs = HUGE_VAL;
  for (int turn = 0; turn < turns; ++turn) {
    const Timing own = with_xtape(row), other = with_scipy(python, row);
    if (!(std::abs(own.sum - other.sum) < 1e-10 * std::abs(other.sum)))
      throw std::runtime_error(std::string("the results differ for ") + row.family);
    ours = std::min(ours, own.seconds);
    theirs = std::min(theirs, other.seconds);
  }
  std::printf("| `%s` | %.1f | %.1f | %.1f |\n", row.family, ours * 1e3, theirs * 1e3,
              theirs / ours);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: bench_densities PYTHON\nPYTHON has SciPy.\n", stderr);
    return 2;
  }
  const Row rows[] = {
      {"Normal", [](Numbers p) -> Distribution { return Normal(p[0], p[1]); }, {1, 2}, -9, 9},
      {"StudentT",
       [](Numbers p) -> Distribution { return StudentT(p[0], p[1], p[2]); },
       {4.5, 1, 2},
       -9,
       9},
      {"Gamma", [](Numbers p) -> Distribution { return Gamma(p[0], p[1]); }, {2.5, 1.5}, 0.01, 9},
      {"Beta", [](Numbers p) -> Distribution { return Beta(p[0], p[1]); }, {2.5, 4}, 0.01, 0.99}};
  set_num_threads(1);
  std::puts("| family | xtape, ms | SciPy, ms | SciPy / xtape |\n| --- | --- | --- | --- |");
  try {
    for (const Row& row : rows) compare(argv[1], row);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
