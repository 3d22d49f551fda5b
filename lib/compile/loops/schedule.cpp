// Each term gets a level, as low as its operands allow, and those of one level and domain are one
// stage. Within a level small domains run first, so a large loop is not cut in two by a scalar
// that it needs halfway.
#include "compile/loops/schedule.hpp"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>

#include "compile/scalar/eager.hpp"

namespace xtape::detail::loops {
namespace {

using Level = std::uint32_t;

/// Work on domains of this size keeps the program's order, and so its use of memory.
constexpr std::int64_t least_large = 4096;
/// A stage whose reads would cut it into more boxes has them copied first.
constexpr std::size_t most_boxes = 36;
/// From this size on a few sums cost less than a trip through memory.
constexpr std::int64_t least_recomputed = 256;
constexpr std::size_t most_recomputed = 8;
constexpr std::int64_t size_of_a_call = std::numeric_limits<std::int64_t>::max();

bool is_smooth(Opcode opcode) {
  return opcode <= Opcode::negative || opcode == Opcode::divide || scalar::is_guarded(opcode);
}

struct Time {
  Level level = 0;
  std::int64_t size = 0;

  bool operator<(const Time& other) const {
    return std::tie(level, size) < std::tie(other.level, other.size);
  }
  /// The first level at which a domain of that size runs later.
  Level level_after(std::int64_t own_size) const { return level + (size >= own_size ? 1 : 0); }
};

class Scheduler {
 public:
  explicit Scheduler(Dataflow& flow)
      : flow_(flow),
        facts_(flow.terms().size()),
        is_live_(flow.effects.size()),
        effect_levels_(flow.effects.size()),
        written_(flow.buffers.size()) {}

  std::vector<Stage> run() {
    find_live();
    assign_levels();
    sink_lone_terms();
    form_stages();
    for (std::uint32_t stage = 0; stage < stages_.size(); ++stage) connect(stage);
    std::vector<Stage> ordered;
    for (const auto& [key, stage] : numbers_) finish(std::move(stages_[stage]), ordered);
    return ordered;
  }

 private:
  struct Facts {
    Level level = 0;
    std::uint32_t stage = 0;
    std::uint8_t uses = 0;     // 2 stands for more, and for an effect's
    bool is_compared = false;  // so it must not be computed twice, with other roundings
    bool may_sink = false;     // running it later keeps no large array any longer
  };

  // Any stage can make these for itself.
  bool is_free(Term term) const { return flow_.is_constant(term) || flow_.is_read(term); }
  bool is_computed(Term term) const { return facts_[term].uses > 0 && !is_free(term); }
  std::int64_t size_of(Domain domain) const { return loops::size_of(flow_.extents_of(domain)); }

  template <class Visit>
  void for_each_operand(Term term, const Visit& visit) const {
    for (const Term operand : flow_.terms()[term].operands) {
      if (operand != no_term) visit(operand);
    }
  }

  template <class Visit>
  void for_each_source(Term term, const Visit& visit) const {
    if (!flow_.is_read(term)) return;
    for (const Patch& patch : flow_.patches_of(term)) {
      if (patch.buffer != no_buffer) visit(patch.buffer);
    }
  }

  // Everything is made after what it needs, so one walk backwards finds it all.
  void find_live() {
    const auto need = [&](BufferId id) {
      const Buffer& buffer = flow_.buffers[id];
      if (buffer.writer_count == 0 || is_live_[buffer.first_writer]) return;
      std::fill_n(is_live_.begin() + buffer.first_writer, buffer.writer_count, true);
    };
    for (const std::optional<Place>& output : flow_.outputs) {
      if (output) need(output->buffer);
    }
    std::size_t effect = flow_.effects.size();
    for (auto term = static_cast<Term>(facts_.size());; --term) {
      while (effect > 0 && flow_.effects[effect - 1].position == term) {
        const auto& what = flow_.effects[--effect].what;
        if (const auto* check = std::get_if<Check>(&what)) {
          if (check->served != no_term && facts_[check->served].uses == 0) continue;
          is_live_[effect] = true;
          facts_[check->term].uses = 2;
        } else if (const auto* call = std::get_if<Call>(&what)) {
          if (!call->must_run && !is_live_[effect]) continue;
          is_live_[effect] = true;
          for (const Place& input : call->inputs) need(input.buffer);
        } else if (is_live_[effect]) {
          const Store& store = std::get<Store>(what);
          facts_[store.term].uses = 2;
          facts_[store.term].is_compared |= store.reduction != scalar::Reduction::sum;
        }
      }
      if (term == 0) return;
      if (facts_[term - 1].uses == 0) continue;
      for_each_source(term - 1, need);
      for_each_operand(term - 1, [&](Term operand) {
        facts_[operand].uses = facts_[operand].uses == 0 ? 1 : 2;
        facts_[operand].is_compared |= !is_smooth(flow_.terms()[term - 1].opcode);
      });
    }
  }

