// Plans: the method and the tables for the Fourier transforms of one length.
//
// A plan's arithmetic depends on the length alone, so a sequence gives the same bits wherever it
// lies in a batch.
#pragma once

#include <cstdint>

#include "kernels/fourier.hpp"

namespace xtape::detail {

using kernels::Sequences;

template <class T>
class FourierPlan {
 public:
  FourierPlan() = default;
  FourierPlan(const FourierPlan&) = delete;
  FourierPlan& operator=(const FourierPlan&) = delete;
  virtual ~FourierPlan() = default;

  virtual void run(const Sequences<T>& sequences) const = 0;
};

enum class PlanKind : std::uint8_t {
  complex_rows,    // contiguous sequences
  real_rows,       // `length` reals to `length / 2 + 1` complex numbers, or back; not in place
  complex_columns  // sequences side by side, of a smooth length
};

/// The most sequences that a plan transforms at once. Runs of a multiple of this waste no lane.
inline constexpr std::int64_t most_lanes = 16;

/// A plan from this thread's cache, valid until the thread asks for another. Any thread may run it.
template <class T>
const FourierPlan<T>& fourier_plan(PlanKind kind, std::int64_t length);

/// Roughly what one complex transform takes, which decides when threads pay.
template <class T>
double fourier_nanoseconds(std::int64_t length) {
  return static_cast<double>(length) * 0.15 * sizeof(T);
}

}  // namespace xtape::detail
