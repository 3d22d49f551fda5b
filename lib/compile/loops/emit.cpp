#include "compile/loops/emit.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace xtape::detail::loops {

using scalar::no_value;

namespace {

/// A stage with more buffers reaches those of an arena through one pointer.
constexpr std::size_t most_bound_apart = 16;

bool has_few_buffers(const Stage& stage) {
  std::set<BufferId> buffers;
  for (const auto* list : {&stage.reads, &stage.writes}) {
    for (const BufferId buffer : *list) {
      buffers.insert(buffer);
      if (buffers.size() > most_bound_apart) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<Emitter::Bound> Emitter::kernels_of(const Stage& stage) {
  binds_arenas_ = !has_few_buffers(stage);
  std::size_t count = 1;
  for (const std::vector<std::int64_t>& cuts : stage.cuts) count *= cuts.size() - 1;
  std::vector<Bound> kernels;
  for (std::size_t number = 0; number < count; ++number) {
    Box box;
    for (std::size_t loop = stage.cuts.size(), rest = number; loop-- > 0;) {
      const std::vector<std::int64_t>& cuts = stage.cuts[loop];
      box.begin[loop] = cuts[rest % (cuts.size() - 1)];
      box.end[loop] = cuts[rest % (cuts.size() - 1) + 1];
      rest /= cuts.size() - 1;
    }
    scalar::Kernel kernel = kernel_of(stage, box);
    kernels.push_back({std::move(kernel), std::exchange(bindings_, {})});
    binding_numbers_ = {};
  }
  return kernels;
}

// A binding points to the first element that is met, so that no kernel knows where its arrays lie.
std::pair<std::uint32_t, scalar::Index> Emitter::bind(BufferId buffer, scalar::Index index,
                                                      const Box& box) {
  const auto [pointer, start] = addresses_[buffer];
  index.offset += start;
  for (std::size_t loop = 0; loop < scalar::most_loops; ++loop) {
    index.offset += box.begin[loop] * index.strides[loop];
  }
  const std::int64_t size = element_bytes(flow_.buffers[buffer].dtype);
  const auto [entry, is_new] =
      binding_numbers_.try_emplace(binds_arenas_ ? pointer : buffer, bindings_.size());
  if (is_new) bindings_.push_back({pointer, index.offset * size});
  index.offset -= bindings_[entry->second].bytes / size;
  return {entry->second, index};
}

scalar::Value Emitter::fetch(scalar::Builder& builder, const Stage& stage, const Box& box,
                             Term term) {
  if (term == no_term) return no_value;
  if (copies_[term].kernel == kernel_count_) return copies_[term].value;
  const scalar::Builder& terms = flow_.terms();
  const auto load = [&](BufferId buffer, const scalar::Index& index) {
    const auto [number, place] = bind(buffer, index, box);
    return builder.load(terms.type_of(term), number, place);
  };
  const auto holds_box = [&](const Patch& patch) {
    for (std::size_t loop = 0; loop < flow_.extents_of(flow_.domain_of(term)).size(); ++loop) {
      if (box.begin[loop] < patch.box.begin[loop] || box.end[loop] > patch.box.end[loop])
        return false;
    }
    return true;
  };
  scalar::Value value = no_value;
  if (flow_.is_constant(term)) {
    value = builder.repeat(terms, terms[term], terms[term].operands);
  } else if (const auto found = stage.loaded.find(term); found != stage.loaded.end()) {
    value = load(found->second, index_of(whole(flow_.extents_of(flow_.domain_of(term)))));
  } else {
    const Span<const Patch> patches = flow_.patches_of(term);
    const Patch& patch = *std::find_if(patches.begin(), patches.end(), holds_box);
    value = patch.buffer != no_buffer ? load(patch.buffer, patch.index)
                                      : fetch(builder, stage, box, patch.constant);
  }
  copies_[term] = {kernel_count_, value};
  return value;
}

scalar::Kernel Emitter::kernel_of(const Stage& stage, const Box& box) {
  ++kernel_count_;
  std::vector<std::int64_t> extents(stage.cuts.size());
  for (std::size_t loop = 0; loop < extents.size(); ++loop) {
    extents[loop] = box.end[loop] - box.begin[loop];
  }
  scalar::Builder builder(std::move(extents));
  builder.reserve(stage.items.size() + stage.items.size() / 8 + 16);
  const auto value_of = [&](Term term) { return fetch(builder, stage, box, term); };
  for (const auto [term, effect] : stage.items) {
    if (effect == no_effect) {
      const scalar::Instruction& made = flow_.terms()[term];
      const auto [a, b, c] = made.operands;
      const std::array operands{value_of(a), value_of(b), value_of(c)};
      copies_[term] = {kernel_count_, builder.repeat(flow_.terms(), made, operands)};
    } else if (const auto* check = std::get_if<Check>(&flow_.effects[effect].what)) {
      builder.check(value_of(term), check->code);
    } else {
      const Store& store = std::get<Store>(flow_.effects[effect].what);
      const auto [number, index] = bind(store.buffer, store.index, box);
      if (store.reduction) {
        builder.accumulate(number, index, value_of(term), *store.reduction);
      } else {
        builder.store(number, index, value_of(term));
      }
    }
  }
  return std::move(builder).finish();
}

}  // namespace xtape::detail::loops
