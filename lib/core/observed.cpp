#include "core/observed.hpp"

namespace xtape::detail {

__thread bool thread_is_observed __attribute__((tls_model("initial-exec"))) = false;
__thread bool thread_has_tracer __attribute__((tls_model("initial-exec"))) = false;

}  // namespace xtape::detail
