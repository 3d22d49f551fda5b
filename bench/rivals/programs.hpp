#pragma once

#include <string>

#include "xtape/registry.hpp"

namespace bench {

/// The program of that name. rows.py says what each computes, and makes its inputs.
xtape::MultiFunction find_program(const std::string& name);

}  // namespace bench
