#include "xtape/nn/dropout.hpp"

#include "dispatch/op.hpp"
#include "ops/array/family.hpp"
#include "random/draw.hpp"

namespace xtape {
namespace detail {
namespace {

constexpr std::int64_t random_bytes = 4;  // for each element

// It keeps its key instead of a mask, and is its own gradient.
struct Dropout : Op {
  static constexpr auto name = "Dropout";
  static constexpr auto function = "dropout";
  static constexpr auto calculus = Calculus::linear;
  static constexpr DTypeSet dtypes = floats;
  static constexpr bool widens_halves = true;
  static constexpr auto batching = Batching::leading;
  static constexpr std::uint8_t own_inputs = 1;
  double rate;

  void fields(Fields& field) { field("rate", rate); }
  Tensor forward(const Tensor& x, const Tensor& keys) const {
    if (rate == 0 || node(x).size == 0) return x;
    const Tensor dense = packed(x);
    Tensor out = allocate_like(x);
    const std::size_t size = dtype_size(node(x).dtype);
    const kernels::DropoutKernel kernel =
        kernel_for(kernels::random_kernels().dropout, node(x).dtype);
    for_random_ranges(keys, node(x).size / (node(keys).size / 3), random_bytes,
                      [&](std::int64_t first, std::int64_t length, kernels::RandomSource source) {
                        kernel(mutable_data<char>(out) + first * size,
                               data_of<char>(dense) + first * size, length, source,
                               static_cast<std::uint32_t>(rate * 0x1p32), 1 / (1 - rate));
                      });
    return out;
  }
  void backward(Backward& step) const { step.give(0, run(*this, step.grad(), step.input(1))); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    return {nn::dropout(call.input(0), call.real("rate"))};
  }
};

}  // namespace

void list_dropout_ops(OpList& ops) { ops.add<Dropout>(); }

}  // namespace detail

Tensor nn::dropout(const Tensor& x, double rate) {
  using namespace detail;
  check_defined(Dropout::function, x);
  check_dtype(Dropout::function, x.dtype(), Dropout::dtypes);
  if (!(rate >= 0 && rate < 1)) fail<ValueError>("dropout", "rate must be in [0, 1), got ", rate);
  const std::int64_t count = rate == 0 ? 0 : x.size();
  return run(Dropout{{}, rate}, x, draw_key(default_generator(), blocks_for(count, random_bytes)));
}

}  // namespace xtape
