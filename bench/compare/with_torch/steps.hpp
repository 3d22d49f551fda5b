#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "common/task.hpp"

namespace bench {

using Tensors = std::vector<at::Tensor>;
using Op = at::Tensor (*)(const Tensors& inputs);
using Step = std::function<at::Tensor()>;

/// libtorch's way of doing the named op, or null.
Op find_op(const std::string& name);

/// One call or one step of a whole model, or null. driver/models.cpp lists the inputs.
Step model_step(const Task& task, const Tensors& inputs);

/// One call of the task's program.
Step find_program(const Task& task, const Tensors& inputs);

/// The op and its backward pass, whose incoming gradient is the op's own value.
Step with_backward(Op op, const Tensors& inputs);

}  // namespace bench
