// One or more members of each scalar family, for the properties that all of them have.
#pragma once

#include <string>
#include <vector>

#include "support/shorthands.hpp"
#include "xtape/distributions.hpp"

namespace xtape::testing {

struct Member {
  std::string name;
  distributions::ScalarDistribution (*make)(const Tensors&);
  std::vector<double> numbers;
  std::vector<double> points;  // inside the support
  bool counts = false;
  std::size_t whole_parameters = 0;  // at the front, which have no derivative

  Tensors parameters(DType dtype = float64) const {
    Tensors result;
    for (const double x : numbers) result.push_back(constant(x, dtype));
    return result;
  }
};

#define MAKER(make, ...) \
#make, [](const Tensors& p) -> distributions::ScalarDistribution { return make(__VA_ARGS__); }

inline std::vector<Member> members() {
  using namespace distributions;
  return {{MAKER(Normal, p[0], p[1]), {1, 2}, {-3, 1, 4}},
          {MAKER(LogNormal, p[0], p[1]), {0.5, 0.75}, {0.25, 1, 5}},
          {MAKER(StudentT, p[0], p[1], p[2]), {3.5, 1, 2}, {-9, 1, 2, 7}},
          {MAKER(StudentT, p[0], p[1], p[2]), {0.75, 0, 1}, {-9, 0.5}},
          {MAKER(Cauchy, p[0], p[1]), {1, 2}, {-9, 1, 7}},
          {MAKER(Laplace, p[0], p[1]), {1, 2}, {-3, 4}},
          {MAKER(Uniform, p[0], p[1]), {-1, 3}, {-0.5, 2}},
          {MAKER(Exponential, p[0]), {1.5}, {0.25, 3}},
          {MAKER(Gamma, p[0], p[1]), {2.5, 1.5}, {0.25, 1.5, 6}},
          {MAKER(Gamma, p[0], p[1]), {0.25, 2}, {0.25, 3}},
          {MAKER(Beta, p[0], p[1]), {2, 3.5}, {0.125, 0.375, 0.875}},
          {MAKER(Beta, p[0], p[1]), {0.5, 0.75}, {0.25, 0.75}},
          {MAKER(Bernoulli, p[0]), {-0.75}, {0, 1}, true},
          {MAKER(Bernoulli::from_probs, p[0]), {0.75}, {0, 1}, true},
          {MAKER(Poisson, p[0]), {3.5}, {0, 2, 9}, true},
          {MAKER(Poisson, p[0]), {150}, {140, 170}, true},
          {MAKER(Binomial, p[0], p[1]), {12, 0.75}, {0, 5, 12}, true, 1},
          {MAKER(Binomial, p[0], p[1]), {12, 0}, {5}, true, 1},
          {MAKER(Binomial::from_probs, p[0], p[1]), {400, 0.375}, {140, 160}, true, 1},
          {MAKER(NegativeBinomial, p[0], p[1]), {2.5, 0.5}, {0, 3, 11}, true},
          {MAKER(NegativeBinomial::from_probs, p[0], p[1]), {40, 0.75}, {90, 130}, true}};
}

#undef MAKER

}  // namespace xtape::testing
