#include "spectral/common.hpp"

#include <cmath>

#include "core/storage.hpp"
#include "ops/families.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {

using std::int64_t;

void check_signal(const char* function, const Tensor& x, DTypeSet dtypes) {
  check_defined(function, x);
  check_dtype(function, x.dtype(), dtypes);
}

int64_t at_least(const char* function, const char* argument, int64_t value, int64_t least) {
  if (value < least)
    fail<ValueError>(function, argument, " must be at least ", least, ", got ", value);
  return value;
}

int axis_from_back(const char* function, const Tensor& x, int64_t axis) {
  return normalize_axis(function, axis, x.rank()) - x.rank();
}

Tensor resized(const Tensor& x, int axis, int64_t length) {
  const int64_t excess = x.dim(axis) - length;
  if (excess == 0) return x;
  if (excess > 0) return split_sizes(x, {length, excess}, axis)[0];
  std::vector<PadWidth> widths(x.rank());
  widths[normalize_axis("pad", axis, x.rank())].after = -excess;
  return pad(x, widths);
}

Tensor along(int axis, const Tensor& values) {
  Shape shape = {values.size()};
  while (++axis < 0) shape.push_back(1);
  return contiguous_view(values, shape);
}

double scale_of(spectral::Norm norm, bool inverse, int64_t length) {
  if (norm == spectral::Norm::ortho) return 1 / std::sqrt(static_cast<double>(length));
  return inverse == (norm == spectral::Norm::backward) ? 1 / static_cast<double>(length) : 1;
}

Tensor tabulate(const char* function, int64_t length, DType dtype,
                FunctionRef<double(int64_t)> element) {
  check_dtype(function, dtype, floats);
  const Tensor values = allocate(function, float64, {length});
  for (int64_t i = 0; i < length; ++i) mutable_data<double>(values)[i] = element(i);
  return converted(values, dtype);
}

void list_spectral_ops(OpList& ops) {
  list_fourier_ops(ops);
  list_framing_ops(ops);
}

}  // namespace xtape::detail
