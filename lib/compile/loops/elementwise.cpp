#include "compile/loops/elementwise.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

#include "compile/scalar/eager.hpp"
#include "dispatch/fields.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/gamma.hpp"
#include "kernels/probability.hpp"

namespace xtape::detail::loops {
namespace {

using O = Opcode;
using Name = std::string_view;

/// An op that is one instruction.
struct Instructed {
  Name name;
  Opcode opcode;
  DTypeSet dtypes;
};

constexpr DTypeSet all_numbers = wide_floats | set_of({int32, int64});
constexpr DTypeSet all_types = all_numbers | booleans;

constexpr Instructed instructed[] = {{"AddV2", O::add, all_numbers},
                                     {"Sub", O::subtract, all_numbers},
                                     {"Mul", O::multiply, all_numbers},
                                     {"Neg", O::negative, all_numbers},
                                     {"Abs", O::abs, all_numbers},
                                     {"Sign", O::sign, all_numbers},
                                     {"Minimum", O::minimum, all_numbers},
                                     {"Maximum", O::maximum, all_numbers},
                                     {"RealDiv", O::divide, wide_floats},
                                     {"Div", O::divide, wide_floats},
                                     {"DivNoNan", O::div_no_nan, wide_floats},
                                     {"Sqrt", O::sqrt, wide_floats},
                                     {"Floor", O::floor, wide_floats},
                                     {"Ceil", O::ceil, wide_floats},
                                     {"Round", O::round, wide_floats},
                                     {"MulNoNan", O::mul_no_nan, wide_floats},
                                     {"AbsorbingMul", O::absorbing_multiply, wide_floats},
                                     {"Xdivy", O::xdivy, wide_floats},
                                     {"Equal", O::equal, all_types},
                                     {"NotEqual", O::not_equal, all_types},
                                     {"Less", O::less, all_numbers},
                                     {"LessEqual", O::less_equal, all_numbers},
                                     {"Greater", O::greater, all_numbers},
                                     {"GreaterEqual", O::greater_equal, all_numbers},
                                     {"IsNan", O::is_nan, wide_floats},
                                     {"IsInf", O::is_inf, wide_floats},
                                     {"IsFinite", O::is_finite, wide_floats},
                                     {"LogicalAnd", O::logical_and, booleans},
                                     {"LogicalOr", O::logical_or, booleans},
                                     {"LogicalXor", O::logical_xor, booleans},
                                     {"LogicalNot", O::logical_not, booleans},
                                     {"SelectV2", O::select, all_types}};

/// An op that is a few.
struct Composed {
  Name name;
  DTypeSet dtypes;
  Number (*apply)(const Number* x);
};

constexpr Composed composed[] = {
    {"Square", all_numbers, [](const Number* x) { return x[0] * x[0]; }},
    {"SquaredDifference", all_numbers,
     [](const Number* x) { return (x[0] - x[1]) * (x[0] - x[1]); }},
    {"Reciprocal", wide_floats, [](const Number* x) { return x->like(1) / *x; }},
    {"Rsqrt", wide_floats, [](const Number* x) { return x->like(1) / sqrt(*x); }},
    {"ClipByValue", all_numbers, [](const Number* x) { return max(min(x[0], x[2]), x[1]); }},
    {"Relu", all_numbers, [](const Number* x) { return max(*x, x->like(0)); }},
    {"Relu6", all_numbers, [](const Number* x) { return min(max(*x, x->like(0)), x->like(6)); }},
    {"Real", all_numbers, [](const Number* x) { return *x; }},
    {"Conj", all_numbers, [](const Number* x) { return *x; }},
    {"Imag", all_numbers, [](const Number* x) { return x->like(0); }}};

/// An op on floats that calls its eager kernel.
struct Called {
  const char* name;
  kernels::FloatKernels kernels;
  const char* c_formula;
  float nanoseconds_each = 0.5F;
};

template <class T>
void digamma_kernel(void* out, std::int64_t count, const void* const* inputs, unsigned scalars) {
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] =
        kernels::digamma(static_cast<const T*>(*inputs)[scalars != 0 ? 0 : i]);
  }
}

