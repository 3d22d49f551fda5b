// Builds the C that `to_c` writes, and calls it.
#pragma once

#include <string>
#include <vector>

#include "xtape/compile.hpp"

namespace xtape::testing {

/// Many functions, which share one run of the C compiler.
class ExportedC {
 public:
  ExportedC() = default;
  ExportedC(const ExportedC&) = delete;
  ExportedC& operator=(const ExportedC&) = delete;
  ~ExportedC();

  /// Adds the program that `f` last ran, which took these inputs and gave these results. Gives its
  /// number, or throws what `to_c` does.
  std::size_t add(const detail::CompiledBase& f, const Tensors& inputs, const Tensors& results);

  struct Outcome {
    int code;
    Tensors results;
  };

  /// The first call builds them all, as strict C99 with warnings as errors.
  Outcome run(std::size_t function, const Tensors& inputs);

 private:
  void build();

  std::string source_;
  std::vector<Tensors> results_;
  void* library_ = nullptr;
};

}  // namespace xtape::testing
