// The arguments of `call("Name", inputs, attrs)`, as a built-in op reads them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "xtape/registry.hpp"

namespace xtape::detail {

/// Each getter throws an error that names the op if its argument is of the wrong kind, or is
/// missing and has no fallback.
class Call {
 public:
  using Integers = std::vector<std::int64_t>;

  Call(const char* op, const Tensors& inputs, const Attrs& attrs)
      : op_(op), inputs_(inputs), attrs_(attrs) {}

  const char* op() const { return op_; }
  const Tensors& inputs() const { return inputs_; }
  const Attrs& attrs() const { return attrs_; }
  const Tensor& input(std::size_t index) const;
  void expect_inputs(std::size_t least, std::size_t most) const;

  bool has(const char* name) const { return attrs_.count(name) != 0; }
  bool flag(const char* name, bool fallback = false) const;
  std::int64_t integer(const char* name, std::optional<std::int64_t> fallback = none) const;
  double real(const char* name, std::optional<double> fallback = none) const;
  std::string string(const char* name, const char* fallback = nullptr) const;
  DType dtype(const char* name, std::optional<DType> fallback = none) const;
  /// One integer counts as a list of one.
  Integers integers(const char* name, std::optional<Integers> fallback = none) const;

  // TensorFlow passes axes and shapes as integer tensors. These read input `index` if the call has
  // that many, and otherwise the attribute.
  std::int64_t integer(std::size_t index, const char* name,
                       std::optional<std::int64_t> fallback = none) const;
  Integers integers(std::size_t index, const char* name,
                    std::optional<Integers> fallback = none) const;
  /// `all` if there is neither.
  Axes axes(std::size_t index, const char* name) const;

 private:
  const char* op_;
  const Tensors& inputs_;
  const Attrs& attrs_;
};

}  // namespace xtape::detail
