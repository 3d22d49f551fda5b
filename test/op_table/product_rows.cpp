// Rows for the matrix products, convolution and attention.
#include <algorithm>
#include <cmath>

#include "op_table/op_case.hpp"

namespace xtape::testing {
namespace {

using Integers = std::vector<std::int64_t>;

// Small, so that sums of products stay within the narrow dtypes' precision.
Input operand(Position shape) { return {std::move(shape), -1.5, 1.5}; }

Position with_last_two(Position at, std::int64_t row, std::int64_t column) {
  at.resize(at.size() - 2);
  at.insert(at.end(), {row, column});
  return at;
}

std::int64_t from_back(const Position& at, std::size_t back) { return at[at.size() - back]; }

Array swapped(const Array& x, bool conjugate) {
  return {with_last_two(x.shape, from_back(x.shape, 1), from_back(x.shape, 2)),
          [&](const Position& at) {
            const Number value = x.at(with_last_two(at, from_back(at, 1), from_back(at, 2)));
            return conjugate ? std::conj(value) : value;
          }};
}

// The product of two stacks of matrices, whose shape the row states.
Array multiplied(const Position& shape, const Array& a, const Array& b) {
  return {shape, [&](const Position& at) {
            Number sum = 0;
            for (std::int64_t p = 0; p < a.shape.back(); ++p) {
              sum += a.broadcast_at(with_last_two(at, from_back(at, 2), p)) *
                     b.broadcast_at(with_last_two(at, p, at.back()));
            }
            return sum;
          }};
}

OpCase product(const std::string& op, const Position& a, const Position& b, const Position& shape,
               bool swap_a = false, bool swap_b = false) {
  const bool adjoint = op != "MatMul";
  const auto reference = [=](const Arrays& in, DType /*dtype*/) -> Arrays {
    Array left = swap_a ? swapped(in[0], adjoint) : in[0];
    Array right = swap_b ? swapped(in[1], adjoint) : in[1];
    Position full = shape;
    if (b.size() == 1) right.shape.push_back(1), full.push_back(1);
    if (a.size() == 1) left.shape = {1, a[0]}, full.insert(full.end() - 1, 1);
    Array result = multiplied(full, left, right);
    result.shape = shape;
    return {result};
  };
  const Attrs attrs = {{adjoint ? "adj_x" : "transpose_a", swap_a},
                       {adjoint ? "adj_y" : "transpose_b", swap_b}};
  return {op, "matmul", adjoint ? "bmm" : "matmul", {operand(a), operand(b)}, attrs, reference};
}

Arrays dense_reference(const Arrays& in, DType /*dtype*/) {
  Position shape = in[0].shape;
  shape.back() = in[2].shape[0];
  const Array sums = multiplied(shape, in[0], in[1]);
  return {{shape, [&](const Position& at) { return sums.at(at) + in[2].broadcast_at(at); }}};
}

// A convolution whose shapes and leading padding the row states.
struct Window {
  Position images, filters, output;
  Integers strides, dilations, before;
  std::string padding;
  Integers explicit_paddings = {};

  // Adds up the products of two of the three arrays into the other, which is number `result`.
  Array sum_into(std::size_t result, Arrays arrays) const {
    const Position shapes[] = {images, filters, output};
    arrays.insert(arrays.begin() + static_cast<std::ptrdiff_t>(result), Array(shapes[result]));
    const std::int64_t group_outputs = filters[3] / (images[3] / filters[2]);
    for_each_position(output, [&](const Position& out) {
      for_each_position({filters[0], filters[1], filters[2]}, [&](const Position& tap) {
        const std::int64_t y = out[1] * strides[0] + tap[0] * dilations[0] - before[0];
        const std::int64_t x = out[2] * strides[1] + tap[1] * dilations[1] - before[1];
        if (y < 0 || y >= images[1] || x < 0 || x >= images[2]) return;
        const Position at[] = {{out[0], y, x, out[3] / group_outputs * filters[2] + tap[2]},
                               {tap[0], tap[1], tap[2], out[3]},
                               out};
        const std::size_t one = (result + 1) % 3, other = (result + 2) % 3;
        arrays[result].at(at[result]) += arrays[one].at(at[one]) * arrays[other].at(at[other]);
      });
    });
    return arrays[result];
  }

  OpCase row(const char* op, const char* pytorch, std::vector<Input> inputs, std::size_t result,
             std::size_t first, std::size_t second) const {
    Attrs attrs = {{"strides", Integers{1, strides[0], strides[1], 1}},
                   {"dilations", Integers{1, dilations[0], dilations[1], 1}},
                   {"padding", padding}};
    if (!explicit_paddings.empty()) attrs.emplace("explicit_paddings", explicit_paddings);
    return {op,
            "",
            pytorch,
            std::move(inputs),
            attrs,
            [=, window = *this](const Arrays& in, DType /*dtype*/) -> Arrays {
              return {window.sum_into(result, {in[first], in[second]})};
            }};
  }

  static Input sizes(const Position& shape) { return indices({4}, {shape.begin(), shape.end()}); }

