/// \file
/// Random numbers. They are counter-based (Philox), so a seed gives the same bits whatever the
/// thread count or instruction set. They are not for cryptography.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape {
namespace detail {
struct GeneratorAccess;
}  // namespace detail

namespace random {

/// A stream of random numbers. A copy goes on to give the same ones. It is for one thread at a
/// time.
class XTAPE_API Generator {
 public:
  /// Generators that differ in `seed` or in `stream` are independent.
  explicit Generator(std::uint64_t seed, std::uint64_t stream = 0) : seed_(seed), stream_(stream) {}

  /// Floats with mean 0 and standard deviation 1.
  Tensor normal(const Shape& shape, DType dtype = float32);
  /// Floats spread evenly over [0, 1).
  Tensor uniform(const Shape& shape, DType dtype = float32);
  /// int64 values spread evenly over [low, high).
  Tensor integers(const Shape& shape, std::int64_t low, std::int64_t high);
  /// The int64 values 0 to `n` - 1, shuffled.
  Tensor permutation(std::int64_t n);
  /// For each row of `logits`, an int64 class drawn with the probabilities `softmax(logits)`. The
  /// result lacks the last dimension.
  Tensor categorical(const Tensor& logits);

  /// All that fixes the numbers to come, as an int64 tensor of shape [3].
  Tensor state() const;
  /// Goes on from a `state()`.
  void set_state(const Tensor& state);

 private:
  friend struct detail::GeneratorAccess;
  std::uint64_t seed_, stream_, counter_ = 0;
};

/// Makes this thread's default generator `Generator(seed, stream)`. Until then, each thread has a
/// stream of its own, and each process a seed of its own.
XTAPE_API void set_seed(std::uint64_t seed, std::uint64_t stream = 0);

/// `Generator::normal`, from this thread's default generator.
XTAPE_API Tensor normal(const Shape& shape, DType dtype = float32);

/// `Generator::uniform`, from this thread's default generator.
XTAPE_API Tensor uniform(const Shape& shape, DType dtype = float32);

/// `Generator::integers`, from this thread's default generator.
XTAPE_API Tensor integers(const Shape& shape, std::int64_t low, std::int64_t high);

/// `Generator::permutation`, from this thread's default generator.
XTAPE_API Tensor permutation(std::int64_t n);

/// `Generator::categorical`, from this thread's default generator.
XTAPE_API Tensor categorical(const Tensor& logits);

/// The state of this thread's default generator.
XTAPE_API Tensor state();

/// Sets the state of this thread's default generator.
XTAPE_API void set_state(const Tensor& state);

}  // namespace random
}  // namespace xtape
