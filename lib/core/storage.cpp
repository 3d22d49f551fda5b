#include "core/storage.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "core/check.hpp"
#include "core/new_node.hpp"
#include "core/observed.hpp"
#include "core/tangent_link.hpp"

namespace xtape {
namespace detail {
namespace {

static_assert(sizeof(Node) <= block_header_bytes && sizeof(TangentLink) <= block_header_bytes);

// The payload of a node's block is one of: its elements; a view's strides, if it has any; or the
// function that releases borrowed elements.
using Releaser = std::function<void()>;

bool owns_elements(Node* node) { return node->base == nullptr && node->data == payload_of(node); }

__attribute__((noinline)) void delete_node_in_general(Node* node, std::size_t payload) {
  node->~Node();
  ThreadCache::mine().release(node, payload);
}

__attribute__((always_inline)) inline void delete_node(Node* node, std::size_t payload) {
  ThreadCache* cache = PerThread<ThreadCache>::existing();
  if (XTAPE_UNLIKELY(cache == nullptr || !is_short(node->shape) ||
                     !cache->try_release(node, payload))) {
    delete_node_in_general(node, payload);
  }
}

__attribute__((always_inline)) inline Node* new_view(const Tensor& x, const Shape& shape,
                                                     std::int64_t size, std::int64_t offset,
                                                     std::size_t payload) {
  note_host_read(x);
  Node& source = node(x);
  Node* base = source.base != nullptr ? source.base : &source;
  // An atomic update waits for every earlier store, so it comes before the header's.
  retain(*base);
  Tensor until_made = TensorAccess::adopt(base);
  Node* result = new_node(source.dtype, shape, size, payload);
  TensorAccess::disown(until_made);
  // An empty view may start anywhere, so it stays where the source is.
  const auto bytes = size == 0 ? 0 : offset * static_cast<std::int64_t>(dtype_size(source.dtype));
  result->data = static_cast<char*>(source.data) + bytes;
  result->base = base;
  return result;
}

void drop_tangents(Node& node) {
  while (TangentLink* link = node.tangents) {
    node.tangents = link->next;
    link->~TangentLink();
    release_block(link, 0);
  }
}

__attribute__((noinline)) void destroy_in_general(Node* node) {
  drop_tangents(*node);
  if (owns_elements(node)) return delete_node(node, node->size * dtype_size(node->dtype));
  if (Node* base = node->base) {
    delete_node(node, node->contiguous ? 0 : node->shape.size() * sizeof(std::int64_t));
    return release(base);
  }
  auto* stored = static_cast<Releaser*>(payload_of(node));
  const Releaser releaser = std::move(*stored);
  stored->~Releaser();
  delete_node(node, sizeof(Releaser));
  if (releaser) releaser();
}

}  // namespace

Node* new_node_in_general(DType dtype, const Shape& shape, std::int64_t size, std::size_t payload) {
  Shape long_copy = is_short(shape) ? Shape() : shape;  // first, as it may throw
  ThreadCache& cache = ThreadCache::mine();
  Node* node = construct_node(cache.acquire(payload), cache.next_id(), dtype, size);
  is_short(shape) ? copy_short(node->shape, shape) : void(node->shape = std::move(long_copy));
  return node;
}

void release(TensorHeader* header) noexcept {
  // The last handle needs no atomic update: no one else can copy it.
  if (const std::uint32_t count = header->references.load(std::memory_order_acquire); count != 1) {
    if (is_single_threaded()) return header->references.store(count - 1, std::memory_order_relaxed);
    if (header->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  }
  auto* node = static_cast<Node*>(header);
  if (XTAPE_UNLIKELY(!owns_elements(node) || node->tangents != nullptr))
    return destroy_in_general(node);
  delete_node(node, node->size * dtype_size(node->dtype));
}

Tensor allocate(const char* function, DType dtype, const Shape& shape) {
  check_dtype(function, dtype, any_dtype);
  const std::int64_t size = checked_size(function, shape);
  return TensorAccess::adopt(new_node(dtype, shape, size, size * dtype_size(dtype)));
}

Tensor allocate_like(const Tensor& like, DType dtype) {
  const Node& model = node(like);
  return TensorAccess::adopt(
      new_node(dtype, model.shape, model.size, model.size * dtype_size(dtype)));
}

Tensor scalar_tensor(const char* function, const Scalar& number, DType dtype) {
  check_dtype(function, dtype, any_dtype);
  Tensor x = TensorAccess::adopt(new_node(dtype, Shape(), 1, dtype_size(dtype)));
  store_scalar(function, number, dtype, mutable_data(x));
  return x;
}

Tensor allocate_zeros(const char* function, DType dtype, const Shape& shape) {
  Tensor x = allocate(function, dtype, shape);
  std::memset(mutable_data(x), 0, node(x).size * dtype_size(dtype));
  return x;
}

Tensor borrow(const char* function, const void* data, DType dtype, const Shape& shape,
              std::function<void()> release) {
  check_dtype(function, dtype, any_dtype);
  Node* result = new_node(dtype, shape, checked_size(function, shape), sizeof(Releaser));
  new (payload_of(result)) Releaser(std::move(release));
  // An empty buffer may be null, which memcpy does not take.
  result->data = result->size == 0 ? result : const_cast<void*>(data);
  return TensorAccess::adopt(result);
}

Tensor view(const Tensor& x, const Shape& shape, const Strides& strides, std::int64_t offset) {
  std::int64_t size = 1;
  bool row_major = true;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    row_major = row_major && (shape[axis] == 1 || strides[axis] == size);
    size *= shape[axis];
  }
  if (row_major || size == 0) return TensorAccess::adopt(new_view(x, shape, size, offset, 0));
  Node* result = new_view(x, shape, size, offset, shape.size() * sizeof(std::int64_t));
  result->contiguous = false;
  result->strides = static_cast<std::int64_t*>(payload_of(result));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) result->strides[axis] = strides[axis];
  return TensorAccess::adopt(result);
}

Tensor contiguous_view(const Tensor& x, const Shape& shape, std::int64_t offset) {
  return TensorAccess::adopt(new_view(x, shape, product(shape, 0, shape.size()), offset, 0));
}

Tensor alias(const Tensor& x) {
  const Node& source = node(x);
  if (!source.contiguous) return view(x, source.shape, strides_of(x));
  return TensorAccess::adopt(new_view(x, source.shape, source.size, 0, 0));
}

Strides row_major_strides(const Shape& shape) {
  Strides strides = shape;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Strides strides_of(const Tensor& x) {
  const Node& source = node(x);
  if (source.contiguous) return row_major_strides(source.shape);
  Strides strides;
  for (std::size_t axis = 0; axis < source.shape.size(); ++axis) {
    strides.push_back(source.strides[axis]);
  }
  return strides;
}

Strides broadcast_strides(const Tensor& x, const Shape& shape) {
  const Node& source = node(x);
  const std::size_t extra = shape.size() - source.shape.size();
  Strides strides = shape;
  std::int64_t row_major = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::int64_t dim = axis < extra ? 1 : source.shape[axis - extra];
    strides[axis] = dim == 1 ? 0 : source.contiguous ? row_major : source.strides[axis - extra];
    row_major *= dim;
  }
  return strides;
}

bool is_exclusive(const Tensor& x) {
  Node& header = node(x);
  if (!is_unique(x) || !header.contiguous) return false;
  if (header.base == nullptr) return owns_elements(&header);
  return header.base->references.load(std::memory_order_acquire) == 1 && owns_elements(header.base);
}

void renew(const Tensor& x) {
  Node& header = node(x);
  header.id = ThreadCache::mine().next_id();
  header.tape = 0;
  drop_tangents(header);
}

void attach_tangent(const Tensor& x, std::uint64_t level, Tensor tangent,
                    const char* missing_rule) {
  node(x).tangents =
      new (acquire_block(0)) TangentLink{level, std::move(tangent), missing_rule, node(x).tangents};
}

Tensor packed(const Tensor& x) {
  note_host_read(x);
  return node(x).contiguous ? x : copy_of(x);
}

Tensor copy_of(const Tensor& x) {
  note_host_read(x);
  Tensor copy = allocate_like(x);
  const Shape& shape = node(x).shape;
  copy_strided(mutable_data(copy), row_major_strides(shape), data_of(x), strides_of(x), shape,
               dtype_size(node(x).dtype));
  return copy;
}

}  // namespace detail

std::int64_t Tensor::dim(int axis) const {
  const Shape& dims = header("dim").shape;
  return dims[detail::normalize_axis("dim", axis, static_cast<int>(dims.size()))];
}

std::vector<std::int64_t> Tensor::strides() const {
  detail::check_defined("strides", *this);
  const detail::Strides steps = detail::strides_of(*this);
  return {steps.begin(), steps.end()};
}

}  // namespace xtape
