// The tables that the butterflies of one length read.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "kernels/fourier.hpp"

namespace xtape::detail {

/// exp(-2 pi i k / n) for k >= 0, exact at the quarter turns and within an ulp elsewhere.
std::complex<double> root_of_unity(std::int64_t k, std::int64_t n);

/// Appends the two parts of `z`.
template <class T>
void append(std::vector<T>& table, std::complex<double> z) {
  table.insert(table.end(), {static_cast<T>(z.real()), static_cast<T>(z.imag())});
}

/// Whether no prime factor of `length` is above `kernels::greatest_radix`.
bool is_smooth(std::int64_t length);

/// Owns what the `kernels::Passes` of a smooth length point to.
template <class T>
class PassTables {
 public:
  explicit PassTables(std::int64_t length);
  PassTables(const PassTables&) = delete;
  PassTables& operator=(const PassTables&) = delete;

  kernels::Passes<T> passes() const {
    return {static_cast<std::int64_t>(places_.size()), passes_.data(), places_.data()};
  }

 private:
  std::vector<kernels::Pass<T>> passes_;
  std::vector<std::vector<T>> factors_;
  std::vector<std::int32_t> places_;
};

}  // namespace xtape::detail
