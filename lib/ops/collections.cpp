#include <map>

#include "core/check.hpp"
#include "core/names.hpp"
#include "core/per_thread.hpp"
#include "core/scope.hpp"
#include "dispatch/state.hpp"
#include "xtape/names.hpp"

namespace xtape {
namespace {

struct Collection {
  std::vector<NamedTensor> members;
  detail::UniqueNames names;
};

std::map<std::string, Collection>& collections() {
  return detail::PerThread<std::map<std::string, Collection>>::get();
}

}  // namespace

void add_to_collection(const std::string& collection, const Tensor& value,
                       const std::string& name) {
  detail::check_defined("add_to_collection", value);
  detail::untraceable("it adds to a collection");
  if (detail::is_replaying()) return;
  Collection& target = collections()[collection];
  const std::string wanted = detail::scope_prefix() + (name.empty() ? "Tensor" : name);
  target.members.push_back({target.names.claim(wanted), value});
}

std::vector<NamedTensor> get_collection(const std::string& collection) {
  detail::untraceable("it reads a collection");
  const auto found = collections().find(collection);
  return found == collections().end() ? std::vector<NamedTensor>() : found->second.members;
}

void clear_collection(const std::string& collection) {
  detail::untraceable("it clears a collection");
  collections().erase(collection);
}

}  // namespace xtape
