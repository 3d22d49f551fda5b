// Runs every row of the table.
#include <algorithm>
#include <cmath>

#include "op_table/trial.hpp"
#include "support/testing.hpp"
#include "support/views.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/tape.hpp"

namespace xtape::testing {
namespace {

Number as_stored(Number value, DType dtype) {
  if (is_inexact(dtype)) return value;
  if (dtype == boolean) return value != 0.0 ? 1 : 0;
  const auto integer = static_cast<std::int64_t>(value.real());
  if (dtype == int8) return static_cast<std::int8_t>(integer);
  if (dtype == uint8) return static_cast<std::uint8_t>(integer);
  if (dtype == int16) return static_cast<std::int16_t>(integer);
  return static_cast<double>(dtype == int32 ? static_cast<std::int32_t>(integer) : integer);
}

class Checks : Trial {
 public:
  explicit Checks(const Trial& trial) : Trial(trial) {}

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
};

}  // namespace

TEST_CASE("each op gives its reference's values") {
  for_each_trial(true, [](const Trial& trial) { Checks(trial).check_values(); });
}

TEST_CASE("each op gives on views what it gives on copies") {
  for_each_trial(true, [](const Trial& trial) { Checks(trial).check_views(); });
}

TEST_CASE("each op's derivatives match finite differences") {
  for_each_trial(true, [](const Trial& trial) { Checks(trial).check_derivatives(); });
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
