// Terms with operators, so that formulas read as mathematics.
#pragma once

#include "compile/loops/dataflow.hpp"

namespace xtape::detail::loops {

struct Number {
  Dataflow* flow = nullptr;
  Term term = no_term;

  DType type() const { return flow->terms().type_of(term); }
  /// A constant of its type.
  Number like(double value) const { return {flow, flow->constant(type(), value)}; }
  Number apply(Opcode opcode, Number b = {nullptr, no_term}, Number c = {nullptr, no_term}) const {
    return {flow, flow->apply(opcode, term, b.term, c.term)};
  }
};

inline Number operator+(Number a, Number b) { return a.apply(Opcode::add, b); }
inline Number operator-(Number a, Number b) { return a.apply(Opcode::subtract, b); }
inline Number operator*(Number a, Number b) { return a.apply(Opcode::multiply, b); }
inline Number operator/(Number a, Number b) { return a.apply(Opcode::divide, b); }
inline Number operator-(Number a) { return a.apply(Opcode::negative); }
inline Number operator<(Number a, Number b) { return a.apply(Opcode::less, b); }
inline Number operator==(Number a, Number b) { return a.apply(Opcode::equal, b); }
inline Number operator&(Number a, Number b) { return a.apply(Opcode::logical_and, b); }
inline Number abs(Number a) { return a.apply(Opcode::abs); }
inline Number sqrt(Number a) { return a.apply(Opcode::sqrt); }
inline Number max(Number a, Number b) { return a.apply(Opcode::maximum, b); }
inline Number min(Number a, Number b) { return a.apply(Opcode::minimum, b); }
inline Number select(Number is, Number a, Number b) { return is.apply(Opcode::select, a, b); }

}  // namespace xtape::detail::loops
