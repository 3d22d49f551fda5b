// Running sums and products.
#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "kernels/scan.hpp"
#include "ops/reduction/product_derivatives.hpp"
#include "ops/reduction/reducing.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using kernels::Scan;
using std::int64_t;

kernels::ScanKernel scan_kernel(Scan kind, DType dtype) {
  const kernels::ScanTable& table = kernels::scan_table();
  return (dtype == float32   ? table.float32
          : dtype == float64 ? table.float64
          : dtype == int64   ? table.int64
                             : table.complex128)[static_cast<int>(kind)];
}

void scan_directly(Scan kind, const Tensor& x, const Tensor& result, AroundAxis dims,
                   ScanOptions options) {
  const kernels::ScanKernel kernel = scan_kernel(kind, node(x).dtype);
  const auto size = static_cast<int64_t>(dtype_size(node(x).dtype));
  const int64_t start = options.reverse ? (dims.length - 1) * dims.inner : 0;
  const int64_t stride = dims.length * dims.inner;
  const auto scan_lines = [&](int64_t at, int64_t end) {
    while (at < end) {
      const int64_t column = at % dims.inner;
      const int64_t width = std::min({end - at, dims.inner - column, kernels::scan_panel});
      const int64_t count = width == dims.inner ? (end - at) / width : 1;
      const int64_t offset = ((at - column) * dims.length + column + start) * size;
      kernel({mutable_data<char>(result) + offset, data_of<char>(x) + offset, count, stride,
              dims.length, options.reverse ? -dims.inner : dims.inner, width, options.exclusive});
      at += count * width;
    }
  };
  // Threads take groups of lines, so that they seldom write to the same cache line.
  const int64_t lines = dims.outer * dims.inner;
  const int64_t group = std::min<int64_t>(dims.inner, 128);
  const double nanoseconds = static_cast<double>(group * dims.length) * (group == 1 ? 1 : 0.3);
  parallel_for(divide_up(lines, group), nanoseconds, [&](int64_t begin, int64_t end) {
    scan_lines(begin * group, std::min(end * group, lines));
  });
}

// Scans a dtype that has no kernel, through wide copies of tiles. Lines that are longer than a tile
// go on from the totals of the tile before, which are put in a row in front of it.
void scan_by_tiles(Scan kind, const Tensor& x, const Tensor& result, AroundAxis dims,
                   ScanOptions options) {
  constexpr int64_t tile = 4096;
  const DType dtype = node(x).dtype;
  const DType wide = is_integer(dtype) ? int64 : is_complex(dtype) ? complex128 : float64;
  const kernels::ScanKernel kernel = scan_kernel(kind, wide);
  const auto size = static_cast<int64_t>(dtype_size(dtype));
  const auto wide_size = static_cast<int64_t>(dtype_size(wide));
  const int64_t panel = std::min<int64_t>(dims.inner, 256), panels = divide_up(dims.inner, panel);
  const int64_t most_rows = std::min(dims.length, tile / panel);
  const int64_t group = std::min(dims.outer, tile / (most_rows * panel));  // 1 if lines are cut
  const Strides strides = {dims.length * dims.inner, options.reverse ? -dims.inner : dims.inner, 1};

  const auto scan_tiles = [&](int64_t item, int64_t end) {
    const int64_t room = group * most_rows * panel;
    const Scratch<char> narrow(room * size), in((room + panel) * wide_size),
        out((room + panel) * wide_size);
    const Scratch<float> singles(is_half(dtype) ? room : 0);
    for (; item < end; ++item) {
      const int64_t outer = item / panels * group, column = item % panels * panel;
      const int64_t count = std::min(group, dims.outer - outer);
      const int64_t width = std::min(panel, dims.inner - column), row_bytes = width * wide_size;
      for (int64_t done = 0; done < dims.length; done += most_rows) {
        const int64_t rows = std::min(most_rows, dims.length - done), carried = done > 0 ? 1 : 0;
        const int64_t row = options.reverse ? dims.length - 1 - done : done;
        const int64_t offset = (outer * strides[0] + row * dims.inner + column) * size;
        const Shape shape = {count, rows, width};
        const Strides dense = {rows * width, width, 1};
        const int64_t elements = count * rows * width;
        copy_strided(narrow.data(), dense, data_of<char>(x) + offset, strides, shape, size);
        convert(in.data() + carried * row_bytes, wide, narrow.data(), dtype, elements);
        // A line that goes on needs its last total too, so it is scanned inclusively.
        const bool is_cut = most_rows < dims.length, shifts = is_cut && options.exclusive;
        kernel({out.data() + (1 - carried) * row_bytes, in.data(), count, rows * width,
                rows + carried, width, width, options.exclusive && !is_cut});
        if (shifts && done == 0) kernel({out.data(), in.data(), 1, 0, 1, width, width, true});
        std::copy_n(out.data() + rows * row_bytes, row_bytes, in.data());
        const void* totals = out.data() + (shifts ? 0 : row_bytes);
        if (is_half(dtype)) {
          convert(singles.data(), float32, totals, wide, elements);
          convert(narrow.data(), dtype, singles.data(), float32, elements);
        } else {
          convert(narrow.data(), dtype, totals, wide, elements);
        }
        copy_strided(mutable_data<char>(result) + offset, strides, narrow.data(), dense, shape,
                     size);
      }
    }
  };
  parallel_for(divide_up(dims.outer, group) * panels,
               static_cast<double>(group * dims.length * panel), scan_tiles);
}

