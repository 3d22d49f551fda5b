// Measures the worst error of each elementwise function, in ulps. docs/accuracy.md has the method.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "references.hpp"
#include "xtape/creation.hpp"
#include "xtape/runtime.hpp"

namespace accuracy {
namespace {

constexpr double allowed_ulps = 4;
constexpr std::size_t chunk = 1 << 14;

struct Options {
  std::uint64_t stride = 257, samples = 1000000;
  std::vector<std::string> names;
};

template <class T>
double error_in_ulps(T got, long double exact, double least_magnitude) {
  using Limits = std::numeric_limits<T>;
  constexpr double wrong = std::numeric_limits<double>::infinity();
  if (std::isnan(got) || std::isnan(exact)) return std::isnan(got) && std::isnan(exact) ? 0 : wrong;
  if (got == 0 && std::abs(exact) < Limits::min()) {
    return std::signbit(got) == std::signbit(exact) || least_magnitude == 1 ? 0 : wrong;
  }
  if (std::isinf(got) || std::isinf(static_cast<T>(exact)))
    return got == static_cast<T>(exact) ? 0 : wrong;
  const long double magnitude =
      std::max<long double>({std::abs(exact), least_magnitude, Limits::min()});
  return static_cast<double>(
      std::ldexp(std::abs(got - exact), Limits::digits - 1 - std::ilogb(magnitude)));
}

// Takes arguments one at a time, evaluates them a chunk at a time, and keeps the worst error.
template <class T>
class Meter {
 public:
  explicit Meter(const Function& function) : function_(function) {}

  void add(T x, T y = 0) {
    xs_.push_back(x);
    ys_.push_back(y);
    if (xs_.size() == chunk) flush();
  }

  /// Prints a cell of the table, and tells whether the error is allowed.
  bool report() {
    flush();
    std::printf(" %.2f", worst_);
    if (worst_ > allowed_ulps) std::printf(" at (%a, %a)", double{worst_x_}, double{worst_y_});
    std::printf(" |");
    return worst_ <= allowed_ulps;
  }

 private:
  void flush() {
    const xtape::Tensor results = function_.measured(xtape::constant(xs_), xtape::constant(ys_));
    const T* got = results.data<T>();
    for (std::size_t i = 0; i < xs_.size(); ++i) {
      const double error =
          error_in_ulps(got[i], function_.exact(xs_[i], ys_[i]), function_.least_magnitude);
      if (error <= worst_) continue;
      worst_ = error;
      worst_x_ = xs_[i];
      worst_y_ = ys_[i];
    }
    xs_.clear();
    ys_.clear();
  }

  const Function& function_;
  std::vector<T> xs_, ys_;
  double worst_ = 0;
  T worst_x_ = 0, worst_y_ = 0;
};

template <class T, class Bits>
T from_bits(Bits bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// C's special cases, and the neighbours of the arguments at which exp leaves the normal range.
template <class T>
std::vector<T> edges() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::quiet_NaN()};
  for (const T edge :
       {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{2}, T{3}, 1 / Limits::epsilon(),
        std::log(Limits::min()), std::log(Limits::max()), Limits::max(), Limits::infinity()}) {
    for (const T x : {std::nextafter(edge, T{0}), edge, std::nextafter(edge, Limits::infinity())}) {
      values.insert(values.end(), {x, -x});
    }
  }
  return values;
}

template <class T>
class Sampler {
 public:
  T argument() {
    const double sign = bits_() % 2 == 0 ? 1 : -1;
    switch (bits_() % 8) {
      case 0:
        return from_bits<T>(bits_());
      case 1:
        return static_cast<T>(sign * (1 + signed_unit() * std::exp2(-digits * unit())));
      case 2:
        return static_cast<T>(sign * std::round(std::exp2(22 * unit())) * 1.57079632679489661923L);
      case 3:
        return static_cast<T>(sign * std::round(64 * unit()) / 2);
      case 4:
        return static_cast<T>(signed_unit());
      default:
        return static_cast<T>(sign * std::exp2(16 * unit() - 6));
    }
  }

  /// One time in three, an exponent that takes x anywhere in the range of T.
  T second_argument(T x) {
    if (bits_() % 3 != 0) return argument();
    return static_cast<T>(signed_unit() * std::numeric_limits<T>::max_exponent /
                          std::log2(std::abs(x)));
  }

 private:
  static constexpr int digits = std::numeric_limits<T>::digits;

  double unit() { return std::ldexp(static_cast<double>(bits_()), -64); }
  double signed_unit() { return 2 * unit() - 1; }

  std::mt19937_64 bits_{1};
};

template <class T>
bool measure(const Function& function, const Options& options) {
  Meter<T> meter(function);
  const std::vector<T> special = edges<T>();
  for (const T x : special) {
    for (const T y : function.arity == 2 ? special : std::vector<T>{0}) meter.add(x, y);
  }
  Sampler<T> sampler;
  for (std::uint64_t i = 0; i < options.samples; ++i) {
    const T x = sampler.argument();
    meter.add(x, function.arity == 2 ? sampler.second_argument(x) : 0);
  }
  if constexpr (sizeof(T) == 4) {
    for (std::uint64_t bits = 0; function.arity == 1 && bits >> 32 == 0; bits += options.stride) {
      meter.add(from_bits<T>(static_cast<std::uint32_t>(bits)));
    }
  }
  return meter.report();
}

bool parse(int count, char** arguments, Options& options) {
  for (int i = 1; i < count; ++i) {
    const std::string word = arguments[i];
    if ((word == "--stride" || word == "--samples") && i + 1 < count) {
      char* end = nullptr;
      const std::uint64_t number = std::strtoull(arguments[++i], &end, 10);
      if (*end != '\0' || number == 0 || number >> 32 != 0) return false;
      (word == "--stride" ? options.stride : options.samples) = number;
    } else if (std::any_of(functions().begin(), functions().end(),
                           [&](const Function& f) { return word == f.name; })) {
      options.names.push_back(word);
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace
}  // namespace accuracy

int main(int count, char** arguments) {
  accuracy::Options options;
  if (!accuracy::parse(count, arguments, options)) {
    std::fputs(
        "usage: bench_accuracy [--stride N] [--samples N] [FUNCTION...]\n"
        "  --stride N   sweep every Nth float32 (257; 1 is all of them)\n"
        "  --samples N  random arguments for each function and dtype (1000000)\n",
        stderr);
    return 2;
  }
  std::printf("| %s | float32 | float64 |\n| --- | --- | --- |\n", xtape::simd_level().c_str());
  bool passed = true;
  for (const accuracy::Function& function : accuracy::functions()) {
    const auto& names = options.names;
    if (!names.empty() && std::count(names.begin(), names.end(), function.name) == 0) continue;
    std::printf("| `%s` |", function.name);
    passed &= accuracy::measure<float>(function, options);
    passed &= accuracy::measure<double>(function, options);
    std::puts("");
    std::fflush(stdout);
  }
  return passed ? 0 : 1;
}
