#include "xtape/nn/batches.hpp"

#include <algorithm>
#include <utility>

#include "core/handle.hpp"
#include "optim/settings.hpp"
#include "xtape/array.hpp"
#include "xtape/random.hpp"

namespace xtape::nn {

using namespace detail;

Batches::Batches(Tensors tensors, std::int64_t batch_size, BatchOptions options)
    : tensors_(std::move(tensors)),
      batch_size_(at_least(1, "Batches", "batch_size", batch_size)),
      options_(options) {
  if (tensors_.empty()) fail<ValueError>("Batches", "expected at least one tensor, got none");
  for (const Tensor& x : tensors_) {
    check_defined("Batches", x);
    if (x.rank() == 0 || x.dim(0) != tensors_[0].dim(0)) {
      fail<ShapeError>("Batches", "every tensor must have a row for each example, got ",
                       tensors_[0].shape(), " and ", x.shape());
    }
  }
  const std::int64_t examples = tensors_[0].dim(0);
  const bool has_short_batch = examples % batch_size != 0 && !options.drop_remainder;
  per_epoch_ = examples / batch_size + (has_short_batch ? 1 : 0);
  if (per_epoch_ == 0) {
    fail<ValueError>("Batches", examples, " examples make no batch of ", batch_size);
  }
}

std::int64_t Batches::per_epoch() const {
  if (tensors_.empty()) fail_moved_from("Batches", "object");
  return per_epoch_;
}

Tensors Batches::operator[](std::int64_t step) {
  const std::int64_t epoch = at_least(0, "Batches", "the step", step) / per_epoch();
  const std::int64_t examples = tensors_[0].dim(0), first = step % per_epoch_ * batch_size_;
  const Slice rows = {first, first + std::min(batch_size_, examples - first)};
  if (options_.shuffle && epoch != ordered_epoch_) {
    // Streams count down from the top, away from those that `set_seed` is usually given.
    random::Generator generator(options_.seed, ~static_cast<std::uint64_t>(epoch));
    order_ = generator.permutation(examples);
    ordered_epoch_ = epoch;
  }
  Tensors batch = tensors_;
  for (Tensor& x : batch) x = options_.shuffle ? gather(x, order_(rows)) : x(rows);
  return batch;
}

}  // namespace xtape::nn
