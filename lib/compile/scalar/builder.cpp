// The builder's table of instructions, and those that reach outside it. simplify.cpp has the rest.
#include "compile/scalar/builder.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "compile/scalar/eager.hpp"
#include "core/check.hpp"

namespace xtape::detail::scalar {
namespace {

constexpr std::uint64_t empty_entry = ~std::uint64_t{0};
constexpr int most_listed_users = 8;
constexpr std::uint32_t marks_absent = 1;  // as a constant's target

std::uint32_t hash_of(const Instruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  const auto pair = [](std::uint64_t high, std::uint64_t low) { return high << 32 | low; };
  const auto mix = [](std::uint64_t x) { return (x ^ x >> 32) * 0x9E3779B97F4A7C15; };
  const unsigned kind =
      static_cast<unsigned>(instruction.opcode) << 8 | static_cast<unsigned>(instruction.type);
  return mix(mix(pair(a, b)) + pair(c + kind, instruction.target) * 0xD6E8FEB86659FD93 +
             mix(instruction.immediate) * 0xBF58476D1CE4E5B9) >>
         32;
}

bool is_same(const Instruction& x, const Instruction& y) {
  return x.opcode == y.opcode && x.type == y.type && x.operands[0] == y.operands[0] &&
         x.operands[1] == y.operands[1] && x.operands[2] == y.operands[2] && x.target == y.target &&
         x.immediate == y.immediate;
}

void expect_supported(DType type) {
  if (!is_supported(type)) fail<ValueError>("compile", "a kernel cannot hold ", type);
}

// Conversions to integers saturate, and give 0 for NaN.
const char* c_conversion(DType from, DType to) {
  if (to == float32) return "(float)$0";
  if (to == float64) return "(double)$0";
  if (!is_real_float(from)) return to == int32 ? "(int)$0" : "(long long)$0";
  if (to == int32) {
    return "$0 != $0 ? 0 : $0 >= 0x1p31$f ? 2147483647 : $0 <= -0x1p31$f ? -2147483647 - 1 : "
           "(int)$0";
  }
  return "$0 != $0 ? 0 : $0 >= 0x1p63$f ? 9223372036854775807LL : $0 <= -0x1p63$f ? "
         "-9223372036854775807LL - 1 : (long long)$0";
}

void drop_dead_instructions(std::vector<Instruction>& body) {
  std::vector<Value> renamed(body.size(), no_value);  // at first, anything else marks the live
  for (std::size_t i = body.size(); i-- > 0;) {
    if (is_effect(body[i].opcode)) renamed[i] = 0;
    if (renamed[i] == no_value) continue;
    for (const Value operand : body[i].operands) {
      if (operand != no_value) renamed[operand] = 0;
    }
  }
  Value kept = 0;
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (renamed[i] == no_value) continue;
    body[kept] = body[i];
    for (Value& operand : body[kept].operands) {
      if (operand != no_value) operand = renamed[operand];
    }
    renamed[i] = kept++;
  }
  body.resize(kept);
}

void drop_unused_streams(Kernel& kernel) {
  const std::vector<Stream> streams = std::exchange(kernel.streams, {});
  std::vector<std::optional<std::uint32_t>> renamed(streams.size());
  for (Instruction& instruction : kernel.body) {
    if (!has_stream(instruction.opcode)) continue;
    std::optional<std::uint32_t>& number = renamed[instruction.target];
    if (!number) {
      number = kernel.streams.size();
      kernel.streams.push_back(streams[instruction.target]);
    }
    instruction.target = *number;
  }
}

}  // namespace

Builder::Builder(std::vector<std::int64_t> extents) {
  if (extents.size() > most_loops) {
    fail<ValueError>("compile", "expected at most ", most_loops, " loops, got ", extents.size());
  }
  kernel_.extents = std::move(extents);
}

// An equal instruction would be among the users of the latest operand, which are mostly few and
// near. The table, where each look is a cache miss, has only those that do not fit in such a list.
Value Builder::intern(const Instruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  const Value latest = std::max({a + 1, b + 1, c + 1}) - 1;  // `no_value` wraps
  if (latest == no_value) return intern_in_table(instruction);
  int count = 0;
  for (Value user = links_[latest].last_user; user != no_value; user = links_[user].sibling) {
    if (is_same(kernel_.body[user], instruction)) return user;
    ++count;
  }
  if (count == most_listed_users) return intern_in_table(instruction);
  const Value value = append(instruction);
  links_[value].sibling = std::exchange(links_[latest].last_user, value);
  return value;
}

