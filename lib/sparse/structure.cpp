#include "sparse/structure.hpp"

#include <algorithm>
#include <cstring>

#include "dispatch/fields.hpp"
#include "program/recording.hpp"
#include "sparse/dependence_rules.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"

namespace xtape::detail {
namespace {

// It keeps the values of indices too. Its program is never run, so obstacles do not matter.
class StructureRecording final : public Recording {
 public:
  explicit StructureRecording(std::map<Slot, Tensor>& indices)
      : Recording(Scope::from_inputs), indices_(indices) {}

  void record(const OpCall& call) override {
    const std::size_t before = mark();
    Recording::record(call);
    if (mark() == before || !dependence_rule(call.def).reads_indices) return;
    for (const Tensor* input : call.inputs) {
      if (!is_differentiable(input->dtype())) indices_[slot_of(*input)] = *input;
    }
  }
  using Recording::is_stopped;

 private:
  std::map<Slot, Tensor>& indices_;
};

template <class T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value),
             sizeof(T));  // NOLINT(bugprone-sizeof-expression)
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.size() == b.size() &&
         (data_of(a) == data_of(b) ||
          std::memcmp(data_of(a), data_of(b), a.size() * dtype_size(a.dtype())) == 0);
}

}  // namespace

bool StructureKey::operator==(const StructureKey& other) const {
  return steps == other.steps && std::equal(indices.begin(), indices.end(), other.indices.begin(),
                                            other.indices.end(), have_same_bits);
}

Structure::Structure(const char* function, const Function& f, const Tensor& x)
    : function_(function) {
  {
    StructureRecording recording(indices_);
    recording.add_input(x);
    result_ = f(x);
    if (!result_.defined()) fail<ValueError>(function, "the function returned an undefined tensor");
    program_ = recording.finish({result_});
    is_opaque_ = recording.is_stopped();
  }
  make_key();
}

bool Structure::passes_derivatives(const Step& step) const {
  const auto first = program_->slots.begin() + step.first_output;
  return !step.is_hidden && step.def->calculus != Calculus::cut &&
         std::any_of(first, first + step.output_count,
                     [](const Program::SlotInfo& slot) { return is_differentiable(slot.dtype); });
}

void Structure::make_key() {
  std::string& key = key_.steps;
  const auto describe = [&](Slot slot) {
    const Program::SlotInfo& info = program_->slots[slot];
    append_bytes(key, slot);
    append_bytes(key, info.dtype);
    append_bytes(key, static_cast<std::uint8_t>(info.shape.size()));
    for (const std::int64_t length : info.shape) append_bytes(key, length);
    if (program_->is_constant(slot)) return;
    widest_ = std::max(widest_, product(info.shape, 0, info.shape.size()));
  };
  append_bytes(key, is_opaque_);
  describe(program_->inputs[0]);
  describe(program_->outputs[0]);
  for (const Step& step : program_->steps) {
    if (!passes_derivatives(step)) continue;
    append_bytes(key, step.def);
    append_bytes(key, step.input_count);
    append_bytes(key, step.output_count);
    for (const Slot slot : program_->inputs_of(step)) describe(slot);
    for (Slot i = 0; i < step.output_count; ++i) describe(step.first_output + i);
    const DependenceRule rule = dependence_rule(*step.def);
    if (rule.reads_attributes) key += key_of(*step.def, step.state);
    for (const Slot slot : program_->inputs_of(step)) {
      if (!rule.reads_indices || is_differentiable(program_->slots[slot].dtype)) continue;
      note_host_read(indices_.at(slot));
      const Unobserved unobserved;
      key_.indices.push_back(packed(indices_.at(slot)));
    }
  }
}

CompressedRows Structure::find_pattern() const {
  const Program& program = *program_;
  const Shape& shape = program.slots[program.inputs[0]].shape;
  IndexSets sets(function_, product(shape, 0, shape.size()));
  const auto rows_of = [&](const Tensor& found) {
    return sets.rows_of(
        broadcast_to(found.defined() ? found : zeros({}, float64), result_.shape()));
  };
  const Tensor everything = reshape(sets.unite_along(single_sets(shape), ~AxisSet{0}), {});
  if (is_opaque_) return rows_of(everything);

  // What no step makes is a tensor that a user's op made and did not return.
  std::vector<bool> is_known(program.slots.size());
  for (const Step& step : program.steps) {
    std::fill_n(is_known.begin() + step.first_output, step.output_count, true);
  }
  Tensors found(program.slots.size());
  for (Slot slot = 0; slot < found.size(); ++slot) {
    const Program::SlotInfo& info = program.slots[slot];
    if (program.last_uses[slot] == Program::never || is_known[slot] || program.is_constant(slot))
      continue;
    if (is_differentiable(info.dtype)) found[slot] = broadcast_to(everything, info.shape);
  }
  found[program.inputs[0]] = single_sets(shape);
  for (const Step& step : program.steps) {
    Site site{program, step, sets, {}};
    for (std::uint32_t at = step.first_operand; at < step.first_operand + step.input_count; ++at) {
      Tensor& input = found[program.operands[at]];
      site.inputs.push_back(input);
      if (program.last_uses[program.operands[at]] == at) input = Tensor();
    }
    const auto is_defined = [](const Tensor& x) { return x.defined(); };
    if (!passes_derivatives(step) ||
        std::none_of(site.inputs.begin(), site.inputs.end(), is_defined)) {
      continue;
    }
    const DependenceRule rule = dependence_rule(*step.def);
    for (std::size_t i = 0; rule.reads_indices && i < step.input_count; ++i) {
      if (is_differentiable(site.input_info(i).dtype)) continue;
      site.inputs[i] = indices_.at(program.inputs_of(step)[i]);
    }
    const Tensors outputs = rule.apply(site);
    for (Slot i = 0; i < step.output_count; ++i) {
      const Tensor& output = outputs[outputs.size() == 1 ? 0 : i];
      const Program::SlotInfo& info = program.slots[step.first_output + i];
      if (!output.defined() || !is_differentiable(info.dtype)) continue;
      found[step.first_output + i] =
          output.shape() == info.shape ? output : broadcast_to(output, info.shape);
    }
  }
  return rows_of(found[program.outputs[0]]);
}

}  // namespace xtape::detail
