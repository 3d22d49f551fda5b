#include "sparse/index_sets.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "core/storage.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {
namespace {

Int32s ids_of(const Tensor& x) {
  const Tensor ids = packed(converted(x, int32));
  return {data_of<std::int32_t>(ids), data_of<std::int32_t>(ids) + ids.size()};
}

}  // namespace

Tensor single_sets(const Shape& shape) {
  Tensor x = allocate("sparse::jacobian", float64, shape);
  std::iota(mutable_data<double>(x), mutable_data<double>(x) + x.size(), 1.0);
  return x;
}

IndexSets::IndexSets(const char* function, std::int64_t count)
    : function_(function),
      count_(count),
      items_(count),
      starts_(count + 2),
      is_noted_(count + 1),
      least_sizes_(count + 1, 1) {
  least_sizes_[0] = 0;
  std::iota(items_.begin(), items_.end(), 0);
  std::iota(starts_.begin() + 1, starts_.end(), 0);
}

IndexSets::Id IndexSets::add(Span<const std::int32_t> items, bool is_noted) {
  if (is_noted_.size() > most_sparse) throw std::bad_alloc();
  items_.insert(items_.end(), items.begin(), items.end());
  starts_.push_back(static_cast<std::int64_t>(items_.size()));
  auto least = static_cast<std::int32_t>(is_noted ? 0 : items.size());
  for (std::size_t i = 0; is_noted && i < items.size(); ++i)
    least = std::max(least, least_sizes_[items[i]]);
  least_sizes_.push_back(least);
  is_noted_.push_back(is_noted);
  return static_cast<Id>(is_noted_.size() - 1);
}

IndexSets::Id IndexSets::unite(Id a, Id b) {
  if (a == b || b == 0) return a;
  if (a == 0) return b;
  if (is_large(a) || is_large(b)) {
    const Id both[] = {a, b};
    return add(both, true);
  }
  const auto x = items_of(a), y = items_of(b);
  std::int32_t merged[2 * most_copied];
  const auto size = static_cast<std::size_t>(
      std::set_union(x.begin(), x.end(), y.begin(), y.end(), merged) - merged);
  return size == x.size() ? a : size == y.size() ? b : add({merged, size}, false);
}

IndexSets::Id IndexSets::unite(Span<const Id> ids) {
  if (ids.empty()) return 0;
  if (std::all_of(ids.begin(), ids.end(), [&](Id id) { return id == ids[0]; })) return ids[0];
  if (ids.size() == 2) return unite(ids[0], ids[1]);
  if (std::any_of(ids.begin(), ids.end(), [&](Id id) { return is_large(id); })) {
    found_.assign(ids.begin(), ids.end());
    std::sort(found_.begin(), found_.end());
    found_.erase(std::unique(found_.begin(), found_.end()), found_.end());
    return add(found_, true);
  }
  collect(ids);
  return add(found_, false);
}

// A member is marked as visited by the id of the set that has only it.
void IndexSets::collect(Span<const Id> ids) {
  last_visits_.resize(is_noted_.size());
  ++visit_;
  const auto is_new = [&](Id id) { return std::exchange(last_visits_[id], visit_) != visit_; };
  found_.clear();
  pending_.assign(std::make_reverse_iterator(ids.end()), std::make_reverse_iterator(ids.begin()));
  while (!pending_.empty()) {
    const Id id = pending_.back();
    pending_.pop_back();
    if (id > count_ && !is_new(id)) continue;
    for (const std::int32_t item : items_of(id)) {
      if (is_noted_[id]) {
        pending_.push_back(item);
      } else if (is_new(item + 1)) {
        found_.push_back(item);
      }
    }
  }
  if (!std::is_sorted(found_.begin(), found_.end())) std::sort(found_.begin(), found_.end());
}

Tensor IndexSets::unite(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  if (&node(a) == &node(b)) return a;
  const Shape shape = broadcast_shapes(function_, a.shape(), b.shape());
  const auto widened = [&](const Tensor& x) {
    return packed(x.shape() == shape ? x : broadcast_to(x, shape));
  };
  Tensor left = widened(a), right = widened(b), out = allocate_like(left);
  const double *x = data_of<double>(left), *y = data_of<double>(right);
  auto* ids = mutable_data<double>(out);
  for (std::int64_t i = 0; i < node(out).size; ++i) {
    const bool repeats = i > 0 && x[i] == x[i - 1] && y[i] == y[i - 1];
    ids[i] = repeats ? ids[i - 1] : unite(static_cast<Id>(x[i]), static_cast<Id>(y[i]));
  }
  // Along a chain of elementwise ops the sets soon stop growing, and are then one tensor.
  if (std::equal(ids, ids + out.size(), x)) return left;
  return std::equal(ids, ids + out.size(), y) ? right : out;
}

Tensor IndexSets::unite_along(const Tensor& x, AxisSet axes) {
  if (!x.defined() || axes == 0) return x;
  Axes order;
  Shape shape = x.shape();
  for (const unsigned is_united : {0, 1}) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if ((axes >> axis & 1) != is_united) continue;
      order.push_back(axis);
      if (is_united != 0) shape[axis] = 1;
    }
  }
  const Int32s ids = ids_of(transpose(x, order));
  Tensor out = allocate(function_, float64, shape);
  for (std::int64_t i = 0; i < out.size(); ++i) {
    const std::size_t length = ids.size() / out.size();
    mutable_data<double>(out)[i] = unite({ids.data() + i * length, length});
  }
  return out;
}

Tensor IndexSets::unite_at(const Tensor& x, const Tensor& places, const Shape& shape) {
  Tensor out = allocate(function_, float64, shape);
  const CompressedRows groups =
      compress(out.size() + 1, most_sparse, ids_of(places), ids_of(x)).rows;
  for (std::int64_t i = 0; i < out.size(); ++i) {
    mutable_data<double>(out)[i] = unite(groups.row(i + 1));
  }
  return out;
}

CompressedRows IndexSets::rows_of(const Tensor& x) {
  const Int32s ids = ids_of(x);
  std::int64_t least = 0;
  for (const Id id : ids) least += least_sizes_[id];
  if (least > most_sparse) {
    fail<ShapeError>(function_, "the result of shape ", Shape{x.size(), count_}, " has over ",
                     most_sparse, " entries; a user's op or a solve joins all that it takes");
  }
  CompressedRows rows{count_};
  rows.columns.reserve(least);
  Id collected = 0;
  for (const Id id : ids) {
    if (is_noted_[id] && std::exchange(collected, id) != id) collect({&id, 1});
    const Span<const std::int32_t> members = is_noted_[id] ? found_ : items_of(id);
    rows.columns.insert(rows.columns.end(), members.begin(), members.end());
    rows.end_row(function_);
  }
  return rows;
}

}  // namespace xtape::detail
