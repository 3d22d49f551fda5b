// What a compiled program does at each call: a list of actions on planned memory.
#pragma once

#include "compile/loops/dataflow.hpp"
#include "compile/loops/spares.hpp"
#include "compile/passes/simplify.hpp"

namespace xtape::detail::loops {

/// A position in a run's table of pointers. First come the arenas, one for each of `arena_dtypes`,
/// then the inputs, and then other tensors.
using Pointer = std::uint32_t;

inline constexpr DType arena_dtypes[] = {float64, float32, int64, int32, boolean};
inline constexpr Pointer arena_count = std::size(arena_dtypes);

struct Address {
  Pointer pointer;
  std::int64_t offset;  // in elements
};

/// A tensor for an eager op, or for a result.
struct Argument {
  Tensor constant;               // or else,
  Pointer pointer;               // a tensor of the run,
  std::optional<Region> region;  // or this view of it
  bool dies = false;             // nothing uses that tensor afterwards
};

struct Allocate {
  Pointer pointer;
  DType dtype;
  Shape shape;
};

struct Release {
  Pointer pointer;
};

struct Fill {
  Address to;
  DType dtype;
  std::int64_t count, bits;
};

/// Both of those for a result, unless an earlier run's is to spare.
struct Reuse {
  Allocate allocate;
  Fill fill;
  std::unique_ptr<Spares> spares;
};

/// An address in bytes, as one of a kernel's buffers.
struct Binding {
  Pointer pointer;
  std::int64_t bytes;
};

/// Steps of a loop that was unrolled differ only in their bindings, and share one kernel.
struct Launch {
  std::size_t kernel;
  std::size_t first_binding, binding_count;
};

/// A matrix product, with a bias for its rows or without.
struct Multiply {
  struct Factor {
    Address first;
    std::int64_t row_stride, column_stride;
  };
  DType dtype;
  std::int64_t m, n, k;
  Factor a, b;
  std::optional<Address> bias;
  Address product;
  bool is_one_block;  // so that the tiles can read it where it lies
};

struct Invoke {
  struct Result {
    Pointer pointer;
    bool is_packed;  // something needs it in row-major order
  };
  const Step* step;
  std::vector<Argument> arguments;
  std::vector<Result> results;
};

using Action = std::variant<Launch, Fill, Allocate, Reuse, Release, Multiply, Invoke>;

struct Script {
  std::vector<scalar::Kernel> kernels;
  std::vector<Action> actions;
  std::vector<Binding> bindings;
  std::vector<std::optional<Argument>> outputs;

  Pointer pointer_count = 0;
  std::size_t most_bindings = 0;               // of one launch
  std::int64_t arena_bytes[arena_count] = {};  // multiples of 64
  std::vector<std::size_t> packed_inputs;      // those that are needed in row-major order
  std::vector<std::pair<Pointer, Tensor>> constants;
};

/// `input_count` is that of the program.
Script script_of(Dataflow flow, std::size_t input_count, Target target);

}  // namespace xtape::detail::loops
