// The walk over a program's steps, which gives each slot a Grid. Each `lower_` function gives
// false to decline, and then the step is a call of the eager op.
#pragma once

#include <memory>
#include <set>
#include <unordered_set>

#include "compile/loops/elementwise.hpp"
#include "compile/loops/grid.hpp"
#include "compile/loops/lower.hpp"
#include "dispatch/fields.hpp"

namespace xtape::detail::loops {

class Lowering {
 public:
  Lowering(const Program& program, const std::vector<const Guard*>& guards, Target target);
  Dataflow run() &&;

 private:
  enum class Kind : std::uint8_t { view, fused, other };

  struct Method {
    const char* name;
    Kind kind;
    bool (Lowering::*lower)(const Step& step);
  };

  struct SlotFacts {
    std::uint32_t uses = 0, uses_but_views = 0;
    bool feeds_fusion =
        false;  // a step that can share a loop with its own uses it, or a view of it
    Slot first_patch = no_slot;     // if it comes from a run of WriteParts, the first one's output
    std::uint32_t patch_count = 0;  // for that first one, the length of the run
  };

  /// A term with no loops that is one point of a term with some.
  struct Element {
    Term of;
    std::int64_t position;
  };

  // lower.cpp
  const Method* method_for(const Step& step);
  void study();
  bool try_lowering(const Step& step, const Method& method);
  bool stands_alone(const Step& step);
  void call(const Step& step);
  void add_output(Slot slot);
  bool lower_guard(const Step& step);
  bool lower_requirement(const Step& step);
  /// Leaves the whole call to the eager ops, which may throw, where the condition is false.
  void expect(Number condition);
  /// The same, for a shortcut that holds but for rare values. With a term, only if that is used.
  void assume(Number condition, Term served = no_term);
  bool can_assume() const { return may_start_over_ && target_ != Target::c; }

  Grid& grid_of(Slot slot);
  Grid& input(const Step& step, std::size_t i) { return grid_of(program_.inputs_of(step)[i]); }
  const Shape& result_shape(const Step& step, std::size_t i = 0) const {
    return program_.slots[step.first_output + i].shape;
  }
  bool give(const Step& step, std::optional<Grid> grid, std::size_t i = 0);
  Number number(Term term) { return {&flow_, term}; }
  /// The same elements in a shape that differs by axes of length 1.
  Grid reshaped(Grid x, const Shape& shape);

  // lower_maps.cpp
  bool lower_map(const Step& step);
  bool lower_reduction(const Step& step);
  Grid mapped(const ElementRule& rule, const Shape& shape, Span<Grid* const> operands);
  std::optional<Grid> mapped_with(const ElementRule& rule, const Shape& shape,
                                  Span<Grid* const> operands, AxisSet loops, std::int64_t budget);
  std::optional<Grid> reduced(Grid& x, AxisSet axes, scalar::Reduction reduction);
  Term applied(const ElementRule& rule, const Term* operands, std::size_t count,
               bool is_derivative);
  Term with_shared_reciprocal(Term term);
  void note_elements(Grid& x);
  void map_in_loops(const ElementRule& rule, Span<const Term* const> operands, Grid& result);
  /// An addend, which may vanish if it is a zero whose sign is open.
  Term addend(Term term, bool is_derivative);

  // lower_moves.cpp
  bool lower_view(const Step& step);
  bool lower_spread(const Step& step);
  bool lower_split(const Step& step);
  bool lower_join(const Step& step);
  bool lower_pad(const Step& step);
  bool lower_roll(const Step& step);
  bool lower_patch(const Step& step);
  bool lower_by_probing(const Step& step);
  bool give_view(const Step& step, Grid& x, const Region& region, std::size_t i = 0);
  Grid canvas(const Shape& shape, AxisSet unrolled, Term background);
  void paste(Grid& canvas, const Slicing& where, Grid& value, const Region& part,
             bool adds = false);

  // lower_products.cpp
  bool lower_product(const Step& step);
  std::optional<Grid> unrolled_product(Grid& a, const Region& left, Grid& b, const Region& right);
  std::optional<Grid> called_product(const Step& step, const Region& left, const Region& right);

  void assume_finite(const std::set<Term>& terms);

  // lower_solves.cpp
  bool lower_factoring(const Step& step);
  bool lower_solve(const Step& step);

  const Program& program_;
  Target target_;
  Dataflow flow_;
  ElementRules rules_;
  std::unordered_map<const void*, int> guard_codes_;
  std::unordered_map<const OpDef*, const Method*> methods_;
  std::vector<const ElementRule*> step_rules_;
  std::vector<SlotFacts> facts_;
  std::vector<std::unique_ptr<Grid>> grids_;
  std::unordered_map<Term, Term> first_quotients_, reciprocals_;  // by the divisor
  std::unordered_set<Term> known_finite_;
  std::unordered_map<Term, Element> elements_;
  std::int64_t cells_made_ = 0;
  bool may_start_over_ = true;  // no step has an effect that would happen twice
};

template <class T>
T attribute(const Attrs& attributes, const char* name) {
  return std::get<T>(attributes.at(name));
}

inline Attrs attributes_of(const Step& step) { return attributes_of(*step.def, step.state); }

inline bool is_named(const Step& step, std::string_view name) { return step.def->name == name; }

using Integers = std::vector<std::int64_t>;

/// The axes of a reduction, or of the Spread that undoes one.
AxisSet reduced_axes(const Attrs& attributes);

}  // namespace xtape::detail::loops
