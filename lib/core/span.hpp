// Borrowed views of an array and of a callable. Neither allocates.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace xtape::detail {

template <class T>
class Span {
 public:
  Span() = default;
  Span(T* first, std::size_t size) : first_(first), size_(size) {}
  template <std::size_t N>
  Span(T (&array)[N]) : first_(array), size_(N) {}
  template <class U>
  Span(const std::vector<U>& items) : first_(items.data()), size_(items.size()) {}

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](std::size_t index) const { return first_[index]; }
  T* begin() const { return first_; }
  T* end() const { return first_ + size_; }

 private:
  T* first_ = nullptr;
  std::size_t size_ = 0;
};

template <class Signature>
class FunctionRef;

template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* target, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(callable_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace xtape::detail
