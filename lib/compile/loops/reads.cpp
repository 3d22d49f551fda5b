// The terms that read buffers. A view, a pad or a roll of one is another, so none of them copies.
#include <algorithm>

#include "compile/loops/dataflow.hpp"
#include "compile/passes/formulas.hpp"

namespace xtape::detail::loops {
namespace {

/// A read with more patches is stored before it becomes part of another.
constexpr std::size_t most_patches = 12;
/// How many terms a view may take with it to its own points, so that they need not be stored.
constexpr int most_moved = 24;

bool is_whole(const Box& box, const Shape& extents) {
  return box.begin == scalar::Strides{} && box.end == box_of(extents).end;
}

bool is_identity(const Region& region, const Shape& extents) {
  return region.offset == 0 && region.shape == extents && is_one_run(region);
}

Region region_in(const Patch& patch, const Shape& extents) {
  Region region{extents, {}, patch.index.offset};
  for (std::size_t i = 0; i < extents.size(); ++i) region.strides.push_back(patch.index.strides[i]);
  return region;
}

// The least i of [0, length] from which on first + step * i has passed `edge`, which lies just
// before that position.
std::int64_t crossing(std::int64_t first, std::int64_t step, std::int64_t length,
                      std::int64_t edge) {
  const std::int64_t distance = step > 0 ? edge - first : first - edge + 1, pace = std::abs(step);
  return std::clamp<std::int64_t>((distance + pace - 1) / pace, 0, length);
}

// The patch as a slice sees it, if that meets it.
std::optional<Patch> sliced(const Patch& patch, const Slicing& slicing, const Shape& extents) {
  Patch seen{box_of(extents), patch.constant, patch.buffer, {patch.index.offset, {}}};
  for (std::size_t axis = 0; axis < slicing.first.size(); ++axis) {
    const std::int64_t first = slicing.first[axis], step = slicing.step[axis];
    std::int64_t begin = crossing(first, step, slicing.length[axis], patch.box.begin[axis]);
    std::int64_t end = crossing(first, step, slicing.length[axis], patch.box.end[axis]);
    if (step < 0) std::swap(begin, end);
    if (begin == end) return {};
    seen.index.offset += first * patch.index.strides[axis];
    if (const std::int64_t along = slicing.axis[axis]; along >= 0) {
      seen.box.begin[along] = begin;
      seen.box.end[along] = end;
      seen.index.strides[along] = step * patch.index.strides[axis];
    }
  }
  return seen;
}

}  // namespace

Span<const Patch> Dataflow::patches_of(Term read) const {
  const std::size_t* start = &read_starts_[terms_[read].immediate];
  return {&patches_[start[0]], start[1] - start[0]};
}

Term Dataflow::read(BufferId buffer, const Region& region) {
  const AxisSet loops = axes_over(region.shape, 1);
  Region walk{picked(region.shape, loops), picked(region.strides, loops), region.offset};
  if (std::all_of(walk.strides.begin(), walk.strides.end(), [](auto step) { return step == 0; })) {
    walk = {{}, {}, region.offset};
  }
  const Buffer& source = buffers[buffer];
  if (source.term != no_term && is_identity(walk, extents_of(domain_of(source.term)))) {
    return source.term;
  }
  if (source.constant.defined() && walk.shape.empty()) {
    return constant_at(source.dtype,
                       data_of<char>(source.constant) + walk.offset * element_bytes(source.dtype));
  }
  const Patch patch{box_of(walk.shape), no_term, buffer, index_of(walk)};
  return read_of(source.dtype, walk.shape, {&patch, 1});
}

Term Dataflow::read_of(DType type, const Shape& extents, Span<const Patch> patches) {
  const Domain domain = domain_with(extents);
  std::string key;
  append_bytes(key, domain);
  for (const Patch& patch : patches) {
    append_bytes(key, patch.buffer);
    append_bytes(key,
                 patch.buffer == no_buffer ? std::int64_t{patch.constant} : patch.index.offset);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      append_bytes(
          key, std::array{patch.box.begin[axis], patch.box.end[axis], patch.index.strides[axis]});
    }
  }
  const auto [entry, is_new] = reads_.try_emplace(std::move(key));
  if (is_new) {
    const auto number = static_cast<std::int64_t>(read_starts_.size() - 1);
    patches_.insert(patches_.end(), patches.begin(), patches.end());
    read_starts_.push_back(patches_.size());
    entry->second = noted(terms_.load(type, 0, {number, {}}));
    domains_[entry->second] = domain;
  }
  return entry->second;
}

