// Makes a tensor's header, inline: on a few elements, a call would cost more than the arithmetic.
#pragma once

#include <new>

#include "core/short_shape.hpp"
#include "core/storage.hpp"
#include "core/thread_cache.hpp"

namespace xtape::detail {

inline void* payload_of(Node* node) { return reinterpret_cast<char*>(node) + block_header_bytes; }

/// The header of a contiguous tensor whose elements are the block's payload, but for its shape.
__attribute__((always_inline)) inline Node* construct_node(void* block, std::uint64_t id,
                                                           DType dtype, std::int64_t size) {
  auto* node = new (block) Node;
  node->references.store(1, std::memory_order_relaxed);
  node->dtype = dtype;
  node->contiguous = true;
  node->is_written_in_parts = false;
  node->size = size;
  node->data = payload_of(node);
  node->id = id;
  node->base = nullptr;
  node->tape = 0;
  node->tangents = nullptr;
  node->strides = nullptr;
  return node;
}

Node* new_node_in_general(DType dtype, const Shape& shape, std::int64_t size, std::size_t payload);

/// A header with one reference, and `payload` bytes behind it.
__attribute__((always_inline)) inline Node* new_node(DType dtype, const Shape& shape,
                                                     std::int64_t size, std::size_t payload) {
  ThreadCache* cache = PerThread<ThreadCache>::existing();
  if (XTAPE_LIKELY(cache != nullptr && is_short(shape) && cache->has_id())) {
    if (void* block = cache->try_acquire(payload); XTAPE_LIKELY(block != nullptr)) {
      Node* node = construct_node(block, cache->take_id(), dtype, size);
      copy_short(node->shape, shape);
      return node;
    }
  }
  return new_node_in_general(dtype, shape, size, payload);
}

}  // namespace xtape::detail
