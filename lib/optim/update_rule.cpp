#include "optim/update_rule.hpp"

#include <algorithm>
#include <cstring>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "core/storage.hpp"
#include "dispatch/variable_slot.hpp"

namespace xtape::detail {
namespace {

using kernels::UpdateArrays;
using kernels::UpdateFactors;
using kernels::UpdateKernel;

// The moments of an idle weight decay through the subnormals, on which x86 is many times slower.
// The mode is set around the kernel alone, since a thread that started meanwhile would inherit it.
void run_without_subnormals(UpdateKernel kernel, const UpdateArrays& arrays, std::int64_t count,
                            const UpdateFactors& factors) {
#ifdef __SSE2__
  constexpr unsigned flush_results = 0x8000, flush_inputs = 0x40;
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | flush_results | flush_inputs);
  kernel(arrays, count, factors);
  _mm_setcsr(mode);
#else
  kernel(arrays, count, factors);
#endif
}

// The arrays from element `first` on. `dtype` is real.
UpdateArrays starting_at(UpdateArrays arrays, std::int64_t first, DType dtype) {
  const std::size_t bytes = first * dtype_size(dtype);
  arrays.to = static_cast<char*>(arrays.to) + bytes;
  arrays.from = static_cast<const char*>(arrays.from) + bytes;
  arrays.gradient = static_cast<const char*>(arrays.gradient) + bytes;
  for (void*& moment : arrays.moments) {
    if (moment != nullptr) moment = static_cast<char*>(moment) + (is_half(dtype) ? 2 : 1) * bytes;
  }
  return arrays;
}

// Widens a piece at a time, so that the float32 copies never leave the cache.
void run_on_halves(UpdateKernel kernel, const UpdateArrays& arrays, std::int64_t count,
                   const UpdateFactors& factors, DType dtype) {
  constexpr std::int64_t piece_size = 1024;
  float values[piece_size], gradient[piece_size];
  for (std::int64_t first = 0; first < count; first += piece_size) {
    const std::int64_t size = std::min(piece_size, count - first);
    const UpdateArrays narrow = starting_at(arrays, first, dtype);
    convert(values, float32, narrow.from, dtype, size);
    convert(gradient, float32, narrow.gradient, dtype, size);
    UpdateArrays wide = narrow;
    wide.from = wide.to = values;
    wide.gradient = gradient;
    run_without_subnormals(kernel, wide, size, factors);
    convert(narrow.to, dtype, values, float32, size);
  }
}

}  // namespace

void prepare_update(const Variable& variable, Moments& moments) {
  for (Tensor& moment : moments) {
    if (moment.defined() && !is_exclusive(moment)) moment = copy_of(moment);  // a `state()` has it
  }
  update_variable(variable, [&](void* to, const void* from) {
    if (to != from) std::memcpy(to, from, variable.size() * dtype_size(variable.dtype()));
  });
}

void apply_update(const kernels::UpdateKernelPair& kernel, const UpdateFactors& factors,
                  const Variable& variable, const Tensor& gradient, const Tensor& rows,
                  const Moments& moments) {
  const Node& given = node(gradient);
  UpdateArrays arrays = {nullptr, nullptr, data_of(gradient), {}};
  for (std::size_t kind = 0; kind < moments.size(); ++kind) {
    if (moments[kind].defined()) arrays.moments[kind] = mutable_data(moments[kind]);
  }

  const DType dtype = real_dtype(given.dtype);
  const std::int64_t count = is_complex(given.dtype) ? 2 * given.size : given.size;
  constexpr std::int64_t block = 64;  // so that threads share no cache line
  const double nanoseconds_a_block = dtype == float32 ? 20 : 60;
  const auto update = [&](const UpdateArrays& part, std::int64_t size) {
    if (is_half(dtype)) return run_on_halves(kernel.float32, part, size, factors, dtype);
    run_without_subnormals(kernel_for(kernel, dtype), part, size, factors);
  };
  const auto update_blocks = [&](std::int64_t begin, std::int64_t end) {
    if (begin == 0) return update(arrays, std::min(end * block, count));
    update(starting_at(arrays, begin * block, dtype), std::min(end * block, count) - begin * block);
  };
  const auto update_rows = [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t length = count / rows.size();
    for (std::int64_t i = begin; i < end; ++i) {
      UpdateArrays row = arrays;
      row.gradient = arrays.from;  // which is as long as the rest
      row = starting_at(row, data_of<std::int64_t>(rows)[i] * length, dtype);
      row.gradient = starting_at(arrays, i * length, dtype).gradient;
      update(row, length);
    }
  };
  update_variable(variable, [&](void* to, const void* from) {
    arrays.to = to;
    arrays.from = from;
    if (!rows.defined())
      return parallel_for(divide_up(count, block), nanoseconds_a_block, update_blocks);
    if (to != from) std::memcpy(to, from, variable.size() * dtype_size(variable.dtype()));
    arrays.from = to;
    parallel_for(rows.size(), 10 * nanoseconds_a_block, update_rows);  // each misses the cache
  });
}

}  // namespace xtape::detail
