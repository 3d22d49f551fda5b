// `Builder::apply` and its rewrites. Each of those gives `no_value` where it has nothing to offer.
#include <cmath>
#include <limits>
#include <utility>

#include "compile/scalar/builder.hpp"
#include "compile/scalar/eager.hpp"
#include "core/check.hpp"

namespace xtape::detail::scalar {
namespace {

using O = Opcode;

constexpr double infinity = std::numeric_limits<double>::infinity();

constexpr std::uint64_t set_of(std::initializer_list<Opcode> opcodes) {
  std::uint64_t set = 0;
  for (const Opcode opcode : opcodes) set |= std::uint64_t{1} << static_cast<int>(opcode);
  return set;
}

constexpr bool has(std::uint64_t set, Opcode opcode) { return (set & set_of({opcode})) != 0; }

constexpr auto unary = set_of({O::negative, O::abs, O::sqrt, O::floor, O::ceil, O::round,
                               O::logical_not, O::sign, O::is_nan, O::is_inf, O::is_finite});
constexpr auto commutative = set_of({O::add, O::multiply, O::absorbing_multiply, O::equal,
                                     O::not_equal, O::logical_and, O::logical_or, O::logical_xor});
constexpr auto logical = set_of({O::logical_and, O::logical_or, O::logical_xor, O::logical_not});
constexpr auto of_any_type = set_of(
    {O::equal, O::not_equal, O::less, O::less_equal, O::greater, O::greater_equal, O::select});
constexpr auto of_integers = of_any_type | set_of({O::add, O::subtract, O::multiply, O::negative,
                                                   O::abs, O::minimum, O::maximum, O::sign});

bool accepts(Opcode opcode, DType type) {
  if (type == boolean) return has(logical | of_any_type, opcode);
  return is_real_float(type) ? opcode < O::constant && !has(logical, opcode)
                             : has(of_integers, opcode);
}

// Whether dividing by it is multiplying by its reciprocal, in float32 too.
bool has_exact_reciprocal(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5 && std::abs(exponent) < 100;
}

}  // namespace

Value Builder::apply(Opcode opcode, Value a, Value b, Value c) {
  const bool is_select = opcode == O::select;
  const Value last = is_select ? c : has(unary, opcode) ? a : b;
  const bool has_operands = a < size() && last < size() &&
                            (has(unary, opcode) ? b == no_value : b < size()) &&
                            (is_select || c == no_value);
  const DType type = has_operands ? type_of(last) : boolean;
  if (!has_operands || !accepts(opcode, type) || type_of(is_select ? b : a) != type ||
      (is_select && type_of(a) != boolean)) {
    fail<ValueError>("compile", "opcode ", static_cast<int>(opcode), " got the wrong operands");
  }

  Value result = opcode > O::select    ? expand(opcode, a, b)
                 : is_real_float(type) ? no_value
                 : type == boolean     ? expand_for_bools(opcode, a, b)
                                       : expand_for_integers(opcode, a, b);
  if (result == no_value) result = simplify(opcode, a, b, c);
  if (result != no_value) return result;

  const DType result_type = is_comparison(opcode) ? boolean : type;
  if ((*this)[a].opcode == O::constant && (*this)[last].opcode == O::constant) {
    result = fold(eager_kernel(opcode, type), result_type, {a, b, c});
    if (result != no_value) return result;
  }
  if (has(commutative, opcode) && a > b) std::swap(a, b);
  return intern({opcode, result_type, {}, {a, b, c}});
}

// Zeros of two signs differ here.
bool Builder::is_constant(Value value, double number) const {
  if ((*this)[value].opcode != O::constant) return false;
  const double held = number_in((*this)[value]);
  return held == number && std::signbit(held) == std::signbit(number);
}

// The x of -x or !x.
Value Builder::negated_by(Value value) const {
  const Instruction& made = (*this)[value];
  return made.opcode == O::negative || made.opcode == O::logical_not ? made.operands[0] : no_value;
}

Value Builder::expand(Opcode opcode, Value a, Value b) {
  const auto number = [&](double value) { return constant(type_of(a), value); };
  switch (opcode) {
    case O::greater:
      return apply(O::less, b, a);
    case O::greater_equal:
      return apply(O::less_equal, b, a);
    case O::is_nan:
      return apply(O::not_equal, a, a);
    case O::is_inf:
      return apply(O::equal, apply(O::abs, a), number(infinity));
    case O::is_finite:
      return apply(O::less, apply(O::abs, a), number(infinity));
    case O::sign: {
      const Value unless_positive = apply(O::select, apply(O::less, a, number(0)), number(-1), a);
      return apply(O::select, apply(O::less, number(0), a), number(1), unless_positive);
    }
    default: {
      const Value quotient = apply(O::divide, a, b);
      return apply(O::select, apply(O::equal, b, number(0)), number(0), quotient);
    }
  }
}

Value Builder::expand_for_bools(Opcode opcode, Value a, Value b) {
  switch (opcode) {
    case O::equal:
      return apply(O::logical_not, apply(O::logical_xor, a, b));
    case O::not_equal:
      return apply(O::logical_xor, a, b);
    case O::less:
      return apply(O::logical_and, apply(O::logical_not, a), b);
    case O::less_equal:
      return apply(O::logical_or, apply(O::logical_not, a), b);
    default:
      return no_value;
  }
}

// This leaves add, subtract, equal, less and select, which every instruction set has.
Value Builder::expand_for_integers(Opcode opcode, Value a, Value b) {
  const DType type = type_of(a);
  switch (opcode) {
    case O::negative:
      return apply(O::subtract, constant(type, 0), a);
    case O::abs:
      return apply(O::maximum, a, apply(O::negative, a));
    case O::minimum:
      return apply(O::select, apply(O::less, a, b), a, b);
    case O::maximum:
      return apply(O::select, apply(O::less, a, b), b, a);
    case O::not_equal:
      return apply(O::logical_not, apply(O::equal, a, b));
    case O::less_equal:
      return apply(O::logical_not, apply(O::less, b, a));
    case O::multiply: {
      const char* formula = type == int32
                                ? "(int)((unsigned)$0 * (unsigned)$1)"
                                : "(long long)((unsigned long long)$0 * (unsigned long long)$1)";
      const Value factors[] = {a, b};
      return call({"multiply", eager_kernel(opcode, type), type, formula, 0.3F}, factors);
    }
    default:
      return no_value;
  }
}

Value Builder::simplify(Opcode opcode, Value a, Value b, Value c) {
  switch (opcode) {
    case O::add:
    case O::subtract:
      return simplify_sum(opcode, a, b);
    case O::multiply:
    case O::mul_no_nan:
    case O::absorbing_multiply:
      return simplify_product(opcode, a, b);
    case O::divide:
    case O::xdivy:
      return simplify_quotient(opcode, a, b);
    case O::logical_and:
    case O::logical_or:
      return simplify_logic(opcode, a, b);
    case O::negative:
      return is_absent(a) ? a : negated_by(a);
    case O::logical_not:
      return negated_by(a);
    case O::select:
      if (const auto truth = constant_of(a)) return *truth != 0 ? b : c;
      if (b == c) return b;
      // The gradient of a choice is a choice between a gradient and a plain 0.
      if (is_absent(b) && is_constant(c, 0)) return b;
      if (is_absent(c) && is_constant(b, 0)) return c;
      return negated_by(a) == no_value ? no_value : apply(O::select, negated_by(a), c, b);
    default:
      return no_value;
  }
}

Value Builder::simplify_sum(Opcode opcode, Value a, Value b) {
  const bool adds = opcode == O::add;
  if (is_absent(b) || is_constant(b, adds ? -0.0 : 0.0)) return a;
  if (is_absent(a) && (adds || is_real_float(type_of(b)))) return adds ? b : apply(O::negative, b);
  if (negated_by(b) != no_value) return apply(adds ? O::subtract : O::add, a, negated_by(b));
  if (!adds) return no_value;
  if (is_constant(a, -0.0)) return b;
  return negated_by(a) == no_value ? no_value : apply(O::subtract, b, negated_by(a));
}

// Outside a product or a quotient, signs cancel or turn a sum into a difference.
Value Builder::with_signs_outside(Opcode opcode, Value a, Value b) {
  const Value x = negated_by(a), y = negated_by(b);
  if (x == no_value && y == no_value) return no_value;
  const Value plain = apply(opcode, x != no_value ? x : a, y != no_value ? y : b);
  return x != no_value && y != no_value ? plain : apply(O::negative, plain);
}

Value Builder::simplify_product(Opcode opcode, Value a, Value b) {
  const DType type = type_of(a);
  if ((*this)[a].opcode != O::constant && (*this)[b].opcode != O::constant) {
    return with_signs_outside(opcode, a, b);
  }
  const auto x = constant_of(a), y = constant_of(b);
  const bool has_finite = (x && std::isfinite(*x)) || (y && std::isfinite(*y));
  if (opcode != O::multiply) {
    if (y == 0.0 || (opcode == O::absorbing_multiply && x == 0.0)) return absent(type);
    return has_finite ? apply(O::multiply, a, b) : no_value;
  }
  if (x && y) {
    const bool stays_absent = (is_absent(a) || is_absent(b)) && *x * *y == 0;
    return stays_absent ? absent(type) : no_value;
  }
  const double factor = x ? *x : *y;
  const Value other = x ? b : a;
  if (factor == 1) return other;
  if (factor == -1) return apply(O::negative, other);
  if (negated_by(other) == no_value) return no_value;
  return apply(O::multiply, negated_by(other), constant(type, -factor));
}

Value Builder::simplify_quotient(Opcode opcode, Value a, Value b) {
  const auto x = constant_of(a), y = constant_of(b);
  const bool is_safe_divisor = y && std::abs(*y) > 0;
  if (opcode == O::xdivy) {
    if (x == 0.0) return absent(type_of(a));
    return x || is_safe_divisor ? apply(O::divide, a, b) : with_signs_outside(opcode, a, b);
  }
  if (!is_safe_divisor) return with_signs_outside(opcode, a, b);
  if (is_absent(a)) return a;
  return has_exact_reciprocal(*y) ? apply(O::multiply, a, constant(type_of(a), 1 / *y)) : no_value;
}

Value Builder::simplify_logic(Opcode opcode, Value a, Value b) {
  const double neutral = opcode == O::logical_and ? 1 : 0;
  if (constant_of(a)) return is_constant(a, neutral) ? b : a;
  if (constant_of(b)) return is_constant(b, neutral) ? a : b;
  return a == b ? a : no_value;
}

}  // namespace xtape::detail::scalar
