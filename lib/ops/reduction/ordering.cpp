// Sorting, the greatest k, and searching. Values are gathered at their positions, which gives them
// their gradient.
#include "ops/reduction/ranking.hpp"
#include "ops/reduction/reducing.hpp"
#include "ops/side_by_side.hpp"
#include "xtape/array.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

constexpr DTypeSet ordered = reals | booleans;

// `ranked_positions`, as a step of a composite op.
struct Ranking : Unlisted {
  static constexpr auto name = "Ranking";
  static constexpr auto calculus = Calculus::cut;
  const char* caller;
  int axis;
  std::int64_t count;
  bool greatest_first;

  void fields(Fields& field) {
    field("axis", axis);
    field("count", count);
    field("greatest_first", greatest_first);
  }
  Tensor forward(const Tensor& x) const {
    return ranked_positions(caller, x, axis, count, greatest_first);
  }
  Tensor batch(Batch& rows) const {
    return run(Ranking{{}, caller, Batch::shifted(axis), count, greatest_first}, rows[0]);
  }
};

template <Tensor (*order)(const Tensor&, int)>
struct Sorting : Op {
  static constexpr auto dtypes = ordered;
  int axis;

  void fields(Fields& field) { field("axis", axis); }

  Tensor positions(const char* function, const Tensor& x) const {
    const int along = normalize_axis(function, axis, x.rank());
    return run(Ranking{{}, function, along, x.shape()[along], false}, x);
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(1, 2);
    const Tensor& x = call.input(0);
    return {order(x, normalize_axis(call.op(), call.integer(1, "axis", -1), x.rank()))};
  }
};

struct ArgSort : Sorting<argsort> {
  static constexpr auto name = "ArgSort";
  static constexpr auto function = "argsort";
  static constexpr auto calculus = Calculus::cut;

  Tensor forward(const Tensor& x) const { return positions(function, x); }
  Tensor batch(Batch& rows) const { return argsort(rows[0], Batch::shifted(axis)); }
};

struct Sort : Sorting<sort> {
  static constexpr auto name = "Sort";
  static constexpr auto function = "sort";
  static constexpr auto calculus = Calculus::composite;

  Tensor forward(const Tensor& x) const { return take_along_axis(x, positions(function, x), axis); }
};

struct Greatest : Op {
  static constexpr auto name = "TopKV2";
  static constexpr auto alias = "TopK";
  static constexpr auto function = "top_k";
  static constexpr auto dtypes = ordered;
  static constexpr auto calculus = Calculus::composite;
  std::int64_t k;

  void fields(Fields& field) { field("k", k); }

  Tensors forward(const Tensor& x) const {
    if (x.rank() == 0) fail<ShapeError>(function, "expected rank 1 or more, got a scalar");
    if (k < 0 || k > x.shape().back()) {
      fail<ValueError>(function, "expected k in [0, ", x.shape().back(), "] for shape ", x.shape(),
                       ", got ", k);
    }
    const Tensor positions = run(Ranking{{}, function, x.rank() - 1, k, true}, x);
    return {take_along_axis(x, positions, -1), positions};
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(1, 2);
    const TopK top = top_k(call.input(0), call.integer(1, "k"));
    return {top.values, as_index_type(top.indices, call, "index_type", int32)};
  }
};

template <bool right>
struct Bound : Op {
  static constexpr auto name = right ? "UpperBound" : "LowerBound";
  static constexpr auto function = "searchsorted";
  static constexpr auto dtypes = ordered;
  static constexpr auto calculus = Calculus::cut;

  Tensor forward(const Tensor& sorted, const Tensor& values) const {
    check_same_dtype(function, sorted, values, "sorted and values");
    const std::size_t rank = sorted.shape().size();
    const bool fits = rank == 1 || (rank > 1 && values.shape().size() == rank &&
                                    subshape(sorted.shape(), 0, rank - 1) ==
                                        subshape(values.shape(), 0, rank - 1));
    if (!fits) {
      fail<ShapeError>(function, "expected sorted to be a vector, or to agree with values in all ",
                       "dimensions but the last, got ", sorted.shape(), " and ", values.shape());
    }
    return insertion_points(sorted, values, right);
  }

  static Tensor batch(Batch& rows) {
    const auto search = [&](const Tensor& values) { return searchsorted(rows[0], values, right); };
    if (!rows.is_mapped(0)) {
      return rows.row_rank(0) == 1 ? search(rows[1]) : side_by_side(rows, 1, search);
    }
    const Tensor values = rows.mapped(1);
    if (rows.row_rank(0) > 1) return search(values);
    const Shape lists = {rows.count(), values.size() / rows.count()};
    return reshape(search(reshape(values, lists)), values.shape());
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(2, 2);
    const Tensor points = searchsorted(call.input(0), call.input(1), right);
    return {as_index_type(points, call, "out_type", int32)};
  }
};

}  // namespace

void list_ordering_ops(OpList& ops) {
  ops.add<Sort, ArgSort, Greatest, Bound<false>, Bound<true>>();
}

}  // namespace xtape::detail

namespace xtape {

Tensor sort(const Tensor& x, int axis) { return detail::run(detail::Sort{{{}, axis}}, x); }

Tensor argsort(const Tensor& x, int axis) { return detail::run(detail::ArgSort{{{}, axis}}, x); }

TopK top_k(const Tensor& x, std::int64_t k) {
  Tensors top = detail::run(detail::Greatest{{}, k}, x);
  return {std::move(top[0]), std::move(top[1])};
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  return right ? detail::run(detail::Bound<true>{}, sorted, values)
               : detail::run(detail::Bound<false>{}, sorted, values);
}

}  // namespace xtape
