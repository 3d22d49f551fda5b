#include "random_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>

#include "compile/scalar/builder.hpp"
#include "compile/scalar/eager.hpp"
#include "core/check.hpp"
#include "core/storage.hpp"
#include "kernels/elementwise.hpp"
#include "xtape/xtape.hpp"

namespace xtape::detail::scalar {
namespace {

using O = Opcode;
using std::int64_t;
using Buffer = RandomKernel::Buffer;

constexpr double inf = INFINITY;

std::vector<std::byte> bytes_of(const Tensor& x) {
  const auto* first = static_cast<const std::byte*>(node(x).data);
  return {first, first + x.size() * dtype_size(x.dtype())};
}

double number_at(const std::vector<std::byte>& bytes, DType type, std::size_t index) {
  Instruction constant{O::constant, type};
  std::memcpy(&constant.immediate, &bytes[index * dtype_size(type)], dtype_size(type));
  return number_in(constant);
}

class Generator {
 public:
  Generator(RandomKernel& made, unsigned seed)
      : made_(made), random_(seed), builder_(random_extents()) {
    for (const int64_t extent : builder_.extents()) count_ *= extent;
    types_ = one_of<std::vector<DType>>({{float64},
                                         {float32},
                                         {float64, boolean},
                                         {float32, float32, boolean, int32},
                                         {float32, float64, boolean, int32, int64}});
    special_percent_ = one_of({0, 0, 2, 20});
    guarded_percent_ = one_of({0, 5, 40});
    call_percent_ = one_of({0, 0, 3, 15});
    reach_ = one_of({2, 3, 10, 1000});
    is_dense_ = chance(30);
  }

  void run() {
    const int length = count_ > 3000 ? one_of({4, 30}) : one_of({3, 12, 40, 40, 120, 400});
    const int effect_percent = one_of({5, 15, 40}), accumulation_percent = one_of({0, 0, 30, 100});
    for (int i = 0; i < length; ++i) {
      add_value(one_of(types_));
      if (i + 1 < length && !chance(effect_percent)) continue;
      const DType type = one_of(types_);
      is_real_float(type) && chance(accumulation_percent) ? add_accumulations(type)
                                                          : add_stores(type);
    }
    if (chance(25)) add_checks();
    made_.kernel = std::move(builder_).finish();
  }

 private:
  struct Node {
    Value value;
    Expected expected;
  };

  /// A buffer that has `width` neighbouring elements for each iteration.
  struct Array {
    std::uint32_t buffer;
    Index index;
    int64_t width;
    Tensor elements;
  };

  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  bool chance(int percent) { return below(100) < percent; }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(static_cast<int64_t>(choices.size()))];
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return one_of(std::vector<T>(choices));
  }

  std::vector<int64_t> random_extents() {
    const int64_t columns = chance(50) ? 1 + below(40) : one_of({4, 8, 16, 32, 64, 100, 257});
    switch (below(16)) {
      case 0:
        return {2040 + below(40)};
      case 1:
        return one_of<std::vector<int64_t>>(
            {{9000 + below(40)}, {300, columns % 37 + 1}, {3, 2050}});
      case 2:
        return {1 + below(3), 1 + below(3), 1 + below(4), columns};
      case 3:
        return {2, 1 + below(2), 2, 1 + below(2), 1 + below(3), 1 + below(9)};
      default:
        return one_of<std::vector<int64_t>>({{}, {columns}, {1 + below(20), columns}});
    }
  }

  // Most have few digits, so that their products are exact.
  double random_number() {
    if (chance(special_percent_)) {
      return one_of<double>(
          {NAN, inf, -inf, 0, -0.0, 3e38, -1e308, 1e-40, 5e-324, 0x1p31, -0x1p63, 0.1});
    }
    return static_cast<double>(below(33) - 16) / (chance(50) ? 1 : 4);
  }

  Tensor random_elements(DType type, int64_t count) {
    std::vector<double> numbers(count);
    for (double& number : numbers) number = type == boolean ? chance(50) : random_number();
    return cast(constant(numbers), type);
  }

  std::uint32_t add_buffer(const Tensor& elements) {
    const std::vector<std::byte> bytes = bytes_of(elements);
    made_.buffers.push_back(
        {elements.dtype(), bytes, bytes, std::vector<Trust>(elements.size()), {}});
    return static_cast<std::uint32_t>(made_.buffers.size() - 1);
  }

