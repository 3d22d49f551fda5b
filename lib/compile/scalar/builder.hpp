// Writes a Kernel, folding constants and merging equal instructions as they come, in O(1) each.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "compile/scalar/kernel.hpp"
#include "core/span.hpp"

namespace xtape::detail::scalar {

/// A Value belongs to the builder that gave it. Builders are cheap to make, move and copy, and
/// many may be open at once. Operands of the wrong type, or too many loops, are a ValueError.
///
/// No rewrite changes a NaN, an infinity or an overflow: `x * 1` and `-(-x)` go, and `0 * x` stays.
class Builder {
 public:
  /// The loops' extents, outermost first. With an extent of 0 the kernel does nothing. Loops of one
  /// iteration, and neighbours that could be one loop, cost nothing.
  explicit Builder(std::vector<std::int64_t> extents = {});

  /// `value` as a `type`, converted as `cast` would.
  Value constant(DType type, double value);
  /// The element at that address, bit for bit.
  Value constant_at(DType type, const void* element);
  /// The zero of a derivative that is absent. Unlike a constant 0 it has no sign, so adding it does
  /// nothing. The guarded ops give it for a constant 0, and it stays itself when negated, cast or
  /// scaled by a finite constant.
  Value absent(DType type);

  /// Any Opcode before `constant`. The operands have one type, but for `select`'s condition.
  Value apply(Opcode opcode, Value a, Value b = no_value, Value c = no_value);
  /// Between any two supported types, as the eager op does it.
  Value cast(Value x, DType type);
  /// Of one to three arguments, of any supported types.
  Value call(const Function& function, Span<const Value> arguments);
  /// A constant or a computation of some builder's, on other operands.
  Value repeat(const Builder& source, const Instruction& made,
               const std::array<Value, 3>& operands);

  Value load(DType type, std::uint32_t buffer, const Index& index);
  /// The element `position * stride` past `index`, for an int32 or int64 `position`. One outside
  /// [0, count) reads as position 0, so the caller adds a `check` if that is an error. `count` > 0.
  Value gather(DType type, std::uint32_t buffer, const Index& index, Value position,
               std::int64_t stride, std::int64_t count);

  void store(std::uint32_t buffer, const Index& index, Value value);
  /// Combines a float with what the element holds, so an earlier kernel must have written that: the
  /// identity, or a total so far. The loops along which the stride is 0 are reduced, in an order
  /// that the kernel alone decides. It may be repeated with the same buffer, index and reduction.
  void accumulate(std::uint32_t buffer, const Index& index, Value value, Reduction reduction);
  /// Makes the kernel fail with `code`, which is positive, if the bool is false in any iteration.
  void check(Value condition, int code);

  const std::vector<std::int64_t>& extents() const { return kernel_.extents; }
  /// Makes room for so many instructions.
  void reserve(std::size_t count) { kernel_.body.reserve(count), links_.reserve(count); }
  /// How many instructions there are so far, dead ones included.
  std::size_t size() const { return kernel_.body.size(); }
  const Instruction& operator[](Value value) const { return kernel_.body[value]; }
  DType type_of(Value value) const { return kernel_.body[value].type; }
  /// The number, if it is a constant or `absent`. A large int64 is rounded.
  std::optional<double> constant_of(Value value) const;
  bool is_absent(Value value) const;

  /// The kernel, without the instructions and streams that no effect needs.
  Kernel finish() &&;

 private:
  /// Each instruction heads a list of those whose latest operand it is.
  struct Links {
    Value last_user = no_value, sibling = no_value;
  };

  Value intern(const Instruction& instruction);
  Value intern_in_table(const Instruction& instruction);
  Value append(const Instruction& instruction);
  void grow_table();
  std::uint32_t stream_of(std::uint32_t buffer, DType type, const Strides& strides);
  Value fold(kernels::MapKernel kernel, DType result, const std::array<Value, 3>& operands);
  Value expand(Opcode opcode, Value a, Value b);
  Value expand_for_bools(Opcode opcode, Value a, Value b);
  Value expand_for_integers(Opcode opcode, Value a, Value b);
  Value simplify(Opcode opcode, Value a, Value b, Value c);
  Value simplify_sum(Opcode opcode, Value a, Value b);
  Value simplify_product(Opcode opcode, Value a, Value b);
  Value with_signs_outside(Opcode opcode, Value a, Value b);
  Value simplify_quotient(Opcode opcode, Value a, Value b);
  Value simplify_logic(Opcode opcode, Value a, Value b);
  bool is_constant(Value value, double number) const;
  Value negated_by(Value value) const;

  Kernel kernel_;
  std::vector<Links> links_;
  std::size_t table_count_ = 0;
  std::vector<std::uint64_t> table_;  // open addressing: a hash above a Value
  std::map<std::tuple<std::uint32_t, DType, Strides>, std::uint32_t> streams_;
  std::uint32_t latest_stream_ = 0;
  std::map<std::pair<std::uint32_t, std::int64_t>, Value> accumulations_;  // by stream and offset
};

}  // namespace xtape::detail::scalar
