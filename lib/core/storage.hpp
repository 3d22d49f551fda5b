// What lies behind a Tensor, and how ops make one. Nothing here is recorded by a tape, and outside
// an op a tracer takes a view, a copy or a conversion for a read on the host.
#pragma once

#include <cstdint>
#include <functional>

#include "core/dtypes.hpp"
#include "xtape/tensor.hpp"

namespace xtape::detail {

/// Distances between neighbours along each axis, in elements.
using Strides = Shape;

struct Value;
struct TangentLink;

/// A tensor's header. It opens a pool block whose payload is the elements, unless they belong to
/// `base`. Only the op that makes a tensor writes to it.
struct Node : TensorHeader {
  void* data;
  std::uint64_t id;       // the tensor's identity
  Node* base;             // the owner of the elements, if this is a view
  std::uint64_t tape;     // the id of the tape that knows this as `value`, or 0
  Value* value;           // valid only while that tape lives
  TangentLink* tangents;  // one for each level of forward mode that reaches this
  std::int64_t* strides;  // null if contiguous
};

struct TensorAccess {
  static Node* node(const Tensor& x) { return static_cast<Node*>(x.header_); }
  /// Takes over one reference.
  static Tensor adopt(Node* node) {
    Tensor x;
    x.header_ = node;
    return x;
  }
  /// Undoes `adopt`: empties the handle without giving up a reference.
  static void disown(Tensor& x) { x.header_ = nullptr; }
};

/// The header of a defined tensor.
inline Node& node(const Tensor& x) { return *TensorAccess::node(x); }

/// The header whose block holds the elements of `x`.
inline Node& owner_of(const Tensor& x) { return node(x).base != nullptr ? *node(x).base : node(x); }

/// The first element.
template <class T = void>
const T* data_of(const Tensor& x) {
  return static_cast<const T*>(node(x).data);
}

/// The first element of a tensor that the caller has just allocated, or that `is_exclusive`.
template <class T = void>
T* mutable_data(const Tensor& x) {
  return static_cast<T*>(node(x).data);
}

/// A contiguous tensor of uninitialised elements. A bad shape is a ShapeError from `function`.
Tensor allocate(const char* function, DType dtype, const Shape& shape);

/// The same, with the shape of `like`.
Tensor allocate_like(const Tensor& like, DType dtype);
inline Tensor allocate_like(const Tensor& like) { return allocate_like(like, node(like).dtype); }

/// A contiguous tensor of zeros.
Tensor allocate_zeros(const char* function, DType dtype, const Shape& shape);

/// A contiguous tensor over someone else's elements, which are never written. `release`, if not
/// empty, runs when the last tensor over them goes, and not at all if this throws.
Tensor borrow(const char* function, const void* data, DType dtype, const Shape& shape,
              std::function<void()> release);

/// A new tensor over the storage of `x`, starting `offset` elements after its first. The caller
/// has checked that the shape's size does not overflow, and that every element lies inside.
Tensor view(const Tensor& x, const Shape& shape, const Strides& strides, std::int64_t offset = 0);

/// A contiguous view of the contiguous `x`, starting `offset` elements after its first.
Tensor contiguous_view(const Tensor& x, const Shape& shape, std::int64_t offset = 0);

/// The same elements under a new identity.
Tensor alias(const Tensor& x);

Strides strides_of(const Tensor& x);
Strides row_major_strides(const Shape& shape);

/// The strides that broadcast `x` to `shape`, which the caller has checked.
Strides broadcast_strides(const Tensor& x, const Shape& shape);

/// Whether `x` is the only handle to its header.
inline bool is_unique(const Tensor& x) {
  return node(x).references.load(std::memory_order_acquire) == 1;
}

/// A copy of a handle that no other thread can reach. The first needs no atomic increment.
inline Tensor copy_unshared(const Tensor& x) {
  if (!is_unique(x)) return x;
  node(x).references.store(2, std::memory_order_relaxed);
  return TensorAccess::adopt(&node(x));
}

/// Whether `x` is contiguous and nothing else can see its elements, so that they may be written.
bool is_exclusive(const Tensor& x);

/// Gives an exclusive tensor whose elements were rewritten a new identity, unknown to any tape.
void renew(const Tensor& x);

/// `x` itself if it is contiguous, or else a row-major copy.
Tensor packed(const Tensor& x);

/// A row-major copy.
Tensor copy_of(const Tensor& x);

/// `x` itself if it has that dtype, or else a contiguous copy converted as by `cast`.
Tensor converted(const Tensor& x, DType dtype);

/// Converts `count` contiguous elements as `cast` does.
void convert(void* to, DType to_dtype, const void* from, DType from_dtype, std::int64_t count);

/// Writes `number` as one element. A TypeError from `function` if the dtype cannot hold it: 2.5 or
/// 2^40 as int32, or a complex number as a real one.
void store_scalar(const char* function, const Scalar& number, DType dtype, void* to);

/// A tensor of rank 0, as `store_scalar` fills it.
Tensor scalar_tensor(const char* function, const Scalar& number, DType dtype);

/// Copies an array of `shape` from one strided layout to another that does not overlap it.
void copy_strided(void* to, const Strides& to_strides, const void* from,
                  const Strides& from_strides, const Shape& shape, std::size_t element_size);

}  // namespace xtape::detail