  Array add_array(DType type, int broadcast_percent) {
    std::vector<std::size_t> loops(builder_.extents().size());
    std::iota(loops.rbegin(), loops.rend(), 0);
    const auto irregular = [&](int percent) { return !is_dense_ && chance(percent); };
    if (irregular(20)) std::shuffle(loops.begin(), loops.end(), random_);
    const int64_t width = irregular(30) ? one_of({2, 3, 9}) : 1;
    Index index{below(3)};
    int64_t size = width;
    for (const std::size_t loop : loops) {
      if (chance(broadcast_percent)) continue;
      const int64_t extent = builder_.extents()[loop];
      index.strides[loop] = irregular(8) ? -size : size;
      if (index.strides[loop] < 0) index.offset += size * (extent - 1);
      size = size * extent + (irregular(30) ? below(4) : 0);
    }
    const Tensor elements = random_elements(type, size + 2);
    return {add_buffer(elements), index, width, elements};
  }

  std::vector<int64_t> positions_of(const Index& index) const {
    std::vector<int64_t> positions{index.offset};
    for (std::size_t loop = 0; loop < builder_.extents().size(); ++loop) {
      std::vector<int64_t> longer;
      for (const int64_t position : positions) {
        for (int64_t i = 0; i < builder_.extents()[loop]; ++i) {
          longer.push_back(position + i * index.strides[loop]);
        }
      }
      positions = std::move(longer);
    }
    return positions;
  }

  const Node& keep(Value value, Expected expected) {
    std::deque<Node>& nodes = nodes_[expected.tensor.dtype()];
    nodes.push_back({value, std::move(expected)});
    return nodes.back();
  }

  const Node& add_loads(DType type) {
    const Array array = add_array(type, one_of({0, 0, 50}));
    for (int64_t i = 0; i < array.width; ++i) {
      if (i > 0 && chance(10)) continue;
      const Index index{array.index.offset + i, array.index.strides};
      keep(builder_.load(type, array.buffer, index),
           Expected(gather(array.elements, constant(positions_of(index)))));
    }
    return nodes_[type].back();
  }

  const Node& add_constant(DType type) {
    const bool is_absent = is_real_float(type) && chance(10);
    const double number = is_absent    ? 0
                          : chance(30) ? one_of<double>({0, -0.0, 1, -1, 2})
                                       : random_number();
    Expected expected(cast(constant(std::vector<double>(count_, number)), type));
    if (is_absent) expected.trust.assign(count_, Trust::unsigned_zero);
    return keep(is_absent ? builder_.absent(type) : builder_.constant(type, number), expected);
  }

  const Node& operand(DType type) {
    const std::deque<Node>& nodes = nodes_[type];
    if (nodes.empty() || chance(8)) return add_loads(type);
    if (chance(8)) return add_constant(type);
    const auto count = static_cast<int64_t>(nodes.size());
    return nodes[count - 1 - below(std::min<int64_t>(count, reach_))];
  }

  void apply(Opcode opcode, std::initializer_list<DType> types) {
    std::vector<Value> values;
    Operands operands;
    for (const DType type : types) {
      const Node& node = operand(type);
      values.push_back(node.value);
      operands.push_back(&node.expected);
    }
    values.resize(3, no_value);
    keep(builder_.apply(opcode, values[0], values[1], values[2]), expect_applied(opcode, operands));
  }

  // These give the same bits in C, as the library's transcendental functions would not.
  void add_call(DType type) {
    const auto of_type = [&](const kernels::FloatKernels& kernels) {
      return type == float32 ? kernels.float32 : kernels.float64;
    };
    const Node &a = operand(type), &b = operand(type), &c = operand(type);
    const Value values[] = {a.value, b.value, c.value};
    const Tensor &x = a.expected.tensor, &y = b.expected.tensor, &z = c.expected.tensor;
    if (chance(40)) {
      const auto kernel = of_type(kernels::division_kernels().reciprocal);
      keep(builder_.call({"reciprocal", kernel, type, "1 / $0"}, {values, 1}),
           expect_derived(1 / x, {&a.expected}));
    } else if (chance(50)) {
      const auto kernel = of_type(kernels::arithmetic_kernels().squared_difference);
      keep(builder_.call({"squared_difference", kernel, type, "($0 - $1) * ($0 - $1)", 5},
                         {values, 2}),
           expect_derived(square(x - y), {&a.expected, &b.expected}));
    } else {
      const auto kernel = of_type(kernels::arithmetic_kernels().clip.floats);
      const char* formula =
          "$0 != $0 || $1 != $1 || $2 != $2 ? NAN : $1 > ($2 < $0 ? $2 : $0) ? $1 : $2 < $0 ? $2 : "
          "$0";
      keep(builder_.call({"clip", kernel, type, formula}, values),
           expect_derived(maximum(minimum(x, z), y), {&a.expected, &b.expected, &c.expected}));
    }
  }

