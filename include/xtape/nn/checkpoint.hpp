/// \file
/// Checkpoints: all that training needs to go on, in one safetensors file.
#pragma once

#include <cstdint>
#include <string>

#include "xtape/nn/module.hpp"
#include "xtape/optim/optimizers.hpp"

namespace xtape::nn {

/// Saves the model, its optimizer, this thread's random generator and the step. The path holds the
/// old file or the whole new one, whatever happens.
XTAPE_API void save_checkpoint(const std::string& path, const Module& model,
                               const optim::Optimizer& optimizer, std::int64_t step);

/// Restores the model, the optimizer and the generator, and returns the step. The optimizer may
/// list the variables in any order. If the file is unreadable, too new or does not fit, an IoError
/// says why. If it throws, nothing changes.
XTAPE_API std::int64_t load_checkpoint(const std::string& path, Module& model,
                                       optim::Optimizer& optimizer);

/// Restores the model alone, as inference needs, and returns the step.
XTAPE_API std::int64_t load_checkpoint(const std::string& path, Module& model);

}  // namespace xtape::nn
