/// \file
/// Tensor: an immutable, strided array with a run-time dtype.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include "xtape/dtype.hpp"
#include "xtape/errors.hpp"
#include "xtape/export.hpp"
#include "xtape/shape.hpp"

namespace xtape {
namespace detail {

template <std::size_t count>
class Part;

/// The part of a tensor's header that inline accessors read.
struct TensorHeader {
  std::atomic<std::uint32_t> references;
  DType dtype;
  bool contiguous;
  bool is_written_in_parts;
  std::int64_t size;
  Shape shape;
};

/// Whether the process has never started a thread, so that a count needs no atomic update, which
/// costs as much as a small op. `std::shared_ptr` asks the same.
inline bool is_single_threaded() {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded != 0;
#else
  return false;
#endif
}

inline void retain(TensorHeader& header) {
  std::atomic<std::uint32_t>& count = header.references;
  if (is_single_threaded()) {
    count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  } else {
    count.fetch_add(1, std::memory_order_relaxed);
  }
}

/// One argument of `Tensor::operator()`.
struct Index {
  enum class Kind : std::uint8_t { position, slice, newaxis, ellipsis };

  template <class I, IfInteger<I> = 0>
  Index(I at) : kind(Kind::position), position(static_cast<std::int64_t>(at)) {}
  Index(const Slice& range) : kind(Kind::slice), slice(range) {}
  Index(All /*unused*/) : kind(Kind::slice) {}
  Index(NewAxis /*unused*/) : kind(Kind::newaxis) {}
  Index(Ellipsis /*unused*/) : kind(Kind::ellipsis) {}

  Kind kind;
  std::int64_t position = 0;
  Slice slice;
};

template <class... Indices>
using IfIndices = std::enable_if_t<(std::is_constructible_v<Index, const Indices&> && ...), int>;

/// Its name is what a compiler prints for `x[i] = value`.
struct use_at_to_write_to_a_part;

struct TensorAccess;
XTAPE_API void release(TensorHeader* header) noexcept;
[[noreturn]] XTAPE_API void throw_undefined(const char* function);

}  // namespace detail

/// How `Tensor::summarize` prints.
struct SummarizeOptions {
  int edge_items = 3;  ///< A dimension longer than twice this is elided.
  int precision = -1;  ///< Significant digits; -1 is the fewest that read back the same.
};

/// An immutable value with a run-time dtype. Copies share storage and identity, and may be read
/// from any thread.
class XTAPE_API Tensor {
 public:
  /// An undefined tensor, which stands for "no gradient". Any op on it throws ValueError.
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : header_(other.header_) {
    if (header_ != nullptr) detail::retain(*header_);
  }
  Tensor(Tensor&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  /// `x[i] = value` would change a temporary, and nothing of `x`.
  template <class Value, class Instead = detail::use_at_to_write_to_a_part>
  void operator=(const Value&) && = delete;  // write x.at(i) = value
  ~Tensor() {
    if (header_ != nullptr) detail::release(header_);
  }

  /// Whether this holds a value.
  bool defined() const { return header_ != nullptr; }
  /// The type of the elements.
  DType dtype() const { return header("dtype").dtype; }
  /// The dimensions.
  const Shape& shape() const { return header("shape").shape; }
  /// The number of dimensions.
  int rank() const { return static_cast<int>(header("rank").shape.size()); }
  /// The number of elements.
  std::int64_t size() const { return header("size").size; }
  /// The length of one axis. A negative axis counts back.
  std::int64_t dim(int axis) const;
  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const { return header("is_contiguous").contiguous; }
  /// The distance between neighbours along each axis, in elements. It may be 0 or negative.
  std::vector<std::int64_t> strides() const;

  /// The only element, converted to `T`. No gradient flows through it.
  template <class T>
  T item() const {
    std::conditional_t<detail::is_stored_as_is<T>, T, detail::Widest<T>> value{};
    read_item(&value, dtype_of<decltype(value)>());
    return static_cast<T>(value);
  }

  /// All elements in row-major order, converted to `T`. No gradient flows through them.
  template <class T>
  std::vector<T> to_vector() const {
    if constexpr (detail::is_stored_as_is<T> && !std::is_same_v<T, bool>) {
      std::vector<T> values(static_cast<std::size_t>(header("to_vector").size));
      read_all(values.data(), dtype_of<T>());
      return values;
    } else {
      using Wide = std::conditional_t<std::is_same_v<T, bool>, double, detail::Widest<T>>;
      std::vector<T> values;
      for (const Wide value : to_vector<Wide>()) values.push_back(static_cast<T>(value));
      return values;
    }
  }

  /// The elements in place. `T` must match the dtype, and the tensor be `contiguous(x)`.
  template <class T>
  const T* data() const {
    static_assert(detail::is_stored_as_is<T>, "no dtype is stored as T");
    return static_cast<const T*>(checked_data(dtype_of<T>()));
  }

  /// The address of the first element, whatever the dtype and `strides()`.
  const void* raw_data() const;

  /// The truth of the only element, for `if (x[0] > 0)`. Any other size is a ShapeError.
  explicit operator bool() const;

  /// The text that `<<` prints: a header, then the elements in NumPy's layout.
  std::string summarize(SummarizeOptions options = {}) const;

  /// One position along the first axis. A negative one counts back.
  Tensor operator[](std::int64_t position) const;

  /// NumPy's basic indexing, without a copy: `x(0, all)`, `x(Slice{1, 4}, newaxis)`.
  template <class... Indices>
  Tensor operator()(const Indices&... indices) const {
    const std::array<detail::Index, sizeof...(Indices)> list{{detail::Index(indices)...}};
    return index(list.data(), list.size());
  }

  /// A part to write to, by the indices of `operator()`: `x.at(0, all) = row`, `x.at(i) += 2`.
  /// That rebinds this tensor, so its copies keep the old value, and gradients flow through it.
  template <class... Indices, detail::IfIndices<Indices...> = 0>
  detail::Part<sizeof...(Indices)> at(const Indices&... indices) & {
    return {this, nullptr, {{detail::Index(indices)...}}, {}};
  }
  /// The same for the rows that an integer tensor lists.
  template <std::size_t count = 0>
  detail::Part<count> at(const Tensor& rows) & {
    rows.header("at");
    return {this, nullptr, {}, rows};
  }

 private:
  friend struct detail::TensorAccess;

  const detail::TensorHeader& header(const char* function) const {
    if (header_ == nullptr) detail::throw_undefined(function);
    return *header_;
  }
  void read_item(void* out, DType as) const;
  void read_all(void* out, DType as) const;
  const void* checked_data(DType as) const;
  Tensor index(const detail::Index* indices, std::size_t count) const;

  detail::TensorHeader* header_ = nullptr;
};

/// A list of tensors.
using Tensors = std::vector<Tensor>;
/// Tensors by name.
using TensorMap = std::map<std::string, Tensor>;

/// Prints `x.summarize()`.
XTAPE_API std::ostream& operator<<(std::ostream& stream, const Tensor& x);

}  // namespace xtape