  void add_gather(DType type) {
    const Node& position = operand(types_.back() == int64 && chance(50) ? int64 : int32);
    const int64_t count = 1 + below(9), stride = 1 + below(3);
    Index index{below(3)};
    for (std::size_t loop = 0; loop < builder_.extents().size(); ++loop)
      index.strides[loop] = below(3);
    std::vector<int64_t> positions = positions_of(index);
    const Tensor elements = random_elements(type, positions.back() + count * stride);
    for (int64_t i = 0; i < count_; ++i) {
      const double wanted = position.expected.numbers[i];
      if (wanted >= 0 && wanted < count) positions[i] += static_cast<int64_t>(wanted) * stride;
    }
    keep(builder_.gather(type, add_buffer(elements), index, position.value, stride, count),
         expect_derived(gather(elements, constant(positions)), {&position.expected}));
  }

  void add_cast(DType type) {
    const Node& from = operand(one_of(types_));
    Expected expected(cast(from.expected.tensor, type));
    expected.trust = from.expected.trust;
    keep(builder_.cast(from.value, type), expected);
  }

  void add_bool() {
    const DType of = one_of(types_);
    if (chance(30))
      return apply(one_of({O::logical_and, O::logical_or, O::logical_xor}), {boolean, boolean});
    if (chance(15)) return apply(O::logical_not, {boolean});
    if (is_real_float(of) && chance(20))
      return apply(one_of({O::is_nan, O::is_inf, O::is_finite}), {of});
    apply(one_of({O::equal, O::not_equal, O::less, O::less_equal, O::greater, O::greater_equal}),
          {of, of});
  }

  void add_value(DType type) {
    if (types_.size() > 1 && chance(12)) return apply(O::select, {boolean, type, type});
    if (types_.size() > 1 && chance(8)) return add_cast(type);
    if (types_.size() > 2 && chance(call_percent_ / 2)) return add_gather(type);
    if (type == boolean) return add_bool();
    if (chance(10)) return apply(one_of({O::negative, O::negative, O::abs, O::sign}), {type});
    if (chance(10)) return apply(one_of({O::minimum, O::maximum}), {type, type});
    if (is_real_float(type)) {
      if (chance(call_percent_)) return add_call(type);
      if (chance(guarded_percent_)) {
        return apply(one_of({O::mul_no_nan, O::mul_no_nan, O::absorbing_multiply, O::xdivy}),
                     {type, type});
      }
      if (chance(8)) return apply(one_of({O::sqrt, O::floor, O::ceil, O::round}), {type});
      if (chance(5)) return apply(one_of({O::divide, O::div_no_nan}), {type, type});
    }
    apply(one_of({O::add, O::subtract, O::multiply}), {type, type});
  }

  void add_stores(DType type) {
    const Array array = add_array(type, 0);
    for (int64_t member = 0; member < array.width; ++member) {
      if (member > 0 && chance(10)) continue;
      const Node& stored = operand(type);
      const Index index{array.index.offset + member, array.index.strides};
      builder_.store(array.buffer, index, stored.value);
      Buffer& buffer = made_.buffers[array.buffer];
      const std::vector<std::byte> bytes = bytes_of(stored.expected.tensor);
      const std::vector<int64_t> positions = positions_of(index);
      for (std::size_t i = 0, size = dtype_size(type); i < positions.size(); ++i) {
        std::memcpy(&buffer.after[positions[i] * size], &bytes[i * size], size);
        buffer.trust[positions[i]] = stored.expected.trust[i];
        ++made_.written;
        made_.known += stored.expected.trust[i] != Trust::unknown ? 1 : 0;
      }
    }
  }