const Called* find_called(Name name) {
  const auto& exponential = kernels::exponential_kernels();
  const auto& trigonometric = kernels::trigonometric_kernels();
  const auto& special = kernels::special_kernels();
  const auto& activation = kernels::activation_kernels();
  const auto& probability = kernels::probability_kernels();
  static const Called table[] = {
      {"Exp", exponential.exp, "exp$f($0)"},
      {"Expm1", exponential.expm1, "expm1$f($0)"},
      {"Log", exponential.log, "log$f($0)"},
      {"Log1p", exponential.log1p, "log1p$f($0)"},
      {"Xlogy", exponential.xlogy, "$0 == 0 ? 0 : $0 * log$f($1)"},
      {"Pow", exponential.pow, "pow$f($0, $1)", 2},
      {"Sigmoid", exponential.sigmoid, "($0 < 0 ? exp$f($0) : 1) / (1 + exp$f(-fabs$f($0)))"},
      {"SigmoidSlope", exponential.sigmoid_slope,
       "exp$f(-fabs$f($0)) / pow$f(1 + exp$f(-fabs$f($0)), 2)"},
      {"Sinh", exponential.sinh, "sinh$f($0)"},
      {"Cosh", exponential.cosh, "cosh$f($0)"},
      {"Tanh", exponential.tanh, "tanh$f($0)"},
      {"Asinh", exponential.asinh, "asinh$f($0)", 1},
      {"Acosh", exponential.acosh, "acosh$f($0)", 1},
      {"Atanh", exponential.atanh, "atanh$f($0)", 1},
      {"Sin", trigonometric.sin, "sin$f($0)"},
      {"Cos", trigonometric.cos, "cos$f($0)"},
      {"Tan", trigonometric.tan, "tan$f($0)"},
      {"Asin", trigonometric.asin, "asin$f($0)"},
      {"Acos", trigonometric.acos, "acos$f($0)"},
      {"Atan", trigonometric.atan, "atan$f($0)"},
      {"Atan2", trigonometric.atan2, "atan2$f($0, $1)", 1},
      {"Erf", special.erf, "erf$f($0)"},
      {"Erfc", special.erfc, "erfc$f($0)"},
      {"Erfinv", special.erfinv, nullptr, 1},
      {"Ndtri", special.ndtri, nullptr, 1},
      {"Lgamma", special.lgamma, "lgamma$f($0)", 2},
      {"Digamma", {digamma_kernel<float>, digamma_kernel<double>}, nullptr, 15},
      {"Polygamma", special.polygamma, nullptr, 8},
      {"Ndtr", probability.ndtr, "erfc$f($0 * -0.7071067811865476$f) / 2", 1},
      {"LogNdtr", probability.log_ndtr, nullptr, 1.5F},
      {"Erfcx", probability.erfcx, nullptr, 1},
      {"BesselI0e", probability.bessel_i0e, nullptr, 3},
      {"BesselI1e", probability.bessel_i1e, nullptr, 3},
      {"LogAddExp", probability.logaddexp,
       "($0 < $1 ? $1 : $0) + log1p$f($0 == $1 ? 1 : exp$f(-fabs$f($0 - $1)))", 1},
      {"Log1mexp", probability.log1mexp,
       "fabs$f($0) < 1 ? log$f(-expm1$f(-fabs$f($0))) : log1p$f(-exp$f(-fabs$f($0)))", 1},
      {"LogSigmoid", probability.log_sigmoid, "($0 < 0 ? $0 : 0) - log1p$f(exp$f(-fabs$f($0)))", 1},
      {"Logit", probability.logit,
       "4 * $0 < 1 ? log$f($0 / (1 - $0)) : log1p$f((2 * $0 - 1) / (1 - $0))"},
      {"Log1pSquare", probability.log1p_square,
       "fabs$f($0) > 1e9$f ? 2 * log$f(fabs$f($0)) : log1p$f($0 * $0)"},
      {"Lbeta", probability.lbeta, nullptr, 10},
      {"FactorialExcess", probability.factorial_excess, nullptr, 3},
      {"LogBump", probability.log_bump, nullptr, 1},
      {"LogMirroredBump", probability.log_mirrored_bump, nullptr, 1},
      {"FloorDiv", kernels::division_kernels().floordiv, nullptr},
      {"FloorMod", kernels::division_kernels().floormod,
       "fmod$f($0, $1) != 0 && (fmod$f($0, $1) < 0) != ($1 < 0) ? fmod$f($0, $1) + $1 : "
       "fmod$f($0, $1)"},
      {"Elu", activation.elu, "$0 > 0 ? $0 : expm1$f($0)"},
      {"Silu", activation.silu, "$0 == -INFINITY ? 0 : $0 / (1 + exp$f(-$0))"},
      {"Softplus", activation.softplus, "($0 > 0 ? $0 : 0) + log1p$f(exp$f(-fabs$f($0)))", 1},
      {"Gelu", activation.gelu, "$0 == -INFINITY ? 0 : $0 / 2 * erfc$f($0 * -0.7071067811865476$f)",
       1},
      {"TanhGelu", activation.tanh_gelu,
       "$0 == -INFINITY ? 0 : $0 / (1 + exp$f($0 * (-1.5957691216057308$f - "
       "0.07135481627260025$f * $0 * $0)))",
       1}};
  const auto* found = std::find_if(std::begin(table), std::end(table),
                                   [&](const Called& row) { return row.name == name; });
  return found != std::end(table) ? found : nullptr;
}

Number call(const Called& op, const char* function, const Number* x, std::size_t arity) {
  const DType type = x->type();
  const Term arguments[] = {x[0].term, x[arity / 2].term, x[arity - 1].term};
  const float nanoseconds = op.nanoseconds_each * (type == float32 ? 1 : 2.5F);
  const scalar::Function called{function, kernel_for(op.kernels, type), type, op.c_formula,
                                nanoseconds};
  return {x->flow, x->flow->call(called, {arguments, arity})};
}

