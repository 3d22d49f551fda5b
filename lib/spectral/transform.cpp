#include "spectral/transform.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/parallel.hpp"
#include "core/storage.hpp"
#include "ops/casts.hpp"
#include "spectral/passes.hpp"
#include "spectral/plan.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// How many Ts one element is.
int64_t parts_of(const Tensor& x) { return is_complex(x.dtype()) ? 2 : 1; }

template <class T>
void transform_rows(const AxisTransform& transform, const Tensor& out, const Tensor& x) {
  const FourierPlan<T>& plan = fourier_plan<T>(
      transform.is_real ? PlanKind::real_rows : PlanKind::complex_rows, transform.length);
  const int64_t in_length = x.shape()[transform.axis], count = x.size() / in_length;
  const int64_t in_stride = parts_of(x) * in_length;
  const int64_t out_stride = parts_of(out) * out.shape()[transform.axis];
  // A group fills the lanes if its rows are short, and stays in the cache between a plan's steps.
  const int64_t group = transform.length > 512 ? 1 : most_lanes * (transform.length > 32 ? 1 : 8);
  const auto transform_groups = [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * group; first < end * group; first += group) {
      plan.run({mutable_data<T>(out) + first * out_stride, data_of<T>(x) + first * in_stride,
                out_stride, in_stride, std::min(group, count - first), transform.inverse,
                static_cast<T>(transform.scale)});
    }
  };
  parallel_for((count + group - 1) / group, fourier_nanoseconds<T>(group * transform.length),
               transform_groups);
}

// `x` is matrices of `width` columns.
template <class T>
void transform_columns(const AxisTransform& transform, const Tensor& out, const Tensor& x,
                       int64_t width) {
  const FourierPlan<T>& plan = fourier_plan<T>(PlanKind::complex_columns, transform.length);
  const int64_t area = transform.length * width, groups = (width + most_lanes - 1) / most_lanes;
  const auto transform_groups = [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const int64_t column = group % groups * most_lanes;
      const int64_t offset = 2 * (group / groups * area + column);
      plan.run({mutable_data<T>(out) + offset, data_of<T>(x) + offset, 2 * width, 2 * width,
                std::min(most_lanes, width - column), transform.inverse,
                static_cast<T>(transform.scale)});
    }
  };
  parallel_for(x.size() / area * groups, fourier_nanoseconds<T>(most_lanes * transform.length),
               transform_groups);
}

// Whether enough columns lie side by side to fill lanes, and a panel of them stays in the cache.
bool suits_columns(const AxisTransform& transform, int64_t width) {
  return !transform.is_real && width >= 4 && transform.length <= 4096 &&
         is_smooth(transform.length);
}

Tensor swapped_with_last(const Tensor& x, std::size_t axis) {
  Shape shape = x.shape();
  Strides strides = strides_of(x);
  std::swap(shape[axis], shape[shape.size() - 1]);
  std::swap(strides[axis], strides[shape.size() - 1]);
  return view(x, shape, strides);
}

Tensor allocate_result(const AxisTransform& transform, const Tensor& x) {
  if (!transform.is_real) return allocate_like(x);
  Shape shape = x.shape();
  shape[transform.axis] = transform.inverse ? transform.length : transform.length / 2 + 1;
  const DType dtype = transform.inverse ? real_dtype(x.dtype()) : complex_dtype(x.dtype());
  return allocate(transform.function, dtype, shape);
}

}  // namespace

Tensor transform_axis(const AxisTransform& transform, const Tensor& x) {
  if (x.size() == 0) return allocate_result(transform, x);
  const int64_t width = product(x.shape(), transform.axis + 1, x.shape().size());
  if (width > 1 && !suits_columns(transform, width)) {
    AxisTransform along_last = transform;
    along_last.axis = x.shape().size() - 1;
    const Tensor swapped = transform_axis(along_last, swapped_with_last(x, transform.axis));
    return swapped_with_last(swapped, transform.axis);
  }
  Tensor out = allocate_result(transform, x);
  visit<wide_floats>(real_dtype(x.dtype()), [&](auto zero) {
    using T = decltype(zero);
    width == 1 ? transform_rows<T>(transform, out, packed(x))
               : transform_columns<T>(transform, out, packed(x), width);
  });
  return out;
}

}  // namespace xtape::detail
