// Domains, buffers and effects. reads.cpp has the terms that read.
#include "compile/loops/dataflow.hpp"

#include <algorithm>
#include <utility>

namespace xtape::detail::loops {

Box box_of(const Shape& extents) {
  Box box;
  std::copy(extents.begin(), extents.end(), box.end.begin());
  return box;
}

scalar::Index index_of(const Region& region) {
  scalar::Index index{region.offset, {}};
  std::copy(region.strides.begin(), region.strides.end(), index.strides.begin());
  return index;
}

Dataflow::Dataflow() : extents_(1) {}

// One request may have made several terms.
Term Dataflow::noted(Term term) {
  while (domains_.size() < terms_.size()) {
    Domain domain = no_loops;
    for (const Term operand : terms_[static_cast<Term>(domains_.size())].operands) {
      if (operand != no_term) domain = std::max(domain, domains_[operand]);
    }
    domains_.push_back(domain);
    is_shared_.push_back(false);
  }
  return term;
}

Domain Dataflow::domain_with(const Shape& extents) {
  if (extents.empty()) return no_loops;
  const auto [entry, is_new] = domain_numbers_.try_emplace({extents.begin(), extents.end()},
                                                           static_cast<Domain>(extents_.size()));
  if (is_new) extents_.push_back(extents);
  return entry->second;
}

BufferId Dataflow::add_buffer(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size() - 1);
}

BufferId Dataflow::home_of(Term term, const Shape* shape) {
  const auto [entry, is_new] = homes_.try_emplace(term);
  if (is_new) {
    const Shape extents = extents_of(domain_of(term));
    entry->second =
        add_buffer({terms_.type_of(term), shape != nullptr ? *shape : extents, {}, term});
    store(entry->second, whole(extents), term);
  }
  return entry->second;
}

void Dataflow::add_writer(BufferId buffer) {
  if (buffers[buffer].writer_count++ == 0) {
    buffers[buffer].first_writer = static_cast<std::uint32_t>(effects.size());
  }
}

void Dataflow::store(BufferId buffer, const Region& region, Term term,
                     std::optional<scalar::Reduction> reduction) {
  add_writer(buffer);
  effects.push_back({static_cast<Term>(terms_.size()),
                     Store{buffer, domain_with(region.shape), index_of(region), term, reduction}});
}

void Dataflow::check(Term condition, int code, Term served) {
  if (terms_.constant_of(condition) == 1.0) return;
  effects.push_back({static_cast<Term>(terms_.size()), Check{condition, code, served}});
}

void Dataflow::add_call(Call call) {
  for (std::uint32_t i = 0; i < call.output_count; ++i) add_writer(call.first_output + i);
  effects.push_back({static_cast<Term>(terms_.size()), std::move(call)});
}

}  // namespace xtape::detail::loops
