#include "program/rows.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "program/interpret.hpp"
#include "program/recording.hpp"
#include "program/steps.hpp"
#include "random/draw.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {
namespace {

class RowRecording final : public Recording {
 public:
  RowRecording(const char* function, bool is_made_up)
      : Recording(Scope::from_inputs), function_(function), is_made_up_(is_made_up) {}

  Tensors keys;
  std::uint64_t blocks = 0;

 private:
  // Each row has numbers of its own, so a key is mapped too.
  void note_draw(const Tensor& key, std::uint64_t drawn) override {
    add_input(key);
    keep_code_open();
    keys.push_back(key);
    blocks += drawn;
  }

  bool defer(const Effect& effect) override {
    const auto is_mapped = [&](const Tensor& x) { return x.defined() && tracks(x); };
    if (!effect.written.empty() &&
        std::any_of(effect.inputs.begin(), effect.inputs.end(), is_mapped)) {
      fail<ValueError>(function_, effect.name, " would give the Variable '",
                       effect.written[0].name(),
                       "' another value for each row; return the value, and assign it outside");
    }
    return Recording::defer(effect) || is_made_up_;
  }

  const char* function_;
  bool is_made_up_;
};

Tensors row_of(const Tensors& inputs, std::int64_t index) {
  Tensors row;
  row.reserve(inputs.size());
  for (const Tensor& x : inputs) row.push_back(x.defined() ? x[index] : x);
  return row;
}

std::int64_t count_rows(const Tensors& inputs) {
  return std::find_if(inputs.begin(), inputs.end(), [](const Tensor& x) { return x.defined(); })
      ->dim(0);
}

// Only running the function tells the shapes of its results, so it runs on a row of zeros.
Tensors map_no_rows(const char* function, RowFunction f, Tensors inputs) {
  for (Tensor& x : inputs) {
    if (!x.defined()) continue;
    std::vector<PadWidth> one_row(x.rank());
    one_row[0].after = 1;
    x = pad(x, one_row);
  }
  Tensors results;
  try {
    results = RowProgram(function, f, row_of(inputs, 0), true).first_results();
  } catch (const ValueError& error) {
    fail<ValueError>(function, "there are no rows, and the results' shapes cannot be found on a ",
                     "row of zeros: ", error.what());
  }
  for (Tensor& y : results) {
    if (y.defined()) y = expand_dims(y, 0)(Slice{0, 0});
  }
  return results;
}

// Undefined stands for zeros, or stays if all are.
Tensor stack_rows(const char* function, Tensors rows) {
  const auto found =
      std::find_if(rows.begin(), rows.end(), [](const Tensor& x) { return x.defined(); });
  if (found == rows.end()) return {};
  const Tensor& model = *found;
  for (Tensor& row : rows) {
    if (!row.defined()) row = allocate_zeros(function, model.dtype(), model.shape());
    check_same_dtype(function, model, row, "the results of all rows");
    if (row.shape() != model.shape()) {
      fail<ShapeError>(function, "the results of all rows must have one shape, got ", model.shape(),
                       " and ", row.shape());
    }
  }
  return stack(rows);
}

Tensors loop_over_rows(const char* function, RowFunction f, const Tensors& inputs,
                       const Tensors& first_results) {
  std::vector<Tensors> columns(first_results.size());
  for (std::int64_t i = 0, count = count_rows(inputs); i < count; ++i) {
    const Tensors results = i == 0 ? first_results : f(row_of(inputs, i));
    if (results.size() != columns.size()) {
      fail<ValueError>(function, "expected ", columns.size(), " results from row ", i,
                       ", as from the first, got ", results.size());
    }
    for (std::size_t k = 0; k < results.size(); ++k) columns[k].push_back(results[k]);
  }
  Tensors stacked;
  for (Tensors& column : columns) stacked.push_back(stack_rows(function, std::move(column)));
  return stacked;
}

}  // namespace

RowProgram::RowProgram(const char* function, RowFunction f, const Tensors& row, bool is_made_up)
    : function_(function) {
  RowRecording recording(function, is_made_up);
  for (const Tensor& x : row) {
    if (x.defined()) recording.add_input(x);
  }
  first_results_ = f(row);
  program_ = recording.finish(first_results_);
  keys_ = std::move(recording.keys);
  blocks_ = recording.blocks;
  if (!recording.obstacle().empty()) {
    obstacle_ = recording.obstacle();
  } else if (!guards_of(*program_).empty()) {
    obstacle_ = "it reads a mapped value on the host, as a branch or item() does";
  } else if (recording.has_fleeting_rule() && is_recording()) {
    obstacle_ = "it makes a gradient function, which may refer to its row; make that outside";
  }
}

std::int64_t RowProgram::bytes_a_row() const {
  const Program& program = *program_;
  std::int64_t live = 0;
  for (const Slot input : program.inputs) live += program.bytes_of(input);
  std::int64_t peak = live;
  for (const Step& step : program.steps) {
    for (std::uint32_t i = 0; i < step.output_count; ++i)
      live += program.bytes_of(step.first_output + i);
    peak = std::max(peak, live);
    for (std::uint32_t at = step.first_operand; at < step.first_operand + step.input_count; ++at) {
      const Slot slot = program.operands[at];
      if (program.last_uses[slot] == at && !program.is_constant(slot))
        live -= program.bytes_of(slot);
    }
  }
  return peak;
}

Tensors RowProgram::run(const Tensors& rows, std::int64_t first, bool strict) const {
  const std::int64_t count = count_rows(rows);
  Tensors inputs;
  std::copy_if(rows.begin(), rows.end(), std::back_inserter(inputs),
               [](const Tensor& x) { return x.defined(); });
  for (const Tensor& key : keys_) inputs.push_back(later_keys(key, blocks_, first, count));
  return interpret_rows(*program_, std::move(inputs), count, strict ? function_ : nullptr);
}

void RowProgram::finish(std::int64_t count) const {
  if (blocks_ != 0) draw_key(default_generator(), blocks_ * static_cast<std::uint64_t>(count - 1));
}

Tensors map_rows(const char* function, RowFunction f, const Tensors& inputs, bool strict) {
  const std::int64_t count = count_rows(inputs);
  if (count == 0) return map_no_rows(function, f, inputs);
  const RowProgram program(function, f, row_of(inputs, 0));
  std::string obstacle = program.obstacle();
  if (obstacle.empty()) {
    try {
      Tensors results = program.run(inputs, 0, strict);
      program.finish(count);
      return results;
    } catch (const Diverged& diverged) {
      obstacle = diverged.why;
    } catch (const ValueError&) {
      // The loop throws it for the row at fault, unless the function catches it.
      if (strict) throw;
    }
  }
  if (strict) {
    fail<ValueError>(function,
                     "strict forbids a loop over the rows, but the function needs one: ", obstacle);
  }
  return loop_over_rows(function, f, inputs, program.first_results());
}

}  // namespace xtape::detail
