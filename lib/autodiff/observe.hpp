// The one question on every op's path: is anything on this thread looking?
#pragma once

#include <utility>

#include "autodiff/recorded.hpp"

namespace xtape::detail {

/// True if a tape or a level of forward mode is recording, or CheckNumerics is on.
// `__thread` and initial-exec make reading it one instruction, with no call to an initialiser.
extern __thread bool thread_is_observed __attribute__((tls_model("initial-exec")));

/// Whether an op run now might be differentiated. When not, a rule may call a fused kernel in place
/// of the same formula in recordable ops.
bool is_recording();

/// The highest order to which an op run now can be differentiated: one for each tape and level of
/// forward mode, and three for a persistent tape, which can differentiate its own backward pass.
int recording_depth();

/// Hides the ops that run while it lives. No tape may start or stop meanwhile.
class Unobserved {
 public:
  Unobserved() : was_observed_(std::exchange(thread_is_observed, false)) {}
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() { thread_is_observed = was_observed_; }

 private:
  bool was_observed_;
};

/// Shows an op that has just run to everything that is looking. The outputs are unique.
void record(const OpDef& def, const void* state, Inputs inputs, Span<const Tensor> outputs);

/// Whether recording this op here and now would read no element of its inputs, and not refuse it.
bool records_shapes_only(const OpDef& def);

/// Whether a user's rule stands in for this op's own, here and now.
bool is_overridden(const OpDef& def);

}  // namespace xtape::detail
