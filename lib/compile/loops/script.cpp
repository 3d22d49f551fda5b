// Gives each buffer a place from its first write to its last read, and writes down the stages.
#include "compile/loops/script.hpp"

#include <algorithm>

#include "compile/loops/emit.hpp"
#include "compile/passes/formulas.hpp"
#include "compile/scalar/plan.hpp"

namespace xtape::detail::loops {
namespace {

/// A larger array comes from the pool when it is due, so that eager ops can use its memory later.
constexpr std::int64_t largest_in_an_arena = 64 << 10;

/// A smaller result is filled as fast as it is found, and a larger is too much to hold on to.
constexpr std::int64_t smallest_reused = 1 << 10, largest_reused = 4 << 20;

/// A longer kernel is unlikely to come twice.
constexpr std::size_t longest_shared = 20'000;

std::string key_of(const scalar::Kernel& kernel) {
  std::string key;
  append_bytes(key,
               std::array{kernel.extents.size(), kernel.streams.size(), kernel.functions.size()});
  for (const std::int64_t extent : kernel.extents) append_bytes(key, extent);
  for (const scalar::Function& function : kernel.functions) append_bytes(key, function.kernel);
  for (const scalar::Stream& stream : kernel.streams) {
    append_bytes(key, stream.buffer);
    append_bytes(key, stream.type);
    for (std::size_t loop = 0; loop < kernel.extents.size(); ++loop)
      append_bytes(key, stream.strides[loop]);
  }
  for (const scalar::Instruction& made : kernel.body) {
    const auto kind = static_cast<std::uint32_t>(made.opcode) << 16 |
                      static_cast<std::uint32_t>(made.type) << 8 |
                      static_cast<std::uint32_t>(made.reduction);
    append_bytes(
        key, std::array{kind, made.operands[0], made.operands[1], made.operands[2], made.target});
    append_bytes(key, made.immediate);
  }
  return key;
}

class Arena {
 public:
  std::int64_t take(std::int64_t bytes) {
    bytes = size_class(bytes);
    std::vector<std::int64_t>& vacant = vacant_[bytes];
    if (vacant.empty()) {
      end_ = scalar::rounded_up(end_, std::min<std::int64_t>(bytes, 64)) + bytes;
      return end_ - bytes;
    }
    const std::int64_t offset = vacant.back();
    vacant.pop_back();
    return offset;
  }
  void give_back(std::int64_t offset, std::int64_t bytes) {
    vacant_[size_class(bytes)].push_back(offset);
  }
  std::int64_t bytes() const { return scalar::rounded_up(end_, 64); }

 private:
  // Four sizes a doubling, from whole cache lines on.
  static std::int64_t size_class(std::int64_t bytes) {
    if (bytes <= 8) return 8;
    const std::int64_t quarter = std::int64_t{1} << (61 - __builtin_clzll(bytes));
    return scalar::rounded_up(bytes, std::max<std::int64_t>(quarter, 64));
  }

  std::unordered_map<std::int64_t, std::vector<std::int64_t>> vacant_;
  std::int64_t end_ = 0;
};

class Writer {
 public:
  Writer(Dataflow& flow, std::size_t input_count, Target target)
      : flow_(flow),
        target_(target),
        stages_(schedule(flow)),
        facts_(flow.buffers.size()),
        addresses_(flow.buffers.size()),
        emitter_(flow, addresses_) {
    script_.pointer_count = arena_count;
    study();
    for (BufferId input = 0; input < input_count; ++input) {
      addresses_[input] = {script_.pointer_count++, 0};
      facts_[input].is_placed = true;
      if (facts_[input].is_packed) script_.packed_inputs.push_back(input);
    }
  }

  Script write() && {
    for (std::size_t at = 0; at < stages_.size(); ++at) {
      const Stage stage = std::move(stages_[at]);
      if (const Call* call = eager_call_in(stage)) {
        invoke(*call, at);
      } else {
        for (const BufferId id : stage.reads) place_constant(id);
        for (const BufferId id : stage.writes) place(id);
        stage.call != no_effect ? multiply(call_in(stage)) : launch(stage);
      }
      for (const BufferId id : stage.reads) release_after(id, at);
      for (const BufferId id : stage.writes) release_after(id, at);
    }
    for (const std::optional<Place>& output : flow_.outputs) {
      script_.outputs.push_back(output ? std::optional(argument_for(*output)) : std::nullopt);
    }
    for (std::size_t i = flow_.outputs.size(); i-- > 0;) {
      if (flow_.outputs[i])
        script_.outputs[i]->dies = takes_last(flow_.outputs[i]->buffer, stages_.size());
    }
    for (Pointer arena = 0; arena < arena_count; ++arena) {
      script_.arena_bytes[arena] = arenas_[arena].bytes();
    }
    return std::move(script_);
  }

