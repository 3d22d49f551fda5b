#include "spectral/passes.hpp"

#include <cmath>

namespace xtape::detail {
namespace {

using std::int64_t;

// The radices that multiply to `length`, or to as much of it as is smooth.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  while (length % 2 == 0) {
    // Sixteen is quicker as two fours than as an eight and a two.
    const bool takes_eight = length % 8 == 0 && length % 32 != 16;
    radices.push_back(takes_eight ? 8 : length % 4 == 0 ? 4 : 2);
    length /= radices.back();
  }
  for (int radix = 3; radix <= kernels::greatest_radix; radix += 2) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return radices;
}

}  // namespace

std::complex<double> root_of_unity(int64_t k, int64_t n) {
  // Integers take off the nearest quarter turn, so that the angle that is rounded is small.
  k %= n;
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double angle =
      M_PI_2 * (static_cast<double>(4 * k - quarters * n) / static_cast<double>(n));
  const double cosine = std::cos(angle), sine = std::sin(angle);
  const std::complex<double> turned[] = {
      {cosine, -sine}, {-sine, -cosine}, {-cosine, sine}, {sine, cosine}};
  return turned[quarters % 4];
}

bool is_smooth(int64_t length) {
  for (int factor = 2; factor <= kernels::greatest_radix && length > 1; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

template <class T>
PassTables<T>::PassTables(int64_t length) : places_{0} {
  int64_t span = length;
  for (const int radix : radices_of(length)) {
    span /= radix;
    std::vector<T>& factors = factors_.emplace_back();
    for (int k = 0; k < radix; ++k) append(factors, root_of_unity(k, radix));
    for (int64_t place = 0; place < span; ++place) {
      for (int k = 1; k < radix; ++k) append(factors, root_of_unity(k * place, radix * span));
    }
    passes_.push_back({radix, span, factors.data(), factors.data() + 2 * radix});

    // Each pass settles one more digit of the frequency, from the lowest up.
    const std::size_t known = places_.size();
    for (std::size_t k = known; k < known * radix; ++k) {
      places_.push_back(static_cast<std::int32_t>(places_[k - known] + span));
    }
  }
}

template class PassTables<float>;
template class PassTables<double>;

}  // namespace xtape::detail
