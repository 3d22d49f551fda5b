#include "reference.hpp"

#include <cmath>

#include "compile/scalar/eager.hpp"
#include "xtape/xtape.hpp"

namespace xtape::detail::scalar {
namespace {

using O = Opcode;

Tensor eagerly(Opcode opcode, const Tensor& a, const Tensor& b, const Tensor& c) {
  const auto ordered = [](const Tensor& x) { return x.dtype() == boolean ? cast(x, int32) : x; };
  switch (opcode) {
    case O::add:
      return a + b;
    case O::subtract:
      return a - b;
    case O::multiply:
      return a * b;
    case O::negative:
      return -a;
    case O::abs:
      return xtape::abs(a);
    case O::minimum:
      return minimum(a, b);
    case O::maximum:
      return maximum(a, b);
    case O::divide:
      return a / b;
    case O::sqrt:
      return xtape::sqrt(a);
    case O::floor:
      return xtape::floor(a);
    case O::ceil:
      return xtape::ceil(a);
    case O::round:
      return xtape::round(a);
    case O::mul_no_nan:
      return mul_no_nan(a, b);
    case O::absorbing_multiply:
      return where(a == 0, 0, mul_no_nan(a, b));
    case O::xdivy:
      return where(a == 0, 0, a / b);
    case O::equal:
      return a == b;
    case O::not_equal:
      return a != b;
    case O::less:
      return ordered(a) < ordered(b);
    case O::less_equal:
      return ordered(a) <= ordered(b);
    case O::greater:
      return ordered(a) > ordered(b);
    case O::greater_equal:
      return ordered(a) >= ordered(b);
    case O::logical_and:
      return logical_and(a, b);
    case O::logical_or:
      return logical_or(a, b);
    case O::logical_xor:
      return logical_xor(a, b);
    case O::logical_not:
      return logical_not(a);
    case O::select:
      return where(a, b, c);
    case O::sign:
      return sign(a);
    case O::div_no_nan:
      return div_no_nan(a, b);
    case O::is_nan:
      return is_nan(a);
    case O::is_inf:
      return is_inf(a);
    default:
      return is_finite(a);
  }
}

bool is_quotient(Opcode opcode) {
  return opcode == O::divide || opcode == O::xdivy || opcode == O::div_no_nan;
}

bool is_product(Opcode opcode) {
  return opcode == O::multiply || opcode == O::mul_no_nan || opcode == O::absorbing_multiply;
}

// A quotient becomes a product only by a power of two, which rounds only at the ends of the range.
bool may_have_rounded(Opcode opcode, double a, double b, double result) {
  if (!is_product(opcode) && !is_quotient(opcode)) return false;
  if (a == 0 || b == 0 || !std::isfinite(a) || !std::isfinite(b)) return false;
  if (std::isinf(result) || std::abs(result) < 1e-30) return true;
  return is_product(opcode) && std::fma(a, b, -result) != 0;
}

Trust trust_in(Opcode opcode, const Operands& operands, std::size_t i, double result) {
  const double a = operands.front()->numbers[i], b = operands.back()->numbers[i];
  bool is_unsigned = is_guarded(opcode), is_rounded = may_have_rounded(opcode, a, b, result);
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const Trust trust = operands[k]->trust[i];
    const double number = operands[k]->numbers[i];
    if (trust == Trust::unknown) return trust;
    if (trust == Trust::unsigned_zero) {
      if (is_quotient(opcode) && k == 1) return Trust::unknown;
      is_unsigned = true;
    } else if (trust == Trust::rounded_product) {
      if (opcode == O::add || opcode == O::subtract) return Trust::unknown;
      is_rounded = is_rounded || std::abs(number) == std::abs(result);
    }
  }
  if (is_unsigned && result == 0) return is_rounded ? Trust::unknown : Trust::unsigned_zero;
  return is_rounded ? Trust::rounded_product : Trust::exact;
}

}  // namespace

Expected::Expected(Tensor elements)
    : tensor(std::move(elements)),
      numbers(cast(tensor, float64).to_vector<double>()),
      trust(numbers.size(), Trust::exact) {}

Expected expect_applied(Opcode opcode, const Operands& operands) {
  const Tensor& second = operands[operands.size() / 2]->tensor;
  Expected result(eagerly(opcode, operands.front()->tensor, second, operands.back()->tensor));
  for (std::size_t i = 0; i < result.trust.size(); ++i) {
    result.trust[i] = trust_in(opcode, operands, i, result.numbers[i]);
  }
  return result;
}

Expected expect_derived(Tensor tensor, const Operands& operands) {
  Expected result(std::move(tensor));
  for (const Expected* operand : operands) {
    for (std::size_t i = 0; i < result.trust.size(); ++i) {
      if (operand->trust[i] >= Trust::unsigned_zero) result.trust[i] = Trust::unknown;
    }
  }
  return result;
}

ExpectedTotal::ExpectedTotal(Reduction reduction, DType type, double start)
    : reduction_(reduction),
      epsilon_(type == float32 ? 0x1p-23 : 0x1p-52),
      total_(identity_of(reduction)) {
  take(start, Trust::exact);
}

void ExpectedTotal::take(double term, Trust trust) {
  is_trusted_ = is_trusted_ && trust != Trust::unknown;
  ++terms_;
  if (std::isfinite(term) && term != 0) {
    magnitudes_ += std::abs(term);
    (std::abs(term) > 1 ? growth_ : shrinkage_) *= std::abs(term);
  } else if (trust == Trust::rounded_product) {
    is_trusted_ = false;  // it overflowed or underflowed
  }
  switch (reduction_) {
    case Reduction::sum:
      total_ += term;
      break;
    case Reduction::product:
      total_ *= term;
      break;
    case Reduction::max:
      total_ = std::isnan(term) || term > total_ ? term : total_;
      break;
    case Reduction::min:
      total_ = std::isnan(term) || term < total_ ? term : total_;
      break;
  }
}

bool ExpectedTotal::is_known() const {
  if (reduction_ == Reduction::product) return is_trusted_ && growth_ < 1e30 && shrinkage_ > 1e-30;
  return is_trusted_ && (reduction_ != Reduction::sum || magnitudes_ < 1e30);
}

bool ExpectedTotal::admits(double total) const {
  if (std::isnan(total_)) return std::isnan(total);
  if (total == total_ || reduction_ >= Reduction::max) return total == total_;
  if (std::isinf(total_)) return false;
  const double scale = reduction_ == Reduction::sum ? magnitudes_ : std::abs(total_);
  return std::abs(total - total_) <= epsilon_ * terms_ * scale + 1e-40;
}

}  // namespace xtape::detail::scalar
