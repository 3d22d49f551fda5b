// The open NameScopes of this thread.
#pragma once

#include <string>

namespace xtape::detail {

/// "outer/inner/", or "" if none is open.
const std::string& scope_prefix();

}  // namespace xtape::detail
