/// \file
/// Between Eigen and Tensor. Opt-in: it needs Eigen 3.4 or later on the include path.
#pragma once

#include <Eigen/Core>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "xtape/elementwise.hpp"
#include "xtape/interop/buffer.hpp"

namespace xtape {
namespace detail {

template <class T>
using EigenMap = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>,
                            Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

template <class M>
Tensor tensor_over_eigen(const M& matrix, const std::shared_ptr<const void>& owner) {
  if constexpr (M::IsVectorAtCompileTime != 0) {
    return tensor_over(matrix.data(), {matrix.size()}, {matrix.innerStride()}, owner);
  } else {
    return tensor_over(matrix.data(), {matrix.rows(), matrix.cols()},
                       {matrix.rowStride(), matrix.colStride()}, owner);
  }
}

}  // namespace detail

/// Any dense Eigen expression as a Tensor that owns its elements. A temporary matrix or array, of
/// either storage order, hands them over; anything else is evaluated once. A vector has rank 1.
template <class M>
Tensor from_eigen(M&& expression) {
  using Plain = typename std::decay_t<M>::PlainObject;
  const auto owner = std::make_shared<const Plain>(std::forward<M>(expression));
  return detail::tensor_over_eigen(*owner, owner);
}

/// A Tensor over the elements of an Eigen matrix, map or block, without a copy. They must stay
/// alive and unchanged while it, any view of it, or a tape that saved it lives.
template <class M>
Tensor borrow_eigen(const Eigen::DenseBase<M>& matrix) {
  static_assert((M::Flags & Eigen::DirectAccessBit) != 0, "a lazy expression needs from_eigen");
  return detail::tensor_over_eigen(matrix.derived(), nullptr);
}

/// A read-only `Eigen::Map` that keeps a Tensor's elements alive.
template <class T>
class EigenView : public detail::EigenMap<T> {
 private:
  template <class U>
  friend EigenView<U> to_eigen(const Tensor& x);

  EigenView(const Tensor& x, const std::vector<std::int64_t>& strides)
      : detail::EigenMap<T>(static_cast<const T*>(x.raw_data()), x.dim(0),
                            x.rank() == 2 ? x.dim(1) : 1,
                            {strides[0], x.rank() == 2 ? strides[1] : 1}),
        owner_(x) {}

  const Tensor owner_;  // const, so that a view that was moved from keeps its elements too
};

/// A matrix, or a vector as one column, as Eigen sees it. `T` must match the dtype. It copies only
/// a reversed or broadcast view, whose strides Eigen does not take everywhere.
template <class T>
EigenView<T> to_eigen(const Tensor& x) {
  detail::first_element<T>("to_eigen", x);
  if (x.rank() != 1 && x.rank() != 2) {
    throw ShapeError("to_eigen: expected rank 1 or 2, got " + std::to_string(x.rank()));
  }
  const std::vector<std::int64_t> strides = x.strides();
  bool forwards = true;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    forwards = forwards && (strides[axis] > 0 || (strides[axis] == 0 && x.shape()[axis] == 1));
  }
  const Tensor kept = forwards ? x : contiguous(x);
  return EigenView<T>(kept, kept.strides());
}

}  // namespace xtape
