// How code that reads or changes the library's state keeps `compile`, `vmap` and `recompute_grad`
// right. Each runs a function's work again without it, or the function again without its work, so
// all but ops must be declared here. While nothing is traced, each of these costs one test.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/observed.hpp"
#include "core/span.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {

/// Whether this thread is in the second run of a `recompute_grad`, where effects do nothing.
bool is_replaying();

/// A change to something outside the function: an assignment, an optimizer's step, a summary.
struct Effect {
  const char* name;
  Tensors inputs;  // some may be undefined
  Variables written;
  /// Does it, for other values of the inputs too. Its arguments have been checked.
  std::function<void(const Tensors& inputs)> perform;
};

/// Offers an effect to the tracers, if `is_tracing()`. True if one of them will perform it later,
/// so that the caller must not.
bool defer(const Effect& effect);

/// Tells the tracers, if `is_tracing()`, that the function has read some state. Its program holds
/// only while `still_holds()`. `what` names the state, and `owner` tells it from others so named.
void assume(const char* what, const void* owner, const std::function<bool()>& still_holds);

/// Tells any tracers that the function does what no program can: "it sets the seed".
XTAPE_API void untraceable(const char* why);

/// Every random op takes a key, an int64 tensor that says where its numbers start. This gives the
/// one that `advance` makes, which sets `blocks` aside, except in a second run of `recompute_grad`,
/// where it gives the first run's.
Tensor present_draw(std::uint64_t blocks, FunctionRef<Tensor()> advance);

/// A member of an object that a program's effects point to.
class Lifetime {
 public:
  /// Makes any program that is being recorded hold only while the object lives.
  void assume_alive(const char* what) const {
    assume(what, this, [token = std::weak_ptr<char>(token_)] { return !token.expired(); });
  }

 private:
  std::shared_ptr<char> token_ = std::make_shared<char>();
};

/// The copy of `real` that this thread's rehearsal holds, made by `copy` if it is the first time.
/// Null if there is no rehearsal.
void* understudy(const void* real, FunctionRef<std::shared_ptr<void>()> copy);

/// What an effect that writes Variables must change in place of `real`. It is a copy while the
/// effect is only rehearsed, to learn what a later read of a Variable will give.
template <class State>
State& rehearsed(State& real) {
  void* copy = understudy(&real, [&] { return std::make_shared<State>(real); });
  return copy != nullptr ? *static_cast<State*>(copy) : real;
}

}  // namespace xtape::detail
