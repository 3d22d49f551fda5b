// The products with sparse matrices, as ops on their values. The derivatives of each are others.
//
// Values have the shape [L..., entries], and a dense operand [L..., M..., n] or, if it
// `has_columns`, [L..., M..., n, k]. Only `vmap` gives them leading axes L.
#pragma once

#include "core/pool.hpp"
#include "dispatch/op.hpp"
#include "sparse/pattern.hpp"

namespace xtape::detail {

/// What the ops of a sparse matrix and dense operands share.
struct WithDense {
  SharedPattern pattern;
  bool has_columns;

  void list(Fields& field) {
    field.identity(pattern->id());
    field.identity(has_columns);
  }
  /// Of a dense operand's n.
  int axis() const { return has_columns ? -2 : -1; }
  /// How many vectors or matrices a dense operand has.
  std::int64_t count_in(const Tensor& x) const { return product(x.shape(), 0, x.rank() + axis()); }
  std::int64_t columns_of(const Tensor& x) const { return has_columns ? x.dim(-1) : 1; }
};

/// Checks that `b` can stand on the right of `a`.
WithDense with_dense(const char* function, const sparse::Matrix& a, const Tensor& b);

/// The batching rule of an op on values and a dense operand.
template <class Definition>
Tensor batch_with_dense(const Definition& op, Batch& rows) {
  const bool is_one_matrix = !rows.is_mapped(0) && rows.row_rank(0) == 1;
  return run(op, is_one_matrix ? rows[0] : rows.mapped(0), rows.mapped(1));
}

/// The matrix, or its transpose, times a dense operand.
struct SparseTimesDense : Op {
  static constexpr auto name = "SparseTensorDenseMatMul", function = "sparse::matmul";
  static constexpr auto calculus = Calculus::bilinear;
  static constexpr auto dtypes = sparse_dtypes;
  static constexpr auto saved = saves::crosswise;
  WithDense form;
  bool transposed;

  void fields(Fields& field) { form.list(field), field("transpose_a", transposed); }
  Tensor forward(const Tensor& values, const Tensor& b) const;
  void backward(Backward& step) const;
  Tensor batch(Batch& rows) const { return batch_with_dense(*this, rows); }
  static Tensors call(const Call& call);
};

/// The entries of `left` times the transpose of `right` that the pattern has, summed over M.
struct SampledProduct : Unlisted {
  static constexpr auto name = "SampledProduct";
  static constexpr auto calculus = Calculus::bilinear;
  static constexpr auto saved = saves::crosswise;
  WithDense form;
  std::size_t leading;  // how many axes L has

  void fields(Fields& field) { form.list(field), field("leading", leading); }
  Tensor forward(const Tensor& left, const Tensor& right) const;
  void backward(Backward& step) const;
  Tensor batch(Batch& rows) const;
};

/// Each term of the product c = a b joins an entry of each of the three. This takes the values of
/// two, in that order, and sums their products at the entries of the third.
struct SparseTimesSparse : Op {
  static constexpr auto name = "SparseMatrixSparseMatMul", function = "sparse::matmul";
  static constexpr auto calculus = Calculus::bilinear;
  static constexpr auto dtypes = sparse_dtypes;
  static constexpr auto saved = saves::crosswise;
  static constexpr auto batching = Batching::leading;
  SharedPattern patterns[3];
  int result;  // 0, 1 or 2, for a, b or c

  void fields(Fields& field) {
    for (const SharedPattern& pattern : patterns) field.identity(pattern->id());
    field.identity(result);
  }
  Tensor forward(const Tensor& x, const Tensor& y) const;
  void backward(Backward& step) const;
  static Tensors call(const Call& call);

  /// Calls `f(a's entry, b's entry, c's entry)` for each term of rows [begin, end) of a and c.
  template <class F>
  void for_each_term(std::int64_t begin, std::int64_t end, const F& f) const {
    const SparsePattern &a = *patterns[0], &b = *patterns[1], &c = *patterns[2];
    const Scratch<std::int32_t> scratch(c.width);
    std::int32_t* const entry_at = scratch.data();
    const std::int32_t* const columns = b.columns.data();
    for (std::int64_t i = begin; i < end; ++i) {
      for (std::int32_t at = c.starts[i]; at < c.starts[i + 1]; ++at) entry_at[c.columns[at]] = at;
      for (std::int32_t left = a.starts[i]; left < a.starts[i + 1]; ++left) {
        const std::int32_t k = a.columns[left];
        for (std::int64_t right = b.starts[k], last = b.starts[k + 1]; right < last; ++right) {
          f(left, right, entry_at[columns[right]]);
        }
      }
    }
  }
};

}  // namespace xtape::detail
