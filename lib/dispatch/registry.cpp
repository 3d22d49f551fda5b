#include "xtape/registry.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "core/check.hpp"
#include "core/pool.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/call.hpp"
#include "dispatch/enclosure.hpp"
#include "dispatch/fields.hpp"
#include "dispatch/registered.hpp"
#include "dispatch/reserved_names.hpp"
#include "dispatch/tracer.hpp"

namespace xtape {
namespace detail {
namespace {

struct Registration {
  const OpDef* def = nullptr;
  std::shared_ptr<const OpFunction> function;  // null if built in
  std::uint64_t born = 0;
};

// Never destroyed, and nor are users' OpDefs: tapes point to them, during exit too.
struct Registry {
  static Registry& get() {
    static Registry& registry = *new Registry;
    return registry;
  }

  Registry() {
    for (const OpDef* def : algebra::builtin_ops()) ops[def->name].def = def;
    for (const OpDef* def : algebra::builtin_ops()) {
      if (def->alias != nullptr) ops.insert({def->alias, {def, nullptr}});
    }
    const auto unlock = [] { get().mutex.unlock(); };
    pthread_atfork([] { get().mutex.lock(); }, unlock, unlock);
  }

  Registration find(const char* function, const std::string& name) {
    const std::lock_guard lock(mutex);
    const auto found = ops.find(name);
    if (found == ops.end()) {
      fail<ValueError>(function, "no op is registered as '", name,
                       "'; registered_ops() lists them");
    }
    return found->second;
  }

