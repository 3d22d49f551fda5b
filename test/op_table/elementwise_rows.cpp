#include <algorithm>
#include <cmath>

#include "op_table/op_case.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::testing {
namespace {

// 37 elements fill a vector loop and leave a tail.
Input values(double low = -2, double high = 2) { return {{2, 37}, low, high}; }

// It broadcasts against `values`, and they against it.
Input partner(double low = -2, double high = 2) { return {{2, 1, 37}, low, high}; }

Reference each_real(double (*f)(double)) {
  return each([f](Number x) { return f(x.real()); });
}

Reference each_real_pair(double (*f)(double, double)) {
  return each_pair([f](Number x, Number y) { return f(x.real(), y.real()); });
}

// For three inputs, the first of which has the result's shape.
Reference each_triple(Number (*f)(Number, Number, Number)) {
  return [f](const Arrays& in, DType) {
    return Arrays{Array(in[0].shape, [&](const Position& at) {
      return f(in[0].at(at), in[1].broadcast_at(at), in[2].broadcast_at(at));
    })};
  };
}

#define OF_NUMBER(formula) each([](Number x) -> Number { return formula; })
#define OF_REAL(formula) each_real([](double x) -> double { return formula; })
#define OF_NUMBERS(formula) each_pair([](Number x, Number y) -> Number { return formula; })
#define OF_REALS(formula) each_real_pair([](double x, double y) -> double { return formula; })

OpCase unary(const char* op, const char* numpy, const char* pytorch, Reference reference,
             Input x = values()) {
  return {op, numpy, pytorch, {std::move(x)}, {}, std::move(reference)};
}

OpCase binary(const char* op, const char* numpy, const char* pytorch, Reference reference,
              Input x = values(), Input y = partner()) {
  return {op, numpy, pytorch, {std::move(x), std::move(y)}, {}, std::move(reference)};
}

OpCase only_in(std::vector<DType> dtypes, OpCase row) {
  row.only = std::move(dtypes);
  return row;
}

double solve_increasing(double (*f)(double), double target) {
  double low = -10, high = 10;
  for (int step = 0; step < 64; ++step)
    (f((low + high) / 2) < target ? low : high) = (low + high) / 2;
  return low;
}

double normal_cdf(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

double digamma_series(double x) {
  return x < 200 ? digamma_series(x + 1) - 1 / x
                 : std::log(x) - 1 / (2 * x) - 1 / (12 * x * x) + 1 / (120 * std::pow(x, 4));
}

double tetragamma_series(double x) {
  return x < 200 ? tetragamma_series(x + 1) - 2 / std::pow(x, 3)
                 : -1 / (x * x) - 1 / std::pow(x, 3) - 1 / (2 * std::pow(x, 4)) +
                       1 / (6 * std::pow(x, 6));
}

Arrays python_division(const Arrays& inputs, DType dtype) {
  return (dtype < float16 ? OF_REALS(std::floor(x / y)) : OF_NUMBERS(x / y))(inputs, dtype);
}

Arrays power(const Arrays& inputs, DType dtype) {
  return (dtype < complex64 ? OF_REALS(std::pow(x, y)) : OF_NUMBERS(std::pow(x, y)))(inputs, dtype);
}

const double nan = std::nan("");
const Input positive = values(0.6, 4), divisor = partner(0.6, 4), unit = values(-0.9, 0.9);
const Input with_ties{{4}, 0, 0, none, {0, 1, 2, 1}}, one{{}, 0, 0, none, {1}};
const Input unusual{{5}, 0, 0, none, {1, nan, HUGE_VAL, -HUGE_VAL, 0}};
const Input masks{{2, 37}, 0, 1, boolean};

const Rows arithmetic({
    binary("AddV2", "add", "add", OF_NUMBERS(x + y), values(-100, 100), partner(-100, 100)),
    binary("AddV2", "", "", OF_NUMBERS(x + y), {{}}, {{2, 0}}),
    binary("Sub", "subtract", "sub", OF_NUMBERS(x - y)),
    binary("Sub", "", "", OF_NUMBERS(x - y), {{}}, values()),
    binary("Mul", "multiply", "mul", OF_NUMBERS(x* y), values(-20, 20), partner(-20, 20)),
    binary("Mul", "", "", OF_NUMBERS(x* y), {{3, 1}}, {{4}}),
    binary("MulNoNan", "", "", OF_NUMBERS(x* y)),
    binary("MulNoNan", "", "", OF_NUMBERS(x* y), {{4}}, with_ties),
    binary("SquaredDifference", "", "", OF_NUMBERS(std::norm(x - y))),
    {"AddN",
     "",
     "",
     {values(), values(), values()},
     {},
     each_triple([](Number x, Number y, Number z) { return x + y + z; })},
    unary("Neg", "negative", "neg", OF_NUMBER(-x)),
    unary("Abs", "abs", "abs", OF_NUMBER(std::abs(x))),
    unary("Sign", "sign", "sgn", OF_NUMBER(x == 0.0 ? x : x / std::abs(x))),
    binary("RealDiv", "divide", "div", OF_NUMBERS(x / y), values(-9, 9), divisor),
    binary("Div", "", "", python_division, values(-9, 9), divisor),
    binary("DivNoNan", "", "", OF_NUMBERS(x / y), values(), divisor),
    unary("Reciprocal", "reciprocal", "reciprocal", OF_NUMBER(1.0 / x), positive),
    binary("FloorDiv", "floor_divide", "floor_divide", OF_REALS(std::floor(x / y)), values(-9, 9),
           divisor),
    binary("FloorMod", "mod", "remainder", OF_REALS(x - y * std::floor(x / y)), values(-9, 9),
           divisor),
    unary("Floor", "floor", "floor", OF_REAL(std::floor(x))),
    unary("Ceil", "ceil", "ceil", OF_REAL(std::ceil(x))),
    unary("Round", "round", "round", OF_REAL(std::nearbyint(x))),
    unary("Square", "square", "square", OF_NUMBER(x* x), values(-20, 20)),
    unary("Sqrt", "sqrt", "sqrt", OF_NUMBER(std::sqrt(x)), positive),
    unary("Rsqrt", "", "rsqrt", OF_NUMBER(1.0 / std::sqrt(x)), positive),
    binary("Pow", "power", "pow", power, positive, partner(0, 3)),
});

const Rows transcendental({
    unary("Exp", "exp", "exp", OF_NUMBER(std::exp(x))),
    unary("Expm1", "expm1", "expm1", OF_NUMBER(std::exp(x) - 1.0)),
    unary("Log", "log", "log", OF_NUMBER(std::log(x)), positive),
    unary("Log1p", "log1p", "log1p", OF_NUMBER(std::log(1.0 + x)), values(-0.5, 1)),
    binary("Xlogy", "", "xlogy", OF_NUMBERS(x* std::log(y)), values(), divisor),
    unary("Sigmoid", "", "sigmoid", OF_NUMBER(1.0 / (1.0 + std::exp(-x)))),
    unary("Sinh", "sinh", "sinh", OF_NUMBER(std::sinh(x))),
    unary("Cosh", "cosh", "cosh", OF_NUMBER(std::cosh(x))),
    unary("Tanh", "tanh", "tanh", OF_NUMBER(std::tanh(x))),
    unary("Asinh", "arcsinh", "asinh", OF_NUMBER(std::asinh(x))),
    unary("Acosh", "arccosh", "acosh", OF_NUMBER(std::acosh(x)), values(1.2, 4)),
    only_in({complex128}, unary("Acosh", "", "", OF_NUMBER(std::acosh(x)))),
    unary("Atanh", "arctanh", "atanh", OF_NUMBER(std::atanh(x)), unit),
    unary("Sin", "sin", "sin", OF_NUMBER(std::sin(x)), values(-7, 7)),
    unary("Cos", "cos", "cos", OF_NUMBER(std::cos(x)), values(-7, 7)),
    unary("Tan", "tan", "tan", OF_NUMBER(std::tan(x)), values(-1.2, 1.2)),
    unary("Asin", "arcsin", "asin", OF_NUMBER(std::asin(x)), unit),
    unary("Acos", "arccos", "acos", OF_NUMBER(std::acos(x)), unit),
    unary("Atan", "arctan", "atan", OF_NUMBER(std::atan(x))),
    binary("Atan2", "arctan2", "atan2", OF_REALS(std::atan2(x, y))),
    unary("Erf", "", "erf", OF_REAL(std::erf(x))),
    unary("Erfc", "", "erfc", OF_REAL(std::erfc(x))),
    unary("Erfinv", "", "erfinv", OF_REAL(solve_increasing(std::erf, x)), unit),
    unary("Ndtri", "", "special.ndtri", OF_REAL(solve_increasing(normal_cdf, x)),
          values(0.05, 0.95)),
    unary("Lgamma", "", "lgamma", OF_REAL(std::lgamma(x)), positive),
    unary("Digamma", "", "digamma", OF_REAL(digamma_series(x)), positive),
    unary("Digamma", "", "", OF_REAL(digamma_series(x)), values(-2.8, -2.2)),
    // The order is a whole number, so finite differences must leave it alone.
    {"Polygamma",
     "",
     "polygamma",
     {positive},
     {},
     OF_REAL(tetragamma_series(x)),
     [](const Tensors& x) { return Tensors{polygamma(2, x[0])}; }},
});

const Rows logic({
    binary("Equal", "equal", "eq", OF_NUMBERS(x == y)),
    binary("Equal", "", "", OF_NUMBERS(x == y), with_ties, one),
    binary("NotEqual", "not_equal", "ne", OF_NUMBERS(x != y)),
    binary("NotEqual", "", "", OF_NUMBERS(x != y), with_ties, one),
    binary("Less", "less", "lt", OF_REALS(x < y)),
    binary("LessEqual", "less_equal", "le", OF_REALS(x <= y)),
    binary("LessEqual", "", "", OF_REALS(x <= y), with_ties, one),
    binary("Greater", "greater", "gt", OF_REALS(x > y)),
    binary("Greater", "", "", OF_REALS(x > y), one, with_ties),
    binary("GreaterEqual", "greater_equal", "ge", OF_REALS(x >= y)),
    unary("IsNan", "isnan", "isnan", OF_REAL(std::isnan(x)), unusual),
    unary("IsInf", "isinf", "isinf", OF_REAL(std::isinf(x)), unusual),
    unary("IsFinite", "isfinite", "isfinite", OF_REAL(std::isfinite(x)), unusual),
    binary("LogicalAnd", "logical_and", "logical_and", OF_REALS(x + y == 2)),
    binary("LogicalOr", "logical_or", "logical_or", OF_REALS(x + y > 0)),
    binary("LogicalXor", "logical_xor", "logical_xor", OF_REALS(x + y == 1)),
    unary("LogicalNot", "logical_not", "logical_not", OF_REAL(x == 0)),
    {"SelectV2",
     "where",
     "where",
     {masks, {{37}}, {{2, 1}}},
     {},
     each_triple([](Number condition, Number x, Number y) { return condition == 1.0 ? x : y; })},
    binary("Maximum", "maximum", "maximum", OF_REALS(std::max(x, y))),
    binary("Minimum", "minimum", "minimum", OF_REALS(std::min(x, y))),
    {"ClipByValue",
     "clip",
     "clamp",
     {values(), {{37}, -1, 0.5}, {{2, 1}, 0, 1}},
     {},
     each_triple([](Number x, Number low, Number high) -> Number {
       return std::max(std::min(x.real(), high.real()), low.real());
     })},
});

const Rows conversions({
    unary("Identity", "", "", OF_NUMBER(x)),
    unary("StopGradient", "", "detach", OF_NUMBER(x)),
    unary("Contiguous", "ascontiguousarray", "contiguous", OF_NUMBER(x)),
    {"Cast", "astype", "to", {values()}, {{"DstT", float64}}, OF_NUMBER(x.real())},
    {"Cast", "", "", {values()}, {{"DstT", complex128}}, OF_NUMBER(x)},
    {"Cast", "", "", {values()}, {{"DstT", int16}}, OF_REAL(std::trunc(x))},
    unary("Real", "real", "real", OF_NUMBER(x.real())),
    unary("Imag", "imag", "imag", OF_NUMBER(x.imag())),
    unary("Conj", "conj", "conj", OF_NUMBER(std::conj(x))),
    binary("Complex", "", "complex", OF_NUMBERS(Number(x.real(), y.real()))),
});

const Rows activations({
    unary("Relu", "", "relu", OF_REAL(std::max(x, 0.0))),
    unary("Relu6", "", "nn.functional.relu6", OF_REAL(std::clamp(x, 0.0, 6.0)), values(-3, 9)),
    {"LeakyRelu",
     "",
     "nn.functional.leaky_relu",
     {values()},
     {{"alpha", 0.25}},
     OF_REAL(x > 0 ? x : x / 4)},
    unary("Elu", "", "nn.functional.elu", OF_REAL(x > 0 ? x : std::expm1(x))),
    unary("Silu", "", "nn.functional.silu", OF_REAL(x / (1 + std::exp(-x)))),
    unary("Softplus", "", "nn.functional.softplus", OF_REAL(std::log1p(std::exp(x)))),
    unary("Gelu", "", "nn.functional.gelu", OF_REAL(x* normal_cdf(x)), values(-4, 4)),
    {"Gelu",
     "",
     "",
     {values(-4, 4)},
     {{"approximate", true}},
     OF_REAL(x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))))},
});

}  // namespace
}  // namespace xtape::testing
