/// \file
/// The exceptions. Each message names the op, what it expected and what it got.
#pragma once

#include <stdexcept>

#include "xtape/export.hpp"

namespace xtape {

/// The base of every exception that xtape throws for bad input.
struct XTAPE_API Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A dtype that the op does not take, or two that differ.
struct XTAPE_API TypeError : Error {
  using Error::Error;
};

/// A wrong shape, rank or axis, or a size that overflows.
struct XTAPE_API ShapeError : Error {
  using Error::Error;
};

/// A bad value: an index out of range, an integer divided by 0, an undefined tensor.
struct XTAPE_API ValueError : Error {
  using Error::Error;
};

/// An unconnected source, a used-up tape, or a missing or faulty gradient rule.
struct XTAPE_API GradientError : Error {
  using Error::Error;
};

/// A missing, malformed or unwritable file.
struct XTAPE_API IoError : Error {
  using Error::Error;
};

/// The system refused the memory for a tensor.
struct XTAPE_API MemoryError : Error {
  using Error::Error;
};

}  // namespace xtape
