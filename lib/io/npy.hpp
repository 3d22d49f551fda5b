// The npy format, alone or as a member of an npz archive.
#pragma once

#include <string>

#include "io/stored_array.hpp"

namespace xtape::detail {

/// Reads an npy file of `size` bytes, to its end.
Tensor read_npy(ReadBytes read_bytes, std::uint64_t size);

/// All that comes before the elements. A dtype that NumPy lacks is a TypeError from `function`.
std::string npy_header(const char* function, const Tensor& x);

}  // namespace xtape::detail
