#include "ops/array/movement.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/parallel.hpp"
#include "ops/elementwise/accumulate.hpp"

namespace xtape::detail {
namespace {

bool is_empty(const Shape& shape) {
  return std::find(shape.begin(), shape.end(), 0) != shape.end();
}

// Writes a block by hand and copies the rest from it, which libc does with its widest moves.
void repeat_element(char* to, std::int64_t bytes, const char (&pattern)[16]) {
  constexpr std::int64_t block = 2048;
  const std::int64_t first = std::min(bytes, block);
  std::int64_t done = 0;
  for (; done + 16 <= first; done += 16) std::memcpy(to + done, pattern, 16);
  if (done < first) std::memcpy(to + done, pattern, first - done);
  for (done = first; done < bytes; done += block) {
    std::memcpy(to + done, to, std::min(block, bytes - done));
  }
}

template <class T>
void add_strided(void* to, std::int64_t stride, const void* from, std::int64_t count) {
  T* total = static_cast<T*>(to);
  const T* part = static_cast<const T*>(from);
  for (std::int64_t i = 0; i < count; ++i) total[i * stride] += part[i];
}

// The same elements in as few dimensions as can be, and at least one.
Region merged(const Region& region) {
  Region result{{1}, {1}, region.offset};
  for (std::size_t axis = 0; axis < region.shape.size(); ++axis) {
    const std::int64_t length = region.shape[axis], stride = region.strides[axis];
    const std::size_t last = result.shape.size() - 1;
    if (length == 1) continue;
    if (result.shape[last] == 1 || result.strides[last] == stride * length) {
      result.shape[last] *= length;
      result.strides[last] = stride;
    } else {
      result.shape.push_back(length);
      result.strides.push_back(stride);
    }
  }
  return result;
}

}  // namespace

Tensor view(const Tensor& x, const Region& region) {
  return view(x, region.shape, region.strides, is_empty(region.shape) ? 0 : region.offset);
}

void fill_with(const char* function, const Tensor& out, const Scalar& value) {
  const std::int64_t size = element_size(out);
  alignas(16) char pattern[16];
  store_scalar(function, value, node(out).dtype, pattern);
  with_size(size, [&](auto width) {
    for (std::size_t at = width; at < sizeof pattern; at += width) {
      std::memcpy(pattern + at, pattern, width);
    }
  });
  const bool one_byte = std::memcmp(pattern, pattern + 1, sizeof pattern - 1) == 0;
  parallel_for(node(out).size, static_cast<double>(size) * nanoseconds_a_byte / 2,
               [&](std::int64_t begin, std::int64_t end) {
                 if (one_byte) {
                   std::memset(address(out, begin), pattern[0], (end - begin) * size);
                 } else {
                   repeat_element(address(out, begin), (end - begin) * size, pattern);
                 }
               });
}

void copy_region(const Tensor& to, const Region& target, const Tensor& from, const Region& source) {
  if (is_empty(source.shape)) return;
  copy_strided(address(to, target.offset), target.strides, address(from, source.offset),
               source.strides, source.shape, element_size(from));
}

void add_run(void* to, const void* from, DType dtype, std::int64_t count) {
  constexpr std::int64_t worth_a_kernel = 8;
  if (count < worth_a_kernel && dtype == float32) return add_strided<float>(to, 1, from, count);
  if (count < worth_a_kernel && dtype == float64) return add_strided<double>(to, 1, from, count);
  add_into(to, from, dtype, count);
}

void add_to_region(const Tensor& to, const Region& target, const Tensor& from) {
  const Tensor source = packed(from);
  const DType dtype = node(source).dtype;
  for_each_run(target, 0.3, [&](const Run& run) {
    char* total = address(to, run.offset);
    const char* part = address(source, run.position);
    if (run.stride == 1) return add_run(total, part, dtype, run.length);
    if (dtype == float32) return add_strided<float>(total, run.stride, part, run.length);
    if (dtype == float64) return add_strided<double>(total, run.stride, part, run.length);
    const std::int64_t size = element_size(source);
    for (std::int64_t i = 0; i < run.length; ++i) {
      add_run(total + i * run.stride * size, part + i * size, dtype, 1);
    }
  });
}

void for_each_run(const Region& region, double nanoseconds_each,
                  FunctionRef<void(const Run&)> body) {
  if (is_empty(region.shape)) return;
  const Region flat = merged(region);
  const std::size_t last = flat.shape.size() - 1;
  const std::int64_t length = flat.shape[last], stride = flat.strides[last];
  if (last == 0) {
    return parallel_for(length, nanoseconds_each, [&](std::int64_t begin, std::int64_t end) {
      body({begin, flat.offset + begin * stride, stride, end - begin});
    });
  }
  const auto visit_rows = [&](std::int64_t begin, std::int64_t end) {
    std::int64_t counters[Shape::max_rank];
    std::int64_t offset = flat.offset, rest = begin;
    for (std::size_t axis = last; axis-- > 0; rest /= flat.shape[axis]) {
      counters[axis] = rest % flat.shape[axis];
      offset += counters[axis] * flat.strides[axis];
    }
    for (std::int64_t row = begin; row < end; ++row) {
      body({row * length, offset, stride, length});
      for (std::size_t axis = last; axis-- > 0;) {
        offset += flat.strides[axis];
        if (++counters[axis] < flat.shape[axis]) break;
        offset -= counters[axis] * flat.strides[axis];
        counters[axis] = 0;
      }
    }
  };
  parallel_for(product(flat.shape, 0, last), static_cast<double>(length) * nanoseconds_each,
               visit_rows);
}

}  // namespace xtape::detail
