// The table of op cases. Every registered op has at least one row.
//
// For each row, and each dtype that the registry lists for its op, the tests check the values
// against the row's reference, and that views (transposed, reversed, strided, broadcast) change
// nothing. In float64 and complex128 they check reverse mode, forward mode and second
// order against finite differences. Other dtypes must be a TypeError.
#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "xtape/registry.hpp"

namespace xtape::testing {

using Number = std::complex<double>;
using Position = std::vector<std::int64_t>;

/// A plain row-major array, on which references compute without any xtape op.
struct Array {
  Position shape;
  std::vector<Number> values;

  Array() = default;
  /// Zeros.
  explicit Array(Position dims);
  /// `element(position)` at each position.
  Array(Position dims, const std::function<Number(const Position&)>& element);

  Number& at(const Position& position);
  Number at(const Position& position) const;
  /// The element at the position in a larger shape that this broadcasts to.
  Number broadcast_at(const Position& position) const;
};
using Arrays = std::vector<Array>;

/// Calls `visit` at each position of `shape`, in row-major order.
void for_each_position(const Position& shape, const std::function<void(const Position&)>& visit);

/// One input of a row.
struct Input {
  Position shape;
  /// Seeded values lie in [low, high], rounded for an integer dtype and clamped at 0 for uint8.
  /// Imaginary parts lie in [0.25, 1], away from branch cuts.
  double low = -2, high = 2;
  /// If set, the input always has this dtype: indices, say. If not, the dtype under test.
  std::optional<DType> dtype = none;
  /// If not empty, the elements, in place of seeded ones.
  std::vector<double> values = {};
};

/// An int32 input with the given elements.
inline Input indices(Position shape, std::vector<double> values) {
  return {std::move(shape), 0, 0, int32, std::move(values)};
}

/// Gives the expected outputs. `dtype` is the one under test, for ops that treat integers apart.
/// Results are wrapped or rounded to the dtype of the op's output before they are compared.
using Reference = std::function<Arrays(const Arrays& inputs, DType dtype)>;

/// A reference that applies `f` to each element of the one input.
Reference each(std::function<Number(Number)> f);
/// A reference that applies `f` to each pair of elements of two inputs, with broadcasting.
Reference each_pair(std::function<Number(Number, Number)> f);

struct OpCase {
  /// The registered name. It is run as `call(op, inputs, attrs)`.
  std::string op;
  /// What NumPy and PyTorch call it, for the table in the docs; "" for nothing. An op's first row
  /// gives them.
  std::string numpy, pytorch;
  std::vector<Input> inputs;
  Attrs attrs;
  Reference reference;
  /// If set, runs in place of `call`: to prepare the inputs (a positive definite matrix from any
  /// matrix), or to remove a freedom from the outputs (the signs of eigenvectors).
  MultiFunction run = {};
  /// Multiplies the tolerance of values.
  double slack = 1;
  /// If not empty, the row is for these of the op's dtypes only.
  std::vector<DType> only = {};
};

/// A file adds its rows to the table with `const Rows rows({...});` in an unnamed namespace.
struct Rows {
  explicit Rows(std::vector<OpCase> cases);
};

const std::vector<OpCase>& op_table();

}  // namespace xtape::testing
