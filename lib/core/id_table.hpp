// From the id of a tensor or a Variable to what a recorder knows of it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/arena.hpp"
#include "core/span.hpp"

namespace xtape::detail {

/// Open addressing, at most half full. An id that is not there has `Item{}`.
template <class Item>
class IdTable {
 public:
  Item find(std::uint64_t id) const { return count_ == 0 ? Item{} : place_of(id).item; }

  void set(std::uint64_t id, Item item, Arena& arena) {
    if (2 * (count_ + 1) > capacity_) grow(arena);
    Place& place = place_of(id);
    count_ += place.id == 0 ? 1 : 0;
    place = {id, item};
  }

 private:
  struct Place {
    std::uint64_t id;
    Item item;
  };

  Place& place_of(std::uint64_t id) const {
    std::size_t at = (id * 0x9E3779B97F4A7C15) >> shift_;
    while (places_[at].id != id && places_[at].id != 0) at = (at + 1) & (capacity_ - 1);
    return places_[at];
  }

  __attribute__((noinline)) void grow(Arena& arena) {
    const std::size_t capacity = std::max<std::size_t>(16, 4 * capacity_);
    auto* places = static_cast<Place*>(arena.allocate(capacity * sizeof(Place)));
    std::fill_n(places, capacity, Place{});
    const Span<Place> old(std::exchange(places_, places), std::exchange(capacity_, capacity));
    shift_ = __builtin_clzll(capacity) + 1;
    for (const Place& place : old) {
      if (place.id != 0) place_of(place.id) = place;
    }
  }

  Place* places_ = nullptr;
  std::size_t capacity_ = 0, count_ = 0;
  int shift_ = 0;
};

}  // namespace xtape::detail
