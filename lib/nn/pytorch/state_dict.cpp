// A module's variables to and from a state_dict in memory.
#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "dispatch/variable_slot.hpp"
#include "io/fault.hpp"
#include "io/file.hpp"
#include "nn/layers/module_access.hpp"
#include "nn/pytorch/names.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/nn/pytorch.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"

namespace xtape::detail {
namespace {

using Role = TorchEntry::Role;

Tensor to_our_layout(const TorchEntry& entry, const Tensor& x) {
  if (!entry.is_kernel || x.rank() < 2) return x;
  Axes order;
  for (int axis = 2; axis < x.rank(); ++axis) order.push_back(axis);
  for (const int axis : {1, 0}) order.push_back(axis);
  return transpose(x, order);
}

Tensor to_their_layout(const TorchEntry& entry, const Tensor& x) {
  if (!entry.is_kernel || x.rank() < 2) return x;
  Axes order = {x.rank() - 1, x.rank() - 2};
  for (int axis = 0; axis < x.rank() - 2; ++axis) order.push_back(axis);
  return transpose(x, order);
}

Tensor value_of(const TorchEntry& entry) {
  if (entry.role == Role::counter) return zeros({}, int64);
  if (entry.role == Role::addend) return zeros_like(entry.variables[0]);
  Tensors parts;
  for (const Variable& variable : entry.variables)
    parts.push_back(to_their_layout(entry, variable));
  return parts.size() == 1 ? parts[0] : concat(parts, 0);
}

// Works out every new value, and all that does not fit, before anything is assigned.
class Loading {
 public:
  Loading(TensorMap contents, const nn::Module& model, const nn::LoadOptions& options)
      : options_(options) {
    while (!contents.empty()) {
      auto given = contents.extract(contents.begin());
      offer(given.key(), std::move(given.mapped()));
    }
    const std::vector<TorchEntry> entries = torch_entries(model);
    for (const TorchEntry& entry : entries) take(entry);
    for (const TorchEntry& entry : entries) note_if_missing(entry);
    for (const auto& entry : offered_) {
      report_.unused.push_back(entry.second.stored_name);
      if (options.strict) misfits_ += text("\n  extra: ", excerpt(entry.second.stored_name));
    }
    std::sort(report_.unused.begin(), report_.unused.end());
  }

  // A line for each.
  const std::string& misfits() const { return misfits_; }

  nn::LoadReport assign_to(nn::Module& model) {
    Variables variables = model.variables();
    const std::vector<std::string> paths = ModuleAccess::paths(model);
    undo_on_failure(model, [&] {
      for (std::size_t i = 0; i < variables.size(); ++i) {
        const auto found = values_.find(&VariableAccess::slot(variables[i]));
        if (found == values_.end()) {
          report_.untouched.push_back(paths[i]);
        } else {
          variables[i].assign(found->second.value);
        }
      }
    });
    return std::move(report_);
  }

 private:
  struct Offered {
    std::string stored_name;
    Tensor value;
  };
  struct NewValue {
    std::string source;
    Tensor value;
    Tensor first_term;  // as it was stored, if an addend may follow
    bool is_summed = false;
  };

  bool is_skipped(const std::string& name) const {
    return std::any_of(options_.skip.begin(), options_.skip.end(), [&](const std::string& skipped) {
      return name == skipped || starts_with(name, skipped + '.');
    });
  }

  void offer(const std::string& stored_name, Tensor value) {
    const std::string name = options_.rename ? options_.rename(stored_name) : stored_name;
    if (name.empty() || is_skipped(name) || !value.defined())
      return report_.unused.push_back(stored_name);
    const auto [entry, is_new] = offered_.emplace(name, Offered{stored_name, std::move(value)});
    if (is_new) return;
    misfits_ += text("\n  twice: ", excerpt(entry->second.stored_name), " and ",
                     excerpt(stored_name), " are both renamed ", excerpt(name));
  }

