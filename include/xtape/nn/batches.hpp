/// \file
/// Mini-batches of examples held in memory.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// How examples are dealt into batches.
struct BatchOptions {
  bool shuffle = true;          ///< Whether each epoch has a random order of its own.
  bool drop_remainder = false;  ///< Whether to leave out an epoch's last batch if it is short.
  std::uint64_t seed = 0;       ///< With the epoch's number, it fixes the order.
};

/// An endless run of batches, epoch after epoch. A batch depends only on its step and the options,
/// so training resumes anywhere from the step alone, and every MPI rank sees the same batches.
/// Any use of one that was moved from is a ValueError.
class XTAPE_API Batches {
 public:
  /// `tensors`, say `{images, labels}`, have an example in each row.
  Batches(Tensors tensors, std::int64_t batch_size, BatchOptions options = {});

  /// How many batches make one pass over the examples.
  std::int64_t per_epoch() const;
  /// The same rows of each tensor, for a step from 0 up. Its epoch is `step / per_epoch()`.
  Tensors operator[](std::int64_t step);

 private:
  Tensors tensors_;
  std::int64_t batch_size_;
  BatchOptions options_;
  std::int64_t per_epoch_ = 0;
  std::int64_t ordered_epoch_ = -1;
  Tensor order_;
};

}  // namespace xtape::nn
