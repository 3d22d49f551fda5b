#include "core/map.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "core/loop.hpp"

namespace xtape::detail {
namespace {

std::int64_t width_of(const Tensor& x) {
  return static_cast<std::int64_t>(dtype_size(node(x).dtype));
}

bool is_brief(const Mapping& mapping, std::int64_t size) {
  return static_cast<float>(size) * mapping.nanoseconds_each < least_parallel_nanoseconds;
}

// Whether every element of `x` is the same one in memory.
bool is_one_element(const Node& x) {
  if (x.contiguous) return x.size == 1;
  for (std::size_t axis = 0; axis < x.shape.size(); ++axis) {
    if (x.strides[axis] != 0 && x.shape[axis] != 1) return false;
  }
  return true;
}

// One run over everything, if each input is as contiguous as the output or is one element.
bool map_flat(const Tensor& out, const Mapping& mapping, Span<const Tensor* const> inputs) {
  const std::int64_t size = node(out).size;
  const void* first[most_map_inputs];
  unsigned scalars = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Node& input = node(*inputs[i]);
    first[i] = input.data;
    if (input.contiguous && input.size == size) continue;
    if (!is_one_element(input)) return false;
    scalars |= 1U << i;
  }
  if (is_brief(mapping, size)) {
    mapping.kernel(mutable_data(out), size, first, scalars);
    return true;
  }
  constexpr std::int64_t block = 256;  // so that threads share no cache line
  parallel_for(divide_up(size, block), mapping.nanoseconds_each * block,
               [&](std::int64_t begin, std::int64_t end) {
                 const void* from[most_map_inputs];
                 for (std::size_t i = 0; i < inputs.size(); ++i) {
                   const std::int64_t skip = ((scalars >> i) & 1) != 0 ? 0 : begin * block;
                   from[i] = static_cast<const char*>(first[i]) + skip * width_of(*inputs[i]);
                 }
                 mapping.kernel(mutable_data<char>(out) + begin * block * width_of(out),
                                std::min(end * block, size) - begin * block, from, scalars);
               });
  return true;
}

// Any layout, a tile at a time. An input that the kernel cannot read where it lies is first copied
// to a buffer that stays in the cache. Array 0 of the loop is the output.
class TiledMap {
 public:
  TiledMap(const Tensor& out, const Mapping& mapping, Span<const Tensor* const> inputs, Loop& loop)
      : out_(out), mapping_(mapping), inputs_(inputs), loop_(loop) {
    // A call a row costs more than copying, where rows are short and many.
    joins_rows_ = loop.columns() < 48 && loop.rows() > 4;
    std::int64_t widest = 4;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::int64_t step = loop.column_stride(i + 1);
      const bool in_place = (step == 0 || step == 1) &&
                            (!joins_rows_ || loop.row_stride(i + 1) == step * loop.columns());
      if (!in_place) buffered_ |= 1U << i;
      if (in_place && step == 0) scalars_ |= 1U << i;
      if (!in_place && !joins_rows_) loop.take_rows_along_contiguous(i + 1);
      widest = std::max(widest, width_of(*inputs[i]));
    }
    // Where no buffer bounds a tile, a larger one has less set-up for its work.
    const std::int64_t tile_size = (buffered_ == 0 ? 4 : 1) * buffer_bytes / widest;
    const std::int64_t least_rows = buffered_ == 0 ? 1 : std::min<std::int64_t>(loop.rows(), 16);
    tile_columns_ = std::min(loop.columns(), tile_size / least_rows);
    tile_rows_ = tile_size / tile_columns_;
  }

  void run() const {
    const std::int64_t tiles = loop_.count_tiles(tile_rows_, tile_columns_);
    const double nanoseconds = static_cast<double>(node(out_).size) *
                               (mapping_.nanoseconds_each + (buffered_ == 0 ? 0 : 0.2));
    parallel_for(tiles, nanoseconds / static_cast<double>(tiles),
                 [&](std::int64_t begin, std::int64_t end) { run_tiles(begin, end); });
  }

 private:
  static constexpr std::int64_t buffer_bytes = 16 << 10;

  // What a buffer holds, since a broadcast input is often the same from tile to tile.
  struct Buffer {
    const char* source = nullptr;
    std::int64_t rows = 0;
    alignas(64) char bytes[buffer_bytes];
  };

