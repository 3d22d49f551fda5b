#include "compile/x86/assembler.hpp"

#ifdef XTAPE_HAS_AVX2
#include "compile/x86/function_encoder.hpp"

// An instruction on whole registers of floats of `type`, and one on only as many lanes as are used.
#define XTAPE_PACKED(name, ...) (type == float64 ? name##pd(__VA_ARGS__) : name##ps(__VA_ARGS__))
#define XTAPE_SCALAR(name, ...) (type == float64 ? name##sd(__VA_ARGS__) : name##ss(__VA_ARGS__))
#define XTAPE_FLOAT(name, ...) \
  (layout_.lanes == 1 ? XTAPE_SCALAR(name, __VA_ARGS__) : XTAPE_PACKED(name, __VA_ARGS__))
// An instruction on integers or masks of `type`.
#define XTAPE_INTEGER(name, ...) (is_wide(type) ? name##q(__VA_ARGS__) : name##d(__VA_ARGS__))

namespace xtape::detail::scalar::x86 {
namespace {

enum Predicate : std::uint8_t { equal, less, less_equal, unordered, not_equal };

class Encoder final : public FunctionEncoder {
 public:
  using FunctionEncoder::FunctionEncoder;

  void move(DType type, Register d, const Source& a) override {
    const Xmm to = vector(type, d);
    if (a.reg != no_register) return a.reg == d ? void() : vmovaps(to, vector(type, a.reg));
    const Address from = address(a.memory);
    if (layout_.lanes == 1) return is_wide(type) ? vmovsd(to, from) : vmovss(to, from);
    if (!a.memory.repeats) return vmovups(to, from);
    XTAPE_INTEGER(vpbroadcast, to, from);
  }

  void store(DType type, const Memory& to, Register a) override {
    if (layout_.lanes > 1) return vmovups(address(to), vector(type, a));
    is_wide(type) ? vmovsd(address(to), Xmm(a)) : vmovss(address(to), Xmm(a));
  }

  void load_bools(Register d, const Memory& from) override {
    const DType type = boolean;
    const Xmm to = vector(type, d), zero = vector(type, spare());
    if (layout_.lanes == 1 || from.repeats) {
      movzx(eax, address(from, byte));
      neg(rax);
      vmovq(Xmm(d), rax);
      if (layout_.lanes > 1) vpbroadcastq(to, Xmm(d));
    } else {
      XTAPE_INTEGER(vpmovzxb, to, address(from));
      vxorps(zero, zero, zero);
      XTAPE_INTEGER(vpsub, to, zero, to);
    }
  }

  void store_bools(const Memory& to, Register a) override {
    if (avx512_ && layout_.lanes > 1) {
      const DType type = boolean;
      const Xmm truths = vector(type, spare());
      XTAPE_INTEGER(vpabs, truths, vector(type, a));
      return is_wide(type) ? vpmovqb(address(to), truths) : vpmovdb(address(to), truths);
    }
    for (Memory four = to; four.offset < to.offset + layout_.lanes; four.offset += 4) {
      gather_bits(a);
      shr(eax, static_cast<int>(four.offset - to.offset));
      and_(eax, 0xF);
      imul(eax, eax, 0x204081);  // puts bit i at the foot of byte i
      and_(eax, 0x1010101);
      layout_.lanes == 1 ? mov(address(four), al) : mov(address(four), eax);
    }
  }

  void unary(Opcode opcode, DType type, Register d, Register a) override {
    const Xmm to = vector(type, d), x = vector(type, a);
    const auto round = [&](int mode) {
      avx512_ ? XTAPE_PACKED(vrndscale, to, x, mode) : XTAPE_PACKED(vround, to, x, mode);
    };
    switch (opcode) {
      case Opcode::negative:
        return vxorps(to, x, pattern(type == float64 ? signs64 : signs32));
      case Opcode::abs:
        return vandps(to, x, pattern(type == float64 ? magnitudes64 : magnitudes32));
      case Opcode::logical_not:
        return vxorps(to, x, pattern(ones));
      case Opcode::floor:
        return round(9);
      case Opcode::ceil:
        return round(10);
      case Opcode::round:
        return round(12);
      case Opcode::sqrt:
        return layout_.lanes == 1 ? XTAPE_SCALAR(vsqrt, to, x, x) : XTAPE_PACKED(vsqrt, to, x);
      default:
        if (layout_.lanes == 1) return type == float64 ? vcvtsd2ss(to, x, x) : vcvtss2sd(to, x, x);
        type == float64 ? vcvtpd2ps(vector(float32, d), x) : vcvtps2pd(vector(float64, d), x);
    }
  }

