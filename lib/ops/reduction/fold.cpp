// A fold is a series of passes. Each folds one run of neighbouring axes, in blocks, and leaves a
// smaller contiguous array for the next.
#include "ops/reduction/fold.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/loop.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"

namespace xtape::detail {
namespace {

using kernels::fold_block;
using kernels::FoldKernels;
using std::int64_t;

struct Axis {
  int64_t length, stride;
  bool folded;
};

// Axes longer than 1, outermost first.
struct Layout {
  Axis axes[Shape::max_rank + 1];  // a complex number's parts are one more
  int rank = 0;
  int64_t size = 1;

  void append(const Axis& axis) {
    if (axis.length == 1) return;
    axes[rank++] = axis;
    size *= axis.length;
  }

  // The same, but it joins the axis to the last if they lie end to end.
  void merge(const Axis& axis) {
    if (rank == 0 || axes[rank - 1].stride != axis.length * axis.stride) return append(axis);
    axes[rank - 1] = {axes[rank - 1].length * axis.length, axis.stride, axis.folded};
    size *= axis.length;
  }

  Axis take_last() {
    if (rank == 0) return {1, 1, false};
    const Axis last = axes[--rank];
    size = rank == 0 ? 1 : size / last.length;
    return last;
  }

  void make_contiguous() {
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; --axis) {
      axes[axis].stride = stride;
      stride *= axes[axis].length;
    }
  }

  // Where an element lies, from its row-major position.
  int64_t offset_of(int64_t position) const {
    int64_t offset = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      offset += position % axes[axis].length * axes[axis].stride;
      position /= axes[axis].length;
    }
    return rank == 0 ? 0 : offset + position * axes[0].stride;
  }
};

// What one pass reads and does.
struct Source {
  const char* first;
  DType stored, dtype;  // it converts the first to the second
  const FoldKernels* kernels;
  const char* centers;  // laid out as the pass's result
  double scale;
};

// Copies elements [begin, begin + length) of each of `lines` into a row of its own.
void gather_rows(char* to, const char* from, DType dtype, Axis lines, const Layout& run,
                 int64_t begin, int64_t length) {
  const auto size = static_cast<int64_t>(dtype_size(dtype));
  const Axis inner = run.rank == 0 ? Axis{1, 1, true} : run.axes[run.rank - 1];
  for (int64_t done = 0; done < length;) {
    const int64_t piece = std::min(length - done, inner.length - (begin + done) % inner.length);
    copy_plane({to + done * size, length, 1},
               {from + run.offset_of(begin + done) * size, lines.stride, inner.stride},
               lines.length, piece, size);
    done += piece;
  }
}

// Folds one block of lines that no kernel can read where they lie, through a cached copy.
void fold_gathered(char* out, const Source& source, kernels::Lines lines, const Layout& run,
                   int64_t begin, int64_t line_stride) {
  const auto stored_size = static_cast<int64_t>(dtype_size(source.stored));
  const auto size = static_cast<int64_t>(dtype_size(source.dtype));
  const auto* first = static_cast<const char*>(lines.first);
  const auto* centers = static_cast<const char*>(lines.centers);
  const int64_t total = lines.count;
  const int64_t tile = std::min(total, 16 * fold_block / std::max<int64_t>(lines.length, 16));
  const bool converts = source.stored != source.dtype;
  const Scratch<char> gathered(tile * lines.length * stored_size);
  const Scratch<char> wide(converts ? tile * lines.length * size : 0);
  lines.first = converts ? wide.data() : gathered.data();
  lines.stride = lines.length;
  for (int64_t at = 0; at < total; at += tile) {
    lines.count = std::min(tile, total - at);
    lines.centers = centers != nullptr ? centers + at * size : nullptr;
    gather_rows(gathered.data(), first + at * line_stride * stored_size, source.stored,
                {lines.count, line_stride, false}, run, begin, lines.length);
    if (converts) {
      convert(wide.data(), source.dtype, gathered.data(), source.stored,
              lines.count * lines.length);
    }
    source.kernels->rows(out + at * size, lines);
  }
}

