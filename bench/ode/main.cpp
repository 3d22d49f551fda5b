// Times solutions with their Jacobians in the rates beside CasADi's cvodes, at no more error than
// that has at rtol 1e-8, and measures the memory of a long solve's gradient.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <string>

#include "xtape/xtape.hpp"

namespace {

using namespace xtape;

struct Problem {
  const char* name;
  Tensor (*slope)(const Tensor& y, const Tensor& k);
  Tensor start, rates, times;
};

Tensor robertson(const Tensor& y, const Tensor& k) {
  const Tensor gain = k[0] * y[0] - k[2] * y[1] * y[2], loss = k[1] * y[1] * y[1];
  return stack({-gain, gain - loss, loss});
}

Tensor lotka_volterra(const Tensor& y, const Tensor& k) {
  return stack({k[0] * y[0] - k[1] * y[0] * y[1], k[3] * y[0] * y[1] - k[2] * y[1]});
}

/// A row for each time and element: the state, then its derivative in the log of each rate.
Function solver(const Problem& problem, double rtol) {
  return [&problem, rtol](const Tensor& rates) {
    Tensor states;
    const auto solve = [&](const Tensor& k) {
      const auto f = [&](const Tensor& /*t*/, const Tensor& y) { return problem.slope(y, k); };
      const Tensor all = integrate::odeint(f, problem.start, problem.times,
                                           {integrate::Method::automatic, rtol, rtol / 100});
      return states = reshape(all(Slice{1, none}), {-1});
    };
    const Tensor slopes = jacobian(solve, rates) * rates;
    return concat({expand_dims(states, 1), slopes}, 1);
  };
}

std::string for_shell(const std::string& word) {
  std::string result = "'";
  for (const char letter : word) result += letter == '\'' ? "'\\''" : std::string(1, letter);
  return result + "' ";
}

/// The numbers that CasADi's side prints.
Tensor with_casadi(const std::string& python, const Problem& problem) {
  const std::string command =
      for_shell(python) + for_shell(CASADI_SCRIPT) + for_shell(problem.name);
  std::FILE* output = popen(command.c_str(), "r");
  std::vector<double> numbers;
  for (char word[64]; output != nullptr && std::fscanf(output, "%63s", word) == 1;)
    numbers.push_back(std::stod(word));
  if (output == nullptr || pclose(output) != 0) throw std::runtime_error("failed: " + command);
  return constant(numbers);
}

double least_seconds(const Function& f, const Tensor& x) {
  double least = HUGE_VAL;
  for (int repeat = 0; repeat < 30; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    f(x);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    least = std::min(least, elapsed.count());
  }
  return least;
}

void compare(const std::string& python, const Problem& problem) {
  const Tensor printed = with_casadi(python, problem);
  const Tensor results = reshape(printed(Slice{1, none}), {2, -1, problem.rates.size() + 1});
  const auto error_of = [&](const Tensor& x) {
    return reduce_max(abs(x - results[1])).item<double>();
  };
  const double their_time = printed[0].item<double>(), their_error = error_of(results[0]);
  double matched = 1e-4;
  while (matched > 1e-12 && error_of(solver(problem, matched)(problem.rates)) > their_error)
    matched /= 10;

  std::printf("| %s, cvodes | 1e-08 | %.0e | %.2f | |\n", problem.name, their_error,
              their_time * 1e3);
  for (const double rtol : {matched, 1e-8}) {
    const Function eager = solver(problem, rtol);
    std::printf("| %s, xtape | %.0e | %.0e | %.2f | %.2f |\n", problem.name, rtol,
                error_of(eager(problem.rates)),
                least_seconds(compile(eager, {true}), problem.rates) * 1e3,
                least_seconds(eager, problem.rates) * 1e3);
    if (matched == 1e-8) break;
  }
}

/// A figure in bytes from the kernel's status of this process.
double status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kibibytes;
  }
  return kibibytes * 1024;
}

void measure_memory() {
  const auto last = [](const Tensor& a) {
    const auto f = [&](const Tensor& /*t*/, const Tensor& y) { return tanh(matmul(a, y)) - y; };
    integrate::OdeOptions options;
    options.max_step = 1e-4;
    return integrate::odeint(f, ones({10}, float64), constant({0.0, 5.0, 10.0}), options)[-1];
  };
  const double resident = status_bytes("VmRSS:");
  grad(last)(random::Generator(1).normal({10, 10}, float64));
  std::printf("The gradient of 100,000 steps of 10 states in 100 parameters takes %.0f MB.\n\n",
              (status_bytes("VmHWM:") - resident) / 1e6);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: bench_ode PYTHON, where that has CasADi and NumPy\n";
    return 2;
  }
  set_num_threads(1);
  measure_memory();
  std::printf(
      "| problem | rtol | error | compiled, ms | eager, ms |\n| --- | ---: | ---: | ---: | ---: "
      "|\n");
  const Tensor decades = concat({constant({0.0}), pow(10.0, range(-4.0, 6.0))}, 0);
  compare(argv[1],
          {"Robertson", robertson, constant({1.0, 0.0, 0.0}), constant({0.04, 3e7, 1e4}), decades});
  compare(argv[1], {"Lotka-Volterra", lotka_volterra, constant({1.0, 1.0}),
                    constant({1.5, 1.0, 3.0, 1.0}), range(11.0)});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
