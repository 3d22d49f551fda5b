// Runs an elementwise kernel over tensors of any layout, with broadcasting and threads.
#pragma once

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

/// The same. The commonest case, small contiguous inputs of one shape, is inline.
template <class... Rest>
Tensor map(const Mapping& mapping, const Tensor& first, const Rest&... rest) {
  const Node& lead = node(first);
  if (lead.contiguous && ((node(rest).contiguous && node(rest).shape == lead.shape) && ...) &&
      static_cast<float>(lead.size) * mapping.nanoseconds_each < least_parallel_nanoseconds) {
    Tensor out = allocate_like(first, mapping.result);
    const void* const inputs[] = {lead.data, node(rest).data...};
    mapping.kernel(mutable_data(out), lead.size, inputs, 0);
    return out;
  }
  const Tensor* const inputs[] = {&first, &rest...};
  return map_broadcasting(mapping, inputs);
}

}  // namespace xtape::detail