  std::mutex mutex;
  std::map<std::string, Registration> ops;
  std::unordered_map<const OpDef*, SharedRule> rules;
};

std::atomic<std::uint64_t> version{0};

void list_attributes(void* state, Fields& field) {
  for (const auto& [name, value] : *static_cast<Attrs*>(state)) field.derived(name.c_str(), value);
}

GradientKind gradient_kind(const OpDef& def) {
  if (def.has_registered_rule) return GradientKind::rule;
  if (def.calculus == Calculus::cut) return GradientKind::cut;
  if (def.calculus == Calculus::composite) return GradientKind::composite;
  return def.backward != nullptr ? GradientKind::rule : GradientKind::missing;
}

template <class Function>
std::shared_ptr<const Function> shared(const char* caller, Function function) {
  if (!function) fail<ValueError>(caller, "expected a function, got an empty one");
  return std::make_shared<const Function>(std::move(function));
}

SharedRule shared_rule(const char* caller, GradientFunction function) {
  if (!function) fail<ValueError>(caller, "expected a function, got an empty one");
  return std::make_shared<const UsersRule>(UsersRule{std::move(function), next_id()});
}

[[noreturn]] void throw_registered_twice(const char* function, const std::string& what) {
  fail<ValueError>(function, what, " is already registered; pass {.replace = true} to replace it");
}

}  // namespace

std::uint64_t registry_version() { return version.load(std::memory_order_relaxed); }

SharedRule registered_rule(const OpDef& def) {
  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  return registry.rules[&def];
}

}  // namespace detail

void register_op(const std::string& name, OpFunction function, RegisterOptions options) {
  using namespace detail;
  if (name.empty()) fail<ValueError>("register_op", "expected a name, got an empty one");
  auto body = shared("register_op", std::move(function));
  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  if (is_reserved_name(name)) {
    fail<ValueError>("register_op", "'", name,
                     "' is already registered as a built-in op; choose another name");
  }
  const auto place = registry.ops.try_emplace(name).first;
  if (place->second.function == nullptr) {
    place->second.def =
        new OpDef(engine_op<Attrs>(place->first.c_str(), Calculus::general, saves::nothing, nullptr,
                                   nullptr, list_attributes));
  } else if (!options.replace) {
    throw_registered_twice("register_op", text("the op '", name, "'"));
  }
  place->second.function.swap(body);
  place->second.born = next_id();
  ++version;
}

void register_gradient(const std::string& op, GradientFunction gradient, RegisterOptions options) {
  using namespace detail;
  SharedRule rule = shared_rule("register_gradient", std::move(gradient));
  Registry& registry = Registry::get();
  const OpDef& def = *registry.find("register_gradient", op).def;
  const std::lock_guard lock(registry.mutex);
  const GradientKind kind = gradient_kind(def);
  if (!options.replace && (kind == GradientKind::rule || kind == GradientKind::composite)) {
    throw_registered_twice("register_gradient", text("a gradient for '", op, "'"));
  }
  registry.rules[&def].swap(rule);
  def.has_registered_rule = true;
  ++version;
}

Tensors call(const std::string& op, const Tensors& inputs, const Attrs& attrs) {
  const detail::Registration found = detail::Registry::get().find("call", op);
  if (found.function == nullptr) return found.def->call(detail::Call(op.c_str(), inputs, attrs));
  const auto run = [found, attrs](const Tensors& arguments) {
    const auto body = [&](const Tensors& aliases) { return (*found.function)(aliases, attrs); };
    return detail::run_users_op(*found.def, &attrs, body, arguments, nullptr);
  };
  if (!detail::is_tracing()) return run(inputs);
  // A program calls the op again where this thread's overrides may be others.
  const auto again = [run,
                      overrides = detail::ThreadRecorders::mine().overrides](const Tensors& all) {
    const detail::OtherOverrides same(overrides);
    return run(all);
  };
  const detail::SharedRule rule = detail::users_rule(*found.def);
  return detail::run_users_code(
      {found.def->name, std::max(found.born, rule ? rule->born : 0), true, again}, inputs);
}

std::vector<std::string> registered_ops() {
  detail::Registry& registry = detail::Registry::get();
  const std::lock_guard lock(registry.mutex);
  std::vector<std::string> names;
  names.reserve(registry.ops.size());
  for (const auto& op : registry.ops) names.push_back(op.first);
  return names;
}

OpInfo op_info(const std::string& op) {
  const detail::OpDef& def = *detail::Registry::get().find("op_info", op).def;
  OpInfo info{
      def.name, def.function != nullptr ? def.function : "", {}, detail::gradient_kind(def)};
  info.loops = def.batching == detail::Batching::own && def.batch == nullptr &&
               def.calculus != detail::Calculus::composite && !def.ignores_values;
  for (int index = 0; index < detail::dtype_count; ++index) {
    const auto dtype = static_cast<DType>(index);
    if (detail::contains(def.dtypes, dtype)) info.dtypes.push_back(dtype);
  }
  return info;
}

GradientOverride::GradientOverride(const std::string& op, GradientFunction gradient) {
  const detail::OpDef* def = detail::Registry::get().find("GradientOverride", op).def;
  detail::ThreadRecorders::mine().overrides.push_back(
      {this, def, detail::shared_rule("GradientOverride", std::move(gradient))});
}

GradientOverride::~GradientOverride() {
  auto& overrides = detail::ThreadRecorders::mine().overrides;
  overrides.erase(std::remove_if(overrides.begin(), overrides.end(),
                                 [&](const auto& entry) { return entry.owner == this; }),
                  overrides.end());
}

MultiFunction custom_gradient(MultiFunction forward, GradientFunction backward) {
  using namespace detail;
  static OpDef def = engine_op<Stateless>("custom_gradient", Calculus::general);
  const SharedRule rule = shared_rule(def.name, std::move(backward));
  const auto run = [body = shared(def.name, std::move(forward)), rule](const Tensors& inputs) {
    return run_users_op(def, &def, *body, inputs, rule);
  };
  return [run, born = rule->born](const Tensors& inputs) {
    return is_tracing() ? run_users_code({def.name, born, false, run}, inputs) : run(inputs);
  };
}

}  // namespace xtape
