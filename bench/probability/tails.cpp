// Measures the worst error of the special functions and the distributions, against the exact values
// that references.py prints. docs/accuracy.md has the method.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <functional>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/distributions.hpp"
#include "xtape/special.hpp"

namespace {

using namespace xtape;
using namespace xtape::distributions;
using In = const Tensors&;

constexpr double allowed_in_float64 = 1e-12, allowed_in_float32 = 1e-4;

struct Subject {
  std::string name;
  std::size_t arity;
  std::function<Tensors(In)> compute;
  bool first_is_absolute = false;  // where it is below 1: a logarithm that crosses 0
};

Subject unary(const char* name, Tensor (*f)(const Tensor&)) {
  return {name, 1, [f](In x) { return Tensors{f(x[0])}; }};
}

Subject binary(const char* name, Tensor (*f)(const Operand&, const Operand&),
               bool crosses = false) {
  return {name, 2, [f](In x) { return Tensors{f(x[0], x[1])}; }, crosses};
}

Subject slope_of(const Subject& subject) {
  const auto compute = [f = subject.compute](In x) {
    return Tensors{value_and_grads([&](In y) { return f(y)[0]; }, x).grads[0]};
  };
  return {subject.name + "'", subject.arity, compute, subject.first_is_absolute};
}

Subject family(const char* name, std::size_t parameters, ScalarDistribution (*make)(In)) {
  const auto compute = [make](In in) {
    const ScalarDistribution d = make(in);
    const Tensor& x = in.back();
    return Tensors{d.log_prob(x), d.cdf(x), d.survival_function(x), d.log_cdf(x),
                   d.log_survival_function(x)};
  };
  return {name, parameters + 1, compute, true};
}

#define FAMILY(make, count, ...) \
  family(#make, count, [](In x) -> ScalarDistribution { return make(__VA_ARGS__); })

std::vector<Subject> subjects() {
  std::vector<Subject> list = {unary("ndtr", ndtr),         binary("logaddexp", logaddexp, true),
                               unary("log1mexp", log1mexp), unary("log_sigmoid", log_sigmoid),
                               unary("logit", logit),       binary("igammac", igammac)};
  for (const Subject& subject :
       {unary("log_ndtr", log_ndtr), unary("erfcx", erfcx), binary("lbeta", lbeta, true),
        binary("igamma", igamma),
        Subject{"betainc", 3, [](In x) { return Tensors{betainc(x[0], x[1], x[2])}; }},
        unary("bessel_i0e", bessel_i0e), unary("bessel_i1e", bessel_i1e)}) {
    list.insert(list.end(), {subject, slope_of(subject)});
  }
  list.insert(
      list.end(),
      {FAMILY(Normal, 2, x[0], x[1]), FAMILY(LogNormal, 2, x[0], x[1]),
       FAMILY(StudentT, 3, x[0], x[1], x[2]), FAMILY(Cauchy, 2, x[0], x[1]),
       FAMILY(Laplace, 2, x[0], x[1]), FAMILY(Exponential, 1, x[0]), FAMILY(Gamma, 2, x[0], x[1]),
       FAMILY(Beta, 2, x[0], x[1]), FAMILY(Poisson, 1, x[0]), FAMILY(Binomial, 2, x[0], x[1]),
       FAMILY(Binomial::from_probs, 2, x[0], x[1]), FAMILY(NegativeBinomial, 2, x[0], x[1]),
       FAMILY(NegativeBinomial::from_probs, 2, x[0], x[1])});
  return list;
}

/// The worst error in the dtype T, over the points that it holds exactly.
template <class T>
class Meter {
 public:
  void add(const Subject& subject, const std::vector<double>& numbers, const std::string& line) {
    Tensors arguments;
    for (std::size_t i = 0; i < subject.arity; ++i) {
      if (static_cast<T>(numbers.at(i)) != numbers[i]) return;
      arguments.push_back(constant(static_cast<T>(numbers[i])));
    }
    const Tensors results = subject.compute(arguments);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const double got = results[i].item<double>(), exact = numbers.at(subject.arity + i);
      const double least = i == 0 && subject.first_is_absolute ? 1 : underflow;
      const double error = std::isinf(got) && got == static_cast<T>(exact)
                               ? 0
                               : std::abs(got - exact) / std::max(std::abs(exact), least);
      if (!(error <= allowed))
        std::fprintf(stderr, "result %zu is %.17g in %zu bytes: %s\n", i, got, sizeof(T),
                     line.c_str());
      worst_ = std::isnan(error) ? HUGE_VAL : std::max(worst_, error);
    }
  }

  double worst() const { return worst_; }
  bool passes() const { return worst_ >= 0 && worst_ <= allowed; }

 private:
  static constexpr double allowed = sizeof(T) == 4 ? allowed_in_float32 : allowed_in_float64;
  // Above this, a subnormal number that was taken as 0 does not show.
  static constexpr double underflow =
      std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();

  double worst_ = -1;
};

bool measure(const Subject& subject, const char* path) {
  Meter<float> narrow;
  Meter<double> wide;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string word;
    if (!(words >> word) || word != subject.name) continue;
    std::vector<double> numbers;
    while (words >> word) numbers.push_back(std::strtod(word.c_str(), nullptr));
    narrow.add(subject, numbers, line);
    wide.add(subject, numbers, line);
  }
  std::printf("| `%s` | %.0e | %.0e |\n", subject.name.c_str(), narrow.worst(), wide.worst());
  return narrow.passes() && wide.passes();
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2 || !std::ifstream(arguments[1])) {
    std::fputs("usage: bench_tails FILE\nFILE holds what references.py prints.\n", stderr);
    return 2;
  }
  std::puts("| function | float32 | float64 |\n| --- | --- | --- |");
  bool passed = true;
  for (const Subject& subject : subjects()) passed &= measure(subject, arguments[1]);
  return passed ? 0 : 1;
}
