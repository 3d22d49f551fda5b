/// \file
/// Shapes, axes, and the pieces of a basic index.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <vector>

#include "xtape/dtype.hpp"
#include "xtape/export.hpp"

namespace xtape {

class Tensor;

/// One dimension, from any integer type, so that `{v.size(), 3}` is a Shape.
struct Dim {
  /// From any integer.
  template <class I, IfInteger<I> = 0>
  Dim(I size) : value(static_cast<std::int64_t>(size)) {}
  std::int64_t value;  ///< The length.
};

/// A list of at most 32 dimensions. A short one allocates nothing.
class XTAPE_API Shape {
 public:
  /// The greatest rank.
  static constexpr std::size_t max_rank = 32;

  /// The shape of a scalar.
  Shape() = default;
  /// From a list: `{2, 3}`.
  Shape(std::initializer_list<Dim> dims) : Shape() {
    for (const Dim dim : dims) push_back(dim.value);
  }
  /// From a vector of dimensions.
  Shape(const std::vector<std::int64_t>& dims);
  /// From a 1-D integer tensor: `zeros(shape(x))`.
  Shape(const Tensor& dims);

  Shape(const Shape& other) : rank_(other.rank_), dims_(other.dims_) {
    if (on_heap()) copy_heap();
  }
  Shape(Shape&& other) noexcept : rank_(other.rank_), dims_(other.dims_) { other.rank_ = 0; }
  Shape& operator=(Shape other) noexcept {
    std::swap(rank_, other.rank_);
    std::swap(dims_, other.dims_);
    return *this;
  }
  ~Shape() {
    if (on_heap()) free_heap();
  }

  /// The number of dimensions.
  std::size_t size() const { return rank_; }
  /// Whether this is the shape of a scalar.
  bool empty() const { return rank_ == 0; }
  /// One dimension, unchecked as in `std::vector`. `Tensor::dim` checks.
  std::int64_t operator[](std::size_t axis) const { return begin()[axis]; }
  /// One dimension, to change.
  std::int64_t& operator[](std::size_t axis) { return (on_heap() ? dims_.heap : dims_.own)[axis]; }
  /// The last dimension, unchecked.
  std::int64_t back() const { return begin()[rank_ - 1]; }
  /// The first dimension's address.
  const std::int64_t* begin() const { return on_heap() ? dims_.heap : dims_.own; }
  /// The address after the last dimension.
  const std::int64_t* end() const { return begin() + rank_; }

  /// Appends a dimension. The 33rd is a ShapeError.
  void push_back(std::int64_t dim) {
    if (rank_ < own_capacity) {
      dims_.own[rank_++] = dim;
    } else {
      push_back_on_heap(dim);
    }
  }

  /// Whether the ranks and all dimensions agree.
  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    const std::int64_t* first = a.begin();
    const std::int64_t* second = b.begin();
    for (std::size_t axis = 0; axis < a.rank_; ++axis) {
      if (first[axis] != second[axis]) return false;
    }
    return true;
  }
  /// The opposite of `==`.
  friend bool operator!=(const Shape& a, const Shape& b) { return !(a == b); }
  /// Prints `[2, 3]`.
  friend std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
    return shape.print(stream);
  }

 private:
  static constexpr std::size_t own_capacity = 6;
  union Storage {
    std::int64_t own[own_capacity];
    std::int64_t* heap;  // room for max_rank
  };

  bool on_heap() const { return rank_ > own_capacity; }
  void copy_heap();
  void free_heap() noexcept;
  void push_back_on_heap(std::int64_t dim);
  std::ostream& print(std::ostream& stream) const;

  std::size_t rank_ = 0;
  Storage dims_{};
};

/// The type of `all`.
struct All {};
/// The type of `newaxis`.
struct NewAxis {};
/// The type of `ellipsis`.
struct Ellipsis {};

/// Every axis in a reduction, or a whole dimension in an index.
inline constexpr All all{};
/// In an index, inserts a dimension of length 1.
inline constexpr NewAxis newaxis{};
/// In an index, stands for all the dimensions that the rest leaves out.
inline constexpr Ellipsis ellipsis{};
/// An absent bound of a Slice, or any absent option.
inline constexpr std::nullopt_t none = std::nullopt;

/// Python's `start:stop:step`. Bounds count back if negative, and clamp.
struct Slice {
  std::optional<std::int64_t> start = none;  ///< The first position.
  std::optional<std::int64_t> stop = none;   ///< The position to stop before.
  std::int64_t step = 1;                     ///< Negative goes backwards; not 0.
};

/// `all`, one axis, or a list. The empty list `{}` is no axes at all. Negative axes count back.
class Axes {
 public:
  /// No axes.
  Axes() = default;
  /// Every axis.
  Axes(All /*unused*/) : all_(true) {}
  /// One axis.
  Axes(int axis) { axes_.push_back(axis); }
  /// A list: `{0, -1}`.
  Axes(std::initializer_list<int> axes) {
    for (const int axis : axes) axes_.push_back(axis);
  }
  /// A list made at run time.
  Axes(const std::vector<int>& axes) {
    for (const int axis : axes) axes_.push_back(axis);
  }

  /// Whether this is `all`, in which case the list is empty.
  bool is_all() const { return all_; }
  /// The length of the list.
  std::size_t size() const { return axes_.size(); }
  /// The first listed axis's address.
  const std::int64_t* begin() const { return axes_.begin(); }
  /// The address after the last listed axis.
  const std::int64_t* end() const { return axes_.end(); }
  /// Appends an axis to the list.
  void push_back(int axis) { axes_.push_back(axis); }

 private:
  Shape axes_;
  bool all_ = false;
};

}  // namespace xtape
