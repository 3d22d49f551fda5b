// What the copies of a Variable share.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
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
  std::mutex mutex;
  Tensor value;  // contiguous, and never handed out itself: readers get views of it
};

struct VariableAccess {
  static VariableSlot& slot(const Variable& variable) { return *variable.slot_; }
};

/// Changes a Variable in one pass, while readers wait. `update(to, from)` writes every element of
/// the new value, runs no op and does not throw. `to` is `from` when nothing else can see it.
void update_variable(const Variable& variable,
                     FunctionRef<void(void* to, const void* from)> update);

}  // namespace xtape::detail
