// Sets of the numbers below some count, each known by an id, so that a tensor can hold a set in
// each element. The ids are float64, which every op that moves elements takes, and 0 is the empty
// set.
#pragma once

#include "core/check.hpp"
#include "sparse/compressed.hpp"

namespace xtape::detail {

class IndexSets {
 public:
  using Id = std::int32_t;

  /// The set that has only i is i + 1. `function` is for errors.
  IndexSets(const char* function, std::int64_t count);

  Id unite(Id a, Id b);
  Id unite(Span<const Id> ids);

  // Below, an undefined tensor holds empty sets.

  /// The unions of corresponding elements, which broadcast.
  Tensor unite(const Tensor& a, const Tensor& b);
  /// The unions along these axes, which stay with length 1.
  Tensor unite_along(const Tensor& x, AxisSet axes);
  /// Element i of the result unites those of `x` whose element of `places` is i + 1.
  Tensor unite_at(const Tensor& x, const Tensor& places, const Shape& shape);

  /// A row with the members of each element of `x`.
  CompressedRows rows_of(const Tensor& x);

 private:
  // A larger union is only noted, so that a sum that a loop builds up is not copied at each term.
  static constexpr std::size_t most_copied = 256;

  Span<const std::int32_t> items_of(Id id) const {
    return {items_.data() + starts_[id], static_cast<std::size_t>(starts_[id + 1] - starts_[id])};
  }
  bool is_large(Id id) const { return is_noted_[id] || items_of(id).size() > most_copied; }
  Id add(Span<const std::int32_t> items, bool is_noted);
  /// Puts the members in `found_`, sorted.
  void collect(Span<const Id> ids);

  const char* function_;
  std::int64_t count_;
  // Of each set, its members in order or, if it is only noted, the sets that it unites.
  Int32s items_;
  std::vector<std::int64_t> starts_;
  std::vector<bool> is_noted_;
  Int32s least_sizes_;                     // that each is sure to have
  std::vector<std::int64_t> last_visits_;  // by id
  std::int64_t visit_ = 0;
  Int32s found_, pending_;
};

/// The sets of the first numbers, one in each element.
Tensor single_sets(const Shape& shape);

}  // namespace xtape::detail
