// A count of errors, by which a recording learns that its function has caught one.
#pragma once

#include <cstdint>

namespace xtape::detail {

/// Says that some values are being refused, by an error that is on its way to this thread's caller.
void note_refusal();

/// How often that has happened while this thread was recording a program.
std::uint64_t refusal_count();

}  // namespace xtape::detail
