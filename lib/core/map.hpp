// Runs an elementwise kernel over tensors of any layout, with broadcasting and threads.
#pragma once

#include "core/new_node.hpp"
#include "core/parallel.hpp"
#include "core/storage.hpp"
#include "kernels/dispatch.hpp"

namespace xtape::detail {

/// A kernel, and what its caller must know of it.
struct Mapping {
  const char* function;  // for errors
  kernels::MapKernel kernel;
  DType result;
  float nanoseconds_each = 0.1F;  // decides when threads pay
};

inline constexpr std::size_t most_map_inputs = 4;

/// Fills the contiguous `out`, to whose shape the inputs broadcast. `out` may be one of them.
void map_into(const Tensor& out, const Mapping& mapping, Span<const Tensor* const> inputs);

/// Broadcasts the inputs against each other, and maps them to a new tensor.
Tensor map_broadcasting(const Mapping& mapping, Span<const Tensor* const> inputs);

/// Up to this size the overhead of an op is most of its time. No op is worth a second thread, and a
/// new block is quicker than checking whether an old one may be written.
inline constexpr std::int64_t most_small_size = 255;

inline bool is_small_run(const Node& x) {
  return XTAPE_LIKELY(x.contiguous && x.size <= most_small_size);
}

/// Whether y is contiguous with the shape of x, or is a scalar to repeat along it.
inline bool follows(const Node& y, const Node& x) {
  const std::size_t rank = y.shape.size();
  if (XTAPE_UNLIKELY(y.size != x.size || rank != x.shape.size())) return rank == 0;
  return XTAPE_LIKELY(y.contiguous) && (XTAPE_LIKELY(rank <= 1) || y.shape == x.shape);
}

/// The one shortcut for small tensors: maps them with no plan and no call but the kernel's.
/// Undefined unless they are short runs of one shape, or scalars.
template <class... Rest>
__attribute__((always_inline)) inline Tensor map_if_small(kernels::MapKernel kernel, DType result,
                                                          const Tensor& first,
                                                          const Rest&... rest) {
  const Node* lead = &node(first);
  ((lead = XTAPE_UNLIKELY(lead->shape.empty()) ? &node(rest) : lead), ...);
  if (!is_small_run(*lead) || !(follows(node(rest), *lead) && ...)) return {};
  const std::int64_t size = lead->size;
  const void* const elements[] = {node(first).data, node(rest).data...};
  unsigned scalars = unsigned{node(first).size != size};
  [[maybe_unused]] unsigned position = 1;
  ((scalars |= unsigned{node(rest).size != size} << position++), ...);
  Tensor out = TensorAccess::adopt(new_node(result, lead->shape, size, size * dtype_size(result)));
  kernel(mutable_data(out), size, elements, scalars);
  return out;
}

/// `map_broadcasting`, or `map_if_small` where that will do.
template <class... Rest>
Tensor map(const Mapping& mapping, const Tensor& first, const Rest&... rest) {
  Tensor out = map_if_small(mapping.kernel, mapping.result, first, rest...);
  if (out.defined()) return out;
  const Tensor* const inputs[] = {&first, &rest...};
  return map_broadcasting(mapping, inputs);
}

/// Maps into `target`, an input that may be written, unless the result has another shape or the
/// inputs other dtypes.
bool map_over(const Tensor& target, const Mapping& mapping, Span<const Tensor* const> inputs);

}  // namespace xtape::detail
