// The optimizers' steps: each reads a variable, its gradient and its moments once.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

/// What an optimizer may remember of each element's gradients.
enum Moment : std::uint8_t { first_moment, second_moment, velocity, moment_kinds };

/// The numbers of one step. A running value becomes `decay * itself + share * its new term`.
struct UpdateFactors {
  double rate = 0;
  double weight_decay = 0;  // times the variable, added to the gradient
  double shrink = 1;        // scales the variable before the step
  double decay[moment_kinds] = {};
  double share[moment_kinds] = {};
  double root_scale = 1;  // the divisor is root_scale * sqrt(second moment) + epsilon
  double epsilon = 0;
  bool nesterov = false;
};

/// Contiguous arrays of one float type. `to` may be `from`. A null moment is zero, and is not kept.
struct UpdateArrays {
  void* to;
  const void* from;
  const void* gradient;
  void* moments[moment_kinds];
};

using UpdateKernel = void (*)(const UpdateArrays& arrays, std::int64_t count,
                              const UpdateFactors& factors);

using UpdateKernelPair = ByDType<UpdateKernel>;

struct UpdateKernels {
  UpdateKernelPair sgd, adam, rmsprop;
};

XTAPE_KERNEL_TABLE(UpdateKernels, update_kernels)

}  // namespace xtape::kernels
