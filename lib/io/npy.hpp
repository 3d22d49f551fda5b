// The npy format, alone or as a member of an npz archive.
#pragma once

#include <string>

#include "io/stored_array.hpp"

namespace xtape::detail {

/// Reads an npy file of `size` bytes, to its end.
Tensor read_npy(ReadBytes read_bytes, std::uint64_t size);

/// The same for a file that holds one short ASCII string, as bytes or as Unicode.
std::string read_npy_text(ReadBytes read_bytes, std::uint64_t size);

/// A whole file that holds one string, as bytes.
std::string npy_of_text(std::string_view bytes);

/// All that comes before the elements. A dtype that NumPy lacks is a TypeError from `function`.
std::string npy_header(const char* function, const Tensor& x);

}  // namespace xtape::detail
