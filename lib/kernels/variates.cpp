#include "kernels/variates.hpp"

#include <cmath>

namespace xtape::kernels {
namespace {

// Up to this mean, a count is found by adding up its probabilities.
constexpr double small_mean = 24;

class Stream {
 public:
  explicit Stream(std::uint64_t seed) : state_(seed) {}

  // In (0, 1), by Steele, Lea and Flood's SplitMix64.
  double uniform() {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return (static_cast<double>((bits ^ (bits >> 31)) >> 12) + 0.5) * 0x1p-52;
  }

  // By Marsaglia's polar method.
  double normal() {
    for (;;) {
      const double x = 2 * uniform() - 1, y = 2 * uniform() - 1, square = x * x + y * y;
      if (square < 1) return x * std::sqrt(-2 * std::log(square) / square);
    }
  }

  // By Marsaglia and Tsang's method, for a shape of at least 1.
  double gamma(double shape) {
    const double centre = shape - 1.0 / 3, spread = 1 / (3 * std::sqrt(centre));
    for (;;) {
      const double z = normal(), t = spread * z, u = uniform();
      if (t <= -1) continue;
      const double growth = t * (3 + t * (3 + t));  // (1 + t)^3 - 1
      if (u < 1 - 0.0331 * (z * z) * (z * z) ||
          !(std::log(u) >= z * z / 2 + centre * (3 * std::log1p(t) - growth))) {
        return centre * (1 + t) * (1 + t) * (1 + t);
      }
    }
  }

  // The trials are uniform numbers, and those below `chance` count. Drawing the one whose rank is
  // the mean settles all on one side of it, and leaves about the square root of the mean in doubt.
  double binomial(double trials, double chance) {
    if (chance > 0.5) return trials - binomial(trials, 1 - chance);
    if (!(trials * chance > small_mean)) {
      const double odds = chance / (1 - chance);
      return invert(std::exp(trials * std::log1p(-chance)),
                    [&](double k) { return odds * (trials - k + 1) / k; });
    }
    const double rank = std::floor(trials * chance), below = gamma(rank);
    const double place = below / (below + gamma(trials - rank + 1));
    if (place > chance) return binomial(rank - 1, chance / place);
    return rank + binomial(trials - rank, (chance - place) / (1 - place));
  }

  // Likewise, from the time at which that many events have come.
  double poisson(double rate) {
    if (!std::isfinite(rate)) return rate;
    if (rate <= small_mean) return invert(std::exp(-rate), [&](double k) { return rate / k; });
    const double rank = std::floor(rate), time = gamma(rank);
    return time > rate ? binomial(rank - 1, rate / time) : rank + poisson(rate - time);
  }

 private:
  // `mass` is the probability of 0, and that of k is `ratio(k)` times that of k - 1.
  template <class Ratio>
  double invert(double mass, const Ratio& ratio) {
    double count = 0;
    for (double rest = uniform() - mass; rest > 0; rest -= mass) {
      mass *= ratio(count + 1);
      if (mass < 0x1p-60) break;  // only rounding is left
      ++count;
    }
    return count;
  }

  std::uint64_t state_;
};

}  // namespace

double log_gamma_variate(std::uint64_t seed, double shape) {
  Stream stream(seed);
  if (shape >= 1) return std::log(stream.gamma(shape));
  const double shrink = std::log(stream.uniform()) / shape;
  return std::log(stream.gamma(shape + 1)) + shrink;
}

double poisson_variate(std::uint64_t seed, double rate) { return Stream(seed).poisson(rate); }

double binomial_variate(std::uint64_t seed, double trials, double chance) {
  return Stream(seed).binomial(trials, chance);
}

}  // namespace xtape::kernels
