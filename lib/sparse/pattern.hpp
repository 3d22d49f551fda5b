// What the matrices with one pattern share: the pattern, and all that is worked out from it alone.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/check.hpp"
#include "sparse/compressed.hpp"
#include "xtape/sparse.hpp"

namespace xtape::detail {

inline constexpr DTypeSet sparse_dtypes = wide_floats | complexes;

/// A value that is made when some thread first asks for it.
template <class T>
class Lazy {
 public:
  template <class Make>
  const T& get(const Make& make) const {
    const std::lock_guard lock(mutex_);
    return value_ ? *value_ : value_.emplace(make());
  }

 private:
  mutable std::mutex mutex_;
  mutable std::optional<T> value_;
};

class SparsePattern;
using SharedPattern = std::shared_ptr<const SparsePattern>;
struct FactorPlan;

class SparsePattern : public CompressedRows, public std::enable_shared_from_this<SparsePattern> {
 public:
  /// A pattern made from one or two others. It is one of those wherever the two are equal, so that
  /// a loop that makes it again and again analyses it once.
  struct Derived {
    SharedPattern pattern;
    /// Indices for the values of each operand, as the function that gives this says.
    Tensor left = {}, right = {};
  };

  explicit SparsePattern(CompressedRows rows);

  const Shape& shape() const { return shape_; }
  /// No other pattern has it.
  std::uint64_t id() const { return id_; }

  /// Of each entry, as int64.
  const Tensor& row_indices() const;
  const Tensor& column_indices() const;

  /// `left` lists the entries of this that the transpose's are.
  Derived transpose() const;
  /// `left` and `right` are the entries of the sum that the operands' go to, in one column,
  /// or are undefined for an operand that has them all.
  Derived plus(const char* function, const SparsePattern& other) const;
  Derived times(const char* function, const SparsePattern& other) const;

  /// How LU and Cholesky's method order it, for real values and for complex ones.
  Lazy<std::shared_ptr<const FactorPlan>> plans[2][2];

 private:
  enum class Kind : std::uint8_t { transpose, sum, product };
  struct Kept {
    Kind kind;
    std::uint64_t other;
    Derived derived;  // with no pattern if that is an operand, which it must not keep alive
    bool is_other;
  };

  Derived derive(Kind kind, const SparsePattern& other,
                 FunctionRef<CompressedRows(Derived& indices)> make) const;

  Shape shape_;
  std::uint64_t id_;
  Lazy<Tensor> row_indices_, column_indices_;
  mutable std::mutex mutex_;
  mutable std::vector<Kept> kept_;  // the latest used last
};

struct SparseAccess {
  static const SharedPattern& pattern(const sparse::Matrix& a) { return a.pattern_; }
  /// `values` is a vector with one for each entry.
  static sparse::Matrix make(SharedPattern pattern, Tensor values) {
    return {std::move(pattern), std::move(values)};
  }
};

/// A constant int64 vector.
Tensor index_tensor(const Int32s& indices);

/// The matrix of TensorFlow's `indices`, whose shape is [count, 2], and `values`.
sparse::Matrix matrix_of_pairs(const char* function, const Tensor& indices, const Tensor& values,
                               const Shape& shape);

}  // namespace xtape::detail
