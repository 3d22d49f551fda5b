#include "optim/search.hpp"

#include <sstream>

#include "core/check.hpp"
#include "dispatch/recorder.hpp"
#include "dispatch/state.hpp"
#include "program/rows.hpp"
#include "transforms/solver_op.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {
namespace {

// Its inputs are the three tensors of a Start, and then the captures.
class SearchOp final : public Solver {
 public:
  SearchOp(Search search, SharedFunction f) : search_(std::move(search)), f_(std::move(f)) {}

  Tensors solve(const Tensors& inputs) const override {
    Subject subject(f_, {inputs.begin() + first_capture, inputs.end()});
    return search_.run(subject, {inputs[0], inputs[1], inputs[2]});
  }

  Tensors gradients(const Solved& at, const Tensors& /*grads*/,
                    const std::vector<bool>& /*needed*/) const override {
    return Tensors(at.inputs.size());
  }

  Tensors batch(Batch& rows) const override {
    if (!search_.is_elementwise) return Solver::batch(rows);
    const Shape shape = rows.with_rows(rows.row_shape());
    Tensors inputs;
    for (std::size_t i = 0; i < rows.input_count(); ++i) {
      inputs.push_back(i < first_capture ? reshape(rows.mapped(i), {-1}) : rows[i]);
    }
    Tensors samples{inputs[0]};
    samples.insert(samples.end(), inputs.begin() + first_capture, inputs.end());
    const auto all_rows = [&](const Tensors& given) {
      Tensors mapped{reshape(given[0], shape)};
      for (std::size_t i = 1; i < given.size(); ++i) {
        mapped.push_back(rows.is_mapped(first_capture + i - 1) ? given[i] : Tensor());
      }
      const auto one_row = [&](Tensors row) {
        for (std::size_t i = 0; i < row.size(); ++i) {
          if (!row[i].defined()) row[i] = given[i];
        }
        return (*f_)(std::move(row));
      };
      return Tensors{reshape(map_rows("vmap", one_row, mapped)[0], {-1})};
    };
    std::string key = text("rows ", rows.count(), ' ');
    for (std::size_t i = first_capture; i < inputs.size(); ++i)
      key += rows.is_mapped(i) ? 'm' : 's';
    Tensors outputs = run_solver(
        std::make_shared<SearchOp>(search_, f_->derived(key, all_rows, samples)), inputs);
    for (Tensor& output : outputs) output = reshape(output, shape);
    return outputs;
  }

 private:
  static constexpr std::size_t first_capture = 3;

  Search search_;
  SharedFunction f_;
};

}  // namespace

Function of_first_input(const PureFunction& f, const Tensors& inputs) {
  return [&f, &inputs](const Tensor& x) {
    Tensors given = inputs;
    given[0] = x;
    return f(std::move(given))[0];
  };
}

Subject::Subject(SharedFunction f, const Tensors& captures) : pure_(std::move(f)), inputs_(1) {
  inputs_.insert(inputs_.end(), captures.begin(), captures.end());
}

Function Subject::function() const {
  return closure_ != nullptr ? Function(std::cref(*closure_)) : of_first_input(*pure_, inputs_);
}

Tensors Subject::evaluate(std::string_view name, Recipe recipe, const Tensor& x) {
  if (closure_ != nullptr) return recipe(*closure_, x);
  inputs_[0] = x;
  auto found = evaluators_.find(name);
  if (found == evaluators_.end()) {
    const auto follow_recipe = [&](const Tensors& inputs) {
      return recipe(of_first_input(*pure_, inputs), inputs[0]);
    };
    found =
        evaluators_.emplace(name, pure_->derived(std::string(name), follow_recipe, inputs_)).first;
  }
  return found->second(inputs_);
}

Tensors run_search(const Search& search, const Function& f, const Start& start) {
  const Pause hidden;
  if (is_tracing() && f) {
    const Lifted lifted = lift([&](const Tensors& x) { return Tensors{f(x[0])}; }, {start.x});
    const auto op = std::make_shared<SearchOp>(search, lifted.function);
    if (auto outputs = try_solver(op, lifted, {start.x, start.lower, start.upper})) return *outputs;
  }
  Subject subject(f);
  return search.run(subject, start);
}

optim::Minimum run_minimum_search(const char* function, const MinimumSearch& search,
                                  const Function& f, const Start& start, bool tensors_only) {
  if (!tensors_only) {
    if (is_tracing()) {
      untraceable(text("it calls ", function, " without tensors_only, and so may read C++ numbers ",
                       "that change from call to call")
                      .c_str());
    }
    const Pause hidden;
    Subject subject(f);
    return search(subject, start);
  }
  const auto converge = [function, search](Subject& subject, const Start& from) {
    const optim::Minimum found = search(subject, from);
    if (!found.converged) {
      std::ostringstream reason;
      reason << found.reason;
      fail<ValueError>(function, "did not converge: ", reason.str(), "; the loss is ", found.value,
                       " after ", found.iterations, " iterations");
    }
    return Tensors{found.x};
  };
  return {run_search({converge}, f, start)[0], NAN, 0, true, optim::Stop::precision_limit, 0};
}

}  // namespace xtape::detail
