// Beside `using namespace xtape`, a call on plain numbers is still the C library's.
#include <cmath>
#include <cstdlib>
#include <type_traits>
#include <xtape/xtape.hpp>

using namespace xtape;

template <class Expected, class... Actual>
constexpr bool all_are(const Actual&... /*values*/) {
  return (std::is_same_v<Expected, Actual> && ...);
}

int main() {
  const bool reals = all_are<double>(exp(1.0), log(2.0), sqrt(2.0), tanh(1.0), floor(1.5),
                                     round(1.5), erf(1.0), pow(2.0, 3.0), atan2(1.0, 2.0));
  const bool mixed = all_are<double>(exp(1), pow(2, 3), pow(2.0, 3), atan2(1, 2.0));
  const bool integers = all_are<int>(abs(-2), div(7, 2).quot);
  const bool tensors = all_are<Tensor>(exp(ones({})), div(ones({}), 2), pow(2, ones({})));
  return reals && mixed && integers && tensors ? EXIT_SUCCESS : EXIT_FAILURE;
}