 private:
  struct Facts {
    std::size_t last_use = 0;
    bool is_tensor = false, is_packed = false, is_placed = false, is_released = false;
  };

  const Call& call_in(const Stage& stage) const {
    return std::get<Call>(flow_.effects[stage.call].what);
  }
  const Call* eager_call_in(const Stage& stage) const {
    return stage.call != no_effect && call_in(stage).step != nullptr ? &call_in(stage) : nullptr;
  }
  std::int64_t bytes_of(BufferId id) const {
    return size_of(flow_.buffers[id].shape) * element_bytes(flow_.buffers[id].dtype);
  }
  bool is_whole(const Place& place) const {
    return place.region.shape == flow_.buffers[place.buffer].shape &&
           (size_of(place.region.shape) == 0 ||
            (place.region.offset == 0 && is_one_run(place.region)));
  }

  void study() {
    const auto hand_over = [&](const Place& place) {
      facts_[place.buffer].is_tensor = true;
      if (!is_whole(place)) facts_[place.buffer].is_packed = true;
    };
    for (std::size_t at = 0; at < stages_.size(); ++at) {
      const Call* call = eager_call_in(stages_[at]);
      for (const BufferId id : stages_[at].writes) facts_[id].last_use = at;
      for (const BufferId id : stages_[at].reads) {
        facts_[id].last_use = at;
        if (call == nullptr) facts_[id].is_packed = true;
      }
      if (call != nullptr) std::for_each(call->inputs.begin(), call->inputs.end(), hand_over);
    }
    for (const std::optional<Place>& output : flow_.outputs) {
      if (!output) continue;
      hand_over(*output);
      facts_[output->buffer].last_use = stages_.size();
    }
  }

  Pointer new_pointer() {
    if (vacant_pointers_.empty()) return script_.pointer_count++;
    const Pointer pointer = vacant_pointers_.back();
    vacant_pointers_.pop_back();
    return pointer;
  }

  void place_constant(BufferId id) {
    if (std::exchange(facts_[id].is_placed, true)) return;
    addresses_[id] = {script_.pointer_count++, 0};
    script_.constants.emplace_back(addresses_[id].pointer, flow_.buffers[id].constant);
  }

  // Whether it is a result whose background outlives a run, as it does if nothing accumulates.
  bool is_reusable(BufferId id) const {
    const auto overwrites = [](const Effect& writer) {
      const auto* store = std::get_if<Store>(&writer.what);
      return store != nullptr && !store->reduction;
    };
    const auto writers = flow_.effects.begin() + flow_.buffers[id].first_writer;
    return facts_[id].last_use == stages_.size() && target_ != Target::c &&
           bytes_of(id) >= smallest_reused && bytes_of(id) <= largest_reused &&
           std::all_of(writers, writers + flow_.buffers[id].writer_count, overwrites);
  }

  void place(BufferId id) {
    if (std::exchange(facts_[id].is_placed, true)) return;
    const Buffer& buffer = flow_.buffers[id];
    if (facts_[id].is_tensor || (bytes_of(id) > largest_in_an_arena && target_ != Target::c)) {
      addresses_[id] = {new_pointer(), 0};
      script_.actions.emplace_back(Allocate{addresses_[id].pointer, buffer.dtype, buffer.shape});
    } else {
      const auto arena = static_cast<Pointer>(
          std::find(arena_dtypes, arena_dtypes + arena_count, buffer.dtype) - arena_dtypes);
      addresses_[id] = {arena, arenas_[arena].take(bytes_of(id)) / element_bytes(buffer.dtype)};
    }
    if (buffer.background == no_term) return;
    const Fill fill{addresses_[id], buffer.dtype, size_of(buffer.shape),
                    flow_.terms()[buffer.background].immediate};
    if (is_reusable(id)) {
      Action& last = script_.actions.back();
      last = Reuse{std::get<Allocate>(last), fill, std::make_unique<Spares>()};
    } else {
      script_.actions.emplace_back(fill);
    }
  }

