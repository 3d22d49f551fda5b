#include "compile/c/source.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "compile/scalar/eager.hpp"
#include "core/check.hpp"

namespace xtape::detail::scalar {
namespace {

/// A float32 sum of more terms is taken in double.
constexpr std::int64_t longest_float32_sum = 256;

template <class T>
T read(const void* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class T>
std::string float_literal(T value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  char digits[32];
  std::string literal(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
  if (literal.find_first_of(".e") == std::string::npos) literal += ".0";
  return sizeof value == 4 ? literal + 'f' : literal;
}

template <class T>
std::string integer_literal(T value) {
  const char* suffix = sizeof value == 8 ? "LL" : "";
  if (value == std::numeric_limits<T>::min()) return text('(', value + 1, suffix, " - 1)");
  return text(value, suffix);
}

/// In the notation of `Function::c_formula`, for operands of that type.
const char* formula_of(Opcode opcode, DType type) {
  const bool adds = opcode == Opcode::add;
  if ((adds || opcode == Opcode::subtract) && type == int32) {
    return adds ? "(int)((unsigned)$0 + (unsigned)$1)" : "(int)((unsigned)$0 - (unsigned)$1)";
  }
  if ((adds || opcode == Opcode::subtract) && type == int64) {
    return adds ? "(long long)((unsigned long long)$0 + (unsigned long long)$1)"
                : "(long long)((unsigned long long)$0 - (unsigned long long)$1)";
  }
  switch (opcode) {
    case Opcode::add:
      return "$0 + $1";
    case Opcode::subtract:
      return "$0 - $1";
    case Opcode::multiply:
      return "$0 * $1";
    case Opcode::negative:
      return "-$0";
    case Opcode::abs:
      return "fabs$f($0)";
    case Opcode::minimum:
      return "$1 < $0 || $1 != $1 ? $1 : $0";
    case Opcode::maximum:
      return "$1 > $0 || $1 != $1 ? $1 : $0";
    case Opcode::divide:
      return "$0 / $1";
    case Opcode::sqrt:
      return "sqrt$f($0)";
    case Opcode::floor:
      return "floor$f($0)";
    case Opcode::ceil:
      return "ceil$f($0)";
    case Opcode::round:
      return "nearbyint$f($0)";
    case Opcode::mul_no_nan:
      return "$1 == 0 ? 0 : $0 * $1";
    case Opcode::absorbing_multiply:
      return "$0 == 0 || $1 == 0 ? 0 : $0 * $1";
    case Opcode::xdivy:
      return "$0 == 0 ? 0 : $0 / $1";
    case Opcode::equal:
      return "$0 == $1";
    case Opcode::not_equal:
      return "$0 != $1";
    case Opcode::less:
      return "$0 < $1";
    case Opcode::less_equal:
      return "$0 <= $1";
    case Opcode::logical_and:
      return "$0 & $1";
    case Opcode::logical_or:
      return "$0 | $1";
    case Opcode::logical_xor:
      return "$0 ^ $1";
    case Opcode::logical_not:
      return "!$0";
    case Opcode::select:
      return "$0 ? $1 : $2";
    default:
      return type == float32 ? "(double)$0" : "(float)$0";
  }
}

std::string filled_in(const char* formula, DType type,
                      const std::array<std::string, 3>& arguments) {
  std::string expression;
  for (; *formula != '\0'; ++formula) {
    if (*formula != '$') {
      expression += *formula;
    } else if (*++formula != 'f') {
      expression += arguments.at(*formula - '0');
    } else if (type == float32) {
      expression += 'f';
    }
  }
  return expression;
}

class BlockWriter {
 public:
  BlockWriter(const Kernel& kernel, Span<const std::string> buffers)
      : kernel_(kernel), body_(kernel.body), buffers_(buffers) {}

  std::string write() && {
    open("{");
    declare_pointers();
    std::map<Loops, std::vector<Value>> nests;
    for (Value value = 0; value < body_.size(); ++value) {
      if (is_effect(body_[value].opcode)) nests[summed_in_double(body_[value])].push_back(value);
    }
    for (const auto& [summed, effects] : nests) write_nest(summed, effects);
    close();
    return std::move(source_);
  }

 private:
  using Loops = std::vector<std::size_t>;

  static std::string name_of(Value value) { return text('v', value, '_'); }

  void line(const std::string& statement) {
    source_.append(2 * depth_, ' ').append(statement) += '\n';
  }
  void open(const std::string& statement) {
    line(statement);
    ++depth_;
  }
  void close() {
    --depth_;
    line("}");
  }

  void declare_pointers() {
    std::map<std::uint32_t, bool> is_written;  // by stream
    for (const Instruction& instruction : body_) {
      if (has_stream(instruction.opcode))
        is_written[instruction.target] |= is_effect(instruction.opcode);
    }
    for (const auto& [number, writes] : is_written) {
      const Stream& stream = kernel_.streams[number];
      const std::string type = text(writes ? "" : "const ", c_type(stream.type), '*');
      line(text(type, " const p", number, "_ = (", type, ")(", buffers_[stream.buffer], ");"));
    }
  }

  /// The loops that a long float32 sum reduces, and none for any other effect. Such a sum gets a
  /// nest in which they are innermost, so that its total can be a local double.
  Loops summed_in_double(const Instruction& effect) const {
    if (effect.opcode != Opcode::accumulate || effect.reduction != Reduction::sum) return {};
    Loops reduced;
    std::int64_t terms = 1;
    for (std::size_t loop = 0; loop < kernel_.extents.size(); ++loop) {
      if (kernel_.streams[effect.target].strides[loop] != 0) continue;
      reduced.push_back(loop);
      terms *= kernel_.extents[loop];
    }
    return effect.type == float32 && terms > longest_float32_sum ? reduced : Loops();
  }

  void open_loops(const Loops& loops) {
    for (const std::size_t loop : loops) {
      const std::string i = text('i', loop, '_');
      open(text("for (long ", i, " = 0; ", i, " < ", kernel_.extents[loop], "; ++", i, ") {"));
    }
  }

  void close_loops(const Loops& loops) {
    for (std::size_t i = 0; i < loops.size(); ++i) close();
  }

  std::vector<bool> needed_by(const std::vector<Value>& effects) const {
    std::vector<bool> is_needed(body_.size());
    for (const Value effect : effects) is_needed[effect] = true;
    for (std::size_t value = body_.size(); value-- > 0;) {
      for (const Value operand : body_[value].operands) {
        if (is_needed[value] && operand != no_value) is_needed[operand] = true;
      }
    }
    return is_needed;
  }

  void write_nest(const Loops& summed, const std::vector<Value>& effects) {
    Loops outer;
    for (std::size_t loop = 0; loop < kernel_.extents.size(); ++loop) {
      if (std::count(summed.begin(), summed.end(), loop) == 0) outer.push_back(loop);
    }
    const std::vector<Value> totals = summed.empty() ? std::vector<Value>() : effects;
    open_loops(outer);
    for (const Value total : totals) {
      line(text("double ", name_of(total), " = ", element(body_[total]), ';'));
    }
    open_loops(summed);
    const std::vector<bool> is_needed = needed_by(effects);
    for (Value value = 0; value < body_.size(); ++value) {
      if (is_needed[value]) line(statement(value, !summed.empty()));
    }
    close_loops(summed);
    for (const Value total : totals) {
      line(text(element(body_[total]), " = (float)", name_of(total), ';'));
    }
    close_loops(outer);
  }

  std::string element(const Instruction& access) const {
    std::string index = text(access.immediate);
    const Strides& strides = kernel_.streams[access.target].strides;
    for (std::size_t loop = 0; loop < most_loops; ++loop) {
      if (strides[loop] != 0) index += text(" + ", strides[loop], " * i", loop, '_');
    }
    if (access.opcode == Opcode::gather) {
      index += text(" + ", name_of(access.operands[0]), " * ", name_of(access.operands[1]));
    }
    return text('p', access.target, "_[", index, ']');
  }

  std::string expression(const Instruction& instruction) const {
    const auto [a, b, c] = instruction.operands;
    if (instruction.opcode == Opcode::constant) {
      return c_literal(instruction.type, &instruction.immediate);
    }
    if (has_stream(instruction.opcode)) return element(instruction);
    const DType type = body_[a].type;
    const char* formula = formula_of(instruction.opcode, type);
    if (instruction.opcode == Opcode::call) {
      const Function& function = kernel_.functions[instruction.target];
      formula = function.c_formula;
      if (formula == nullptr) fail<ValueError>("to_c", "cannot export ", function.name, " to C");
    }
    return filled_in(formula, type, {name_of(a), name_of(b), name_of(c)});
  }

  std::string statement(Value value, bool has_total) const {
    const Instruction& instruction = body_[value];
    const std::string operand = name_of(instruction.operands[0]);
    switch (instruction.opcode) {
      case Opcode::check:
        return text("if (!", operand, ") return ", instruction.target, ';');
      case Opcode::store:
        return text(element(instruction), " = ", operand, ';');
      case Opcode::accumulate: {
        const std::string total = has_total ? name_of(value) : element(instruction);
        const char* formula = formula_of(opcode_of(instruction.reduction), instruction.type);
        return text(total, " = ", filled_in(formula, instruction.type, {total, operand}), ';');
      }
      default:
        return text("const ", c_type(instruction.type), ' ', name_of(value), " = ",
                    expression(instruction), ';');
    }
  }

  const Kernel& kernel_;
  const std::vector<Instruction>& body_;
  Span<const std::string> buffers_;
  std::string source_;
  std::size_t depth_ = 1;
};

}  // namespace

const char* c_type(DType type) {
  switch (type) {
    case float64:
      return "double";
    case float32:
      return "float";
    case int64:
      return "long long";
    case int32:
      return "int";
    case boolean:
      return "unsigned char";
    default:
      fail<ValueError>("to_c", "cannot export ", type, " to C");
  }
}

std::string c_literal(DType type, const void* element) {
  switch (type) {
    case float64:
      return float_literal(read<double>(element));
    case float32:
      return float_literal(read<float>(element));
    case int64:
      return integer_literal(read<std::int64_t>(element));
    case int32:
      return integer_literal(read<std::int32_t>(element));
    case boolean:
      return read<std::uint8_t>(element) != 0 ? "1" : "0";
    default:
      fail<ValueError>("to_c", "cannot export ", type, " to C");
  }
}

std::string c_block(const Kernel& kernel, Span<const std::string> buffers) {
  return BlockWriter(kernel, buffers).write();
}

}  // namespace xtape::detail::scalar