  void take(const TorchEntry& entry) {
    const auto found = offered_.extract(entry.name);
    if (found.empty()) return;
    taken_.insert(entry.name);
    if (entry.role == Role::counter) return;
    const Tensor& given = found.mapped().value;
    const auto count = static_cast<std::int64_t>(entry.variables.size());
    Shape shape = to_their_layout(entry, entry.variables[0]).shape();
    if (count > 1) shape[0] *= count;
    const DType dtype = entry.variables[0].dtype();
    const auto are_both = [&](DTypeSet kind) {
      return contains(kind, dtype) && contains(kind, given.dtype());
    };
    if (given.shape() != shape) {
      misfits_ +=
          text("\n  misshapen: ", entry.name, " should be ", shape, ", got ", given.shape());
    } else if (given.dtype() != dtype && !are_both(floats) && !are_both(complexes)) {
      misfits_ +=
          text("\n  another dtype: ", entry.name, " should be ", dtype, ", got ", given.dtype());
    } else {
      const Tensors parts = count == 1 ? Tensors{given} : split(given, count);
      for (std::int64_t i = 0; i < count; ++i)
        set(entry, entry.variables[i], to_our_layout(entry, parts[i]));
      return;
    }
    for (const Variable& variable : entry.variables)
      refused_.insert(&VariableAccess::slot(variable));
  }

  Tensor fitted(const TorchEntry& entry, const Tensor& x, DType dtype) {
    Tensor result = contiguous(in_dtype(x, dtype));
    const bool may_overflow = dtype != x.dtype() && (dtype == float16 || x.dtype() == float64);
    if (may_overflow && reduce_any(is_inf(result) && is_finite(x))) {
      misfits_ += text("\n  too large: ", entry.name, " has values that ", dtype, " cannot hold");
    }
    return result;
  }

  void set(const TorchEntry& entry, const Variable& variable, const Tensor& x) {
    const auto found = values_.find(&VariableAccess::slot(variable));
    if (entry.role == Role::addend) {
      if (found == values_.end()) {
        misfits_ += text("\n  alone: ", entry.name, " comes without the bias that it is added to");
      } else if (!std::exchange(found->second.is_summed, true)) {
        const Tensor sum = cast(found->second.first_term, float64) + cast(x, float64);
        found->second.value = fitted(entry, sum, variable.dtype());
      }
      return;
    }
    const Tensor value = fitted(entry, x, variable.dtype());
    if (found == values_.end()) {
      values_.emplace(&VariableAccess::slot(variable),
                      NewValue{entry.name, value, x.rank() == 1 ? x : Tensor()});
    } else if (const Tensor& first = found->second.value;
               !found->second.is_summed && reduce_any(first != value && value == value)) {
      misfits_ += text("\n  not tied: ", found->second.source, " and ", entry.name,
                       " differ, but are one variable");
    }
  }

  // A shared variable needs just one of its names. Half of a bias is never enough.
  void note_if_missing(const TorchEntry& entry) {
    if (entry.role == Role::counter || taken_.count(entry.name) != 0 || is_skipped(entry.name))
      return;
    const VariableSlot* slot = &VariableAccess::slot(entry.variables[0]);
    const auto found = values_.find(slot);
    const bool is_missing = found == values_.end()
                                ? options_.strict && refused_.count(slot) == 0
                                : entry.role == Role::addend && !found->second.is_summed;
    if (is_missing) misfits_ += text("\n  missing: ", entry.name);
  }

  const NoGrad unrecorded_;
  const nn::LoadOptions& options_;
  std::map<std::string, Offered> offered_;  // by the model's names, until they are taken
  std::set<std::string> taken_;
  std::set<const VariableSlot*> refused_;
  std::unordered_map<const VariableSlot*, NewValue> values_;
  std::string misfits_;
  nn::LoadReport report_;
};

}  // namespace
}  // namespace xtape::detail

namespace xtape::nn {

using namespace detail;

LoadReport load_pytorch(const std::string& path, Module& model, const LoadOptions& options) {
  Loading loading(read_state_dict(path), model, options);
  if (!loading.misfits().empty()) {
    fail<IoError>("load_pytorch", path, " does not fit ", model.kind(), ':', loading.misfits());
  }
  return loading.assign_to(model);
}

LoadReport load_state_dict(const TensorMap& state_dict, Module& model, const LoadOptions& options) {
  Loading loading(state_dict, model, options);
  if (!loading.misfits().empty()) {
    fail<ValueError>("load_state_dict", "the state does not fit ", model.kind(), ':',
                     loading.misfits());
  }
  return loading.assign_to(model);
}

TensorMap state_dict(const Module& model) {
  const NoGrad unrecorded;
  TensorMap contents;
  for (const TorchEntry& entry : torch_entries(model)) {
    if (!contents.emplace(entry.name, value_of(entry)).second) {
      fail<ValueError>("state_dict", "two variables of ", model.kind(), " would be named ",
                       entry.name);
    }
  }
  return contents;
}

}  // namespace xtape::nn
