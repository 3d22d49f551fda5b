// Runs every row of the table. XTAPE_OPS=Exp,Log keeps to the rows of those ops.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <sstream>

#include "op_table/op_case.hpp"
#include "support/testing.hpp"
#include "support/views.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/tape.hpp"

namespace xtape::testing {
namespace {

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

Number as_stored(Number value, DType dtype) {
  if (is_inexact(dtype)) return value;
  if (dtype == boolean) return value != 0.0 ? 1 : 0;
  const auto integer = static_cast<std::int64_t>(value.real());
  if (dtype == int8) return static_cast<std::int8_t>(integer);
  if (dtype == uint8) return static_cast<std::uint8_t>(integer);
  if (dtype == int16) return static_cast<std::int16_t>(integer);
  return static_cast<double>(dtype == int32 ? static_cast<std::int32_t>(integer) : integer);
}

// One row in one dtype.
class Trial {
 public:
  Trial(const OpCase& row, DType dtype) : row_(row), dtype_(dtype) {
    std::mt19937 generator(7);
    for (const Input& input : row.inputs) {
      inputs_.push_back(make_input(input, input.dtype.value_or(dtype), generator));
    }
  }

  const Tensors& inputs() const { return inputs_; }

  Tensors run(const Tensors& inputs) const {
    return row_.run ? row_.run(inputs) : call(row_.op, inputs, row_.attrs);
  }

  void check_values() const {
    Arrays arrays;
    for (const Tensor& x : inputs_) {
      arrays.emplace_back(Position(x.shape().begin(), x.shape().end())).values =
          x.to_vector<Number>();
    }
    const Arrays expected = row_.reference(arrays, dtype_);
    const Tensors outputs = run(inputs_);
    REQUIRE(outputs.size() == expected.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const DType dtype = outputs[i].dtype();
      std::vector<Number> values = expected[i].values;
      for (Number& value : values) value = as_stored(value, dtype);
      Tensor wanted = reshape(constant(values), expected[i].shape);
      if (!is_complex(dtype)) wanted = real(wanted);
      CHECK_TENSOR(outputs[i], cast(wanted, dtype), tolerance(outputs[i]));
    }
  }

  void check_views() const {
    for (const Layout layout : layouts) {
      INFO(name_of(layout));
      Tensors views;
      for (const Tensor& x : inputs_) views.push_back(in_layout(x, layout));
      check_same(views, inputs_);
    }
    // Repeating a row would make a matrix singular, and some rows prepare theirs.
    for (std::size_t i = 0; i < inputs_.size() && !row_.run; ++i) {
      if (inputs_[i].rank() == 0 || inputs_[i].size() == 0 || !row_.inputs[i].values.empty())
        continue;
      INFO("input " << i << " broadcast");
      Tensors views = inputs_, copies = inputs_;
      views[i] = broadcast_to(inputs_[i][0], inputs_[i].shape());
      copies[i] = contiguous(views[i]);
      if (message_of<ValueError>([&] { run(copies); }) == "nothing was thrown") {
        check_same(views, copies);
      }
    }
  }

  void check_derivatives() const {
    if (!has_gradient()) return;
    if (op_info(row_.op).gradient == GradientKind::cut) {
      for (const Tensor& gradient : gradients(inputs_)) CHECK_FALSE(gradient.defined());
    } else if (holds({float64, complex128}, dtype_) && all_wide(inputs_) &&
               all_wide(run(inputs_))) {
      CHECK_NOTHROW(check_gradients([&](const Tensors& x) { return run(x); }, inputs_, 2));
    } else {
      check_against_wide_gradients();
    }
  }

 private:
  double tolerance(const Tensor& result) const {
    if (!is_inexact(result.dtype())) return 0;
    return row_.slack * std::max(tolerance_of(dtype_), tolerance_of(result.dtype()));
  }

  static bool all_wide(const Tensors& tensors) {
    return std::all_of(tensors.begin(), tensors.end(),
                       [](const Tensor& x) { return tolerance_of(x.dtype()) < 1e-9; });
  }

