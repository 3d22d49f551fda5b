#pragma once

#include <functional>

#include "common/task.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/tensor.hpp"

namespace bench {

using Op = xtape::Tensor (*)(const xtape::Tensors& inputs);
using Step = std::function<xtape::Tensor()>;

/// The op of that name, or null.
Op find_op(const std::string& name);

/// A program that keeps nothing between calls, or null.
Op find_formula(const std::string& name);

/// Work on a sparse matrix, or null.
Step sparse_step(const std::string& work, const xtape::Tensors& inputs);

/// One call or one step of a whole model, or null. driver/models.cpp lists the inputs.
Step model_step(const std::string& work, const xtape::Tensors& inputs);

/// An Adam step of the named network, which takes a batch and its targets. `inputs` has the first
/// weights after those two.
xtape::ManyToOneFunction adam_step(const std::string& network, const xtape::Tensors& inputs);

}  // namespace bench