  // Whether the stage is the last to use a buffer of the run's own. It says so once.
  bool takes_last(BufferId id, std::size_t stage) {
    return flow_.buffers[id].writer_count > 0 && facts_[id].last_use == stage &&
           !std::exchange(facts_[id].is_released, true);
  }

  void release_after(BufferId id, std::size_t stage) {
    if (!takes_last(id, stage)) return;
    const auto [pointer, offset] = addresses_[id];
    if (pointer < arena_count) {
      arenas_[pointer].give_back(offset * element_bytes(flow_.buffers[id].dtype), bytes_of(id));
    } else {
      script_.actions.emplace_back(Release{pointer});
      vacant_pointers_.push_back(pointer);
    }
  }

  Argument argument_for(const Place& place) const {
    if (const Tensor& constant = flow_.buffers[place.buffer].constant; constant.defined()) {
      return {view(constant, place.region), 0, {}};
    }
    const Pointer pointer = addresses_[place.buffer].pointer;
    return {{}, pointer, is_whole(place) ? std::nullopt : std::optional(place.region)};
  }

  void invoke(const Call& call, std::size_t stage) {
    Invoke action{call.step, {}, {}};
    for (const Place& input : call.inputs) action.arguments.push_back(argument_for(input));
    for (std::size_t i = call.inputs.size(); i-- > 0;) {
      Argument& argument = action.arguments[i];
      argument.dies = takes_last(call.inputs[i].buffer, stage);
      if (argument.dies) vacant_pointers_.push_back(argument.pointer);
    }
    for (BufferId id = call.first_output; id < call.first_output + call.output_count; ++id) {
      addresses_[id] = {new_pointer(), 0};
      facts_[id].is_placed = true;
      action.results.push_back({addresses_[id].pointer, facts_[id].is_packed});
    }
    script_.actions.emplace_back(std::move(action));
  }

  void multiply(const Call& call) {
    const auto first_of = [&](const Place& place) {
      const Address start = addresses_[place.buffer];
      return Address{start.pointer, start.offset + place.region.offset};
    };
    const auto factor = [&](const Place& place) {
      return Multiply::Factor{first_of(place), place.region.strides[0], place.region.strides[1]};
    };
    const Place &a = call.inputs[0], &b = call.inputs[1];
    script_.actions.emplace_back(
        Multiply{flow_.buffers[a.buffer].dtype, a.region.shape[0], b.region.shape[1],
                 a.region.shape[1], factor(a), factor(b),
                 call.inputs.size() > 2 ? std::optional(first_of(call.inputs[2])) : std::nullopt,
                 addresses_[call.first_output],
                 is_one_block(a.region.shape, b.region.shape) && b.region.strides[1] == 1});
  }

  void launch(const Stage& stage) {
    for (auto& [kernel, bindings] : emitter_.kernels_of(stage)) {
      if (kernel.body.empty()) continue;
      script_.actions.emplace_back(
          Launch{number_of(std::move(kernel)), script_.bindings.size(), bindings.size()});
      script_.bindings.insert(script_.bindings.end(), bindings.begin(), bindings.end());
      script_.most_bindings = std::max(script_.most_bindings, bindings.size());
    }
  }

  std::size_t number_of(scalar::Kernel kernel) {
    const std::size_t next = script_.kernels.size();
    const std::size_t number =
        kernel.body.size() > longest_shared
            ? next
            : kernel_numbers_.try_emplace(key_of(kernel), next).first->second;
    if (number == next) script_.kernels.push_back(std::move(kernel));
    return number;
  }

  Dataflow& flow_;
  Target target_;
  std::vector<Stage> stages_;
  std::vector<Facts> facts_;
  std::vector<Address> addresses_;
  Emitter emitter_;
  Arena arenas_[arena_count];
  std::vector<Pointer> vacant_pointers_;
  std::unordered_map<std::string, std::size_t> kernel_numbers_;
  Script script_;
};

}  // namespace

Script script_of(Dataflow flow, std::size_t input_count, Target target) {
  return Writer(flow, input_count, target).write();
}

}  // namespace xtape::detail::loops
