#include "op_table/op_case.hpp"

#include <algorithm>
#include <iterator>

namespace xtape::testing {
namespace {

std::size_t size_of(const Position& shape) {
  std::size_t size = 1;
  for (const std::int64_t dim : shape) size *= dim;
  return size;
}

std::size_t offset_in(const Position& shape, const Position& position) {
  std::size_t offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (position.at(axis) < 0 || position[axis] >= shape[axis]) {
      throw std::out_of_range("a reference indexes outside an array");
    }
    offset = offset * shape[axis] + position[axis];
  }
  return offset;
}

std::vector<OpCase>& rows() {
  static std::vector<OpCase> table;
  return table;
}

}  // namespace

Array::Array(Position dims) : shape(std::move(dims)), values(size_of(shape)) {}

Array::Array(Position dims, const std::function<Number(const Position&)>& element)
    : shape(std::move(dims)) {
  for_each_position(shape, [&](const Position& position) { values.push_back(element(position)); });
}

Number& Array::at(const Position& position) { return values[offset_in(shape, position)]; }

Number Array::at(const Position& position) const { return values[offset_in(shape, position)]; }

Number Array::broadcast_at(const Position& position) const {
  Position own(position.end() - static_cast<std::ptrdiff_t>(shape.size()), position.end());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) own[axis] = 0;
  }
  return at(own);
}

void for_each_position(const Position& shape, const std::function<void(const Position&)>& visit) {
  Position position(shape.size());
  for (std::size_t left = size_of(shape); left > 0; --left) {
    visit(position);
    for (std::size_t axis = shape.size(); axis-- > 0 && ++position[axis] == shape[axis];) {
      position[axis] = 0;
    }
  }
}

Reference each(std::function<Number(Number)> f) {
  return [f = std::move(f)](const Arrays& inputs, DType /*dtype*/) -> Arrays {
    return {Array(inputs[0].shape, [&](const Position& at) { return f(inputs[0].at(at)); })};
  };
}

Reference each_pair(std::function<Number(Number, Number)> f) {
  return [f = std::move(f)](const Arrays& inputs, DType /*dtype*/) -> Arrays {
    const Array &x = inputs[0], &y = inputs[1];
    Position shape(std::max(x.shape.size(), y.shape.size()), 1);
    for (const Position* own : {&x.shape, &y.shape}) {
      std::transform(own->rbegin(), own->rend(), shape.rbegin(), shape.rbegin(),
                     [](std::int64_t dim, std::int64_t other) { return dim == 1 ? other : dim; });
    }
    return {Array(shape,
                  [&](const Position& at) { return f(x.broadcast_at(at), y.broadcast_at(at)); })};
  };
}

Rows::Rows(std::vector<OpCase> cases) {
  std::move(cases.begin(), cases.end(), std::back_inserter(rows()));
}

const std::vector<OpCase>& op_table() { return rows(); }

}  // namespace xtape::testing
