#include "transforms/solver_op.hpp"

#include <algorithm>

#include "autodiff/sweep.hpp"
#include "core/refusals.hpp"
#include "dispatch/op.hpp"
#include "dispatch/state.hpp"
#include "program/rows.hpp"
#include "xtape/array.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

template <bool RefusesValues>
struct SolverOp : Unlisted {
  static constexpr auto name = "Solve", function = "solver";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr bool refuses_values = RefusesValues;
  SharedSolver solver;

  void fields(Fields& field) { field.identity(solver.get()); }

  Tensors forward(const Tensors& inputs) const {
    try {
      const Isolated isolated;
      return solver->solve(inputs);
    } catch (const ValueError&) {
      note_refusal();  // no tracer heard of it in there
      throw;
    }
  }

  static Solver::Solved solved(const Recorded& op) {
    Solver::Solved at;
    for (int i = 0; i < op.input_count(); ++i) at.inputs.push_back(op.input(i));
    for (int i = 0; i < op.output_count(); ++i) at.outputs.push_back(op.output(i));
    return at;
  }

  void backward(Backward& step) const {
    Tensors grads;
    std::vector<bool> needed(step.input_count());
    for (int i = 0; i < step.output_count(); ++i) grads.push_back(step.grad(i));
    for (int i = 0; i < step.input_count(); ++i) needed[i] = step.needs(i);
    Tensors gradients = solver->gradients(solved(step), grads, needed);
    for (int i = 0; i < step.input_count(); ++i) {
      if (needed[i] && gradients[i].defined()) step.give(i, std::move(gradients[i]));
    }
  }

  Tensors tangent(const Recorded& op, const Tensor* tangents) const {
    return solver->tangents(solved(op), Tensors(tangents, tangents + op.input_count()));
  }

  Tensors batch(Batch& rows) const { return solver->batch(rows); }
};

// Another solver, for each row. Its rules are the other's, mapped.
class RowByRow final : public Solver {
 public:
  RowByRow(SharedSolver each, std::vector<bool> is_mapped, std::int64_t count)
      : each_(std::move(each)), is_mapped_(std::move(is_mapped)), count_(count) {}

  Tensors solve(const Tensors& inputs) const override {
    std::vector<Tensors> columns;
    Tensors row = inputs;
    for (std::int64_t i = 0; i < count_; ++i) {
      for (std::size_t k = 0; k < row.size(); ++k) {
        if (is_mapped_[k]) row[k] = inputs[k][i];
      }
      Tensors results = each_->solve(row);
      columns.resize(results.size());
      for (std::size_t k = 0; k < results.size(); ++k) columns[k].push_back(std::move(results[k]));
    }
    Tensors outputs;
    for (const Tensors& column : columns) outputs.push_back(stack(column));
    return outputs;
  }

  Tensors gradients(const Solved& at, const Tensors& grads,
                    const std::vector<bool>& needed) const override {
    Tensors results = map_rule(at, grads, std::vector<bool>(grads.size(), true),
                               [&](const Solved& row, const Tensors& given) {
                                 return each_->gradients(row, given, needed);
                               });
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (!is_mapped_[k] && results[k].defined()) results[k] = reduce_sum(results[k], 0);
    }
    return results;
  }

  Tensors tangents(const Solved& at, const Tensors& of_inputs) const override {
    return map_rule(at, of_inputs, is_mapped_, [&](const Solved& row, const Tensors& given) {
      return each_->tangents(row, given);
    });
  }

  bool refuses_values() const override { return each_->refuses_values(); }

 private:
  Tensors map_rule(const Solved& at, const Tensors& seeds, const std::vector<bool>& seed_is_mapped,
                   FunctionRef<Tensors(const Solved&, const Tensors&)> rule) const {
    Tensors mapped;
    const auto take = [&](const Tensors& list, const std::vector<bool>& is_mapped) {
      for (std::size_t k = 0; k < list.size(); ++k) {
        mapped.push_back(is_mapped[k] ? list[k] : Tensor());
      }
    };
    take(at.inputs, is_mapped_);
    take(at.outputs, std::vector<bool>(at.outputs.size(), true));
    take(seeds, seed_is_mapped);
    const auto on_a_row = [&](const Tensors& row) {
      const Tensor* next = row.data();
      const auto with_row = [&](Tensors list) {
        for (Tensor& x : list) {
          if (const Tensor& part = *next++; part.defined()) x = part;
        }
        return list;
      };
      const Solved one{with_row(at.inputs), with_row(at.outputs)};
      return rule(one, with_row(seeds));
    };
    return map_rows("vmap", on_a_row, mapped);
  }

  SharedSolver each_;
  std::vector<bool> is_mapped_;
  std::int64_t count_;
};

}  // namespace

// `gradients` is the linear map u -> J'u. Its own gradient, seeded with t, is Jt.
Tensors Solver::tangents(const Solved& at, const Tensors& of_inputs) const {
  const MayRecord may_record;
  Tape tape;
  Tensors cotangents(at.outputs.size()), results(at.outputs.size());
  std::vector<Value*> sources(at.outputs.size());
  for (std::size_t i = 0; i < at.outputs.size(); ++i) {
    if (!is_differentiable(at.outputs[i].dtype())) continue;
    cotangents[i] = filled(at.outputs[i].shape(), at.outputs[i].dtype(), 1);
    sources[i] = tape.watch(cotangents[i]);
  }
  std::vector<bool> needed;
  for (const Tensor& tangent : of_inputs) needed.push_back(tangent.defined());
  const Tensors given = gradients(at, cotangents, needed);
  Tensors targets, seeds;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!needed[i] || !given[i].defined()) continue;
    targets.push_back(given[i]);
    seeds.push_back(of_inputs[i]);
  }
  const Tape::Use use(tape, "jvp");
  Sweep(tape, sources).backward(targets, seeds.data(), results.data(), true);
  return results;
}

Tensors Solver::batch(Batch& rows) const {
  Tensors inputs;
  std::vector<bool> is_mapped;
  for (std::size_t i = 0; i < rows.input_count(); ++i) {
    inputs.push_back(rows[i]);
    is_mapped.push_back(rows.is_mapped(i));
  }
  return run_solver(
      std::make_shared<RowByRow>(shared_from_this(), std::move(is_mapped), rows.count()), inputs);
}

Tensors run_solver(const SharedSolver& solver, const Tensors& inputs) {
  return solver->refuses_values() ? run(SolverOp<true>{{}, solver}, inputs)
                                  : run(SolverOp<false>{{}, solver}, inputs);
}

std::optional<Tensors> try_solver(const SharedSolver& solver, const Lifted& lifted,
                                  Tensors arguments) {
  if (lifted.function == nullptr) {
    untraceable("a solver's function branches on its arguments, draws, assigns or has a user's op");
    return std::nullopt;
  }
  arguments.insert(arguments.end(), lifted.captures.begin(), lifted.captures.end());
  try {
    return run_solver(solver, arguments);
  } catch (const Diverged&) {
    untraceable("a shape in a solver's function depends on values");
    return std::nullopt;
  }
}

}  // namespace xtape::detail
