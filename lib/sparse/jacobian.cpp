// Sparse Jacobians: a function's structure chooses a plan, by which its tape is swept.
#include <algorithm>
#include <optional>

#include "autodiff/sweep.hpp"
#include "ops/casts.hpp"
#include "program/rows.hpp"
#include "sparse/decompress.hpp"
#include "sparse/structure.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"

namespace xtape::detail {
namespace {

// Sweeps run together on tensors of up to this many elements, which a processor's second cache
// holds.
constexpr std::int64_t batched_elements = 1 << 15;
constexpr std::size_t most_plans = 8;

// A row for each colour, with 1 at the elements that have it.
Tensor seeds_for(const char* function, const Colouring::Direction& direction, const Tensor& like) {
  Tensor seeds = allocate_zeros(function, like.dtype(), joined({direction.count}, like.shape()));
  visit<wide_floats>(like.dtype(), [&](auto zero) {
    for (std::int64_t i = 0; i < like.size(); ++i) {
      const std::int64_t colour = direction.colours[i];
      if (colour >= 0) mutable_data<decltype(zero)>(seeds)[colour * like.size() + i] = 1;
    }
  });
  return seeds;
}

struct Plan {
  StructureKey key;
  std::shared_ptr<const ColouredPattern> coloured;
  Tensor forward_seeds, reverse_seeds;
};

class Jacobian {
 public:
  Jacobian(const char* function, Function f) : function_(function), f_(std::move(f)) {}

  sparse::Matrix at(const Tensor& x) {
    check_defined(function_, x);
    check_dtype(function_, x.dtype(), wide_floats, "the input");
    std::optional<Structure> structure;
    Trace trace(function_,
                [&](const Tensors& in) {
                  return Tensors{structure.emplace(function_, f_, in[0]).result()};
                },
                {x});
    check_dtype(function_, structure->result().dtype(), wide_floats, "the result");
    // Forward mode asks more of users' rules. If the fault is not that, reverse mode meets it too.
    std::shared_ptr<const Plan> plan = plan_for(*structure, x, true);
    try {
      return sweep(*plan, trace, x, structure->widest());
    } catch (const GradientError&) {
      if (plan->forward_seeds.dim(0) == 0) throw;
    }
    plan = plan_for(*structure, x, false);
    return sweep(*plan, trace, x, structure->widest());
  }

 private:
  std::shared_ptr<const Plan> plan_for(const Structure& structure, const Tensor& x,
                                       bool may_go_forward) {
    const std::lock_guard lock(mutex_);
    auto found = std::find_if(plans_.begin(), plans_.end(),
                              [&](const auto& plan) { return plan->key == structure.key(); });
    if (found != plans_.end() && may_go_forward) {
      std::rotate(found, found + 1, plans_.end());
      return plans_.back();
    }
    auto plan = make_plan(structure, x, may_go_forward);
    if (found != plans_.end() || plans_.size() == most_plans) {
      plans_.erase(found != plans_.end() ? found : plans_.begin());
    }
    return plans_.emplace_back(std::move(plan));
  }

  std::shared_ptr<const Plan> make_plan(const Structure& structure, const Tensor& x,
                                        bool may_go_forward) const {
    const Isolated isolated;
    const Tensor& y = structure.result();
    if (structure.widest() >= most_sparse || y.size() > most_sparse) {
      fail<ShapeError>(function_, "expected tensors of fewer than ", most_sparse, " elements");
    }
    try {
      const auto coloured = std::make_shared<ColouredPattern>();
      coloured->pattern = shared(structure.find_pattern());
      coloured->colouring = colour(*coloured->pattern, may_go_forward);
      Plan plan{structure.key(), coloured, seeds_for(function_, coloured->colouring.forward, x),
                seeds_for(function_, coloured->colouring.reverse, y)};
      for (Tensor& indices : plan.key.indices) indices = copy_of(indices);
      return std::make_shared<const Plan>(std::move(plan));
    } catch (const std::bad_alloc&) {
      fail<MemoryError>(function_, "the pattern of shape ", Shape{y.size(), x.size()},
                        " does not fit in memory");
    }
  }

  // Other ops may give the same pattern, which a solve has then analysed already.
  SharedPattern shared(CompressedRows rows) const {
    for (const auto& plan : plans_) {
      if (rows == *plan->coloured->pattern) return plan->coloured->pattern;
    }
    return std::make_shared<SparsePattern>(std::move(rows));
  }

  sparse::Matrix sweep(const Plan& plan, Trace& trace, const Tensor& x, std::int64_t widest) const {
    const Tensor& y = trace.outputs()[0];
    Value* const source = trace.tape().find(*trace.sources()[0].tensor());
    Sweep sweep(trace.tape(), {&source, 1}, {&y, 1});
    Tensors pieces;
    const std::int64_t together = std::max<std::int64_t>(batched_elements / (widest + 1), 1);
    const auto sweep_all = [&](const Tensor& seeds, const Tensor& like, const auto& sweep_rows) {
      for (std::int64_t done = 0; done < seeds.dim(0); done += together) {
        const Tensor rows = seeds(Slice{done, done + together});
        const Tensor swept = sweep_rows(rows);
        pieces.push_back(swept.defined() ? reshape(in_dtype(swept, x.dtype()), {-1})
                                         : zeros({rows.dim(0) * like.size()}, x.dtype()));
      }
    };
    sweep_all(plan.forward_seeds, y, [&](const Tensor& rows) {
      return sweep.forward(
          &rows, y, [&](const Entry& entry, Tensor* in, Tensor* out, const RunningRules& rules) {
            push_rows(function_, entry, in, out, rules, rows.dim(0));
          });
    });
    const auto pull_back = [&](const Tensors& seed) {
      Tensors gradient(1);
      sweep.backward({&y, 1}, seed.data(), gradient.data(), false);
      return gradient;
    };
    sweep_all(plan.reverse_seeds, x, [&](const Tensor& rows) {
      return (rows.dim(0) == 1 ? pull_back({rows[0]}) : map_rows(function_, pull_back, {rows}))[0];
    });
    return SparseAccess::make(plan.coloured->pattern, pieces.empty()
                                                          ? zeros({0}, x.dtype())
                                                          : decompress(plan.coloured, pieces));
  }

  const char* function_;
  Function f_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Plan>> plans_;  // the latest used last
};

std::function<sparse::Matrix(const Tensor&)> jacobian_function(const char* function, Function f) {
  return [jacobian = std::make_shared<Jacobian>(function, std::move(f))](const Tensor& x) {
    return jacobian->at(x);
  };
}

}  // namespace
}  // namespace xtape::detail

namespace xtape::sparse {

std::function<Matrix(const Tensor&)> jacobian(Function f) {
  detail::callable("sparse::jacobian", f);
  return detail::jacobian_function("sparse::jacobian", std::move(f));
}

std::function<Matrix(const Tensor&)> hessian(Function f) {
  detail::callable("sparse::hessian", f);
  return detail::jacobian_function("sparse::hessian", grad(std::move(f)));
}

}  // namespace xtape::sparse