  void binary(Opcode opcode, DType type, Register d, Register a, const Source& b) override {
    const Xmm to = vector(type, d), x = vector(type, a);
    if (opcode <= Opcode::multiply || opcode == Opcode::divide) {
      if (b.reg == no_register) return arithmetic(opcode, type, to, x, operand(b.memory));
      return arithmetic(opcode, type, to, x, vector(type, b.reg));
    }
    const Xmm y = vector(type, b.reg);
    if (is_guarded(opcode)) return guarded(opcode, type, to, x, y);
    if (is_comparison(opcode)) return comparison(opcode, type, d, x, y);
    if (opcode == Opcode::logical_and) return vandps(to, x, y);
    if (opcode == Opcode::logical_or) return vorps(to, x, y);
    if (opcode == Opcode::logical_xor) return vxorps(to, x, y);
    // The instruction gives x for a tie or a NaN, so a NaN in y is put in afterwards, as all ones.
    const Xmm is_nan = compare(type, y, y, unordered);
    opcode == Opcode::maximum ? XTAPE_FLOAT(vmax, to, y, x) : XTAPE_FLOAT(vmin, to, y, x);
    avx512_ ? XTAPE_INTEGER(vpternlog, to | k1, to, to, 0xFF) : vorps(to, to, is_nan);
  }

  void multiply_add(Opcode product, Fusion fusion, Signs signs, DType type, Register d, Register a,
                    const Source& b) override {
    const Xmm to = vector(type, d), x = vector(type, a);
    if (b.reg == no_register) return fuse(fusion, signs, type, to, x, operand(b.memory));
    const Xmm y = vector(type, b.reg);
    if (is_guarded(product)) find_unguarded_lanes(product, type, x, y);
    fuse(fusion, signs, type, is_guarded(product) ? to | k1 : to, x, y);
  }

  void select(DType type, Register d, Register mask, Register a, Register b) override {
    const Xmm to = vector(type, d), x = vector(type, a), y = vector(type, b);
    if (avx512_) {
      set_k1(mask);
      return XTAPE_INTEGER(vpblendm, to | k1, y, x);
    }
    if (layout_.lanes > 1 && layout_.bytes_of(type) < layout_.mask_bytes) {
      vextractf128(Xmm(spare()), Xbyak::Ymm(mask), 1);
      vshufps(Xmm(spare()), Xmm(mask), Xmm(spare()), 0x88);
      mask = spare();
    }
    vblendvps(to, y, x, vector(type, mask));
  }

  void swap_halves(DType type, Register d, Register a, int bytes) override {
    const Xmm to = vector(type, d), x = vector(type, a);
    if (bytes <= 16) return vpermilps(to, x, bytes == 16 ? 0x4E : 0xB1);
    const Xbyak::Ymm wide_to(d, to.getKind(), to.getBit()), wide_x(a, x.getKind(), x.getBit());
    if (!avx512_) return vperm2f128(wide_to, wide_x, wide_x, 1);
    vshuff64x2(wide_to, wide_x, wide_x, bytes == 64 ? 0x4E : to.isZMM() ? 0xB1 : 1);
  }

  void fail_unless(Register mask, std::uint32_t code) override {
    gather_bits(mask);
    not_(eax);
    test(eax, (1U << layout_.lanes) - 1);
    mov(eax, code);
    jnz(failure_);
  }

  void fail_if_nan(DType type, Register a, Register b) override {
    if (layout_.lanes == 1) {
      XTAPE_SCALAR(vucomi, Xmm(a), Xmm(b));
      return jp(failure_);
    }
    const Xmm is_nan = compare(type, vector(type, a), vector(type, b), unordered);
    avx512_ ? kortestw(k1, k1) : vtestps(is_nan, is_nan);
    jnz(failure_);
  }

 private:
  void set_k1(Register mask) {
    const Xmm lanes = vector(boolean, mask);
    is_wide(boolean) ? vpmovq2m(k1, lanes) : vpmovd2m(k1, lanes);
  }

  /// Sets a bit of eax for each true lane. With one lane, the others are arbitrary.
  void gather_bits(Register mask) {
    const Xmm lanes = vector(boolean, mask);
    if (!avx512_) return is_wide(boolean) ? vmovmskpd(eax, lanes) : vmovmskps(eax, lanes);
    set_k1(mask);
    kmovw(eax, k1);
  }

