#include "compile/loops/emit.hpp"

#include <algorithm>

namespace xtape::detail::loops {

using scalar::no_value;

std::vector<scalar::Kernel> Emitter::kernels_of(const Stage& stage) {
  std::size_t count = 1;
  for (const std::vector<std::int64_t>& cuts : stage.cuts) count *= cuts.size() - 1;
  std::vector<scalar::Kernel> kernels;
  for (std::size_t number = 0; number < count; ++number) {
    Box box;
    for (std::size_t loop = stage.cuts.size(), rest = number; loop-- > 0;) {
      const std::vector<std::int64_t>& cuts = stage.cuts[loop];
      box.begin[loop] = cuts[rest % (cuts.size() - 1)];
      box.end[loop] = cuts[rest % (cuts.size() - 1) + 1];
      rest /= cuts.size() - 1;
    }
    kernels.push_back(kernel_of(stage, box));
  }
  return kernels;
}

scalar::Index Emitter::index_in(BufferId buffer, scalar::Index index, const Box& box) const {
  index.offset += addresses_[buffer].offset;
  for (std::size_t loop = 0; loop < scalar::most_loops; ++loop) {
    index.offset += box.begin[loop] * index.strides[loop];
  }
  return index;
}

scalar::Value Emitter::fetch(scalar::Builder& builder, const Stage& stage, const Box& box,
                             Term term) {
  if (term == no_term) return no_value;
  if (copies_[term].kernel == kernel_count_) return copies_[term].value;
  const scalar::Builder& terms = flow_.terms();
  const auto load = [&](BufferId buffer, const scalar::Index& index) {
    return builder.load(terms.type_of(term), addresses_[buffer].pointer,
                        index_in(buffer, index, box));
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
      const Pointer pointer = addresses_[store.buffer].pointer;
      const scalar::Index index = index_in(store.buffer, store.index, box);
      if (store.reduction) {
        builder.accumulate(pointer, index, value_of(term), *store.reduction);
      } else {
        builder.store(pointer, index, value_of(term));
      }
    }
  }
  return std::move(builder).finish();
}

}  // namespace xtape::detail::loops
