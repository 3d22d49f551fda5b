#include "optim/used_rows.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "autodiff/gradient.hpp"
#include "autodiff/sweep.hpp"
#include "dispatch/fields.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

constexpr auto function = "gradients";

// What was gathered from one table.
struct Lookups {
  std::vector<Value*> results;
  Tensors ids;
  int64_t count = 0;
};

using Tables = std::unordered_map<const Value*, Lookups>;

// The Value of the Variable that `value` is a read of, or null.
const Value* variable_behind(const Value* value) {
  const Entry* read = value != nullptr ? value->producer : nullptr;
  return read != nullptr && read->def == &Tape::read_op() ? read->edges[0].value : nullptr;
}

bool gathers_rows_of_variable(const Entry& entry) {
  if (entry.input_count != 2 || !entry.edges[1].saved.defined() || entry.rule ||
      std::string_view(entry.def->name) != "GatherV2" ||
      variable_behind(entry.edges[0].value) == nullptr) {
    return false;
  }
  const Attrs attributes = attributes_of(*entry.def, entry.state);
  return std::get<int64_t>(attributes.at("axis")) == 0 &&
         std::get<int64_t>(attributes.at("batch_dims")) == 0;
}

// By the Value of each Variable that was only looked up, in fewer rows than it has.
Tables lookups_on(const Tape& tape, const Tensor& loss) {
  Tables tables;
  for (const Entry* entry : tape.entries()) {
    if (!gathers_rows_of_variable(*entry)) continue;
    Lookups& table = tables[variable_behind(entry->edges[0].value)];
    table.results.push_back(entry->outputs()[0].value);
    table.count += table.ids.emplace_back(entry->edges[1].saved).size();
  }
  if (tables.empty()) return tables;
  const auto note_other_use = [&](const Value* value) {
    if (const Value* variable = variable_behind(value)) tables.erase(variable);
  };
  note_other_use(tape.find(loss));
  for (const Entry* entry : tape.entries()) {
    if (gathers_rows_of_variable(*entry)) continue;
    for (const Edge& input : entry->inputs()) note_other_use(input.value);
  }
  for (auto table = tables.begin(); table != tables.end();) {
    const Shape& shape = table->first->shape;
    const bool saves_work = shape.size() > 1 && table->second.count < shape[0];
    table = saves_work ? std::next(table) : tables.erase(table);
  }
  return tables;
}

// `grads` has the gradient of each result, undefined if the loss does not depend on it.
RowGradient joined_terms(const Lookups& table, const Tensor* grads, Shape shape) {
  Tensors values, rows;
  for (std::size_t i = 0; i < table.ids.size(); ++i) {
    if (!grads[i].defined()) continue;
    shape[0] = table.ids[i].size();
    values.push_back(reshape(grads[i], shape));
    rows.push_back(reshape(in_dtype(table.ids[i], int64), {shape[0]}));
  }
  if (values.empty()) return {};
  return {concat(values, 0), concat(rows, 0)};
}

}  // namespace

std::vector<RowGradient> gradients_of(GradientTape& users, const Tensor& loss,
                                      const Variables& variables, bool by_rows) {
  check_defined(function, loss);
  Tape& tape = TapeAccess::tape(users);
  const Tables tables = by_rows ? lookups_on(tape, loss) : Tables();
  const auto is_unseen = [&](const Variable& variable) { return tape.find(variable) == nullptr; };
  std::vector<RowGradient> gradients;
  gradients.reserve(variables.size());
  if (tables.empty() || std::any_of(variables.begin(), variables.end(), is_unseen)) {
    for (Tensor& whole : users.gradients(loss, variables))
      gradients.push_back({std::move(whole), {}});
    return gradients;
  }

  std::vector<Value*> sources;
  for (const Variable& variable : variables) {
    const auto table = tables.find(tape.find(variable));
    if (table == tables.end()) {
      sources.push_back(tape.find(variable));
    } else {
      sources.insert(sources.end(), table->second.results.begin(), table->second.results.end());
    }
  }
  Tensors grads(sources.size());
  const Tensor seed = filled(loss.shape(), loss.dtype(), 1);
  const Tape::Use use(tape, function);
  Sweep(tape, sources, {&loss, 1})
      .backward({&loss, 1}, &seed, grads.data(), !tape.options().persistent);
  Tensor* next = grads.data();
  for (const Variable& variable : variables) {
    const auto table = tables.find(tape.find(variable));
    if (table == tables.end()) {
      gradients.push_back({std::move(*next++), {}});
    } else {
      gradients.push_back(joined_terms(table->second, next, variable.shape()));
      next += table->second.results.size();
    }
    if (!gradients.back().values.defined()) {
      const std::vector<Operand> all(variables.begin(), variables.end());
      throw_unconnected(function, tape, {&loss, 1}, all, gradients.size() - 1);
    }
  }
  return gradients;
}

RowGradient with_distinct_rows(const RowGradient& gradient) {
  const Unobserved unobserved;
  std::vector<int64_t> distinct = gradient.rows.to_vector<int64_t>();
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  const Tensor rows = constant(distinct, int64);
  return {unsorted_segment_sum(gradient.values, searchsorted(rows, gradient.rows), rows.size()),
          rows};
}

RowGradient without_idle_rows(const RowGradient& gradient) {
  const Unobserved unobserved;
  const Tensor& values = gradient.values;
  const Shape flat = {values.dim(0), product(values.shape(), 1, values.shape().size())};
  const Tensor moves = reduce_any(reshape(values, flat) != 0, 1);
  if (reduce_all(moves)) return gradient;
  const Tensor rows = gradient.rows.defined() ? gradient.rows : in_dtype(range(flat[0]), int64);
  return {boolean_mask(values, moves), boolean_mask(rows, moves)};
}

}  // namespace xtape::detail
