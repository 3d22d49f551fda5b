// A piece of work, described so that either library can do it on the same numbers.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace bench {

using Dims = std::vector<std::int64_t>;

/// How an input's elements are made.
enum class Fill {
  uniform,            ///< Reals in [low, high).
  complex,            ///< Numbers with both parts in [low, high).
  ascending,          ///< Evenly spaced reals from low to high.
  positive_definite,  ///< Well-conditioned symmetric matrices.
  indices,            ///< int64 values in [low, high).
  distinct_indices,   ///< Each position once, last first.
  mask                ///< Booleans, half of them true.
};

struct Input {
  Dims shape;
  double low = -1;
  double high = 1;
  Fill fill = Fill::uniform;

  std::int64_t size() const;
};

struct Task {
  std::string work;  ///< The name of an op or a program that the workers know.
  std::vector<Input> inputs;
  bool float64 = false;
  int threads = 1;
  bool backward = false;    ///< Whether an op's gradient is taken too.
  bool tuned_peer = false;  ///< Whether libtorch trains channels-last, with its private fused Adam.
  int calls_before_check = 0;
  bool compiled = false;  ///< Whether xtape runs it under `compile`.
};

std::ostream& operator<<(std::ostream& stream, const Task& task);
std::istream& operator>>(std::istream& stream, Task& task);

enum class Element { float32, float64, int64, boolean, complex64, complex128 };

/// An input's elements, row-major.
struct HostArray {
  Element element;
  Dims shape;
  std::vector<char> bytes;
};

/// The task's inputs, which are the same in every process.
std::vector<HostArray> make_inputs(const Task& task);

}  // namespace bench
