// What a thread uses in place of some Variables, while a Module is called as a clone or with other
// values. A module's code holds its Variables itself, so they are exchanged where they are used.
#pragma once

#include <memory>
#include <unordered_map>
#include <utility>
#include <variant>

#include "xtape/variable.hpp"

namespace xtape::detail {

using StandIn = std::variant<Variable, Tensor>;

struct StandIns {
  std::unordered_map<const VariableSlot*, StandIn> variables;
  std::unordered_map<const void*, void*> objects;  // that hold other state, such as a mode
  std::shared_ptr<const void> owner;               // of all that these point to
};

/// The stand-ins of one scope, and those around it, which may in turn stand in for these.
struct StandInChain {
  std::shared_ptr<const StandIns> own;
  std::shared_ptr<const StandInChain> outer;
};

/// Makes a chain, or none, this thread's while it lives.
class StandInScope {
 public:
  explicit StandInScope(std::shared_ptr<const StandInChain> chain)
      : chain_(std::move(chain)), outer_(std::exchange(innermost_, this)) {}
  StandInScope(const StandInScope&) = delete;
  StandInScope& operator=(const StandInScope&) = delete;
  ~StandInScope() { innermost_ = outer_; }

  static bool is_open() { return innermost_ != nullptr && innermost_->chain_ != nullptr; }
  static std::shared_ptr<const StandInChain> current() {
    return innermost_ != nullptr ? innermost_->chain_ : nullptr;
  }

  /// What takes the place of a Variable, or null. A scope must be open.
  static const StandIn* find(const Variable& variable);
  /// What takes the place of an object, or else the object.
  template <class T>
  static T* find_or_keep(T* object) {
    return is_open() ? static_cast<T*>(find_object(object)) : object;
  }

 private:
  static void* find_object(void* object);

  std::shared_ptr<const StandInChain> chain_;
  const StandInScope* outer_;
  static inline __thread const StandInScope* innermost_ __attribute__((tls_model("initial-exec"))) =
      nullptr;
};

}  // namespace xtape::detail
