// A Jacobian or a Hessian is often mostly zeros, and writing those is most of a call. So a program
// keeps its latest such results, and when the caller has let go of one, writes only its other
// elements again. The zeros are still there, since nothing writes to storage that has a second
// owner.
#pragma once

#include <atomic>

#include "core/storage.hpp"

namespace xtape::detail::loops {

/// Earlier results of one place in one program. Any thread may use it, and none waits.
class Spares {
 public:
  Spares() = default;
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares() {
    for (Slot& slot : slots_) exchange(slot, Tensor());
  }

  /// A new tensor over a spare that nothing else sees, or else over what `make` gives.
  template <class Make>
  Tensor lend(const Make& make) {
    for (Slot* slot = slots_;; ++slot) {
      Tensor spare = exchange(*slot, Tensor());
      const bool is_busy = spare.defined() && !is_unique(spare);
      if (is_busy && slot + 1 != std::end(slots_)) {
        exchange(*slot, std::move(spare));
        continue;
      }
      if (is_busy || !spare.defined()) spare = make();
      Tensor lent = alias(spare);
      exchange(*slot, std::move(spare));
      return lent;
    }
  }

 private:
  using Slot = std::atomic<Node*>;

  static Tensor exchange(Slot& slot, Tensor x) {
    Node* const given = TensorAccess::node(x);
    TensorAccess::disown(x);
    if (!is_single_threaded()) return TensorAccess::adopt(slot.exchange(given));
    Node* const held = slot.load(std::memory_order_relaxed);
    slot.store(given, std::memory_order_relaxed);
    return TensorAccess::adopt(held);
  }

  // Two, because in `h = f(x)` the last result lives until the next is made.
  Slot slots_[2] = {};
};

}  // namespace xtape::detail::loops
