// Writes the x86-64 instructions for one operation at a time, on registers that the caller chose.
// It hides Xbyak, and what differs between scalars and vectors, and between AVX2 and AVX-512.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "compile/scalar/kernel.hpp"
#include "core/span.hpp"

namespace xtape::detail::scalar::x86 {

/// A vector register's number. A result may go to the register of any operand.
using Register = int;
inline constexpr Register no_register = -1;

/// What an address counts from: one of a few pointer registers, from 0 up, or one of these.
using Base = std::int8_t;
inline constexpr Base frame_base = -1, code_base = -2;

struct Memory {
  std::int64_t offset = 0;
  Base base = frame_base;
  std::uint8_t column_stride = 0;
  bool repeats = false;  // one element for all lanes
};

/// A register or, if that is `no_register`, memory.
struct Source {
  Source(Register number) : reg(number) {}
  Source(const Memory& place) : memory(place) {}

  Register reg = no_register;
  Memory memory;
};

/// How a function holds its values. A bool is a mask, all ones or all zeros, as wide as the widest
/// of its numbers; so a narrower number takes half a register.
struct Layout {
  int lanes;  // 1, 4, 8 or 16
  int mask_bytes;
  bool has_loops;
  int ways = 1;  // how many vectors a turn of the loop takes

  int bytes_of(DType type) const {
    return type == boolean ? mask_bytes : static_cast<int>(dtype_size(type));
  }
  int step() const { return lanes * ways; }
  int pointer_count() const { return has_loops ? 7 : 5; }
};

/// Which of its three operands a multiply-add overwrites, and which of them may be in memory.
enum class Fusion : std::uint8_t {
  into_addend,    // d = a * b + d
  adding_source,  // d = d * a + b
  times_source    // d = d * b + a
};

/// The signs of a multiply-add's two terms.
enum Signs : std::uint8_t { both_added, product_negated, addend_negated };

class Assembler {
 public:
  virtual ~Assembler() = default;

  /// With it there are more registers, and a Source that `repeats` may be an operand.
  virtual bool has_avx512() const = 0;
  int register_count() const { return has_avx512() ? 31 : 15; }
  virtual std::size_t size() const = 0;

  /// Puts eight bytes among the code, between functions.
  virtual Memory constant(std::int64_t bytes) = 0;
  virtual Memory identity(Reduction reduction, DType type) const = 0;

  /// Starts a SegmentCode, and gives its entry. If `fallback` is not 0, a failed check runs the
  /// function with that entry instead.
  virtual std::size_t begin_function(const Layout& layout, std::size_t fallback) = 0;
  virtual void end_function() = 0;
  virtual void set_lanes(int lanes) = 0;

  virtual void begin_rows() = 0;
  virtual void end_rows() = 0;
  /// If the last turn would have only `remainder` columns, it is moved back to overlap the one
  /// before it. `fresh` is empty, or gets for each way the mask of the lanes that have not run yet.
  virtual void begin_columns(bool is_long, Span<const Memory> fresh) = 0;
  virtual void end_columns(int remainder, Span<const Memory> fresh) = 0;
  /// Sets a pointer register to an entry of the table, moved on to the present row and column.
  virtual void load_pointer(Base pointer, std::uint32_t entry, std::int64_t row_stride,
                            std::int64_t column_stride) = 0;
  virtual void advance_pointer(Base pointer, std::int64_t bytes) = 0;
  /// Into the second cache, which holds code too.
  virtual void prefetch(const Memory& place) = 0;

  /// These two move a bool's whole mask, and the next two its byte.
  virtual void move(DType type, Register d, const Source& a) = 0;
  virtual void store(DType type, const Memory& to, Register a) = 0;
  virtual void load_bools(Register d, const Memory& from) = 0;
  virtual void store_bools(const Memory& to, Register a) = 0;

  /// `type` is the operands'. Only floats' add, subtract, multiply and divide take memory.
  virtual void unary(Opcode opcode, DType type, Register d, Register a) = 0;
  virtual void binary(Opcode opcode, DType type, Register d, Register a, const Source& b) = 0;
  /// A guarded `product` needs AVX-512, registers, `into_addend` and an addend that is added.
  virtual void multiply_add(Opcode product, Fusion fusion, Signs signs, DType type, Register d,
                            Register a, const Source& b) = 0;
  virtual void select(DType type, Register d, Register mask, Register a, Register b) = 0;
  /// Exchanges the halves of each run of so many bytes.
  virtual void swap_halves(DType type, Register d, Register a, int bytes) = 0;

  virtual void fail_unless(Register mask, std::uint32_t code) = 0;
  virtual void fail_if_nan(DType type, Register a, Register b) = 0;
};

/// What an Assembler writes before anything else.
inline constexpr std::size_t preamble_bytes = 512;

/// Null if `code` is, or in a build for another processor.
std::unique_ptr<Assembler> make_assembler(std::byte* code, std::size_t capacity, bool has_avx512);

}  // namespace xtape::detail::scalar::x86