Value Builder::append(const Instruction& instruction) {
  kernel_.body.push_back(instruction);
  links_.emplace_back();
  return static_cast<Value>(size() - 1);
}

Value Builder::intern_in_table(const Instruction& instruction) {
  if (2 * table_count_ >= table_.size()) grow_table();
  const std::uint64_t hash = hash_of(instruction);
  for (std::size_t probe = hash;; ++probe) {
    std::uint64_t& entry = table_[probe & (table_.size() - 1)];
    if (entry == empty_entry) {
      ++table_count_;
      entry = hash << 32 | append(instruction);
      return static_cast<Value>(entry);
    }
    if (entry >> 32 == hash && is_same(kernel_.body[static_cast<Value>(entry)], instruction)) {
      return static_cast<Value>(entry);
    }
  }
}

void Builder::grow_table() {
  const std::size_t capacity = std::max<std::size_t>(64, 4 * table_.size());
  std::vector<std::uint64_t> larger(capacity, empty_entry);
  for (const std::uint64_t entry : table_) {
    if (entry == empty_entry) continue;
    std::size_t probe = entry >> 32;
    while (larger[probe & (capacity - 1)] != empty_entry) ++probe;
    larger[probe & (capacity - 1)] = entry;
  }
  table_ = std::move(larger);
}

Value Builder::constant(DType type, double value) {
  expect_supported(type);
  return intern(constant_instruction(type, value));
}

Value Builder::constant_at(DType type, const void* element) {
  expect_supported(type);
  Instruction constant{Opcode::constant, type};
  std::memcpy(&constant.immediate, element, dtype_size(type));
  return intern(constant);
}

Value Builder::absent(DType type) {
  expect_supported(type);
  Instruction zero{Opcode::constant, type};
  zero.target = marks_absent;
  return intern(zero);
}

std::optional<double> Builder::constant_of(Value value) const {
  if (kernel_.body[value].opcode != Opcode::constant) return std::nullopt;
  return number_in(kernel_.body[value]);
}

bool Builder::is_absent(Value value) const {
  const Instruction& instruction = kernel_.body[value];
  return instruction.opcode == Opcode::constant && instruction.target == marks_absent;
}

// The constant that the kernel gives, or `no_value` if an operand is no constant.
Value Builder::fold(kernels::MapKernel kernel, DType result, const std::array<Value, 3>& operands) {
  alignas(8) std::byte elements[4][8] = {};
  for (std::size_t i = 0; i < 3 && operands[i] != no_value; ++i) {
    const Instruction& operand = kernel_.body[operands[i]];
    if (operand.opcode != Opcode::constant) return no_value;
    std::memcpy(elements[i], &operand.immediate, sizeof operand.immediate);
  }
  const void* const inputs[] = {elements[0], elements[1], elements[2]};
  kernel(elements[3], 1, inputs, 0);
  return constant_at(result, elements[3]);
}

Value Builder::cast(Value x, DType type) {
  expect_supported(type);
  const DType from = type_of(x);
  if (from == type) return x;
  if (is_absent(x)) return absent(type);
  if (type == boolean) return apply(Opcode::not_equal, x, constant(from, 0));
  if (from == boolean) return apply(Opcode::select, x, constant(type, 1), constant(type, 0));
  if (is_real_float(from) && is_real_float(type) && !constant_of(x)) {
    return intern({Opcode::cast, type, {}, {x, no_value, no_value}});
  }
  return call({"cast", cast_kernel(from, type), type, c_conversion(from, type), 0.3F}, {&x, 1});
}

Value Builder::call(const Function& function, Span<const Value> arguments) {
  expect_supported(function.result);
  Instruction call{Opcode::call, function.result};
  if (arguments.empty() || arguments.size() > call.operands.size()) {
    fail<ValueError>(function.name, "expected 1 to 3 arguments in a kernel, got ",
                     arguments.size());
  }
  std::copy(arguments.begin(), arguments.end(), call.operands.begin());
  const Value folded = fold(function.kernel, function.result, call.operands);
  if (folded != no_value) return folded;

  std::vector<Function>& known = kernel_.functions;
  while (call.target < known.size() && known[call.target].kernel != function.kernel) ++call.target;
  if (call.target == known.size()) known.push_back(function);
  return intern(call);
}

