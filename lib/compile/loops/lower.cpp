// Decides how each step is lowered, and makes calls of those that are not.
#include <algorithm>

#include "compile/loops/lowering.hpp"
#include "compile/scalar/eager.hpp"
#include "ops/probability/require.hpp"

namespace xtape::detail::loops {
namespace {

/// From this size on an op's own loop is as good as any, and it may write over a dead input.
constexpr std::int64_t least_alone = 2048;
/// Past either of these the rest of a program is calls, which bounds the time and the memory.
constexpr std::int64_t most_terms = 8 << 20, most_cells = 256 << 20;

bool is_in_the_language(const Program::SlotInfo& info) {
  return scalar::is_supported(info.dtype) &&
         __builtin_popcountll(axes_over(info.shape, 1)) <= static_cast<int>(scalar::most_loops);
}

}  // namespace

Lowering::Lowering(const Program& program, const std::vector<const Guard*>& guards, Target target)
    : program_(program), target_(target), facts_(program.slots.size()), grids_(facts_.size()) {
  for (const Guard* guard : guards) guard_codes_.emplace(guard, guard_codes_.size() + 1);
  for (const Slot slot : program.inputs) {
    const BufferId buffer =
        flow_.add_buffer({program.slots[slot].dtype, program.slots[slot].shape});
    grids_[slot] = std::make_unique<Grid>(buffer_grid(flow_, buffer));
  }
}

const Lowering::Method* Lowering::method_for(const Step& step) {
  using L = Lowering;
  static constexpr Method map{"", Kind::fused, &L::lower_map}, view{"", Kind::view, &L::lower_view};
  static constexpr Method named[] = {{"BroadcastTo", Kind::view, &L::lower_view},
                                     {"MatrixTranspose", Kind::view, &L::lower_view},
                                     {"MatrixDiagPart", Kind::view, &L::lower_view},
                                     {"Spread", Kind::view, &L::lower_spread},
                                     {"Unpack", Kind::view, &L::lower_split},
                                     {"Split", Kind::view, &L::lower_split},
                                     {"SplitV", Kind::view, &L::lower_split},
                                     {"Pack", Kind::fused, &L::lower_join},
                                     {"ConcatV2", Kind::fused, &L::lower_join},
                                     {"Pad", Kind::fused, &L::lower_pad},
                                     {"Roll", Kind::fused, &L::lower_roll},
                                     {"WritePart", Kind::fused, &L::lower_patch},
                                     {"Sum", Kind::fused, &L::lower_reduction},
                                     {"Mean", Kind::fused, &L::lower_reduction},
                                     {"Max", Kind::fused, &L::lower_reduction},
                                     {"Min", Kind::fused, &L::lower_reduction},
                                     {"Any", Kind::fused, &L::lower_reduction},
                                     {"All", Kind::fused, &L::lower_reduction},
                                     {"Guard", Kind::other, &L::lower_guard},
                                     {"Require", Kind::other, &L::lower_requirement},
                                     {"MatMul", Kind::other, &L::lower_product},
                                     {"Dense", Kind::other, &L::lower_product},
                                     {"Lu", Kind::other, &L::lower_factoring},
                                     {"LuDeterminant", Kind::other, &L::lower_factoring},
                                     {"LuLogDeterminant", Kind::other, &L::lower_factoring},
                                     {"Cofactors", Kind::other, &L::lower_factoring},
                                     {"MatrixInverse", Kind::other, &L::lower_factoring},
                                     {"Cholesky", Kind::other, &L::lower_factoring},
                                     {"CholeskyGrad", Kind::other, &L::lower_factoring},
                                     {"LuSolve", Kind::other, &L::lower_solve},
                                     {"MatrixTriangularSolve", Kind::other, &L::lower_solve},
                                     {"GatherV2", Kind::other, &L::lower_by_probing},
                                     {"GatherNd", Kind::other, &L::lower_by_probing},
                                     {"TakeAlongAxis", Kind::other, &L::lower_by_probing},
                                     {"Unpick", Kind::other, &L::lower_by_probing},
                                     {"ScatterNd", Kind::other, &L::lower_by_probing},
                                     {"TensorScatterAdd", Kind::other, &L::lower_by_probing},
                                     {"TensorScatterUpdate", Kind::other, &L::lower_by_probing},
                                     {"StridedSliceGrad", Kind::other, &L::lower_by_probing},
                                     {"MirrorPad", Kind::other, &L::lower_by_probing},
                                     {"MirrorPadGrad", Kind::other, &L::lower_by_probing},
                                     {"ReverseSequence", Kind::other, &L::lower_by_probing},
                                     {"Cumsum", Kind::other, &L::lower_by_probing},
                                     {"MatrixDiag", Kind::other, &L::lower_by_probing},
                                     {"MatrixBandPart", Kind::other, &L::lower_by_probing}};
  if (step.def->region != nullptr) return &view;
  if (step_rules_[&step - program_.steps.data()] != nullptr) return &map;
  const auto [entry, is_new] = methods_.try_emplace(step.def);
  if (is_new && (step.def->is_pure || step.def == &Guard::def())) {
    for (const Method& method : named) {
      if (is_named(step, method.name)) entry->second = &method;
    }
  }
  return entry->second;
}

void Lowering::study() {
  for (const Step& step : program_.steps) {
    step_rules_.push_back(step.def->region == nullptr ? rules_.find(program_, step) : nullptr);
    if (!step.def->is_pure && step.def != &Guard::def()) may_start_over_ = false;
  }
  for (const Slot output : program_.outputs) {
    if (output != no_slot) ++facts_[output].uses, ++facts_[output].uses_but_views;
  }
  for (auto step = program_.steps.rbegin(); step != program_.steps.rend(); ++step) {
    const Method* method = method_for(*step);
    const Kind kind = method != nullptr ? method->kind : Kind::other;
    const auto outputs = facts_.begin() + step->first_output;
    const bool fuses = kind == Kind::fused ||
                       (kind == Kind::view && std::any_of(outputs, outputs + step->output_count,
                                                          [](auto& x) { return x.feeds_fusion; }));
    for (const Slot slot : program_.inputs_of(*step)) {
      facts_[slot].uses += std::max(step->output_count, 1U);
      facts_[slot].uses_but_views += kind == Kind::view ? 0 : 1;
      facts_[slot].feeds_fusion |= fuses;
    }
  }
  for (const Step& step : program_.steps) {
    const Method* method = method_for(step);
    if (method == nullptr || method->lower != &Lowering::lower_patch) continue;
    const SlotFacts& base = facts_[program_.inputs_of(step)[0]];
    const bool goes_on = base.first_patch != no_slot && base.uses_but_views == 1;
    const Slot first = goes_on ? base.first_patch : step.first_output;
    facts_[step.first_output].first_patch = first;
    ++facts_[first].patch_count;
  }
}

Dataflow Lowering::run() && {
  study();
  for (const Step& step : program_.steps) {
    const Method* method = method_for(step);
    if (method == nullptr || !try_lowering(step, *method)) call(step);
    for (std::uint32_t at = step.first_operand; at < step.first_operand + step.input_count; ++at) {
      if (program_.last_uses[program_.operands[at]] == at) grids_[program_.operands[at]].reset();
    }
  }
  for (const Slot output : program_.outputs) add_output(output);
  return std::move(flow_);
}

bool Lowering::try_lowering(const Step& step, const Method& method) {
  bool has_empty_input = false, has_elements = step.output_count == 0;
  for (const Slot slot : program_.inputs_of(step)) {
    if (!is_in_the_language(program_.slots[slot])) return false;
    has_empty_input = has_empty_input || size_of(program_.slots[slot].shape) == 0;
  }
  for (std::uint32_t i = 0; i < step.output_count; ++i) {
    if (!is_in_the_language(program_.slots[step.first_output + i])) return false;
    has_elements = has_elements || size_of(result_shape(step, i)) > 0;
  }
  if (!has_elements) {
    if (method.kind == Kind::other && program_.must_run(step)) return false;
    for (std::uint32_t i = 0; i < step.output_count; ++i) {
      const Program::SlotInfo& info = program_.slots[step.first_output + i];
      give(step, constant_grid(flow_, allocate("compile", info.dtype, info.shape)), i);
    }
    return true;
  }
  const bool takes_empty =
      method.lower == &Lowering::lower_join || method.lower == &Lowering::lower_patch;
  if (has_empty_input && !takes_empty) return false;
  if (static_cast<std::int64_t>(flow_.terms().size()) > most_terms || cells_made_ > most_cells) {
    return false;
  }
  return !(method.kind == Kind::fused && stands_alone(step)) && (this->*method.lower)(step);
}

// Whether it is large, and has no neighbour to share a loop with.
bool Lowering::stands_alone(const Step& step) {
  if (target_ == Target::c || facts_[step.first_output].feeds_fusion) return false;
  std::int64_t size = size_of(result_shape(step));
  for (const Slot slot : program_.inputs_of(step)) {
    const Grid& x = grid_of(slot);
    if (!x.place && !is_uniform(flow_, x)) return false;
    size = std::max(size, size_of(x.shape));
  }
  return size >= least_alone;
}

void Lowering::call(const Step& step) {
  Call call{&step, {}, 0, step.output_count, program_.must_run(step)};
  for (const Slot slot : program_.inputs_of(step)) {
    call.inputs.push_back(place_of(flow_, grid_of(slot)));
  }
  call.first_output = static_cast<BufferId>(flow_.buffers.size());
  for (std::uint32_t i = 0; i < step.output_count; ++i) {
    const Program::SlotInfo& info = program_.slots[step.first_output + i];
    give(step, buffer_grid(flow_, flow_.add_buffer({info.dtype, info.shape})), i);
  }
  flow_.add_call(std::move(call));
}

void Lowering::add_output(Slot slot) {
  std::optional<Place>& output = flow_.outputs.emplace_back();
  if (slot == no_slot) return;
  Grid& x = grid_of(slot);
  const std::int64_t size = size_of(x.shape);
  if (size > 0 && is_in_the_language(program_.slots[slot])) {
    // A small result is not worth a view, nor the memory that one would keep.
    const bool is_whole = x.place && flow_.buffers[x.place->buffer].shape == x.shape &&
                          x.place->region.offset == 0 && is_one_run(x.place->region);
    if (target_ == Target::c || (!is_whole && size < least_alone)) {
      output = Place{packed_buffer(flow_, x, target_ == Target::c), whole(x.shape)};
      return;
    }
  }
  output = place_of(flow_, x);
}

bool Lowering::lower_guard(const Step& step) {
  Grid& found = input(step, 0);
  Grid expected = constant_grid(flow_, static_cast<const Guard*>(step.state)->expected);
  if (scalar::is_real_float(found.dtype)) return false;
  Grid* const operands[] = {&found, &expected};
  const ElementRule equal{[](const Number* x) { return x[0] == x[1]; }};
  for (const Term holds : mapped(equal, found.shape, operands).cells) {
    flow_.check(holds, guard_codes_.at(step.state));
  }
  return true;
}

// If it fails, the eager op throws.
bool Lowering::lower_requirement(const Step& step) {
  if (!may_start_over_) return false;
  Grid& found = input(step, 0);
  const auto range = static_cast<Range>(attribute<std::int64_t>(attributes_of(step), "range"));
  const ElementRule within{[bounds = bounds_of(range, found.dtype)](const Number* x) {
    const Number inside = x->like(bounds.low).apply(Opcode::less_equal, *x) &
                          x->apply(Opcode::less_equal, x->like(bounds.high));
    return bounds.whole ? inside & (x->apply(Opcode::floor) == *x) : inside;
  }};
  Grid* const operands[] = {&found};
  for (const Term holds : mapped(within, found.shape, operands).cells) expect(number(holds));
  return give(step, found);
}

void Lowering::expect(Number condition) {
  flow_.check(condition.term, static_cast<int>(guard_codes_.size()) + 1);
}

void Lowering::assume(Number condition, Term served) {
  flow_.check(condition.term, static_cast<int>(guard_codes_.size()) + 2, served);
}

Grid& Lowering::grid_of(Slot slot) {
  std::unique_ptr<Grid>& grid = grids_[slot];
  if (!grid) grid = std::make_unique<Grid>(constant_grid(flow_, program_.slots[slot].constant));
  return *grid;
}

bool Lowering::give(const Step& step, std::optional<Grid> grid, std::size_t i) {
  if (!grid) return false;
  const Slot slot = step.first_output + static_cast<Slot>(i);
  cells_made_ += static_cast<std::int64_t>(grid->cells.size());
  if (facts_[slot].uses > 1 && grid->loops != 0) {
    // Each of a long run of patches must not cost all the cells, so `paste` shares its own.
    if (grid->cells.size() <= most_dense_cells || facts_[slot].first_patch == no_slot) {
      for (const Term cell : grid->cells) flow_.share(cell);
    }
  }
  grids_[slot] = std::make_unique<Grid>(std::move(*grid));
  return true;
}

Grid Lowering::reshaped(Grid x, const Shape& shape) {
  if (x.shape == shape) return x;
  return view_of(flow_, x, whole(shape)).value();
}

Dataflow lower(const Program& program, const std::vector<const Guard*>& guards, Target target) {
  return Lowering(program, guards, target).run();
}

}  // namespace xtape::detail::loops
