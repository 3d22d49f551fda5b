#include "dispatch/fields.hpp"

#include <algorithm>
#include <limits>

#include "dispatch/call.hpp"

namespace xtape::detail {
namespace {

using Integers = std::vector<std::int64_t>;

class Lister final : public Fields {
 public:
  Lister(const OpDef& def, const void* state) {
    if (def.fields != nullptr) def.fields(const_cast<void*>(state), *this);
  }

  Attrs attrs;
  std::string key;

 private:
  void note_bytes(const void* bytes, std::size_t count) override {
    key.append(static_cast<const char*>(bytes), count);
  }
  void visit(const char* name, Attr& value, unsigned /*given*/) override {
    attrs[name] = value;
    std::visit(
        [&](const auto& held) {
          if constexpr (std::is_scalar_v<std::decay_t<decltype(held)>>) {
            identity(held);
          } else {
            identity(held.size());
            note_bytes(held.data(), held.size() * sizeof(held[0]));
          }
        },
        value);
  }
};

class Filler final : public Fields {
 public:
  Filler(const Call& call, std::size_t arity) : call_(call), next_input_(arity) {}

  std::size_t most_inputs() const { return next_input_; }

 private:
  const Call* source() const override { return &call_; }

  void visit(const char* name, Attr& value, unsigned given) override {
    const std::size_t input =
        (given & or_input) != 0 ? next_input_++ : std::numeric_limits<std::size_t>::max();
    if ((given & optional) != 0 && input >= call_.inputs().size() && !call_.has(name)) return;
    if (std::holds_alternative<bool>(value)) {
      value = call_.flag(name);
    } else if (std::holds_alternative<std::int64_t>(value)) {
      value = call_.integer(input, name);
    } else if (std::holds_alternative<double>(value)) {
      value = call_.real(name);
    } else if (std::holds_alternative<std::string>(value)) {
      value = call_.string(name);
    } else if (std::holds_alternative<DType>(value)) {
      value = call_.dtype(name);
    } else {
      value = call_.integers(input, name);
    }
  }

  const Call& call_;
  std::size_t next_input_;
};

std::string shown(const Attr& value) {
  return std::visit(
      [](const auto& held) -> std::string {
        using Held = std::decay_t<decltype(held)>;
        if constexpr (std::is_same_v<Held, Integers>) {
          std::string list;
          for (const std::int64_t item : held) list += text(list.empty() ? "" : ", ", item);
          return text('[', list, ']');
        } else if constexpr (std::is_same_v<Held, bool>) {
          return held ? "true" : "false";
        } else {
          return text(held);
        }
      },
      value);
}

}  // namespace

template <class As, class Member>
void Fields::visit_as(const char* name, Member& member, unsigned given) {
  Attr value = static_cast<As>(member);
  visit(name, value, given);
  if (fills()) member = static_cast<Member>(std::get<As>(value));
}

void Fields::operator()(const char* name, bool& member, unsigned given) {
  visit_as<bool>(name, member, given);
}
void Fields::operator()(const char* name, std::int64_t& member, unsigned given) {
  visit_as<std::int64_t>(name, member, given);
}
void Fields::operator()(const char* name, std::size_t& member, unsigned given) {
  visit_as<std::int64_t>(name, member, given);
}
void Fields::operator()(const char* name, double& member, unsigned given) {
  visit_as<double>(name, member, given);
}
void Fields::operator()(const char* name, DType& member, unsigned given) {
  visit_as<DType>(name, member, given);
}
void Fields::operator()(const char* name, Integers& member, unsigned given) {
  visit_as<Integers>(name, member, given);
}
void Fields::operator()(const char* name, std::string& member, unsigned given) {
  visit_as<std::string>(name, member, given);
}

void Fields::operator()(const char* name, int& member, unsigned given) {
  std::int64_t wide = member;
  (*this)(name, wide, given);
  if (!fills()) return;
  if (wide != static_cast<int>(wide)) {
    fail<ShapeError>(source()->op(), name, ' ', wide, " is out of range");
  }
  member = static_cast<int>(wide);
}

void Fields::operator()(const char* name, Shape& member, unsigned given) {
  Integers list(member.begin(), member.end());
  (*this)(name, list, given);
  if (fills()) member = list;
}

void Fields::axes(const char* name, AxisSet axes) {
  Integers list;
  for (std::int64_t axis = 0; axes != 0; ++axis, axes >>= 1) {
    if ((axes & 1) != 0) list.push_back(axis);
  }
  derived(name, list);
}

void Fields::number(const char* name, const Scalar& member) {
  derived(name, member.real());
  identity(member.imag());
  identity(member.integer());
}

std::size_t Fields::choose(const char* name, std::size_t index,
                           std::initializer_list<const char*> names, unsigned given) {
  std::string chosen = names.begin()[index];
  (*this)(name, chosen, given);
  const auto* found = std::find(names.begin(), names.end(), chosen);
  if (found == names.end()) {
    std::string known;
    for (const char* each : names) known += text(known.empty() ? "" : " or ", each);
    fail<ValueError>(source()->op(), name, " must be ", known, ", got ", chosen);
  }
  return static_cast<std::size_t>(found - names.begin());
}

Attrs attributes_of(const OpDef& def, const void* state) { return Lister(def, state).attrs; }

std::string key_of(const OpDef& def, const void* state) { return Lister(def, state).key; }

std::string text_of(const OpDef& def, const void* state) {
  std::string list;
  for (const auto& [name, value] : attributes_of(def, state)) {
    list += text(list.empty() ? "" : ", ", name, '=', shown(value));
  }
  return list.empty() ? def.name : text(def.name, '(', list, ')');
}

Tensors fill_from(const Call& call, const OpDef& def, void* state, std::size_t arity) {
  call.expect_inputs(arity,
                     def.fields != nullptr ? std::numeric_limits<std::size_t>::max() : arity);
  Filler filler(call, arity);
  if (def.fields != nullptr) def.fields(state, filler);
  call.expect_inputs(arity, filler.most_inputs());
  return {call.inputs().begin(), call.inputs().begin() + static_cast<std::ptrdiff_t>(arity)};
}

std::shared_ptr<void> shared_state(const OpDef& def, const void* state) {
  auto room = std::make_unique<std::uint64_t[]>(def.state_size / 8 + 1);
  if (def.state_size != 0) def.copy_state(room.get(), state);
  return {room.release(), [destroy = def.destroy_state](void* copy) {
            if (destroy != nullptr) destroy(copy);
            delete[] static_cast<std::uint64_t*>(copy);
          }};
}

}  // namespace xtape::detail
