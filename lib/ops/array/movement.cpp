#include "ops/array/movement.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/loop.hpp"
#include "core/parallel.hpp"
#include "kernels/elementwise.hpp"

namespace xtape::detail {
namespace {

template <class T>
void add_strided(void* to, std::int64_t stride, const void* from, std::int64_t count,
                 std::int64_t step = 1) {
  T* total = static_cast<T*>(to);
  const T* part = static_cast<const T*>(from);
  using Wide = std::conditional_t<sizeof(T) == 2, float, T>;
  for (std::int64_t i = 0; i < count; ++i) {
    total[i * stride] = T(static_cast<Wide>(total[i * stride]) + static_cast<Wide>(part[i * step]));
  }
}

}  // namespace

void fill_with(const char* function, const Tensor& out, const Scalar& value) {
  const std::int64_t size = element_size(out);
  alignas(16) char element[16];
  store_scalar(function, value, node(out).dtype, element);
  parallel_for(node(out).size, static_cast<double>(size) * nanoseconds_a_byte / 2,
               [&](std::int64_t begin, std::int64_t end) {
                 copy_plane({address(out, begin), 0, 1}, {element, 0, 0}, 1, end - begin, size);
               });
}

void copy_region(const Tensor& to, const Region& target, const Tensor& from, const Region& source) {
  if (product(source.shape, 0, source.shape.size()) == 0) return;
  copy_strided(address(to, target.offset), target.strides, address(from, source.offset),
               source.strides, source.shape, element_size(from));
}

void add_run(void* to, const void* from, DType dtype, std::int64_t count) {
  if (count == 1 && dtype == float64) return add_strided<double>(to, 1, from, 1);
  if (count == 1 && dtype == float32) return add_strided<float>(to, 1, from, 1);
  if (dtype == float16) return add_strided<Half>(to, 1, from, count);
  if (dtype == bfloat16) return add_strided<BFloat16>(to, 1, from, count);
  const kernels::FloatKernels& add = kernels::arithmetic_kernels().add.floats;
  const void* const terms[] = {to, from};
  kernel_for(add, real_dtype(dtype))(to, is_complex(dtype) ? 2 * count : count, terms, 0);
}

void add_to_region(const Tensor& to, const Region& target, const Tensor& from) {
  const DType dtype = node(from).dtype;
  const auto add = [&](const Run& run) {
    char* total = address(to, target.offset + run.offsets[0]);
    const char* part = address(from, run.offsets[1]);
    const std::int64_t stride = run.strides[0], step = run.strides[1];
    if (stride == 1 && step == 1) return add_run(total, part, dtype, run.length);
    if (dtype == float32) return add_strided<float>(total, stride, part, run.length, step);
    if (dtype == float64) return add_strided<double>(total, stride, part, run.length, step);
    const std::int64_t size = element_size(from);
    for (std::int64_t i = 0; i < run.length; ++i) {
      add_run(total + i * stride * size, part + i * step * size, dtype, 1);
    }
  };
  if (target.shape.empty()) return add({1, {}, {1, 1}});
  const Strides layouts[] = {target.strides, broadcast_strides(from, target.shape)};
  constexpr std::int64_t few = 1024;  // for which planning would take longer than adding
  if (target.shape.size() == 1 && target.shape[0] <= few) {
    return add({target.shape[0], {}, {layouts[0][0], layouts[1][0]}});
  }
  for_each_run(target.shape, layouts, 0.3, add);
}

void for_each_run(const Shape& shape, Span<const Strides> arrays, double nanoseconds_each,
                  FunctionRef<void(const Run&)> body) {
  const std::int64_t size = product(shape, 0, shape.size());
  if (size == 0) return;
  const Loop loop(shape, arrays);
  const auto visit_rows = [&](const Loop::Tile& tile) {
    Run run{tile.columns, {}, {}};
    for (std::size_t i = 0; i < Run::most_arrays; ++i) {
      run.offsets[i] = tile.offsets[i];
      run.strides[i] = loop.column_stride(i);
    }
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      body(run);
      for (std::size_t i = 0; i < Run::most_arrays; ++i) run.offsets[i] += loop.row_stride(i);
    }
  };
  constexpr std::int64_t tile_size = 1 << 14;
  const std::int64_t columns = std::min(loop.columns(), tile_size);
  const std::int64_t rows = size <= tile_size ? loop.rows() : tile_size / columns;
  parallel_for(loop.count_tiles(rows, columns),
               static_cast<double>(std::min(rows, loop.rows()) * columns) * nanoseconds_each,
               [&](std::int64_t begin, std::int64_t end) {
                 loop.visit_tiles(rows, columns, begin, end, visit_rows);
               });
}

}  // namespace xtape::detail
