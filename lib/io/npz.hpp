// npz archives, for formats that keep one string among their arrays. All failures `refuse`.
#pragma once

#include <string>

#include "io/file.hpp"
#include "xtape/io.hpp"

namespace xtape::detail {

struct Archive {
  TensorMap arrays;
  std::string text = {};
};

/// The member called `text_name`, unless that is null, is the string.
Archive read_npz(const InputFile& file, const char* text_name);
void write_npz(const std::string& path, const TensorMap& arrays, io::NpzOptions options,
               const char* text_name = nullptr, std::string_view letters = {});

}  // namespace xtape::detail
