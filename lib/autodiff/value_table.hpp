// From an id to what a tape knows of it, for the tensors whose headers the tape may not write.
#pragma once

#include <algorithm>
#include <cstdint>

#include "autodiff/arena.hpp"
#include "autodiff/recorded.hpp"

namespace xtape::detail {

/// Open addressing, at most half full.
class ValueTable {
 public:
  Value* find(std::uint64_t id) const { return count_ == 0 ? nullptr : place_of(id).value; }

  /// `id` is not there yet.
  void insert(std::uint64_t id, Value* value, Arena& arena) {
    if (2 * (count_ + 1) > capacity_) grow(arena);
    place_of(id) = {id, value};
    ++count_;
  }

 private:
  struct Place {
    std::uint64_t id;
    Value* value;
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
