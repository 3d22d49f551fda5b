#include "core/scope.hpp"

#include <algorithm>

#include "core/per_thread.hpp"
#include "core/pool.hpp"
#include "xtape/names.hpp"

namespace xtape {
namespace detail {
namespace {

struct OpenScopes {
  std::string prefix;
};

std::string& own_prefix() { return PerThread<OpenScopes>::get().prefix; }

void note_change() { scope_version = own_prefix().empty() ? 0 : next_id(); }

}  // namespace

__thread std::uint64_t scope_version = 0;

const std::string& scope_prefix() { return own_prefix(); }

}  // namespace detail

NameScope::NameScope(const std::string& name) : outer_length_(detail::own_prefix().size()) {
  if (name.empty()) return;
  detail::own_prefix() += name.back() == '/' ? name : name + '/';
  detail::note_change();
}

NameScope::~NameScope() {
  std::string& prefix = detail::own_prefix();
  prefix.resize(std::min(outer_length_, prefix.size()));
  detail::note_change();
}

}  // namespace xtape