  void run_tiles(std::int64_t begin, std::int64_t end) const {
    Buffer buffers[most_map_inputs];
    loop_.visit_tiles(tile_rows_, tile_columns_, begin, end,
                      [&](const Loop::Tile& tile) { run_tile(tile, buffers); });
  }

  void run_tile(const Loop::Tile& tile, Buffer* buffers) const {
    const void* from[most_map_inputs];
    std::int64_t row_bytes[most_map_inputs];
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const std::int64_t width = width_of(*inputs_[i]);
      const char* source = data_of<char>(*inputs_[i]) + tile.offsets[i + 1] * width;
      from[i] = source;
      row_bytes[i] = loop_.row_stride(i + 1) * width;
      if (((buffered_ >> i) & 1) == 0) continue;
      Buffer& buffer = buffers[i];
      if (!joins_rows_ || buffer.source != source || buffer.rows < tile.rows) {
        copy_plane({buffer.bytes, tile.columns, 1},
                   {source, loop_.row_stride(i + 1), loop_.column_stride(i + 1)}, tile.rows,
                   tile.columns, width);
        buffer.source = source;
        buffer.rows = tile.rows;
      }
      from[i] = buffer.bytes;
      row_bytes[i] = tile.columns * width;
    }
    char* to = mutable_data<char>(out_) + tile.offsets[0] * width_of(out_);
    if (joins_rows_) return mapping_.kernel(to, tile.rows * tile.columns, from, scalars_);
    const std::int64_t out_row_bytes = loop_.row_stride(0) * width_of(out_);
    for (std::int64_t row = 0; row < tile.rows; ++row, to += out_row_bytes) {
      for (std::size_t i = 0; row > 0 && i < inputs_.size(); ++i) {
        from[i] = static_cast<const char*>(from[i]) + row_bytes[i];
      }
      mapping_.kernel(to, tile.columns, from, scalars_);
    }
  }

  const Tensor& out_;
  const Mapping& mapping_;
  Span<const Tensor* const> inputs_;
  const Loop& loop_;
  bool joins_rows_;
  unsigned buffered_ = 0, scalars_ = 0;
  std::int64_t tile_rows_, tile_columns_;
};

__attribute__((noinline)) void map_tiled(const Tensor& out, const Mapping& mapping,
                                         Span<const Tensor* const> inputs) {
  const Shape& shape = node(out).shape;
  Strides strides[Loop::most_arrays] = {row_major_strides(shape)};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    strides[i + 1] = broadcast_strides(*inputs[i], shape);
  }
  Loop loop(shape, {strides, inputs.size() + 1});
  TiledMap(out, mapping, inputs, loop).run();
}

// The input that all others broadcast to, if that is plain to see.
const Tensor* leading_input(Span<const Tensor* const> inputs) {
  const Tensor* lead = nullptr;
  for (const Tensor* input : inputs) {
    if (node(*input).shape.empty()) continue;
    if (lead != nullptr && node(*lead).shape != node(*input).shape) return nullptr;
    lead = input;
  }
  return lead != nullptr ? lead : inputs[0];
}

Tensor allocate_broadcast(const Mapping& mapping, Span<const Tensor* const> inputs) {
  if (const Tensor* lead = leading_input(inputs)) return allocate_like(*lead, mapping.result);
  Shape shape = broadcast_shapes(mapping.function, node(*inputs[0]).shape, node(*inputs[1]).shape);
  for (std::size_t i = 2; i < inputs.size(); ++i) {
    shape = broadcast_shapes(mapping.function, shape, node(*inputs[i]).shape);
  }
  return allocate(mapping.function, mapping.result, shape);
}

}  // namespace

void map_into(const Tensor& out, const Mapping& mapping, Span<const Tensor* const> inputs) {
  if (node(out).size != 0 && !map_flat(out, mapping, inputs)) map_tiled(out, mapping, inputs);
}

bool map_over(const Tensor& target, const Mapping& mapping, Span<const Tensor* const> inputs) {
  const Node& out = node(target);
  for (const Tensor* input : inputs) {
    const Node& given = node(*input);
    if (given.dtype != out.dtype ||
        !(follows(given, out) || broadcasts_to(given.shape, out.shape))) {
      return false;
    }
  }
  map_into(target, mapping, inputs);
  return true;
}

Tensor map_broadcasting(const Mapping& mapping, Span<const Tensor* const> inputs) {
  Tensor out = allocate_broadcast(mapping, inputs);
  map_into(out, mapping, inputs);
  return out;
}

}  // namespace xtape::detail