  OpCase forward() const {
    return row("Conv2D", "nn.functional.conv2d", {operand(images), operand(filters)}, 2, 0, 1);
  }
  OpCase to_images() const {
    return row("Conv2DBackpropInput", "nn.grad.conv2d_input",
               {sizes(images), operand(filters), operand(output)}, 0, 1, 2);
  }
  OpCase to_filters() const {
    return row("Conv2DBackpropFilter", "nn.grad.conv2d_weight",
               {operand(images), sizes(filters), operand(output)}, 1, 0, 2);
  }
};

const Window plain = {{2, 4, 3, 2}, {2, 2, 2, 3}, {2, 3, 2, 3}, {1, 1}, {1, 1}, {0, 0}, "VALID"};
const Window grouped = {{1, 5, 4, 4}, {3, 2, 2, 2}, {1, 3, 4, 2}, {2, 1}, {1, 3}, {1, 1}, "SAME"};
const Window depthwise = {{1, 3, 4, 2}, {2, 3, 1, 4}, {1, 3, 2, 4}, {1, 2}, {1, 1}, {0, 0}, "SAME"};
const Window padded = {{1, 4, 3, 2}, {3, 2, 2, 2}, {1, 2, 5, 2}, {2, 1},
                       {1, 1},       {1, 3},       "EXPLICIT",   {0, 0, 1, 1, 3, 0, 0, 0}};

OpCase attention(std::vector<Input> inputs, const Position& scores_shape, bool causal,
                 std::int64_t offset = 0, bool grouped = false) {
  const bool biased = inputs.size() > 3 && !inputs[3].dtype;
  const bool masked = inputs.back().dtype.has_value();
  const auto reference = [=](Arrays in, DType /*dtype*/) -> Arrays {
    for (std::size_t i = 1; grouped && i < 3; ++i) {
      const Array few = in[i];
      in[i] = {{scores_shape[0], few.shape[1], few.shape[2]}, [&](const Position& at) {
                 return few.at({at[0] / (scores_shape[0] / few.shape[0]), at[1], at[2]});
               }};
    }
    const Array scores = multiplied(scores_shape, in[0], swapped(in[1], false));
    const Array terms(scores_shape, [&](const Position& at) {
      const bool hidden = (causal && at.back() > from_back(at, 2) + offset) ||
                          (masked && in.back().broadcast_at(at) == 0.0);
      const Number bias = biased ? in[3].broadcast_at(at) : 0;
      return hidden ? 0 : std::exp(scores.at(at) / std::sqrt(in[0].shape.back()) + bias);
    });
    const Array weights(scores_shape, [&](const Position& at) {
      Number total = 0;
      for (std::int64_t key = 0; key < scores_shape.back(); ++key) {
        total += terms.at(with_last_two(at, from_back(at, 2), key));
      }
      return total == 0.0 ? 0 : terms.at(at) / total;
    });
    return {multiplied(with_last_two(scores_shape, from_back(scores_shape, 2), in[2].shape.back()),
                       weights, in[2])};
  };
  return {"Attention",
          "",
          "nn.functional.scaled_dot_product_attention",
          std::move(inputs),
          {{"causal", causal}, {"offset", offset}, {"has_bias", biased}, {"grouped", grouped}},
          reference};
}

const Rows rows({
    product("MatMul", {3, 4}, {4, 2}, {3, 2}),
    product("MatMul", {4, 3}, {2, 4}, {3, 2}, true, true),
    product("MatMul", {2, 1, 2, 3}, {3, 2, 3}, {2, 3, 2, 2}, false, true),
    product("MatMul", {2, 3, 2}, {3, 4}, {2, 2, 4}, true, false),
    product("MatMul", {2, 3}, {2, 3, 4}, {2, 2, 4}),
    product("MatMul", {3}, {2, 3, 2}, {2, 2}),
    product("MatMul", {2, 2, 3}, {3}, {2, 2}),
    product("MatMul", {3}, {3}, {}),
    product("MatMul", {2, 0}, {0, 3}, {2, 3}),
    product("BatchMatMulV2", {2, 3, 2}, {1, 3, 4}, {2, 2, 4}, true, false),
    product("BatchMatMul", {2, 2, 3}, {2, 4, 3}, {2, 2, 4}, false, true),
    {"Dense",
     "",
     "nn.functional.linear",
     {operand({3, 4}), operand({4, 2}), operand({2})},
     {},
     dense_reference},
    {"Dense", "", "", {operand({2, 2, 3}), operand({3, 4}), operand({4})}, {}, dense_reference},
    plain.forward(),
    plain.to_images(),
    plain.to_filters(),
    grouped.forward(),
    grouped.to_images(),
    grouped.to_filters(),
    depthwise.forward(),
    depthwise.to_images(),
    depthwise.to_filters(),
    padded.forward(),
    padded.to_images(),
    padded.to_filters(),
    attention({operand({2, 3, 2}), operand({2, 4, 2}), operand({2, 4, 3})}, {2, 3, 4}, false),
    attention({operand({2, 3, 2}), operand({3, 2}), operand({1, 3, 2})}, {2, 3, 3}, true),
    attention({operand({3, 2}),
               operand({3, 2}),
               operand({3, 2}),
               {{3, 3}, 0, 0, boolean, {0, 1, 1, 1, 1, 0, 1, 0, 1}}},
              {3, 3}, true),
    attention({operand({2, 2, 2}), operand({4, 2}), operand({4, 2}), operand({2, 4})}, {2, 2, 4},
              true, 1),
    attention({operand({2, 2}),
               operand({3, 2}),
               operand({3, 2}),
               operand({2, 1, 3}),
               {{2, 3}, 0, 0, boolean, {0, 1, 1, 0, 0, 0}}},
              {2, 2, 3}, false),
    attention({operand({4, 2, 2}), operand({2, 3, 2}), operand({2, 3, 1}), operand({3})}, {4, 2, 3},
              true, 1, true),
    attention({operand({4, 1, 2}), operand({2, 3, 2}), operand({2, 3, 2}), operand({4, 1, 3})},
              {4, 1, 3}, true, 2, true),
});

}  // namespace
}  // namespace xtape::testing
