// The protocol buffers that TensorBoard reads. `function` is the user's call, for errors.
//
// All but the graph are Summary messages of one value. Joining such strings merges them.
#pragma once

#include <string>

#include "xtape/tape.hpp"
#include "xtape/tensor.hpp"

namespace xtape::detail {

std::string encode_scalar(const char* function, const std::string& tag, const Tensor& value);
std::string encode_histogram(const char* function, const std::string& tag, const Tensor& values);
std::string encode_image(const char* function, const std::string& tag, const Tensor& image);
std::string encode_text(const std::string& tag, const std::string& text);

/// A GraphDef of what the tape has recorded.
std::string encode_graph(const char* function, const GradientTape& tape);

}  // namespace xtape::detail
