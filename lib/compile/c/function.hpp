// A whole program as one C99 function.
#pragma once

#include <string>

#include "compile/loops/script.hpp"
#include "program/steps.hpp"

namespace xtape::detail {

/// A ValueError unless a C function can have the name.
void check_c_name(const std::string& name);

/// The file. A call in the script is a ValueError that names its op.
std::string c_function(const std::string& name, const Program& program,
                       const std::vector<const Guard*>& guards, const loops::Script& script);

}  // namespace xtape::detail
