#include "xtape/nn/module.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <ostream>
#include <typeinfo>
#include <unordered_map>
#include <unordered_set>

#include "core/check.hpp"
#include "dispatch/stand_ins.hpp"
#include "dispatch/state.hpp"
#include "dispatch/variable_slot.hpp"
#include "nn/layers/module_access.hpp"
#include "optim/misfits.hpp"
#include "xtape/names.hpp"
#include "xtape/nn/containers.hpp"
#include "xtape/tape.hpp"

namespace xtape::detail {

namespace {

using Member = ModuleTree::Member;

// A member at any depth.
struct Found {
  std::string path;
  const Member* member;

  const Variable& variable() const { return *member->variable; }
  bool is_parameter() const { return member->variable && !member->is_buffer; }
};

void walk(const ModuleTree& tree, const std::string& prefix, std::unordered_set<const void*>& seen,
          std::vector<Found>& found) {
  for (const Member& member : tree.members) {
    const void* identity = member.module.get();
    if (member.variable) identity = &VariableAccess::slot(*member.variable);
    if (!seen.insert(identity).second) continue;
    found.push_back({prefix + member.name, &member});
    if (member.module) walk(*member.module, prefix + member.name + '/', seen, found);
  }
}

// Everything within `tree`, once each, in the order in which it was added.
std::vector<Found> members_within(const ModuleTree& tree) {
  std::unordered_set<const void*> seen;
  std::vector<Found> found;
  walk(tree, "", seen, found);
  return found;
}

std::vector<Found> variables_within(const ModuleTree& tree) {
  std::vector<Found> found = members_within(tree);
  const auto is_module = [](const Found& one) { return !one.member->variable; };
  found.erase(std::remove_if(found.begin(), found.end(), is_module), found.end());
  return found;
}

// Null if `path` leads nowhere.
const Member* member_at(const ModuleTree& tree, const std::string& path) {
  const std::size_t slash = path.find('/');
  const Member* first = tree.find(path.substr(0, slash));
  if (first == nullptr || slash == std::string::npos) return first;
  return first->module ? member_at(*first->module, path.substr(slash + 1)) : nullptr;
}

bool holds(const ModuleTree& outer, const ModuleTree& inner) {
  const std::vector<Found> within = members_within(outer);
  const auto is_inner = [&](const Found& found) { return found.member->module.get() == &inner; };
  return &outer == &inner || std::any_of(within.begin(), within.end(), is_inner);
}

void check_new_name(const char* function, const ModuleTree& tree, const std::string& name) {
  if (name.empty() || name.find('/') != std::string::npos) {
    fail<ValueError>(function, "a name must not be empty or hold '/', got \"", name, '"');
  }
  if (tree.find(name) != nullptr)
    fail<ValueError>(function, tree.kind, " already has \"", name, '"');
}

Variable add_variable(const char* function, ModuleTree& tree, const std::string& name,
                      const Tensor& initial, bool is_buffer) {
  check_new_name(function, tree, name);
  check_defined(function, initial);
  if (!is_buffer) check_dtype(function, initial.dtype(), inexact);
  const Variable variable(initial, {name, !is_buffer});
  tree.add({name, variable, is_buffer, nullptr});
  return variable;
}

std::string with_commas(std::int64_t count) {
  std::string digits = text(count);
  for (std::size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, 1, ',');
  return digits;
}

using Row = std::array<std::string, 4>;

// Adds a module's name and kind, and a row for each variable that it holds itself.
void describe(const std::string& path, const ModuleTree& tree, std::vector<Row>& rows) {
  enum Column { shape = 2, count = 3 };
  rows.push_back({path, tree.kind});
  for (const Member& member : tree.members) {
    if (!member.variable) continue;
    if (!rows.back()[shape].empty()) rows.emplace_back();
    const char* note = member.is_buffer ? " buffer" : member.variable->trainable() ? "" : " frozen";
    rows.back()[shape] = text(member.name, ' ', member.variable->shape(), note);
    if (!member.is_buffer) rows.back()[count] = with_commas(member.variable->size());
  }
}

// Lines up the columns, the last one on the right.
std::string tabulate(const std::vector<Row>& rows) {
  std::array<std::size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      table += i + 1 < row.size() ? text(row[i], gap, "  ") : gap + row[i];
    }
    table.erase(table.find_last_not_of(' ') + 1);
    table += '\n';
  }
  return table;
}

