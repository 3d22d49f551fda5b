/// \file
/// Reductions, scans and ordering.
///
/// A reduction removes `axes`, or leaves them with length 1 if `keepdims`. `all` reduces to a
/// scalar and `{}` reduces nothing; a repeated axis is a ShapeError. Sums are blocked along every
/// axis, and their bits depend on neither the thread count nor the input's layout.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape {

/// The sum; 0 if empty. Integers wrap.
XTAPE_API Tensor reduce_sum(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// The mean, even where the sum overflows; NaN if empty. An integer mean truncates, and is a
/// ValueError if empty.
XTAPE_API Tensor reduce_mean(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// The product; 1 if empty. Derivatives of every order are right at zeros.
XTAPE_API Tensor reduce_prod(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// `log(reduce_sum(exp(x)))` without overflow; -inf if empty.
XTAPE_API Tensor reduce_logsumexp(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// The greatest element, or NaN if there is one; -inf or the least integer if empty. Ties share
/// the gradient evenly.
XTAPE_API Tensor reduce_max(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// The least element, or NaN if there is one; inf or the greatest integer if empty. Ties share the
/// gradient evenly.
XTAPE_API Tensor reduce_min(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// Whether every element of a bool tensor is true; true if empty.
XTAPE_API Tensor reduce_all(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// Whether some element of a bool tensor is true; false if empty.
XTAPE_API Tensor reduce_any(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// The mean squared distance from the mean: it divides by n. It is real for a complex `x`.
XTAPE_API Tensor reduce_variance(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// The square root of the variance, even where that overflows. Its gradient is 0 where it is 0.
XTAPE_API Tensor reduce_std(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// The Euclidean norm, even where the squares overflow or underflow. It is real for a complex `x`.
/// Its gradient is 0 where it is 0.
XTAPE_API Tensor norm(const Tensor& x, const Axes& axes = all, bool keepdims = false);

/// The int64 position of the first NaN or else the first greatest element along `axis`. An empty
/// axis is a ValueError.
XTAPE_API Tensor argmax(const Tensor& x, int axis);

/// The int64 position of the first NaN or else the first least element along `axis`. An empty axis
/// is a ValueError.
XTAPE_API Tensor argmin(const Tensor& x, int axis);

/// How a scan runs.
struct ScanOptions {
  bool exclusive = false;  ///< Each result leaves out its own element.
  bool reverse = false;    ///< It starts from the end.
};

/// Running sums along `axis`.
XTAPE_API Tensor cumsum(const Tensor& x, int axis, ScanOptions options = {});

/// Running products along `axis`. Derivatives of every order are right at zeros.
XTAPE_API Tensor cumprod(const Tensor& x, int axis, ScanOptions options = {});

/// The elements in ascending order along `axis`, with NaN last. It is stable.
XTAPE_API Tensor sort(const Tensor& x, int axis = -1);

/// The int64 positions that `sort` takes its elements from.
XTAPE_API Tensor argsort(const Tensor& x, int axis = -1);

/// For each of `values`, the first int64 position (the last, if `right`) where it could go in the
/// last axis of `sorted` and keep it in `sort`'s order. A 1-D `sorted` serves `values` of any
/// shape; otherwise the two agree in all dimensions but the last.
XTAPE_API Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);

/// What `top_k` finds.
struct TopK {
  Tensor values;   ///< In descending order.
  Tensor indices;  ///< Their int64 positions.
};

/// The `k` greatest elements along the last axis. NaN comes first, and ties go to the first index.
XTAPE_API TopK top_k(const Tensor& x, std::int64_t k);

}  // namespace xtape