  Level in_order(Level level, std::int64_t size) {
    if (size > 1) level = std::max(level, floor_);
    if (size >= least_large) floor_ = level;
    highest_ = std::max(highest_, level);
    return level;
  }

  void place_term(Term term) {
    Facts& facts = facts_[term];
    const Domain domain = flow_.domain_of(term);
    const std::int64_t size = size_of(domain);
    facts.may_sink = is_free(term) || facts.uses == 1;
    for_each_source(term, [&](BufferId id) {
      const Buffer& source = flow_.buffers[id];
      facts.level = std::max(facts.level, written_[id].level_after(size));
      if (source.writer_count > 0 && loops::size_of(source.shape) >= least_large) {
        facts.may_sink = false;
      }
    });
    for_each_operand(term, [&](Term operand) {
      facts.level = std::max(facts.level, facts_[operand].level);
      if (flow_.domain_of(operand) == domain && !facts_[operand].may_sink) facts.may_sink = false;
    });
    if (!is_free(term)) facts.level = in_order(facts.level, size);
  }

  void place_stores(BufferId id) {
    const Buffer& buffer = flow_.buffers[id];
    const std::uint32_t end = buffer.first_writer + buffer.writer_count;
    Level latest = 0;
    for (std::uint32_t i = buffer.first_writer; i < end; ++i) {
      latest = std::max(latest, facts_[std::get<Store>(flow_.effects[i].what).term].level);
    }
    for (std::uint32_t i = buffer.first_writer; i < end; ++i) {
      const Store& store = std::get<Store>(flow_.effects[i].what);
      const bool is_at_hand = !is_free(store.term) && flow_.domain_of(store.term) == store.domain;
      const std::int64_t size = size_of(store.domain);
      effect_levels_[i] = is_at_hand ? facts_[store.term].level : in_order(latest, size);
      written_[id] = std::max(written_[id], Time{effect_levels_[i], size});
    }
  }

  // A call comes after all that went before it, so errors and side effects keep their order.
  void place_effect(std::uint32_t effect) {
    const auto& what = flow_.effects[effect].what;
    if (const auto* check = std::get_if<Check>(&what)) {
      effect_levels_[effect] = in_order(facts_[check->term].level, 1);
    } else if (const auto* call = std::get_if<Call>(&what)) {
      effect_levels_[effect] = floor_ = ++highest_;
      std::fill_n(written_.begin() + call->first_output, call->output_count,
                  Time{highest_, size_of_a_call});
    } else if (const BufferId id = std::get<Store>(what).buffer;
               flow_.buffers[id].first_writer == effect) {
      place_stores(id);
    }
  }

  void assign_levels() {
    std::uint32_t effect = 0;
    for (Term term = 0;; ++term) {
      for (; effect < is_live_.size() && flow_.effects[effect].position == term; ++effect) {
        if (is_live_[effect]) place_effect(effect);
      }
      if (term == facts_.size()) return;
      if (facts_[term].uses > 0) place_term(term);
    }
  }

  // A term with one user and nothing to gain from an early start joins that user. So the outer
  // products of all the steps of a recurrence are added up in one pass.
  void sink_lone_terms() {
    for (auto term = static_cast<Term>(facts_.size()); term-- > 0;) {
      if (!is_computed(term)) continue;
      for_each_operand(term, [&](Term operand) {
        if (facts_[operand].may_sink && flow_.domain_of(operand) == flow_.domain_of(term)) {
          facts_[operand].level = facts_[term].level;
        }
      });
    }
  }

