// Runs every row of the table as a recorded program, and mapped over rows.
#include <algorithm>

#include "op_table/trial.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/compile.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"
#include "xtape/vmap.hpp"

namespace xtape::testing {
namespace {

const std::string nothing = "nothing was thrown";

// The outputs of `f`, then the gradients of a weighted sum of them.
MultiFunction with_gradients(const MultiFunction& f) {
  return [f](const Tensors& inputs) {
    GradientTape tape;
    for (const Tensor& x : inputs) tape.watch(x);
    Tensors outputs = f(inputs);
    GradientOptions options{{}, {}, Unconnected::undefined};
    for (const Tensor& y : outputs) {
      options.output_gradients.push_back(
          cast(reshape(range(y.size()) % 7 - 2, y.shape()), y.dtype()));
    }
    for (Tensor& gradient : tape.gradients(outputs, inputs, options)) outputs.push_back(gradient);
    return outputs;
  };
}

void check_alike(const Trial& trial, const Tensors& got, const Tensors& expected) {
  REQUIRE(got.size() == expected.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    INFO("result " << i);
    REQUIRE(got[i].defined() == expected[i].defined());
    if (!got[i].defined()) continue;
    double largest = 1;
    for (const Number x : expected[i].to_vector<Number>()) {
      if (std::isfinite(std::abs(x))) largest = std::max(largest, std::abs(x));
    }
    CHECK_TENSOR(got[i], expected[i], 8 * largest * trial.tolerance(got[i]));
  }
}

bool has_shapes_of(const Tensors& some, const Tensors& others) {
  const auto alike = [](const Tensor& x, const Tensor& y) { return x.shape() == y.shape(); };
  return std::equal(some.begin(), some.end(), others.begin(), others.end(), alike);
}

bool is_like_the_first(const Trial& trial, const Tensors& inputs) {
  bool alike = false;
  message_of<Error>([&] { alike = has_shapes_of(trial.run(inputs), trial.run(trial.inputs())); });
  return alike;
}

// Inputs that the op takes as it does the trial's own. Listed indices change too, where they may.
Tensors other_inputs(const Trial& trial, unsigned seed) {
  Tensors inputs = trial.inputs_from(seed);
  if (!is_like_the_first(trial, inputs)) return trial.inputs();
  for (std::size_t i = 0; seed % 2 == 0 && i < inputs.size(); ++i) {
    if (inputs[i].rank() == 0 || trial.row().inputs[i].values.empty()) continue;
    Tensors changed = inputs;
    changed[i] = reverse(inputs[i], 0);
    if (is_like_the_first(trial, changed)) inputs = changed;
  }
  return inputs;
}

// Whether the op is known to take some input as a C++ number, or to do what no program can.
bool reads_on_host(const Trial& trial, const std::string& message) {
  const std::vector<Input>& inputs = trial.row().inputs;
  const bool has_listed = std::any_of(inputs.begin(), inputs.end(),
                                      [](const Input& input) { return !input.values.empty(); });
  return has_listed || op_info(trial.row().op).loops || message.find("seed") != std::string::npos;
}

void check_programs(const Trial& trial) {
  const MultiFunction f = [&](const Tensors& inputs) { return trial.run(inputs); };
  const auto values = compile(f), both = compile(with_gradients(f));
  for (const unsigned seed : {7, 9, 8}) {
    const Tensors inputs = other_inputs(trial, seed), expected = with_gradients(f)(inputs);
    check_alike(trial, both(inputs), expected);
    check_alike(trial, with_gradients(values)(inputs), expected);
    if (seed == 9 && !reads_on_host(trial, both.summarize())) {
      INFO(both.summarize());
      CHECK(both.recordings() + values.recordings() == 2);
    }
  }
}

// Bit i of `mapped` says whether input i is.
void check_mapping(const Trial& trial, unsigned mapped, int place) {
  constexpr std::int64_t count = 3;
  const Tensors& first = trial.inputs();
  std::vector<Tensors> rows = {first, other_inputs(trial, 8), other_inputs(trial, 9)};
  VmapOptions options;
  Tensors inputs = first;
  for (std::size_t i = 0; i < first.size(); ++i) {
    const int axis = place == 2 ? -1 : std::min(place, first[i].rank());
    options.in_axes.push_back((mapped >> i & 1) != 0 ? std::optional(axis) : none);
    if (options.in_axes[i]) inputs[i] = stack(Tensors{rows[0][i], rows[1][i], rows[2][i]}, axis);
  }
  const MultiFunction f = [&](const Tensors& row) { return trial.run(row); };
  const auto looped = [&](const MultiFunction& g) -> MultiFunction {
    return [&, g](const Tensors& all) {
      std::vector<Tensors> columns;
      for (std::int64_t at = 0; at < count; ++at) {
        Tensors row = all;
        for (std::size_t i = 0; i < row.size(); ++i) {
          if (options.in_axes[i]) row[i] = unstack(all[i], options.in_axes[i].value_or(0))[at];
        }
        row = g(row);
        columns.resize(row.size());
        for (std::size_t k = 0; k < row.size(); ++k) columns[k].push_back(row[k]);
      }
      Tensors results;
      for (const Tensors& column : columns)
        results.push_back(column[0].defined() ? stack(column) : Tensor());
      return results;
    };
  };
  Tensors expected;
  // Inputs that are good together may not be when some are shared.
  if (message_of<Error>([&] { expected = with_gradients(looped(f))(inputs); }) != nothing) return;
  check_alike(trial, with_gradients(vmap(f, options))(inputs), expected);
  check_alike(trial, vmap(with_gradients(f), options)(inputs), looped(with_gradients(f))(inputs));

  VmapOptions strict = options;
  strict.strict = true;
  const std::string message =
      message_of<ValueError>([&] { vmap(with_gradients(f), strict)(inputs); });
  const bool maps_listed = [&] {
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (options.in_axes[i] && !trial.row().inputs[i].values.empty()) return true;
    }
    return false;
  }();
  const bool may_loop = op_info(trial.row().op).loops ||
                        message.find("seed") != std::string::npos ||
                        (maps_listed && (message.find("on the host") != std::string::npos ||
                                         message.find("boolean_mask") != std::string::npos));
  if (!may_loop) CHECK(message == nothing);
}

// Padding the result makes forward mode the cheaper, and padding the argument reverse mode.
void check_jacobians(const Trial& trial, std::size_t input) {
  const Tensor& x = trial.inputs()[input];
  const Function f = [&](const Tensor& flat) {
    Tensors inputs = trial.inputs(), parts = {zeros({0}, float64)};
    inputs[input] = reshape(flat(Slice{0, x.size()}), x.shape());
    for (const Tensor& y : trial.run(inputs))
      parts.push_back(reshape(cast(y, float64), {y.size()}));
    return concat(parts, 0);
  };
  const Tensor flat = reshape(x, {x.size()});
  const std::int64_t rows = f(flat).size();
  const Tensor forward = jacobian(
      [&](const Tensor& v) {
        return pad(f(v), {{0, 2 * x.size()}});
      },
      flat);
  const Tensor reverse = jacobian(f, pad(flat, {{0, 2 * rows}}));
  check_alike(trial, {forward(Slice{0, rows})}, {reverse(all, Slice{0, x.size()})});
}

}  // namespace

