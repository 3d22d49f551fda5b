// The scalar language. A Kernel is a nest of loops around a straight list of instructions, each of
// which gives one number. With no loops it is straight code; else the innermost runs in SIMD lanes.
//
// Iterations and instructions run in any order that the operands allow, and some run twice. So:
//  - no element that a kernel writes is one that it loads, though both may lie in one buffer;
//  - a store writes another element in each iteration, and no other instruction writes those;
//  - the same goes for an accumulation, but for the loops along which its stride is 0.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/dispatch.hpp"
#include "xtape/dtype.hpp"

namespace xtape::detail::scalar {

/// Whether the language has the type.
constexpr bool is_supported(DType type) {
  return type == float32 || type == float64 || type == boolean || type == int32 || type == int64;
}

/// What an instruction does. Each treats NaN, infinities and zeros as the eager op does, with two
/// freedoms: a product and a sum may round once, and a zero that comes from one of the three
/// guarded ops may have either sign, as may a zero that is computed from it.
enum class Opcode : std::uint8_t {
  // Of floats and integers, which wrap.
  add,
  subtract,
  multiply,
  negative,
  abs,
  minimum,
  maximum,
  // Of floats.
  divide,
  sqrt,
  floor,
  ceil,
  round,
  // The guarded ops, of floats.
  mul_no_nan,          // 0 where b is 0, else a * b
  absorbing_multiply,  // 0 where either is 0, else a * b
  xdivy,               // 0 where a is 0, else a / b
  // Of two values of any one type; they give bools.
  equal,
  not_equal,
  less,
  less_equal,
  // Of bools.
  logical_and,
  logical_or,
  logical_xor,
  logical_not,
  select,  // a ? b : c, of any type

  // `Builder::apply` writes these in terms of those above, so no Kernel holds them.
  greater,
  greater_equal,
  sign,
  div_no_nan,
  is_nan,
  is_inf,
  is_finite,

  // These have their own methods in Builder.
  constant,
  cast,  // between float32 and float64
  call,
  load,
  gather,
  store,
  accumulate,
  check
};

/// How an accumulation combines. `max` and `min` give NaN if they meet one.
enum class Reduction : std::uint8_t { sum, product, max, min };

/// The result of an instruction, as its position in the body.
using Value = std::uint32_t;
inline constexpr Value no_value = ~Value{0};

inline constexpr std::size_t most_loops = 6;
/// A stride for each loop, outermost first, and then zeros.
using Strides = std::array<std::int64_t, most_loops>;

/// The element `offset + strides[0] * i0 + strides[1] * i1 + ...` of a buffer. All count elements
/// of the type that is loaded or stored, and may be negative.
struct Index {
  std::int64_t offset = 0;
  Strides strides{};
};

/// A way of walking through a buffer. Instructions that differ only in their offsets share one.
struct Stream {
  std::uint32_t buffer;  // a position in the table of pointers that a run is given
  DType type;
  Strides strides;
};

/// An elementwise function that the language lacks, as the eager op's kernel. Its strings are
/// literals. Two with one `kernel` are the same function.
struct Function {
  const char* name;  // for errors
  kernels::MapKernel kernel;
  DType result;
  /// A C99 expression, or null if there is none. `$0`, `$1` and `$2` are the arguments, and `$f` is
  /// "f" if the first is a float32, else nothing: "1 / (1 + exp$f(-$0))".
  const char* c_formula = nullptr;
  float nanoseconds_each = 1;  // decides when threads pay
};

struct Instruction {
  Opcode opcode;
  DType type;  // of its result, or of what it writes
  Reduction reduction = Reduction::sum;
  /// Earlier instructions, and then `no_value`.
  std::array<Value, 3> operands{no_value, no_value, no_value};
  /// The position of its Stream or its Function, or a check's code.
  std::uint32_t target = 0;
  /// Its offset in the stream, or the bytes of a constant, padded with zeros.
  std::int64_t immediate = 0;
};

/// Whether it is there for its effect, and gives no value.
constexpr bool is_effect(Opcode opcode) { return opcode >= Opcode::store; }

/// Whether its target is a Stream.
constexpr bool has_stream(Opcode opcode) {
  return opcode >= Opcode::load && opcode <= Opcode::accumulate;
}

/// Made by a Builder. A stream's `buffer` may be renumbered afterwards.
struct Kernel {
  std::vector<std::int64_t> extents;  // of the loops, outermost first
  std::vector<Instruction> body;
  std::vector<Stream> streams;
  std::vector<Function> functions;
};

}  // namespace xtape::detail::scalar
