// What the copies of a Variable share.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "core/span.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {

struct VariableSlot {
  std::uint64_t id;
  std::string name;
  DType dtype;
  Shape shape;
  std::atomic<bool> trainable;
  Tensor value;  // contiguous, and never handed out itself: readers get views of it
};

struct VariableAccess {
  static VariableSlot& slot(const Variable& variable) { return *variable.slot_; }
};

/// Changes a Variable in one pass, while readers wait. `update(to, from)` writes every element of
/// the new value, runs no op and does not throw. `to` is `from` when nothing else can see it.
void update_variable(const Variable& variable,
                     FunctionRef<void(void* to, const void* from)> update);

/// Changes a Variable by `change(value)`, which may `run_over` it, while readers wait. It is an
/// effect whose `inputs`, which are all that `change` may read, are the caller's to check.
void change_variable(const char* function, const Variable& variable, const Tensors& inputs,
                     std::function<void(Tensor& value, const Tensors& inputs)> change);

}  // namespace xtape::detail