  bool has_gradient() const {
    const auto any_inexact = [](const Tensors& tensors) {
      return std::any_of(tensors.begin(), tensors.end(),
                         [](const Tensor& x) { return is_inexact(x.dtype()); });
    };
    return any_inexact(inputs_) && any_inexact(run(inputs_));
  }

  // With weights that every dtype holds exactly.
  Tensors gradients(const Tensors& inputs, bool weights_as_views = false) const {
    GradientTape tape;
    for (const Tensor& x : inputs) tape.watch(x);
    const Tensors outputs = run(inputs);
    GradientOptions options{{}, {}, Unconnected::undefined};
    for (const Tensor& output : outputs) {
      const Tensor weights =
          cast(reshape(range(output.size()) % 7 - 2, output.shape()), output.dtype());
      const NoGrad constant_weights;
      options.output_gradients.push_back(weights_as_views ? in_layout(weights, Layout::transposed)
                                                          : weights);
    }
    return tape.gradients(outputs, inputs, options);
  }

  void check_same(const Tensors& views, const Tensors& copies) const {
    const Tensors got = run(views), expected = run(copies);
    for (std::size_t i = 0; i < got.size(); ++i) {
      CHECK_TENSOR(got[i], expected.at(i), tolerance(got[i]));
    }
    if (!has_gradient()) return;
    const Tensors got_gradients = gradients(views, true), expected_gradients = gradients(copies);
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (!expected_gradients[i].defined()) continue;
      INFO("gradient of input " << i);
      CHECK_TENSOR(got_gradients[i], expected_gradients[i], 8 * tolerance(views[i]));
    }
  }

  // Finite differences are too coarse in a narrow dtype, so the wide one stands in for them.
  void check_against_wide_gradients() const {
    Tensors wide = inputs_;
    for (std::size_t i = 0; i < wide.size(); ++i) {
      if (!is_inexact(dtype_) || row_.inputs[i].dtype) continue;
      wide[i] = cast(wide[i], is_complex(dtype_) ? complex128 : float64);
    }
    const Tensors got = gradients(inputs_), expected = gradients(wide);
    for (std::size_t i = 0; i < wide.size(); ++i) {
      INFO("gradient of input " << i);
      REQUIRE(got[i].defined() == expected[i].defined());
      if (!got[i].defined()) continue;
      double largest = 1;
      for (const Number x : expected[i].to_vector<Number>())
        largest = std::max(largest, std::abs(x));
      CHECK_TENSOR(got[i], cast(expected[i], got[i].dtype()), 4 * largest * tolerance(got[i]));
    }
  }

  const OpCase& row_;
  DType dtype_;
  Tensors inputs_;
};

bool is_selected(const OpCase& row) {
  const char* selection = std::getenv("XTAPE_OPS");
  return selection == nullptr ||
         ("," + std::string(selection) + ",").find("," + row.op + ",") != std::string::npos;
}

// Calls `check` on each row in each dtype that its op takes or, if `taken` is false, refuses.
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

}  // namespace

TEST_CASE("each op gives its reference's values") {
  for_each_trial(true, [](const Trial& trial) { trial.check_values(); });
}

TEST_CASE("each op gives on views what it gives on copies") {
  for_each_trial(true, [](const Trial& trial) { trial.check_views(); });
}

TEST_CASE("each op's derivatives match finite differences") {
  for_each_trial(true, [](const Trial& trial) { trial.check_derivatives(); });
}

TEST_CASE("each op refuses the dtypes that it does not list") {
  for_each_trial(false,
                 [](const Trial& trial) { CHECK_THROWS_AS(trial.run(trial.inputs()), TypeError); });
}

TEST_CASE("each op refuses an undefined tensor") {
  for_each_trial(true, [](const Trial& trial) {
    for (std::size_t i = 0; i < trial.inputs().size(); ++i) {
      Tensors inputs = trial.inputs();
      inputs[i] = Tensor();
      CHECK_THROWS_AS(trial.run(inputs), ValueError);
    }
  });
}

}  // namespace xtape::testing
