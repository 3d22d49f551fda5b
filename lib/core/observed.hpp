// The one question on every op's path: is anything on this thread looking?
#pragma once

#include <utility>

#include "core/likely.hpp"
#include "xtape/tensor.hpp"

namespace xtape::detail {

// `__thread` and initial-exec make reading these one instruction, with no call to an initialiser.

/// True if a tape, a level of forward mode or a tracer is recording, or CheckNumerics is on.
extern __thread bool thread_is_observed __attribute__((tls_model("initial-exec")));
extern __thread bool thread_has_tracer __attribute__((tls_model("initial-exec")));

/// Whether a function is being recorded as a program, by `vmap` or `compile`, and this is not the
/// inside of an op.
inline bool is_tracing() { return XTAPE_UNLIKELY(thread_has_tracer) && thread_is_observed; }

/// Hides the ops that run while it lives from everything, tracers too. It is for the inside of an
/// op, whose result is then recorded. No tape may start or stop meanwhile.
class Unobserved {
 public:
  Unobserved() : was_observed_(std::exchange(thread_is_observed, false)) {}
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() { thread_is_observed = was_observed_; }

 private:
  bool was_observed_;
};

/// Defined beside the tracers.
void tell_tracers_of_read(const Tensor& x);

/// Says that the elements of `x` are being used other than by an op, so that a program recorded
/// now holds for these values only. Raw copies, conversions and views say so themselves.
inline void note_host_read(const Tensor& x) {
  if (is_tracing()) tell_tracers_of_read(x);
}

}  // namespace xtape::detail