// Folds each block of the axes `run`, for each element of the axes `outer` and `lines`. The result
// has the shape [blocks, outer, lines].
void fold_blocks(char* out, const Source& source, const Layout& outer, Axis lines,
                 const Layout& run) {
  const auto stored_size = static_cast<int64_t>(dtype_size(source.stored));
  const auto size = static_cast<int64_t>(dtype_size(source.dtype));
  const int64_t step = run.rank == 0 ? 1 : run.axes[0].stride;
  const bool is_direct = source.stored == source.dtype && run.rank <= 1;
  const bool by_rows = is_direct && step == 1 && (run.size > 1 || lines.length == 1);
  const bool by_columns = is_direct && !by_rows && lines.stride == 1 && lines.length > 1;

  if (by_rows && outer.size * lines.length == 1 && source.centers == nullptr &&
      run.size >= 2 * fold_block) {
    // The whole blocks of a lone line are rows, which one call of the kernel streams through.
    const int64_t whole = run.size / fold_block;
    Layout block;
    block.append({fold_block, 1, true});
    fold_blocks(out, source, outer, {whole, fold_block, false}, block);
    if (run.size == whole * fold_block) return;
    return source.kernels->rows(
        out + whole * size, {source.first + whole * fold_block * size, 1, run.size % fold_block, 0,
                             nullptr, source.scale});
  }

  const auto fold_block_of = [&](int64_t position, int64_t block, int64_t line, int64_t count) {
    const int64_t begin = block * fold_block;
    const int64_t result = position * lines.length + line;
    const char* first =
        source.first + (outer.offset_of(position) + line * lines.stride) * stored_size;
    char* to = out + (block * outer.size * lines.length + result) * size;
    kernels::Lines work = {first,
                           count,
                           std::min(fold_block, run.size - begin),
                           by_rows ? lines.stride : step,
                           source.centers != nullptr ? source.centers + result * size : nullptr,
                           source.scale};
    if (!by_rows && !by_columns) return fold_gathered(to, source, work, run, begin, lines.stride);
    work.first = first + begin * step * size;
    (by_rows ? source.kernels->rows : source.kernels->columns)(to, work);
  };

  // Threads share out groups of lines, which are wide enough not to split a cache line.
  const int group_log2 = by_rows ? 0 : by_columns ? 7 : 4;
  const int64_t groups = ((lines.length - 1) >> group_log2) + 1;
  const int64_t blocks = divide_up(run.size, fold_block);
  const int64_t group_size = std::min(lines.length, int64_t{1} << group_log2);
  const double nanoseconds = (by_rows || by_columns ? 0.012 * static_cast<double>(size) : 0.6) *
                             static_cast<double>(group_size * std::min(run.size, fold_block));
  parallel_for(outer.size * blocks * groups, nanoseconds + 1, [&](int64_t item, int64_t end) {
    int64_t group = 0, block = 0, position = 0;
    if (item > 0) {
      group = item % groups;
      block = item / groups % blocks;
      position = item / groups / blocks;
    }
    while (item < end) {
      const int64_t taken = std::min(groups - group, end - item);
      const int64_t line = group << group_log2;
      fold_block_of(position, block, line, std::min(taken << group_log2, lines.length - line));
      item += taken;
      group = 0;
      if (++block == blocks) {
        block = 0;
        ++position;
      }
    }
  });
}

constexpr int64_t long_enough = 256;

struct AxisRange {
  int begin = 0, end = 0;
};

// The neighbouring folded axes that hold the most elements. A run stops growing once it is long
// enough for the kernels, so that a large transposed matrix is read in place, an axis at a time.
AxisRange longest_run(const Layout& layout) {
  AxisRange best;
  int64_t most = 1;
  for (int end = layout.rank; end > 0; --end) {
    int begin = end;
    int64_t size = 1;
    while (begin > 0 && layout.axes[begin - 1].folded && size < long_enough) {
      size *= layout.axes[--begin].length;
    }
    if (size > most) {
      best = {begin, end};
      most = size;
    }
    if (size >= long_enough) break;
  }
  return best;
}

// An axis that only repeats its elements is worked on once.
int64_t distinct_length(const Axis& axis) { return axis.stride == 0 ? 1 : axis.length; }

// Lays out the centers, which have the kept axes of `others`, as the result of a pass over them.
void spread_centers(char* to, const char* centers, const Layout& others, std::size_t size) {
  Shape shape;
  for (int axis = 0; axis < others.rank; ++axis)
    shape.push_back(distinct_length(others.axes[axis]));
  Strides strides = shape;
  int64_t stride = 1;
  for (int axis = others.rank - 1; axis >= 0; --axis) {
    strides[axis] = others.axes[axis].folded ? 0 : stride;
    if (!others.axes[axis].folded) stride *= others.axes[axis].length;
  }
  copy_strided(to, row_major_strides(shape), centers, strides, shape, size);
}