// `no_term` if no read describes it.
Term Dataflow::reindexed_read(Term read, const Region& region) {
  const Shape extents = extents_of(domain_of(read));
  if (const Span<const Patch> patches = patches_of(read); patches.size() == 1) {
    Region place = region;
    if (!see_through(region_in(patches[0], extents), place)) return no_term;
    return this->read(patches[0].buffer, place);
  }
  const std::optional<Slicing> slicing = slicing_of(region, extents);
  if (!slicing) return no_term;
  std::vector<Patch> seen;
  for (const Patch& patch : patches_of(read)) {
    if (const std::optional<Patch> part = sliced(patch, *slicing, region.shape)) {
      seen.push_back(*part);
      if (is_whole(part->box, region.shape)) break;
    }
  }
  if (seen.size() > 1) return read_of(terms_.type_of(read), region.shape, seen);
  if (seen[0].buffer == no_buffer) return seen[0].constant;
  return this->read(seen[0].buffer, region_in(seen[0], region.shape));
}

bool Dataflow::is_worth_moving(Term term, int& budget) const {
  if (term == no_term || domain_of(term) == no_loops || is_read(term)) return true;
  const auto& operands = terms_[term].operands;
  return !is_shared_[term] && --budget >= 0 &&
         std::all_of(operands.begin(), operands.end(),
                     [&](Term operand) { return is_worth_moving(operand, budget); });
}

Term Dataflow::reindexed(Term term, const Region& region) {
  if (term == no_term || domain_of(term) == no_loops) return term;
  const Shape extents = extents_of(domain_of(term));
  if (is_identity(region, extents)) return term;
  int budget = most_moved;
  const bool repeats = std::count(region.strides.begin(), region.strides.end(), 0) > 0;
  if (is_read(term)) {
    if (const Term moved = reindexed_read(term, region); moved != no_term) return moved;
  } else if (!repeats && is_worth_moving(term, budget)) {
    const scalar::Instruction made = terms_[term];
    Term operands[3];
    for (int i = 0; i < 3; ++i) operands[i] = reindexed(made.operands[i], region);
    return noted(terms_.repeat(terms_, made, {operands[0], operands[1], operands[2]}));
  }
  return read(home_of(term), region);
}

void Dataflow::append_patches(std::vector<Patch>& patches, Term term, const Box& box,
                              std::size_t rank) {
  if (is_constant(term)) return patches.push_back({box, term, no_buffer, {}});
  const Shape extents = extents_of(domain_of(term));
  std::vector<Patch> own;
  if (is_read(term) && patches_of(term).size() <= most_patches) {
    own.assign(patches_of(term).begin(), patches_of(term).end());
  } else {
    own.push_back({box_of(extents), no_term, home_of(term), index_of(whole(extents))});
  }
  for (const Patch& patch : own) {
    Patch moved{box, patch.constant, patch.buffer, {patch.index.offset, {}}};
    for (std::size_t axis = 0, loop = 0; axis < rank && !extents.empty(); ++axis) {
      if (box.end[axis] - box.begin[axis] == 1) continue;
      moved.box.begin[axis] = box.begin[axis] + patch.box.begin[loop];
      moved.box.end[axis] = box.begin[axis] + patch.box.end[loop];
      moved.index.strides[axis] = patch.index.strides[loop++];
      moved.index.offset -= box.begin[axis] * moved.index.strides[axis];
    }
    patches.push_back(moved);
  }
}

Term Dataflow::overlaid(Term base, const Shape& extents, const Box& box, Term term) {
  if (is_whole(box, extents) || (base == term && domain_of(term) == no_loops)) return term;
  const DType type = terms_.type_of(term);
  if (domain_of(base) != no_loops && !is_read(base)) {
    // Each box's kernel knows which way this goes, and `base` need not be stored.
    const Term is_inside = overlaid(constant(boolean, 0), extents, box, constant(boolean, 1));
    return apply(Opcode::select, is_inside, overlaid(absent(type), extents, box, term), base);
  }
  std::vector<Patch> patches;
  append_patches(patches, term, box, extents.size());
  append_patches(patches, base, box_of(extents), extents.size());
  return read_of(type, extents, patches);
}

}  // namespace xtape::detail::loops
