// The Fourier transforms against their definition, summed in long double.
#include <cmath>
#include <limits>

#include "support/shorthands.hpp"
#include "xtape/spectral.hpp"

namespace xtape::testing {
namespace {

using std::int64_t;
using Exact = std::complex<long double>;
using Numbers = std::vector<std::complex<double>>;

// A random signal that float32 holds exactly, and some terms of its transform.
class Definition {
 public:
  Definition(int64_t length, int64_t frequency_step)
      : signal(complex(random::normal({length}), random::normal({length}))),
        length_(length),
        step_(frequency_step) {
    const Numbers x = signal.to_vector<std::complex<double>>();
    std::vector<long double> cosines(length), sines(length);
    for (int64_t j = 0; j < length; ++j) {
      const long double angle = 2 * std::acos(-1.0L) * j / length;
      cosines[j] = std::cos(angle), sines[j] = std::sin(angle);
    }
    const auto* parts = reinterpret_cast<const double*>(x.data());
    const long double *cosine = cosines.data(), *sine = sines.data();
    for (int64_t k = 0; k < length; k += step_) {
      long double sums[4] = {};
      for (int64_t j = 0, turn = 0; j < length; ++j, turn += turn + k < length ? k : k - length) {
        sums[0] += parts[2 * j] * cosine[turn], sums[1] -= parts[2 * j] * sine[turn];
        sums[2] += parts[2 * j + 1] * cosine[turn], sums[3] -= parts[2 * j + 1] * sine[turn];
      }
      const Exact of_real(sums[0], sums[1]), of_imag(sums[2], sums[3]), i(0, 1);
      forward_.push_back(of_real + i * of_imag);
      inverse_.push_back((conj(of_real) + i * conj(of_imag)) / static_cast<long double>(length));
      of_real_part_.push_back(of_real);
    }
  }

  void check(DType dtype) const {
    INFO("length " << length_ << " in " << dtype);
    const double limit = 10 * (dtype == complex64 ? std::numeric_limits<float>::epsilon()
                                                  : std::numeric_limits<double>::epsilon());
    const Tensor z = cast(signal, dtype), x = real(z);
    CHECK(error(spectral::fft(z), forward_) < limit);
    CHECK(error(spectral::ifft(z), inverse_) < limit);
    CHECK(error(spectral::rfft(x), of_real_part_) < limit);
    // These cover the terms that the sums leave out.
    CHECK(distance(spectral::ifft(spectral::fft(z)), z) < limit);
    CHECK(distance(spectral::irfft(spectral::rfft(x), {length_}), x) < limit);
  }

  Tensor signal;

 private:
  double error(const Tensor& result, const std::vector<Exact>& expected) const {
    const Numbers terms = result(Slice{0, none, step_}).to_vector<std::complex<double>>();
    long double misses = 0, sizes = 0;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      misses += std::norm(Exact(terms[i]) - expected[i]);
      sizes += std::norm(expected[i]);
    }
    return static_cast<double>(std::sqrt(misses / sizes));
  }

  static double distance(const Tensor& result, const Tensor& expected) {
    return (norm(abs(result - expected)) / norm(abs(expected))).item<double>();
  }

  int64_t length_, step_;
  std::vector<Exact> forward_, inverse_, of_real_part_;
};

}  // namespace

TEST_CASE("transforms are within 10 epsilons at every length to 512") {
  random::set_seed(1);
  for (int64_t length = 1; length <= 512; ++length) {
    const Definition definition(length, 1);
    definition.check(complex64);
    definition.check(complex128);
  }
}

TEST_CASE("transforms are within 10 epsilons at large, prime and nearly prime lengths") {
  random::set_seed(2);
  for (const int64_t length : {1000, 1009, 1024, 2 * 1009, 59 * 61, 4096, 8 * 61 * 61, 19683, 44100,
                               65537, 2 * 50021, 251 * 257, 1 << 18}) {
    const Definition definition(length, length / 24 + 1);
    definition.check(complex64);
    definition.check(complex128);
  }
}

}  // namespace xtape::testing
