// An op lists its members once, and from that follow its attributes, its equality, its text and how
// `call` makes it:
//
//   void fields(Fields& field) {
//     field("shift", shift, Fields::or_input);
//     field("axis", axis, Fields::or_input | Fields::optional);
//   }
//
// Every member must be listed, or be told by those that are: a program merges two ops that list
// the same values.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <vector>

#include "core/check.hpp"
#include "dispatch/op_def.hpp"

namespace xtape::detail {

class Fields {
 public:
  /// How `call` gives a field. Combine with `|`.
  static constexpr unsigned required = 0;
  static constexpr unsigned optional = 1;  // if it is left out, the member keeps its default
  static constexpr unsigned or_input = 2;  // or as the next input that `forward` does not take

  /// Under TensorFlow's name for it, where there is one.
  void operator()(const char* name, bool& member, unsigned given = required);
  void operator()(const char* name, int& member, unsigned given = required);
  void operator()(const char* name, std::int64_t& member, unsigned given = required);
  void operator()(const char* name, std::size_t& member, unsigned given = required);
  void operator()(const char* name, double& member, unsigned given = required);
  void operator()(const char* name, DType& member, unsigned given = required);
  void operator()(const char* name, Shape& member, unsigned given = required);
  void operator()(const char* name, std::vector<std::int64_t>& member, unsigned given = required);
  void operator()(const char* name, std::string& member, unsigned given = required);

  /// An enum or a flag, whose values from 0 on have these names.
  template <class Choice>
  void choice(const char* name, Choice& member, std::initializer_list<const char*> names,
              unsigned given = required) {
    const std::size_t index = choose(name, static_cast<std::size_t>(member), names, given);
    if (fills()) member = static_cast<Choice>(index);
  }

  // `call` cannot give those below, so an op that lists one writes its own.

  /// What is worked out from members, in the form that TensorFlow gives it.
  void derived(const char* name, Attr value) { visit(name, value, required); }
  void axes(const char* name, AxisSet axes);
  void number(const char* name, const Scalar& member);
  /// What tells two ops apart and is no attribute, such as a function's address.
  template <class Bits>
  void identity(const Bits& member) {
    static_assert(std::is_scalar_v<Bits>);
    note_bytes(&member, sizeof(Bits));  // NOLINT(bugprone-sizeof-expression): of a pointer too
  }

 protected:
  ~Fields() = default;

  /// Reads `value`, or writes it if this `fills`.
  virtual void visit(const char* name, Attr& value, unsigned given) = 0;
  virtual void note_bytes(const void* /*bytes*/, std::size_t /*count*/) {}
  /// The call that members are filled from, if they are.
  virtual const Call* source() const { return nullptr; }

 private:
  bool fills() const { return source() != nullptr; }
  template <class As, class Member>
  void visit_as(const char* name, Member& member, unsigned given);
  std::size_t choose(const char* name, std::size_t index, std::initializer_list<const char*> names,
                     unsigned given);
};

/// An op's attributes by name.
Attrs attributes_of(const OpDef& def, const void* state);

/// Bytes that two ops of one kind share only if they are the same function.
std::string key_of(const OpDef& def, const void* state);

/// "Roll(axis=0, shift=2)".
std::string text_of(const OpDef& def, const void* state);

/// Fills an op's struct from a call, and gives the first `arity` inputs, which are its `forward`'s.
Tensors fill_from(const Call& call, const OpDef& def, void* state, std::size_t arity);

/// A copy of an op's struct that lives on its own.
std::shared_ptr<void> shared_state(const OpDef& def, const void* state);

}  // namespace xtape::detail
