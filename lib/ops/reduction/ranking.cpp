#include "ops/reduction/ranking.hpp"

#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "ops/reduction/ordinal.hpp"
#include "ops/reduction/reducing.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// An unsigned integer that is ordered as its element is.
using Key = std::uint64_t;

template <class T>
Key key_of(T x) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr int last = 8 * sizeof(T) - 1;
  constexpr Bits sign = Bits{1} << last;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Bits>(x) ^ sign;
  } else {
    const auto bits = same_bits<Bits>(x);
    const Bits negative = -(bits >> last);
    const Bits key = sign + (((bits & ~sign) ^ negative) - negative);
    return std::isnan(x) ? ~Bits{0} : key;
  }
}

struct Item {
  Key key;
  int64_t position;
};

// Sorts a short list by counting the items that come before each. No branch depends on the keys.
void sort_by_counting(Item* to, const Item* items, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const Key key = items[i].key;
    int64_t rank = 0;
#pragma GCC unroll 4
    for (int64_t j = 0; j < i; ++j) rank += items[j].key <= key;
#pragma GCC unroll 4
    for (int64_t j = i + 1; j < count; ++j) rank += items[j].key < key;
    to[rank] = items[i];
  }
}

// A stable sort, which leaves the result in `items` and may swap that with `spare`. It is a radix
// sort from the lowest byte up, which skips the bytes that all keys share.
void sort_items(Item*& items, Item*& spare, int64_t count) {
  constexpr int64_t short_list = 48;
  if (count <= short_list) {
    sort_by_counting(spare, items, count);
    return std::swap(items, spare);
  }
  Key varying = 0;
  for (int64_t i = 0; i < count; ++i) varying |= items[i].key ^ items[0].key;
  for (int shift = 0; shift < 64; shift += 8) {
    if (((varying >> shift) & 0xFF) == 0) continue;
    const Item* from = items;
    Item* to = spare;
    int64_t next[256] = {};
    for (int64_t i = 0; i < count; ++i) ++next[(from[i].key >> shift) & 0xFF];
    int64_t total = 0;
    for (int64_t& start : next) total += std::exchange(start, total);
    for (int64_t i = 0; i < count; ++i) to[next[(from[i].key >> shift) & 0xFF]++] = from[i];
    std::swap(items, spare);
  }
}

// Finds the `count` first of a line, with room for `capacity` candidates.
class Ranker {
 public:
  Ranker(int64_t length, int64_t count, bool greatest_first)
      : length_(length),
        count_(count),
        capacity_(count <= few && count < length ? count : std::min(length, 3 * count)),
        flip_(greatest_first ? ~Key{0} : 0),
        room_(2 * capacity_),
        items_(room_.data()),
        spare_(room_.data() + capacity_) {}

  template <class T>
  const Item* rank(const T* line, int64_t step) {
    const auto element = [&](int64_t k) { return ordinal(line[k * step]); };
    const Key flip = flip_;
    const int64_t length = length_, count = count_, capacity = capacity_;
    for (int64_t k = 0; k < capacity; ++k) items_[k] = {key_of(element(k)) ^ flip, k};
    sort_items(items_, spare_, capacity);

    // Only an element that beats the last of those kept so far is a candidate.
    int64_t held = count;
    Key bound = items_[count - 1].key;
    auto limit = element(items_[count - 1].position);
    for (int64_t k = capacity; k < length; ++k) {
      if (__builtin_expect(flip != 0 ? element(k) <= limit : element(k) >= limit, 1)) continue;
      const Key key = key_of(element(k)) ^ flip;
      if (key >= bound) continue;  // only NaN gets this far in vain
      if (capacity == count) {
        int64_t at = count - 1;
        for (; at > 0 && key < items_[at - 1].key; --at) items_[at] = items_[at - 1];
        items_[at] = {key, k};
      } else {
        items_[held++] = {key, k};
        if (held < capacity) continue;
        sort_items(items_, spare_, std::exchange(held, count));
      }
      bound = items_[count - 1].key;
      limit = element(items_[count - 1].position);
    }
    if (held > count) sort_items(items_, spare_, held);
    return items_;
  }

 private:
  // Up to this many are kept in order by insertion, and more are sorted now and then.
  static constexpr int64_t few = 32;

  int64_t length_, count_, capacity_;
  Key flip_;
  Scratch<Item> room_;
  Item *items_, *spare_;
};

// Several searches run in step and without branches, so that their loads overlap.
template <class T>
void search(int64_t* points, const T* sorted, int64_t length, const T* values, int64_t count,
            bool right) {
  constexpr int64_t together = 16;
  for (int64_t first = 0; first < count; first += together) {
    const int64_t searches = std::min(together, count - first);
    Key keys[together];
    int64_t low[together] = {};
    for (int64_t i = 0; i < searches; ++i) keys[i] = key_of(ordinal(values[first + i]));
    for (int64_t span = length; span > 0; span /= 2) {
      for (int64_t i = 0; i < searches; ++i) {
        const Key probe = key_of(ordinal(sorted[low[i] + (span - 1) / 2]));
        const int64_t is_before = (probe < keys[i]) | (right & (probe == keys[i]));
        low[i] += -is_before & ((span + 1) / 2);
      }
    }
    std::copy_n(low, searches, points + first);
  }
}

}  // namespace

Tensor ranked_positions(const char* function, const Tensor& x, int axis, int64_t count,
                        bool greatest_first) {
  Shape shape = node(x).shape;
  shape[axis] = count;
  Tensor positions = allocate(function, int64, shape);
  if (node(positions).size == 0) return positions;
  const Tensor elements = packed(x);
  const AroundAxis dims(node(x).shape, axis);
  const auto nanoseconds = static_cast<double>(dims.length + 10 * count);
  parallel_for(dims.outer * dims.inner, nanoseconds, [&](int64_t begin, int64_t end) {
    Ranker ranker(dims.length, count, greatest_first);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t column = dims.inner == 1 ? 0 : line % dims.inner;
      const Item* items = visit<reals | booleans>(node(elements).dtype, [&](auto zero) {
        const auto* first = data_of<decltype(zero)>(elements);
        return ranker.rank(first + (line - column) * dims.length + column, dims.inner);
      });
      int64_t* out = mutable_data<int64_t>(positions) + (line - column) * count + column;
      for (int64_t k = 0; k < count; ++k) out[k * dims.inner] = items[k].position;
    }
  });
  return positions;
}

Tensor insertion_points(const Tensor& sorted, const Tensor& values, bool right) {
  Tensor points = allocate_like(values, int64);
  if (node(points).size == 0) return points;
  const Tensor rows = packed(sorted), wanted = packed(values);
  const int64_t length = node(sorted).shape.back();
  const int64_t each = sorted.rank() == 1 ? node(values).size : node(values).shape.back();
  parallel_for(node(values).size, 20, [&](int64_t at, int64_t end) {
    while (at < end) {
      const int64_t count = std::min(end - at, each - at % each);
      visit<reals | booleans>(node(rows).dtype, [&](auto zero) {
        using T = decltype(zero);
        search(mutable_data<int64_t>(points) + at, data_of<T>(rows) + at / each * length, length,
               data_of<T>(wanted) + at, count, right);
      });
      at += count;
    }
  });
  return points;
}

}  // namespace xtape::detail
