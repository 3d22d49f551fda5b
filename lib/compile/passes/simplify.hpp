// The passes that turn a program into a plainer one.
#pragma once

#include <memory>

#include "program/program.hpp"

namespace xtape::detail {

/// What a program is compiled for.
enum class Target : std::uint8_t {
  process,  // to run here, where an eager op can be called if that is the faster
  c         // to export, where none can
};

/// The program with its constants folded, its equal steps merged, the formulas that are worth
/// fusing expanded, and its dead steps dropped. Nothing may be recording.
std::shared_ptr<const Program> simplified(std::shared_ptr<const Program> program, Target target);

}  // namespace xtape::detail
