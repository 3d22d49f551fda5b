#include "xtape/nn/clone.hpp"

#include <array>

#include "core/check.hpp"
#include "dispatch/stand_ins.hpp"
#include "dispatch/variable_slot.hpp"
#include "nn/layers/module_access.hpp"
#include "xtape/tape.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "call_with";

StandingIn open_scope(std::shared_ptr<const StandIns> stand_ins) {
  return std::make_shared<const StandInScope>(std::make_shared<const StandInChain>(
      StandInChain{std::move(stand_ins), StandInScope::current()}));
}

// Copies each tree and variable once, however often it is shared.
std::shared_ptr<ModuleTree> copy_tree(ModuleTree& tree, StandIns& copies) {
  if (const auto made = copies.objects.find(&tree); made != copies.objects.end()) {
    return static_cast<ModuleTree*>(made->second)->shared_from_this();
  }
  auto copy = std::make_shared<ModuleTree>();
  copies.objects.emplace(&tree, copy.get());
  copy->kind = tree.kind;
  copy->training = StandInScope::find_or_keep(&tree)->training;
  for (ModuleTree::Member member : tree.members) {
    if (member.module) {
      member.module = copy_tree(*member.module, copies);
    } else {
      const Variable& original = *member.variable;
      const Variable fresh(original.value(), {member.name, original.trainable()});
      const auto entry = copies.variables.emplace(&VariableAccess::slot(original), fresh).first;
      member.variable = std::get<Variable>(entry->second);
    }
    copy->add(std::move(member));
  }
  return copy;
}

// Values for some variables of one module.
class Values {
 public:
  explicit Values(const nn::Module& module) { stand_ins_->owner = ModuleAccess::tree(module); }

  void add(const Variable& variable, const Tensor& value, Piece name) {
    if (!value.defined()) fail<ValueError>(function, "the value for ", name, " is undefined");
    if (value.dtype() != variable.dtype()) {
      fail<TypeError>(function, "the value for ", name, " must be ", variable.dtype(), ", got ",
                      value.dtype());
    }
    if (value.shape() != variable.shape()) {
      fail<ShapeError>(function, "the value for ", name, " must be ", variable.shape(), ", got ",
                       value.shape());
    }
    if (!stand_ins_->variables.emplace(&VariableAccess::slot(variable), value).second) {
      fail<ValueError>(function, name, " is shared, and has a value under another path");
    }
  }

  StandingIn stand_in() const { return open_scope(stand_ins_); }

 private:
  std::shared_ptr<StandIns> stand_ins_ = std::make_shared<StandIns>();
};

}  // namespace

StandingIn stand_in(const nn::Module& module, const TensorMap& values) {
  Values given(module);
  for (const auto& [path, value] : values) given.add(module.variable(path), value, path);
  return given.stand_in();
}

StandingIn stand_in(const nn::Module& module, const Tensors& values) {
  const Variables variables = module.trainable_variables();
  if (values.size() != variables.size()) {
    fail<ValueError>(function, "expected ", variables.size(),
                     " values, one for each trainable variable, got ", values.size());
  }
  Values given(module);
  for (std::size_t i = 0; i < values.size(); ++i) {
    given.add(variables[i], values[i], text("variable ", i, " (", variables[i].name(), ')'));
  }
  return given.stand_in();
}

ClonedModule::ClonedModule(const nn::Module& original) {
  const NoGrad unrecorded;
  auto copies = std::make_shared<StandIns>();
  ModuleAccess::set_tree(*this, copy_tree(*ModuleAccess::tree(original), *copies));
  copies->owner =
      std::make_shared<std::array<nn::Module, 2>>(std::array<nn::Module, 2>{original, *this});
  stand_ins_ = std::move(copies);
}

StandingIn ClonedModule::stand_in() const { return open_scope(stand_ins_); }

}  // namespace xtape::detail
