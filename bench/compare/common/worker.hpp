// A worker is a process that runs tasks on one library. Each library has its own, so that neither
// is timed beside the other's threads or on its heap.
//
// It reads a request a line, and answers each with "ok ..." or "error MESSAGE":
//   about            the library's name and version
//   load SLOT TASK   the size of the task's result, and a sample of its elements
//   time SLOT CALLS  the seconds that so many calls took
//   memory TASK      the most bytes that tensors took in the task's first calls
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/task.hpp"

namespace bench {

/// A task whose inputs are in place.
struct Work {
  std::function<void(std::int64_t calls)> run;
  std::function<std::vector<double>()> result;  ///< Of one more call.
};

/// What a worker needs of its library.
class Library {
 public:
  virtual ~Library() = default;
  virtual std::string about() const = 0;
  virtual void use_threads(int count) = 0;
  virtual Work prepare(const Task& task) = 0;
  /// Tensors made from now on count towards `peak_bytes`.
  virtual void count_memory() = 0;
  /// Forgets the peak that preparing reached.
  virtual void reset_peak() = 0;
  /// Ends the count.
  virtual std::int64_t peak_bytes() = 0;
};

/// Answers requests until standard input ends.
void serve(Library& library);

}  // namespace bench