Tensor scan(Scan kind, const Tensor& x, int axis, ScanOptions options) {
  Tensor result = allocate_like(x);
  if (node(x).size == 0) return result;
  const bool has_kernel = contains(wide_floats | set_of({int64, complex128}), node(x).dtype);
  (has_kernel ? scan_directly : scan_by_tiles)(kind, packed(x), result,
                                               AroundAxis(node(x).shape, axis), options);
  return result;
}

template <Tensor (*cumulate)(const Tensor&, int, ScanOptions)>
struct Scanning : Op {
  static constexpr auto dtypes = numbers;
  int axis;
  ScanOptions options;

  void fields(Fields& field) {
    field("axis", axis);
    field("exclusive", options.exclusive);
    field("reverse", options.reverse);
  }

  Tensor batch(Batch& rows) const { return cumulate(rows[0], Batch::shifted(axis), options); }

  static Tensors call(const Call& call) {
    call.expect_inputs(1, 2);
    const Tensor& x = call.input(0);
    return {cumulate(x, normalize_axis(call.op(), call.integer(1, "axis", 0), x.rank()),
                     {call.flag("exclusive"), call.flag("reverse")})};
  }
};

struct Cumsum : Scanning<cumsum> {
  static constexpr auto name = "Cumsum";
  static constexpr auto function = "cumsum";
  static constexpr auto calculus = Calculus::linear;

  Tensor forward(const Tensor& x) const { return scan(Scan::sum, x, axis, options); }
  void backward(Backward& step) const {
    step.give(0, cumsum(step.grad(), axis, {options.exclusive, !options.reverse}));
  }
};

struct Cumprod : Scanning<cumprod> {
  static constexpr auto name = "Cumprod";
  static constexpr auto function = "cumprod";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;

  Tensor forward(const Tensor& x) const { return scan(Scan::product, x, axis, options); }
  void backward(Backward& step) const {
    step.give(0, gradient_of_products({axis, options, false}, step.input(0), step.grad()));
  }
};

template <class Definition>
Tensor run_scan(const Tensor& x, int axis, ScanOptions options) {
  check_defined(Definition::function, x);
  return run(Definition{{{}, normalize_axis(Definition::function, axis, x.rank()), options}}, x);
}

}  // namespace

void list_scan_ops(OpList& ops) { ops.add<Cumsum, Cumprod>(); }

}  // namespace xtape::detail

namespace xtape {

Tensor cumsum(const Tensor& x, int axis, ScanOptions options) {
  return detail::run_scan<detail::Cumsum>(x, axis, options);
}

Tensor cumprod(const Tensor& x, int axis, ScanOptions options) {
  return detail::run_scan<detail::Cumprod>(x, axis, options);
}

}  // namespace xtape
