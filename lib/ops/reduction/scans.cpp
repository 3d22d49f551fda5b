// Running sums and products.
#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "kernels/scan.hpp"
#include "ops/reduction/reducing.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using kernels::Scan;
using std::int64_t;

// `addends` has the shape and dtype of `x`, and only a recurrence has them.
Tensor scan(Scan kind, const Tensor& x, const Tensor* addends, int axis, ScanOptions options) {
  const DType dtype = node(x).dtype;
  if (node(x).size == 0) return allocate_like(x);
  const DType wide = is_integer(dtype)   ? int64
                     : is_complex(dtype) ? complex128
                                         : folding_dtype(dtype);
  const kernels::ScanTable& table = kernels::scan_table();
  const kernels::ScanKernel kernel = (wide == float32   ? table.float32
                                      : wide == float64 ? table.float64
                                      : wide == int64   ? table.int64
                                                        : table.complex128)[static_cast<int>(kind)];
  const Tensor first = packed(converted(x, wide));
  const Tensor second = addends != nullptr ? packed(converted(*addends, wide)) : first;
  Tensor result = allocate_like(first);

  const AroundAxis dims(node(x).shape, axis);
  const auto size = static_cast<int64_t>(dtype_size(wide));
  const int64_t start = options.reverse ? (dims.length - 1) * dims.inner : 0;
  const int64_t stride = dims.length * dims.inner;
  const auto scan_lines = [&](int64_t at, int64_t end) {
    while (at < end) {
      const int64_t column = at % dims.inner;
      const int64_t width = std::min({end - at, dims.inner - column, kernels::scan_panel});
      const int64_t count = width == dims.inner ? (end - at) / width : 1;
      const int64_t offset = ((at - column) * dims.length + column + start) * size;
      kernel({mutable_data<char>(result) + offset, data_of<char>(first) + offset,
              data_of<char>(second) + offset, count, stride, dims.length,
              options.reverse ? -dims.inner : dims.inner, width, options.exclusive});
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
  return in_dtype(std::move(result), dtype);
}

// h[0] = 0 and h[i + 1] = factors[i] * h[i] + addends[i]. Its gradient is itself, run the other
// way, so it gives a running product derivatives of every order without a division.
struct Recurrence : Unlisted {
  static constexpr auto name = "LinearRecurrence";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::input(0) | saves::outputs;
  int axis;
  bool reverse;

  Tensor forward(const Tensor& factors, const Tensor& addends) const {
    return scan(Scan::recurrence, factors, &addends, axis, {true, reverse});
  }

  void backward(Backward& step) const {
    const Tensor adjoint =
        run(Recurrence{{}, axis, !reverse}, conjugated(step.input(0)), step.grad());
    if (step.needs(0)) step.give(0, adjoint * conjugated(step.output()));
    if (step.needs(1)) step.give(1, adjoint);
  }
};

template <Tensor (*cumulate)(const Tensor&, int, ScanOptions)>
struct Scanning : Op {
  static constexpr auto dtypes = numbers;
  int axis;
  ScanOptions options;

  Attrs attributes() const {
    return {
        {"axis", int64_t{axis}}, {"exclusive", options.exclusive}, {"reverse", options.reverse}};
  }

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

  Tensor forward(const Tensor& x) const { return scan(Scan::sum, x, nullptr, axis, options); }
  void backward(Backward& step) const {
    step.give(0, cumsum(step.grad(), axis, {options.exclusive, !options.reverse}));
  }
};

struct Cumprod : Scanning<cumprod> {
  static constexpr auto name = "Cumprod";
  static constexpr auto function = "cumprod";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;

  Tensor forward(const Tensor& x) const { return scan(Scan::product, x, nullptr, axis, options); }

  // An element's gradient is the product before it, times the gradients of the results after it,
  // each weighted by the product in between.
  void backward(Backward& step) const {
    const Tensor x = conjugated(widened(step.input(0)));
    const Tensor grad = widened(step.grad());
    const Recurrence backwards{{}, axis, !options.reverse};
    const Tensor after =
        options.exclusive ? run(backwards, x, grad) : grad + run(backwards, x, mul_no_nan(x, grad));
    const Tensor before = cumprod(x, axis, {true, options.reverse});
    step.give(0, in_dtype(mul_no_nan(before, after), step.input_dtype(0)));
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