  std::uint32_t stage_at(Level level, Domain domain, bool is_call = false) {
    const auto [entry, is_new] = numbers_.try_emplace(
        {level, is_call ? size_of_a_call : size_of(domain), domain}, stages_.size());
    if (is_new) stages_.push_back({domain});
    return entry->second;
  }

  void form_stages() {
    for (Term term = 0, previous = no_term; term < facts_.size(); ++term) {
      if (!is_computed(term)) continue;
      Facts& facts = facts_[term];
      const bool follows = previous != no_term && facts_[previous].level == facts.level &&
                           flow_.domain_of(previous) == flow_.domain_of(term);
      facts.stage = follows ? facts_[previous].stage : stage_at(facts.level, flow_.domain_of(term));
      stages_[facts.stage].items.push_back({term, no_effect});
      previous = term;
    }
    for (std::uint32_t effect = 0; effect < is_live_.size(); ++effect) {
      if (!is_live_[effect]) continue;
      const auto& what = flow_.effects[effect].what;
      const Level level = effect_levels_[effect];
      if (const auto* check = std::get_if<Check>(&what)) {
        stages_[stage_at(level, flow_.domain_of(check->term))].items.push_back(
            {check->term, effect});
      } else if (const auto* store = std::get_if<Store>(&what)) {
        stages_[stage_at(level, store->domain)].items.push_back({store->term, effect});
      } else {
        stages_[stage_at(level, no_loops, true)].call = effect;
      }
    }
  }

  template <class Visit>
  void for_each_input(Stage::Item item, const Visit& visit) const {
    item.effect == no_effect ? for_each_operand(item.term, visit) : visit(item.term);
  }

  template <class Visit>
  void for_each_input(const Stage& stage, const Visit& visit) const {
    for (const Stage::Item item : stage.items) for_each_input(item, visit);
  }

  bool is_stored(Term term) const {
    const BufferId home = flow_.existing_home_of(term);
    return home != no_buffer && is_live_[flow_.buffers[home].first_writer];
  }

  // Has the term's own stage store it.
  void load(Stage& stage, Term term) {
    const BufferId home = flow_.home_of(term);
    const std::uint32_t store = flow_.buffers[home].first_writer;
    stage.loaded.emplace(term, home);
    is_live_.resize(flow_.effects.size());
    if (!is_live_[store]) stages_[facts_[term].stage].items.push_back({term, store});
    is_live_[store] = true;
  }

  /// What it takes to compute a term again.
  struct Recipe {
    std::vector<Term> computed, loaded;
    std::set<BufferId> sources;
  };

  bool add_to_recipe(Recipe& recipe, Term term, const Stage& stage) const {
    if (term == no_term) return true;
    const bool is_scalar = flow_.domain_of(term) != stage.domain;
    if (is_free(term)) {
      if (!is_scalar)
        for_each_source(term, [&](BufferId source) { recipe.sources.insert(source); });
    } else if (is_scalar || is_stored(term)) {
      recipe.loaded.push_back(term);
      if (!is_scalar) recipe.sources.insert(flow_.existing_home_of(term));
    } else {
      const scalar::Instruction& made = flow_.terms()[term];
      recipe.computed.push_back(term);
      if (made.opcode > Opcode::negative || facts_[term].is_compared ||
          recipe.computed.size() > most_recomputed)
        return false;
      return std::all_of(made.operands.begin(), made.operands.end(),
                         [&](Term operand) { return add_to_recipe(recipe, operand, stage); });
    }
    return recipe.sources.size() <= 2;
  }

  // Gets the stage the terms of others that it uses. One that is a few sums of what is stored
  // anyway, as in a stencil's gradient, is computed again.
  void connect(std::uint32_t number) {
    Stage& stage = stages_[number];
    const bool is_long = size_of(stage.domain) >= least_recomputed;
    std::set<Term> foreign, recomputed;
    for_each_input(stage, [&](Term term) {
      if (is_free(term) || facts_[term].stage == number) return;
      is_long ? void(foreign.insert(term)) : load(stage, term);
    });
    for (const Term wanted : foreign) {
      Recipe recipe;
      if (!add_to_recipe(recipe, wanted, stage)) recipe = {{}, {wanted}, {}};
      for (const Term term : recipe.loaded) {
        if (recomputed.count(term) == 0) load(stage, term);
      }
      recomputed.insert(recipe.computed.begin(), recipe.computed.end());
    }
    for (const Term term : recomputed) {
      if (stage.loaded.count(term) == 0) stage.items.push_back({term, no_effect});
    }
  }