  /// The outcome is in k1 with AVX-512, and else in the spare register, which it gives.
  Xmm compare(DType type, const Xmm& x, const Operand& y, Predicate predicate) {
    const Xmm mask = vector(type, spare());
    avx512_ ? XTAPE_FLOAT(vcmp, k1, x, y, predicate) : XTAPE_FLOAT(vcmp, mask, x, y, predicate);
    return mask;
  }

  void comparison(Opcode opcode, DType type, Register d, const Xmm& x, const Xmm& y) {
    const Xmm to = vector(boolean, d), mask = vector(type, spare());
    if (is_real_float(type)) {
      constexpr Predicate predicates[] = {equal, not_equal, less, less_equal};
      compare(type, x, y, predicates[static_cast<int>(opcode) - static_cast<int>(Opcode::equal)]);
    } else if (opcode == Opcode::equal) {
      avx512_ ? XTAPE_INTEGER(vpcmpeq, k1, x, y) : XTAPE_INTEGER(vpcmpeq, mask, x, y);
    } else {
      avx512_ ? XTAPE_INTEGER(vpcmpgt, k1, y, x) : XTAPE_INTEGER(vpcmpgt, mask, y, x);
    }
    if (avx512_) return is_wide(boolean) ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
    is_wide(type) == is_wide(boolean) ? vmovaps(to, mask) : vpmovsxdq(to, mask);
  }

  void arithmetic(Opcode opcode, DType type, const Xmm& to, const Xmm& x, const Operand& y) {
    if (!is_real_float(type)) {
      return opcode == Opcode::add ? XTAPE_INTEGER(vpadd, to, x, y)
                                   : XTAPE_INTEGER(vpsub, to, x, y);
    }
    switch (opcode) {
      case Opcode::add:
        return XTAPE_FLOAT(vadd, to, x, y);
      case Opcode::subtract:
        return XTAPE_FLOAT(vsub, to, x, y);
      case Opcode::multiply:
        return XTAPE_FLOAT(vmul, to, x, y);
      default:
        return XTAPE_FLOAT(vdiv, to, x, y);
    }
  }

  /// Sets k1 to the lanes in which a guarded op is the plain one.
  void find_unguarded_lanes(Opcode opcode, DType type, const Xmm& x, const Xmm& y) {
    compare(type, opcode == Opcode::xdivy ? x : y, pattern(zeros), not_equal);
    if (opcode != Opcode::absorbing_multiply) return;
    XTAPE_FLOAT(vcmp, k1 | k1, x, pattern(zeros), not_equal);
  }

  void guarded(Opcode opcode, DType type, const Xmm& to, const Xmm& x, const Xmm& y) {
    const Opcode plain = opcode == Opcode::xdivy ? Opcode::divide : Opcode::multiply;
    if (avx512_) {
      find_unguarded_lanes(opcode, type, x, y);
      return arithmetic(plain, type, to | k1 | T_z, x, y);
    }
    const Xmm mask = compare(type, opcode == Opcode::mul_no_nan ? y : x, pattern(zeros), not_equal);
    if (opcode == Opcode::absorbing_multiply) {
      vandps(mask, mask, y);  // which is now y, or 0 where x is
      arithmetic(plain, type, to, x, mask);
      compare(type, mask, pattern(zeros), not_equal);
    } else {
      arithmetic(plain, type, to, x, y);
    }
    vandps(to, to, mask);
  }

  void fuse(Fusion fusion, Signs signs, DType type, const Xmm& to, const Xmm& x, const Operand& y) {
#define XTAPE_WITH_SIGNS(order)                                       \
  (signs == both_added        ? XTAPE_FLOAT(vfmadd##order, to, x, y)  \
   : signs == product_negated ? XTAPE_FLOAT(vfnmadd##order, to, x, y) \
                              : XTAPE_FLOAT(vfmsub##order, to, x, y))
    switch (fusion) {
      case Fusion::into_addend:
        return XTAPE_WITH_SIGNS(231);
      case Fusion::adding_source:
        return XTAPE_WITH_SIGNS(213);
      case Fusion::times_source:
        return XTAPE_WITH_SIGNS(132);
    }
  }
};

}  // namespace

std::unique_ptr<Assembler> make_assembler(std::byte* code, std::size_t capacity, bool has_avx512) {
  return code == nullptr ? nullptr : std::make_unique<Encoder>(code, capacity, has_avx512);
}

}  // namespace xtape::detail::scalar::x86
#else
namespace xtape::detail::scalar::x86 {
std::unique_ptr<Assembler> make_assembler(std::byte*, std::size_t, bool) { return nullptr; }
}  // namespace xtape::detail::scalar::x86
#endif