Value Builder::repeat(const Builder& source, const Instruction& made,
                      const std::array<Value, 3>& operands) {
  const auto [a, b, c] = operands;
  if (made.opcode == Opcode::constant) return intern(made);
  if (made.opcode == Opcode::cast) return cast(a, made.type);
  if (made.opcode != Opcode::call) return apply(made.opcode, a, b, c);
  const Function function = source.kernel_.functions[made.target];
  return call(function, {operands.data(), b == no_value ? 1U : c == no_value ? 2U : 3U});
}

std::uint32_t Builder::stream_of(std::uint32_t buffer, DType type, const Strides& strides) {
  expect_supported(type);
  Strides used{};
  for (std::size_t loop = 0; loop < extents().size(); ++loop) {
    if (extents()[loop] > 1) used[loop] = strides[loop];
  }
  if (latest_stream_ < kernel_.streams.size()) {
    const Stream& latest = kernel_.streams[latest_stream_];
    if (latest.buffer == buffer && latest.type == type && latest.strides == used) {
      return latest_stream_;
    }
  }
  const auto [entry, is_new] = streams_.try_emplace({buffer, type, used}, kernel_.streams.size());
  if (is_new) kernel_.streams.push_back({buffer, type, used});
  return latest_stream_ = entry->second;
}

Value Builder::load(DType type, std::uint32_t buffer, const Index& index) {
  Instruction load{Opcode::load, type};
  load.target = stream_of(buffer, type, index.strides);
  load.immediate = index.offset;
  return intern(load);
}

// Its operands are an int64 position that is in range, and the stride as a constant.
Value Builder::gather(DType type, std::uint32_t buffer, const Index& index, Value position,
                      std::int64_t stride, std::int64_t count) {
  if (type_of(position) != int32 && type_of(position) != int64) {
    fail<ValueError>("compile", "expected an integer position, got ", type_of(position));
  }
  const Value wide = cast(position, int64), first = constant(int64, 0);
  const Value is_inside = apply(Opcode::logical_and, apply(Opcode::less_equal, first, wide),
                                apply(Opcode::less, wide, constant_at(int64, &count)));
  const Value safe = apply(Opcode::select, is_inside, wide, first);
  if (constant_of(safe)) {
    return load(type, buffer, {index.offset + (*this)[safe].immediate * stride, index.strides});
  }
  const std::array operands{safe, constant_at(int64, &stride), no_value};
  return intern(
      {Opcode::gather, type, {}, operands, stream_of(buffer, type, index.strides), index.offset});
}

void Builder::store(std::uint32_t buffer, const Index& index, Value value) {
  const DType type = type_of(value);
  const std::array operands{value, no_value, no_value};
  append({Opcode::store, type, {}, operands, stream_of(buffer, type, index.strides), index.offset});
}

void Builder::accumulate(std::uint32_t buffer, const Index& index, Value value,
                         Reduction reduction) {
  const DType type = type_of(value);
  if (!is_real_float(type)) fail<ValueError>("compile", "a kernel cannot accumulate ", type);
  if (reduction == Reduction::sum && is_absent(value)) return;
  const std::uint32_t stream = stream_of(buffer, type, index.strides);
  Value& earlier = accumulations_.try_emplace({stream, index.offset}, no_value).first->second;
  if (earlier != no_value) {
    if ((*this)[earlier].reduction != reduction) {
      fail<ValueError>("compile", "a kernel accumulates into one element in two ways");
    }
    value = apply(opcode_of(reduction), (*this)[earlier].operands[0], value);
    kernel_.body[earlier] = {Opcode::constant, type};  // which nothing uses
  }
  earlier = static_cast<Value>(size());
  append({Opcode::accumulate, type, reduction, {value, no_value, no_value}, stream, index.offset});
}

void Builder::check(Value condition, int code) {
  if (type_of(condition) != boolean || code <= 0) {
    fail<ValueError>("compile", "expected a bool and a positive code to check, got ",
                     type_of(condition), " and ", code);
  }
  if (is_constant(condition, 1)) return;
  const std::array operands{condition, no_value, no_value};
  intern({Opcode::check, boolean, {}, operands, static_cast<std::uint32_t>(code)});
}

Kernel Builder::finish() && {
  if (std::count(extents().begin(), extents().end(), 0) > 0) kernel_.body.clear();
  drop_dead_instructions(kernel_.body);
  drop_unused_streams(kernel_);
  return std::move(kernel_);
}

}  // namespace xtape::detail::scalar