  void add_accumulations(DType type) {
    const Array array = add_array(type, one_of({50, 50, 100}));
    const auto reduction = chance(50) ? Reduction::sum : static_cast<Reduction>(below(4));
    for (int64_t i = below(2) - 1; i < array.width; ++i) {
      const Node& term = operand(type);
      const Index index{array.index.offset + below(array.width), array.index.strides};
      builder_.accumulate(array.buffer, index, term.value, reduction);
      Buffer& buffer = made_.buffers[array.buffer];
      const std::vector<int64_t> positions = positions_of(index);
      for (std::size_t k = 0; k < positions.size(); ++k) {
        const double start = number_at(buffer.before, type, positions[k]);
        buffer.totals.try_emplace(positions[k], reduction, type, start)
            .first->second.take(term.expected.numbers[k], term.expected.trust[k]);
      }
    }
  }

  // Each is of a value against its own reference, which is spoiled in at most one iteration.
  void add_checks() {
    for (int code = 1; code <= 2; ++code) {
      const DType type = one_of(types_);
      const Node& checked = operand(type);
      std::vector<int> is_excused(count_), is_spoiled(count_);
      for (int64_t i = 0; i < count_; ++i) {
        is_excused[i] =
            checked.expected.trust[i] == Trust::unknown || std::isnan(checked.expected.numbers[i]);
      }
      if (const int64_t i = chance(50) ? count_ - 1 : below(count_);
          chance(25) && is_excused[i] == 0) {
        is_spoiled[i] = 1;
        made_.failing_checks.insert(code);
      }
      const Value agrees =
          builder_.apply(O::equal, checked.value, load_dense(checked.expected.tensor));
      const Value holds =
          builder_.apply(O::logical_or, agrees, load_dense(constant(is_excused) != 0));
      builder_.check(builder_.apply(O::logical_xor, holds, load_dense(constant(is_spoiled) != 0)),
                     code);
    }
  }

  Value load_dense(const Tensor& elements) {
    Index index;
    int64_t stride = count_;
    for (std::size_t loop = 0; loop < builder_.extents().size(); ++loop) {
      index.strides[loop] = stride /= builder_.extents()[loop];
    }
    return builder_.load(elements.dtype(), add_buffer(elements), index);
  }

  RandomKernel& made_;
  std::mt19937 random_;
  Builder builder_;
  int64_t count_ = 1;
  std::vector<DType> types_;
  int special_percent_, guarded_percent_, call_percent_, reach_;
  bool is_dense_;
  std::map<DType, std::deque<Node>> nodes_;
};

bool is_right(const Buffer& buffer, const std::vector<std::byte>& got, std::size_t i) {
  const std::size_t size = dtype_size(buffer.type);
  const auto total = buffer.totals.find(static_cast<int64_t>(i));
  if (total != buffer.totals.end()) {
    return !total->second.is_known() || total->second.admits(number_at(got, buffer.type, i));
  }
  if (std::memcmp(&got[i * size], &buffer.after[i * size], size) == 0) return true;
  if (buffer.trust[i] == Trust::unknown) return true;
  const double number = number_at(got, buffer.type, i);
  if (buffer.trust[i] == Trust::unsigned_zero) return number == 0;
  return std::isnan(number) && std::isnan(number_at(buffer.after, buffer.type, i));
}

}  // namespace

RandomKernel::RandomKernel(unsigned seed) { Generator(*this, seed).run(); }

std::string RandomKernel::fault_of(const std::function<int(const std::vector<void*>&)>& run) const {
  std::vector<std::vector<std::byte>> contents;
  std::vector<void*> pointers;
  pointers.reserve(buffers.size());
  for (const Buffer& buffer : buffers)
    pointers.push_back(contents.emplace_back(buffer.before).data());
  const int code = run(pointers);
  if (code != 0 || !failing_checks.empty()) {
    return failing_checks.count(code) == 1 ? "" : text("it gave the code ", code);
  }
  for (std::size_t b = 0; b < buffers.size(); ++b) {
    const Buffer& buffer = buffers[b];
    if (buffer.totals.empty() && contents[b] == buffer.after) continue;
    for (std::size_t i = 0; i < buffer.trust.size(); ++i) {
      if (is_right(buffer, contents[b], i)) continue;
      return text("element ", i, " of buffer ", b, " is ", number_at(contents[b], buffer.type, i),
                  buffer.totals.empty() ? ", not " : ", from ",
                  number_at(buffer.after, buffer.type, i));
    }
  }
  return "";
}

}  // namespace xtape::detail::scalar