Number whole_power(Number x, int exponent) {
  if (exponent <= 1) return exponent == 1 ? x : x.like(1);
  const Number half = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * x;
}

// A few products are within a few roundings of `pow`, and ten times as fast.
Number power(const Number* x) {
  const double exponent = x->flow->terms().constant_of(x[1].term).value_or(0.25);
  const bool is_whole = exponent == std::floor(exponent);
  const double factors = std::abs(is_whole ? exponent : 2 * exponent);
  if (factors != std::floor(factors) || factors > (is_whole ? 16 : 7)) {
    return call(*find_called("Pow"), "pow", x, 2);
  }
  Number base = x[0];
  if (!is_whole) {
    const Number infinity = base.like(std::numeric_limits<double>::infinity());
    base = select(base == -infinity, infinity, abs(sqrt(base)));
  }
  return whole_power(exponent < 0 ? base.like(1) / base : base, static_cast<int>(factors));
}

ElementRule plain_rule(const Step& step, DType input, DType result) {
  Name name = step.def->name;
  const std::size_t arity = step.input_count;
  if (name == "Cast") {
    return {[result](const Number* x) { return Number{x->flow, x->flow->cast(x->term, result)}; }};
  }
  for (const Instructed& op : instructed) {
    if (op.name != name || !contains(op.dtypes, input)) continue;
    const auto apply = [opcode = op.opcode, arity](const Number* x) {
      return x->apply(opcode, arity > 1 ? x[1] : Number(), arity > 2 ? x[2] : Number());
    };
    return {apply, 0, scalar::is_guarded(op.opcode), op.opcode <= O::subtract,
            op.opcode == O::xdivy};
  }
  for (const Composed& op : composed) {
    if (op.name == name && contains(op.dtypes, input)) return {op.apply};
  }
  if (!contains(wide_floats, input)) return {};
  if (name == "Pow") return {power, 1};
  if (name == "Gelu" && std::get<bool>(attributes_of(*step.def, step.state).at("approximate"))) {
    name = "TanhGelu";
  }
  const Called* op = find_called(name);
  if (op == nullptr) return {};
  const char* function = step.def->function;
  return {[=](const Number* x) { return call(*op, function, x, arity); }, 1};
}

}  // namespace

Number log(Number x) { return call(*find_called("Log"), "log", &x, 1); }

ElementRule ElementRules::from_formula(const Program& formula) {
  ElementRule rule;
  std::vector<const ElementRule*> rules;
  for (const Step& step : formula.steps) {
    rules.push_back(find(formula, step));
    if (rules.back() == nullptr) return {};
    rule.call_count += rules.back()->call_count;
    rule.is_guarded = rules.back()->is_guarded;
    rule.is_quotient = rules.back()->is_quotient;
  }
  rule.apply = [&formula, rules](const Number* x) {
    Dataflow* flow = x->flow;
    SmallArray<Number, 32> values(formula.slots.size());
    for (std::size_t i = 0; i < formula.inputs.size(); ++i) values[formula.inputs[i]] = x[i];
    const auto value_of = [&](Slot slot) {
      const Tensor& constant = formula.slots[slot].constant;
      if (!constant.defined()) return values[slot];
      return Number{flow, flow->constant_at(constant.dtype(), data_of(constant))};
    };
    for (std::size_t i = 0; i < rules.size(); ++i) {
      const Span<const Slot> inputs = formula.inputs_of(formula.steps[i]);
      Number operands[3];
      std::transform(inputs.begin(), inputs.end(), operands, value_of);
      values[formula.steps[i].first_output] = rules[i]->apply(operands);
    }
    return value_of(formula.outputs[0]);
  };
  return rule;
}

const ElementRule* ElementRules::find(const Program& program, const Step& step) {
  if (step.def->batching != Batching::elementwise || step.output_count != 1) return nullptr;
  const Span<const Slot> inputs = program.inputs_of(step);
  const DType input = program.slots[inputs[inputs.size() - 1]].dtype;
  const DType result = program.slots[step.first_output].dtype;
  if (inputs.size() > 3 || !scalar::is_supported(input) || !scalar::is_supported(result)) {
    return nullptr;
  }
  std::string key = key_of(step);
  append_bytes(key, input);
  auto found = known_.find(key);
  if (found == known_.end()) {
    ElementRule rule = plain_rule(step, input, result);
    if (step.def->region != nullptr) rule = {[](const Number* x) { return *x; }};
    const Program* formula = rule.apply ? nullptr : formulas_.of_one_element(program, step);
    found = known_.emplace(key, formula != nullptr ? from_formula(*formula) : rule).first;
  }
  return found->second.apply ? &found->second : nullptr;
}

}  // namespace xtape::detail::loops