// `later` folds the results of the source's own kernels.
void fold_layout(char* out, Source source, const Layout& layout, const FoldKernels* later) {
  const AxisRange range = longest_run(layout);
  Layout run, others, outer;
  bool is_last = true;
  for (int index = 0; index < layout.rank; ++index) {
    const Axis& axis = layout.axes[index];
    if (index >= range.begin && index < range.end) {
      run.merge(axis);
    } else {
      others.append(axis);
      is_last = is_last && !axis.folded;
    }
  }
  is_last = is_last && run.size <= fold_block;
  for (int index = 0; index < others.rank; ++index) {
    if (is_last || others.axes[index].stride != 0) outer.merge(others.axes[index]);
  }
  const int64_t results = outer.size;
  const Axis lines = outer.take_last();
  if (is_last) return fold_blocks(out, source, outer, lines, run);

  const int64_t blocks = divide_up(run.size, fold_block);
  const std::size_t size = dtype_size(source.dtype);
  const int64_t bytes = results * static_cast<int64_t>(size);
  const Scratch<char> partials((blocks + 1) * bytes);
  if (source.centers != nullptr) {
    char* centers = partials.data() + blocks * bytes;
    spread_centers(centers, source.centers, others, size);
    source.centers = centers;
  }
  fold_blocks(partials.data(), source, outer, lines, run);

  Layout rest;
  rest.append({blocks, results, true});
  int64_t stride = results;
  for (int index = 0; index < others.rank; ++index) {
    const Axis& axis = others.axes[index];
    stride /= distinct_length(axis);
    rest.append({axis.length, axis.stride == 0 ? 0 : stride, axis.folded});
  }
  fold_layout(out, {partials.data(), source.dtype, source.dtype, later, nullptr, 1}, rest, later);
}

// Folds a small contiguous tensor without a plan, if the plan would be one call of a kernel.
bool fold_at_once(void* out, const Node& x, Reduction reduction, const FoldKernels& kernels,
                  const Folding& folding) {
  if (!x.contiguous || x.dtype != folding.dtype || x.size > fold_block) return false;
  int64_t outer = 1, length = 1, inner = 1;
  for (std::size_t axis = 0; axis < x.shape.size(); ++axis) {
    const int64_t dim = x.shape[axis];
    if (!reduction.removes(axis)) {
      (length == 1 ? outer : inner) *= dim;
    } else if (length == 1 || (inner == 1 && length * dim <= long_enough)) {
      length *= dim;
    } else {
      return false;
    }
  }
  if (inner == 1) {
    kernels.rows(out, {x.data, outer, length, length, folding.centers, folding.scale});
  } else if (outer == 1) {
    kernels.columns(out, {x.data, inner, length, inner, folding.centers, folding.scale});
  }
  return inner == 1 || outer == 1;
}

const FoldKernels* kernels_for(Fold kind, DType dtype) {
  const auto index = static_cast<int>(kind);
  if (contains(wide_floats, dtype))
    return &kernel_for(kernels::float_folds(), dtype).of_kind[index];
  const kernels::OrderedFolds& table = kernels::ordered_folds();
  if (dtype == int32) return &table.int32[index];
  if (dtype == int64) return &table.int64[index];
  return dtype == boolean ? &table.boolean[index] : &table.complex_product;
}

}  // namespace

Tensor fold(const char* function, const Tensor& x, Reduction reduction, const Folding& folding) {
  const Node& input = node(x);
  Tensor result = allocate(function, folding.dtype, reduction.shape_from(input.shape));
  const bool by_parts = is_complex(folding.dtype) && folding.kind != Fold::product;
  const int64_t parts = by_parts ? 2 : 1;
  const DType dtype = by_parts ? real_dtype(folding.dtype) : folding.dtype;
  const FoldKernels* own = folding.kernels ? folding.kernels : kernels_for(folding.kind, dtype);
  if (input.size == 0) {
    own->rows(mutable_data(result), {input.data, node(result).size * parts, 0, 0, nullptr, 1});
    return result;
  }
  if (!by_parts && fold_at_once(mutable_data(result), input, reduction, *own, folding))
    return result;

  Layout layout;
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
    const int64_t stride = input.strides != nullptr ? input.strides[axis] * parts : 0;
    layout.append({input.shape[axis], stride, reduction.removes(axis)});
  }
  layout.append({parts, 1, false});
  if (input.strides == nullptr) layout.make_contiguous();
  const Source source = {data_of<char>(x),
                         by_parts ? real_dtype(input.dtype) : input.dtype,
                         dtype,
                         own,
                         static_cast<const char*>(folding.centers),
                         folding.scale};
  fold_layout(mutable_data<char>(result), source, layout,
              folding.kind > Fold::min ? kernels_for(Fold::sum, dtype) : own);
  return result;
}

}  // namespace xtape::detail
