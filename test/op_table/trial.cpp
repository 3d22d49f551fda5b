#include "op_table/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <sstream>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::testing {
namespace {

Tensor make_input(const Input& input, DType dtype, std::mt19937& generator) {
  const auto uniform = [&](double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(generator()), -32);
  };
  std::vector<Number> values = Array(input.shape).values;
  for (std::size_t i = 0; i < values.size(); ++i) {
    double real = input.values.empty() ? uniform(input.low, input.high) : input.values.at(i);
    if (!is_inexact(dtype)) real = std::round(real);
    if (dtype == boolean && input.values.empty()) real = std::round(uniform(0, 1));
    values[i] = {real, is_complex(dtype) && input.values.empty() ? uniform(0.25, 1) : 0};
  }
  const Tensor wide = reshape(constant(values), input.shape);
  return cast(is_complex(dtype) ? wide : real(wide), dtype);
}

bool is_selected(const OpCase& row) {
  const char* selection = std::getenv("XTAPE_OPS");
  return selection == nullptr ||
         ("," + std::string(selection) + ",").find("," + row.op + ",") != std::string::npos;
}

}  // namespace

bool is_inexact(DType dtype) { return dtype >= float16; }
bool is_complex(DType dtype) { return dtype >= complex64; }

bool holds(const std::vector<DType>& dtypes, DType dtype) {
  return std::count(dtypes.begin(), dtypes.end(), dtype) != 0;
}

double tolerance_of(DType dtype) {
  if (dtype == float16) return 2e-3;
  if (dtype == bfloat16) return 1.6e-2;
  if (dtype == float32 || dtype == complex64) return 1e-5;
  return is_inexact(dtype) ? 1e-12 : 0;
}

Tensors Trial::inputs_from(unsigned seed) const {
  std::mt19937 generator(seed);
  Tensors inputs;
  for (const Input& input : row_.inputs) {
    inputs.push_back(make_input(input, input.dtype.value_or(dtype_), generator));
  }
  return inputs;
}

double Trial::tolerance(const Tensor& result) const {
  if (!is_inexact(result.dtype())) return 0;
  return row_.slack * std::max(tolerance_of(dtype_), tolerance_of(result.dtype()));
}

void for_each_trial(bool taken, const std::function<void(const Trial&)>& check) {
  for (const OpCase& row : op_table()) {
    if (!is_selected(row)) continue;
    const bool has_typed_input = std::any_of(row.inputs.begin(), row.inputs.end(),
                                             [](const Input& input) { return !input.dtype; });
    for (int index = 0; index <= static_cast<int>(complex128); ++index) {
      const auto dtype = static_cast<DType>(index);
      if (holds(op_info(row.op).dtypes, dtype) != taken) continue;
      if (taken ? !row.only.empty() && !holds(row.only, dtype) : !has_typed_input) continue;
      std::ostringstream description;
      description << row.op << " in " << dtype << " on";
      for (const Input& input : row.inputs) description << ' ' << Shape(input.shape);
      INFO(description.str());
      CHECK_NOTHROW(check(Trial(row, dtype)));
    }
  }
}

}  // namespace xtape::testing
