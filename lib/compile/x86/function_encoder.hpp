// The half of the Assembler that writes what surrounds the operations: constants, entry and exit,
// loops and addresses. Only assembler.cpp includes it, as Xbyak is slow to compile.
#pragma once

#include <xbyak/xbyak.h>

#include <algorithm>
#include <utility>

#include "compile/scalar/eager.hpp"
#include "compile/x86/assembler.hpp"

namespace xtape::detail::scalar::x86 {

using Xbyak::Address;
using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::Xmm;

// The preamble has whole vectors of these, and then the reductions' identities.
enum Pattern : std::uint8_t { zeros, ones, signs32, signs64, magnitudes32, magnitudes64, patterns };
inline constexpr std::uint64_t pattern_bits[] = {
    0, ~0ULL, 0x8000000080000000, 1ULL << 63, 0x7FFFFFFF7FFFFFFF, ~0ULL >> 1};

// The arguments stay in rdi, rsi, rdx and rcx, which straight code does not need. The row is r8 and
// the column r9. rax, r11, k1 and the vector registers past `register_count` are the assembler's.
class FunctionEncoder : public Assembler, protected Xbyak::CodeGenerator {
 public:
  FunctionEncoder(std::byte* code, std::size_t capacity, bool has_avx512)
      : CodeGenerator(capacity, code), avx512_(has_avx512) {
    for (const std::uint64_t bits : pattern_bits) {
      for (int i = 0; i < 8; ++i) dq(bits);
    }
    for (const DType type : {float32, float64}) {
      for (int i = 0; i < 4; ++i)
        dq(constant_instruction(type, identity_of(Reduction(i))).immediate);
    }
  }

  bool has_avx512() const override { return avx512_; }
  std::size_t size() const override { return getSize(); }

  Memory constant(std::int64_t bytes) override {
    align(8);
    dq(bytes);
    return {static_cast<std::int64_t>(size()) - 8, code_base, 0, true};
  }

  Memory identity(Reduction reduction, DType type) const override {
    const int position = (type == float64 ? 4 : 0) + static_cast<int>(reduction);
    return {64 * patterns + 8 * position, code_base, 0, true};
  }

  // The way out of a failure comes first, so that every jump is to a known place.
  std::size_t begin_function(const Layout& layout, std::size_t fallback) override {
    layout_ = layout;
    failure_ = getCurr();
    leave_function();
    fallback == 0 ? ret() : jmp(getCode() + fallback, T_NEAR);
    align(16);
    const std::size_t entry = size();
    for (Base i = 1; layout_.has_loops && i < layout_.pointer_count(); ++i) push(pointer(i));
    return entry;
  }

  void end_function() override {
    xor_(eax, eax);
    leave_function();
    ret();
  }

  void set_lanes(int lanes) override { layout_.lanes = lanes; }

  void begin_rows() override {
    xor_(r8d, r8d);
    row_start_ = getCurr();
  }

  void end_rows() override {
    inc(r8);
    cmp(r8, rdx);
    jl(row_start_);
  }

  void begin_columns(bool is_long, Span<const Memory> fresh) override {
    set_fresh(fresh, layout_.step());
    xor_(r9d, r9d);
    if (is_long) align(64);
    column_start_ = getCurr();
  }

  void end_columns(int remainder, Span<const Memory> fresh) override {
    add(r9, layout_.step());
    if (remainder != 0) {
      lea(rax, ptr[r9 + layout_.step()]);
      cmp(rax, rcx);
      jle(column_start_);
      set_fresh(fresh, remainder);
    }
    cmp(r9, rcx);
    if (remainder != 0) lea(r9, ptr[rcx - layout_.step()]);
    jl(column_start_);
  }

  void load_pointer(Base base, std::uint32_t entry, std::int64_t row_stride,
                    std::int64_t column_stride) override {
    mov(pointer(base), ptr[rdi + std::size_t{8} * entry]);
    for (const auto& [index, stride] : {std::pair(r8, row_stride), std::pair(r9, column_stride)}) {
      if (stride == 0) continue;
      mov(rax, stride);
      imul(rax, index);
      add(pointer(base), rax);
    }
  }

  void advance_pointer(Base base, std::int64_t bytes) override {
    lea(pointer(base), address({bytes, base}));
  }

  void prefetch(const Memory& place) override { prefetcht1(address(place)); }

 protected:
  bool is_wide(DType type) const { return layout_.bytes_of(type) == 8; }
  Register spare() const { return register_count(); }

  Xmm vector(DType type, Register number) const {
    const int bits = std::max(128, 8 * layout_.lanes * layout_.bytes_of(type));
    return Xmm(number,
               bits == 128   ? Operand::XMM
               : bits == 256 ? Operand::YMM
                             : Operand::ZMM,
               bits);
  }

  Reg64 pointer(Base base) const {
    using O = Operand;
    static constexpr int in_loops[] = {O::R10, O::RBX, O::RBP, O::R12, O::R13, O::R14, O::R15};
    static constexpr int straight[] = {O::RDX, O::RCX, O::R8, O::R9, O::R10};
    return base == frame_base ? rsi : Reg64(layout_.has_loops ? in_loops[base] : straight[base]);
  }

  Address address(const Memory& memory) { return address(memory, ptr); }

  Address address(const Memory& memory, const Xbyak::AddressFrame& frame) {
    if (memory.base == code_base) {
      return frame[rip + static_cast<const void*>(getCode() + memory.offset)];
    }
    Reg64 base = pointer(memory.base);
    auto offset = static_cast<std::size_t>(memory.offset);
    if (memory.offset != static_cast<std::int32_t>(memory.offset)) {
      mov(r11, std::exchange(offset, 0));
      add(r11, std::exchange(base, r11));
    }
    if (memory.column_stride == 0) return frame[base + offset];
    return frame[base + r9 * memory.column_stride + offset];
  }

  Address operand(const Memory& memory) {
    return address(memory, memory.repeats && layout_.lanes > 1 ? ptr_b : ptr);
  }

  Address pattern(Pattern which) { return address({64 * which, code_base}); }

  bool avx512_;
  Layout layout_{};
  const std::uint8_t* failure_ = nullptr;

 private:
  void leave_function() {
    if (!layout_.has_loops) return;
    for (auto i = static_cast<Base>(layout_.pointer_count()); --i > 0;) pop(pointer(i));
    vzeroupper();
  }

  void set_fresh(Span<const Memory> fresh, int columns) {
    int stale = layout_.step() - columns;
    for (const Memory& mask : fresh) {
      const int zero_bytes = std::clamp(stale, 0, layout_.lanes) * layout_.mask_bytes;
      move(boolean, spare(), Memory{64 * ones - zero_bytes, code_base});
      store(boolean, mask, spare());
      stale -= layout_.lanes;
    }
  }

  const std::uint8_t *row_start_ = nullptr, *column_start_ = nullptr;
};

}  // namespace xtape::detail::scalar::x86
