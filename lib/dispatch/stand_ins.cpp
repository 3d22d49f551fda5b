#include "dispatch/stand_ins.hpp"

#include "dispatch/variable_slot.hpp"

namespace xtape::detail {

const StandIn* StandInScope::find(const Variable& variable) {
  const StandIn* found = nullptr;
  const Variable* sought = &variable;
  for (const StandInChain* link = innermost_->chain_.get(); link != nullptr && sought != nullptr;
       link = link->outer.get()) {
    const auto entry = link->own->variables.find(&VariableAccess::slot(*sought));
    if (entry == link->own->variables.end()) continue;
    found = &entry->second;
    sought = std::get_if<Variable>(found);
  }
  return found;
}

void* StandInScope::find_object(void* object) {
  for (const StandInChain* link = innermost_->chain_.get(); link != nullptr;
       link = link->outer.get()) {
    const auto entry = link->own->objects.find(object);
    if (entry != link->own->objects.end()) object = entry->second;
  }
  return object;
}

}  // namespace xtape::detail
