#include "xtape/shape.hpp"

#include <algorithm>
#include <ostream>

#include "core/check.hpp"
#include "core/storage.hpp"

namespace xtape {
namespace {

void check_rank(std::size_t rank) {
  if (rank > Shape::max_rank) {
    detail::fail<ShapeError>("Shape", "the rank must be at most ", Shape::max_rank, ", got ", rank);
  }
}

std::vector<std::int64_t> dimensions_in(const Tensor& dims) {
  detail::check_defined("Shape", dims);
  if (!detail::is_integer(dims.dtype())) {
    detail::fail<TypeError>("Shape", "a tensor of dimensions must hold integers, got ",
                            dims.dtype(),
                            "; for a tensor shaped like it, use zeros_like or ones_like");
  }
  if (dims.rank() != 1) {
    detail::fail<ShapeError>("Shape", "a tensor of dimensions must have rank 1, got shape ",
                             dims.shape());
  }
  check_rank(dims.size());
  return dims.to_vector<std::int64_t>();
}

}  // namespace

Shape::Shape(const std::vector<std::int64_t>& dims) {
  check_rank(dims.size());
  for (const std::int64_t dim : dims) push_back(dim);
}

Shape::Shape(const Tensor& dims) : Shape(dimensions_in(dims)) {}

void Shape::copy_heap() {
  auto* copy = new std::int64_t[max_rank];
  std::copy_n(dims_.heap, rank_, copy);
  dims_.heap = copy;
}

void Shape::free_heap() noexcept { delete[] dims_.heap; }

void Shape::push_back_on_heap(std::int64_t dim) {
  check_rank(rank_ + 1);
  if (!on_heap()) {
    auto* heap = new std::int64_t[max_rank];
    std::copy_n(dims_.own, rank_, heap);
    dims_.heap = heap;
  }
  dims_.heap[rank_++] = dim;
}

std::ostream& Shape::print(std::ostream& stream) const { return stream << detail::text(*this); }

}  // namespace xtape