// Threads may build models around one layer, or fail inside it, at the same time.
std::mutex parents_mutex;

// From the outermost module that holds it.
std::string path_of(const ModuleTree& tree) {
  const std::shared_ptr<const ModuleTree> parent = tree.parent.lock();
  if (parent == nullptr) return {};
  const auto is_it = [&](const Member& member) { return member.module.get() == &tree; };
  const std::string outer = path_of(*parent);
  return text(outer, outer.empty() ? "" : "/",
              std::find_if(parent->members.begin(), parent->members.end(), is_it)->name);
}

// An error that says where it arose. Its type keeps the layers around that from saying so again.
template <class Kind>
struct Located : Kind {
  using Kind::Kind;
};

template <class... Kinds>
void throw_if_one_of(const Error& error, const std::string& place) {
  ((typeid(error) == typeid(Kinds) ? throw Located<Kinds>(text(error.what(), " (in ", place, ')'))
                                   : void()),
   ...);
}

// Rethrows the error that is being handled. `place` may be empty.
[[noreturn]] void rethrow_at(const std::string& place, const Error& error) {
  if (!place.empty()) {
    throw_if_one_of<TypeError, ShapeError, ValueError, GradientError, MemoryError>(error, place);
  }
  throw;
}

std::string locked_path_of(const nn::Module& module) {
  const std::lock_guard lock(parents_mutex);
  return path_of(*ModuleAccess::tree(module));
}

}  // namespace

void rethrow_from(const nn::Module& layer, const Error& error) {
  const std::string path = locked_path_of(layer);
  rethrow_at(path.empty() ? path : text("the ", layer.kind(), " at ", path), error);
}

std::vector<std::string> ModuleAccess::paths(const nn::Module& module) {
  std::vector<std::string> paths;
  for (Found& found : variables_within(*module.tree_)) paths.push_back(std::move(found.path));
  return paths;
}

void check_list_position(std::size_t position, std::size_t size) {
  if (position >= size)
    fail<ValueError>("ModuleList", "position ", position, " is not in [0, ", size, ')');
}

void undo_on_failure(nn::Module& module, FunctionRef<void()> change) {
  Variables variables = module.variables();
  const Tensors before = [&] {
    const NoGrad unrecorded;
    return Tensors(variables.begin(), variables.end());
  }();
  try {
    change();
  } catch (...) {
    // These values are contiguous, so with no tape to tell, assigning them takes no memory.
    const NoGrad unrecorded;
    for (std::size_t i = 0; i < variables.size(); ++i) variables[i].assign(before[i]);
    throw;
  }
}

}  // namespace xtape::detail

