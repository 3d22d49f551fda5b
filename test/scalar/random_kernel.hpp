// A random kernel with its inputs, and what it should write.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "compile/scalar/kernel.hpp"
#include "reference.hpp"

namespace xtape::detail::scalar {

struct RandomKernel {
  struct Buffer {
    DType type;
    std::vector<std::byte> before, after;
    std::vector<Trust> trust;  // in each element of `after`
    std::map<std::int64_t, ExpectedTotal> totals;
  };

  explicit RandomKernel(unsigned seed);

  /// Calls `run` on fresh buffers, and says what is wrong with the outcome, if anything.
  std::string fault_of(const std::function<int(const std::vector<void*>&)>& run) const;

  Kernel kernel;
  std::vector<Buffer> buffers;
  std::set<int> failing_checks;
  std::int64_t written = 0, known = 0;  // elements
};

}  // namespace xtape::detail::scalar