TEST_CASE("each op has one Jacobian, whichever way its rows are swept") {
  for_each_trial(true, [](const Trial& trial) {
    if (trial.dtype() != float64 || op_info(trial.row().op).gradient == GradientKind::cut) return;
    for (std::size_t i = 0; i < trial.inputs().size(); ++i) {
      const Tensor& x = trial.inputs()[i];
      const bool is_seeded = trial.row().inputs[i].values.empty();
      if (x.dtype() == float64 && x.size() <= 200 && is_seeded) check_jacobians(trial, i);
    }
  });
}

TEST_CASE("each op, recorded on some inputs, gives its values and gradients on others") {
  for_each_trial(true, [](const Trial& trial) {
    if (!trial.inputs().empty()) check_programs(trial);
  });
}

TEST_CASE("each op under vmap gives what a loop gives") {
  int turn = 0;
  for_each_trial(true, [&](const Trial& trial) {
    const std::size_t count = trial.inputs().size();
    const bool is_thorough = trial.dtype() == float64;
    for (unsigned mapped = 1; mapped < 1U << count; ++mapped) {
      const bool is_all = mapped + 1 == 1U << count, is_one = (mapped & (mapped - 1)) == 0;
      if (!is_all && !is_one && (count > 3 || !is_thorough)) continue;
      for (int place = 0; place < 3; ++place) {
        if (!is_thorough && place != turn % 3) continue;
        INFO("mapped inputs " << mapped << ", place " << place);
        check_mapping(trial, mapped, place);
      }
      ++turn;
    }
  });
}

}  // namespace xtape::testing
