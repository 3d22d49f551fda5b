#include "sparse/pattern.hpp"

#include <algorithm>

#include "core/observed.hpp"
#include "core/pool.hpp"
#include "core/storage.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "sparse::Matrix";
constexpr std::size_t most_kept = 8;

Tensor index_column(const Int32s& indices) {
  const Tensor list = index_tensor(indices);
  return contiguous_view(list, {list.size(), 1});
}

}  // namespace

Tensor index_tensor(const Int32s& indices) {
  Tensor list = allocate(function, int64, {indices.size()});
  std::copy(indices.begin(), indices.end(), mutable_data<std::int64_t>(list));
  return list;
}

SparsePattern::SparsePattern(CompressedRows rows)
    : CompressedRows(std::move(rows)), shape_{height(), width}, id_(next_id()) {}

const Tensor& SparsePattern::row_indices() const {
  return row_indices_.get([&] {
    Tensor list = allocate(function, int64, {count()});
    for_each([out = mutable_data<std::int64_t>(list)](auto entry, auto row, auto /*column*/) {
      out[entry] = row;
    });
    return list;
  });
}

const Tensor& SparsePattern::column_indices() const {
  return column_indices_.get([&] { return index_tensor(columns); });
}

SparsePattern::Derived SparsePattern::derive(Kind kind, const SparsePattern& other,
                                             FunctionRef<CompressedRows(Derived&)> make) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(kept_.begin(), kept_.end(), [&](const Kept& kept) {
    return kept.kind == kind && kept.other == other.id_;
  });
  if (found != kept_.end()) {
    std::rotate(found, found + 1, kept_.end());
  } else {
    const Unobserved unobserved;
    Kept kept{kind, other.id_, {}, false};
    CompressedRows rows = make(kept.derived);
    if (!(rows == *this)) {
      kept.is_other = rows == other;
      if (!kept.is_other) kept.derived.pattern = std::make_shared<SparsePattern>(std::move(rows));
    }
    if (kept_.size() == most_kept) kept_.erase(kept_.begin());
    kept_.push_back(std::move(kept));
  }
  Derived result = kept_.back().derived;
  if (!result.pattern) result.pattern = (kept_.back().is_other ? other : *this).shared_from_this();
  return result;
}

SparsePattern::Derived SparsePattern::transpose() const {
  return derive(Kind::transpose, *this, [&](Derived& indices) {
    Placed flipped = transposed(*this);
    Int32s sources(count());
    for (std::int32_t entry = 0; entry < count(); ++entry) sources[flipped.places[entry]] = entry;
    indices.left = index_tensor(sources);
    return std::move(flipped.rows);
  });
}

SparsePattern::Derived SparsePattern::plus(const char* caller, const SparsePattern& other) const {
  return derive(Kind::sum, other, [&](Derived& indices) {
    CompressedRows sum = sum_of(caller, *this, other);
    if (count() != sum.count()) indices.left = index_column(places_in(sum, *this));
    if (other.count() != sum.count()) indices.right = index_column(places_in(sum, other));
    return sum;
  });
}

SparsePattern::Derived SparsePattern::times(const char* caller, const SparsePattern& other) const {
  return derive(Kind::product, other,
                [&](Derived& /*indices*/) { return product_of(caller, *this, other); });
}

}  // namespace xtape::detail