namespace xtape::nn {

using namespace detail;

Module::Module(const std::string& kind) : tree_(std::make_shared<ModuleTree>()) {
  tree_->kind = kind;
}

Module::Module() : Module("Module") {}

const std::string& Module::kind() const { return tree_->kind; }

Variables Module::variables() const {
  Variables variables;
  for (const Found& found : variables_within(*tree_)) variables.push_back(found.variable());
  return variables;
}

Variables Module::trainable_variables() const {
  Variables variables;
  for (const Found& found : members_within(*tree_)) {
    if (found.is_parameter() && found.variable().trainable()) variables.push_back(found.variable());
  }
  return variables;
}

Variable Module::variable(const std::string& path) const {
  const Member* member = member_at(*tree_, path);
  if (member != nullptr && member->variable) return *member->variable;
  std::string paths;
  for (const Found& found : variables_within(*tree_)) {
    paths += text(paths.empty() ? "" : ", ", found.path);
  }
  fail<ValueError>("variable", kind(), " has no \"", path, "\"; it has ",
                   paths.empty() ? "none" : paths);
}

std::int64_t Module::parameter_count() const {
  std::int64_t count = 0;
  for (const Found& found : members_within(*tree_)) {
    if (found.is_parameter()) count += found.variable().size();
  }
  return count;
}

TensorMap Module::state() const {
  const NoGrad unrecorded;
  TensorMap state;
  for (const Found& found : variables_within(*tree_)) state[found.path] = found.variable().value();
  return state;
}

void Module::load_state(const TensorMap& state) {
  check_state_fits(kind(), this->state(), state);
  undo_on_failure(*this, [&] {
    for (const Found& found : variables_within(*tree_)) {
      Variable(found.variable()).assign(state.at(found.path));
    }
  });
}

bool Module::training() const {
  const ModuleTree* own = StandInScope::find_or_keep(tree_.get());
  if (detail::is_tracing()) {
    detail::assume(
        "a Module's mode changed", own,
        [tree = own->shared_from_this(), was = own->training] { return tree->training == was; });
  }
  return own->training;
}

void Module::set_training(bool training) {
  detail::untraceable("it sets a Module's mode");
  ModuleTree* own = StandInScope::find_or_keep(tree_.get());
  own->training = training;
  for (const Found& found : members_within(*own)) {
    if (found.member->module) found.member->module->training = training;
  }
}

void Module::set_trainable(bool trainable) {
  for (const Found& found : members_within(*tree_)) {
    if (found.is_parameter()) Variable(found.variable()).set_trainable(trainable);
  }
}

std::string Module::summarize() const {
  std::vector<Row> rows = {{"name", "layer", "variables", "parameters"}};
  describe("", *tree_, rows);
  for (const Found& found : members_within(*tree_)) {
    if (found.member->module) describe(found.path, *found.member->module, rows);
  }
  std::int64_t trainable = 0;
  for (const Variable& variable : trainable_variables()) trainable += variable.size();
  return text(tabulate(rows), with_commas(parameter_count()), " parameters, ",
              with_commas(trainable), " trainable");
}

Variable Module::add_parameter(const std::string& name, const Tensor& initial) {
  return add_variable("add_parameter", *tree_, name, initial, false);
}

Variable Module::add_buffer(const std::string& name, const Tensor& initial) {
  return add_variable("add_buffer", *tree_, name, initial, true);
}

void Module::adopt(const std::string& name, const Module& child) {
  check_new_name("add_module", *tree_, name);
  // A module that is being built has one handle, so nothing holds it and no search is needed.
  if (tree_.use_count() > 1 && holds(*child.tree_, *tree_)) {
    fail<ValueError>("add_module", kind(), " would hold itself through \"", name, '"');
  }
  const std::lock_guard lock(parents_mutex);
  tree_->add({name, none, false, child.tree_});
  if (child.tree_->parent.expired()) child.tree_->parent = tree_;
}

std::ostream& operator<<(std::ostream& stream, const Module& module) {
  return stream << module.summarize();
}

Sequential::Sequential(std::initializer_list<Stage> stages)
    : Sequential(std::vector<Stage>(stages)) {}

Sequential::Sequential(std::vector<Stage> stages)
    : Module("Sequential"), stages_(std::move(stages)) {
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    Stage& stage = stages_[i];
    if (!stage.function_) fail<ValueError>("Sequential", "stage ", i, " is an empty function");
    if (stage.module_) stage.scope_ = text(add_module(text(i), *stage.module_).kind(), '_', i);
  }
}

Tensor Sequential::operator()(const Tensor& x) const {
  Tensor result = x;
  for (const Stage& stage : stages_) {
    std::optional<NameScope> scope;
    if (stage.module_) scope.emplace(stage.scope_);
    try {
      result = stage.function_(result);
    } catch (const Error& error) {
      const std::string path = locked_path_of(*this);
      rethrow_at(text("the ", stage.module_ ? stage.module_->kind() : "function", " at ", path,
                      path.empty() ? "" : "/", &stage - stages_.data()),
                 error);
    }
  }
  return result;
}

Lambda::Lambda(const std::vector<Capture>& captures, std::function<Tensor(const Tensor&)> function)
    : Module("Lambda"), function_(std::move(function)) {
  if (!function_) fail<ValueError>("Lambda", "expected a function, got an empty one");
  ModuleTree& tree = *ModuleAccess::tree(*this);
  for (const Capture& capture : captures) {
    check_new_name("Lambda", tree, capture.name_);
    if (capture.module_) {
      add_module(capture.name_, *capture.module_);
    } else {
      check_dtype("Lambda", capture.variable_->dtype(), inexact);
      tree.add({capture.name_, capture.variable_, false, nullptr});
    }
  }
}

Tensor Lambda::operator()(const Tensor& x) const try {
  return function_(x);
} catch (const Error& error) {
  rethrow_from(*this, error);
}

}  // namespace xtape::nn
