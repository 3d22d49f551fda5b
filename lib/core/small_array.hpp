// An array whose length is known at run time, and that allocates only if it is long.
#pragma once

#include <cstddef>

namespace xtape::detail {

template <class T, std::size_t usual = 4>
class SmallArray {
 public:
  /// `size` value-initialised elements.
  explicit SmallArray(std::size_t size) : data_(size <= usual ? own_ : new T[size]()) {}
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;
  ~SmallArray() {
    if (data_ != own_) delete[] data_;
  }

  T* data() { return data_; }
  T& operator[](std::size_t index) { return data_[index]; }

 private:
  T own_[usual] = {};
  T* data_;
};

}  // namespace xtape::detail
