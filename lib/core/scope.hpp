// The open NameScopes of this thread.
#pragma once

#include <cstdint>
#include <string>

namespace xtape::detail {

/// "outer/inner/", or "" if none is open.
const std::string& scope_prefix();

/// Changes whenever `scope_prefix()` does, and is 0 while that is empty.
extern __thread std::uint64_t scope_version __attribute__((tls_model("initial-exec")));

}  // namespace xtape::detail
