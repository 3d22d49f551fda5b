/// \file
/// Labels as vectors.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// How `one_hot_encoding` marks, and where it files its result.
struct OneHotEncodingOptions {
  Scalar on_value = 1.0F;                             ///< At each label. It gives the dtype.
  Scalar off_value = 0.0F;                            ///< Everywhere else.
  std::vector<std::string> outputs_collections = {};  ///< The result is added to each of these.
  std::string scope = "OneHotEncoding";  ///< Its name there, inside the open NameScopes.
};

/// Turns integer labels of any rank into vectors of `num_classes` values along a new last axis. A
/// label out of range is all off.
XTAPE_API Tensor one_hot_encoding(const Tensor& labels, std::int64_t num_classes,
                                  const OneHotEncodingOptions& options = {});

}  // namespace xtape::nn