  std::size_t cut(Stage& stage, const std::vector<Term>& reads) const {
    const Shape& extents = flow_.extents_of(stage.domain);
    stage.cuts.assign(extents.size(), {});
    std::size_t boxes = 1;
    for (std::size_t loop = 0; loop < extents.size(); ++loop) {
      std::vector<std::int64_t>& cuts = stage.cuts[loop] = {0, extents[loop]};
      for (const Term read : reads) {
        for (const Patch& patch : flow_.patches_of(read)) {
          cuts.insert(cuts.end(), {patch.box.begin[loop], patch.box.end[loop]});
        }
      }
      std::sort(cuts.begin(), cuts.end());
      cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
      boxes = std::min(boxes * (cuts.size() - 1), most_boxes + 1);
    }
    return boxes;
  }

  void finish(Stage stage, std::vector<Stage>& ordered) {
    if (stage.call != no_effect) {
      const Call& call = std::get<Call>(flow_.effects[stage.call].what);
      for (const Place& input : call.inputs) stage.reads.push_back(input.buffer);
      for (std::uint32_t i = 0; i < call.output_count; ++i) {
        stage.writes.push_back(call.first_output + i);
      }
      return ordered.push_back(std::move(stage));
    }
    // An effect right after its term frees the register soonest.
    const auto is_earlier = [](Stage::Item a, Stage::Item b) {
      return std::pair(a.term, a.effect + 1) < std::pair(b.term, b.effect + 1);
    };
    const auto rest = std::is_sorted_until(stage.items.begin(), stage.items.end(), is_earlier);
    std::sort(rest, stage.items.end(), is_earlier);
    std::inplace_merge(stage.items.begin(), rest, stage.items.end(), is_earlier);

    std::vector<Term> patched;
    for_each_input(stage, [&](Term term) {
      if (flow_.is_read(term) && flow_.patches_of(term).size() > 1) patched.push_back(term);
    });
    std::sort(patched.begin(), patched.end());
    patched.erase(std::unique(patched.begin(), patched.end()), patched.end());
    if (cut(stage, patched) > most_boxes && patched.size() > 1) {
      const Shape extents = flow_.extents_of(stage.domain);
      for (const Term read : patched) {
        const BufferId copy = flow_.add_buffer({flow_.terms().type_of(read), extents});
        flow_.store(copy, whole(extents), read);
        finish({stage.domain, no_effect, {{read, flow_.buffers[copy].first_writer}}}, ordered);
        stage.loaded.emplace(read, copy);
      }
      cut(stage, {});
    }
    for_each_input(stage, [&](Term term) {
      if (const auto found = stage.loaded.find(term); found != stage.loaded.end()) {
        return stage.reads.push_back(found->second);
      }
      for_each_source(term, [&](BufferId source) { stage.reads.push_back(source); });
    });
    for (const Stage::Item item : stage.items) {
      if (item.effect == no_effect) continue;
      if (const auto* store = std::get_if<Store>(&flow_.effects[item.effect].what)) {
        stage.writes.push_back(store->buffer);
      }
    }
    ordered.push_back(std::move(stage));
  }

  Dataflow& flow_;
  std::vector<Facts> facts_;
  std::vector<bool> is_live_;  // by effect
  std::vector<Level> effect_levels_;
  std::vector<Time> written_;  // by buffer
  Level floor_ = 0, highest_ = 0;
  std::map<std::tuple<Level, std::int64_t, Domain>, std::uint32_t> numbers_;
  std::vector<Stage> stages_;
};

}  // namespace

std::vector<Stage> schedule(Dataflow& flow) { return Scheduler(flow).run(); }

}  // namespace xtape::detail::loops
