// A derivative along directions e1 ... ek is the coefficient of t1 ... tk in the products of
// x + t1 e1 + ... + tk ek, where each t squares to 0. It is symmetric in the directions, so two ops
// give every order: such a derivative of the products, and one of their gradient.
#include "ops/reduction/product_derivatives.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "core/small_array.hpp"
#include "core/unbounded.hpp"
#include "ops/reduction/reducing.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// The most lines that are worked on in step.
constexpr int64_t panel = 64;

// Elements in the order in which they are multiplied.
template <class T>
struct Line {
  T* first;
  int64_t step;

  T& operator[](int64_t k) const { return first[k * step]; }
};

// Differentiates one line at a time. `factors` holds x and then the directions, all contiguous.
template <class T>
class LineDerivatives {
 public:
  LineDerivatives(const Products& products, const Tensors& factors)
      : products_(products),
        dims_(node(factors[0]).shape, products.axis),
        factors_(factors),
        lines_(factors.size()),
        running_(parts()) {}

  void products_of(int64_t index, const Tensor& out) {
    const Line<T> result = line_of(out, index);
    Number* running = start(index, Wide{1});
    const bool exclusive = products_.options.exclusive;
    for (int64_t k = 0; k < dims_.length; ++k) {
      if (exclusive) result[k] = rounded(running[parts() - 1]);
      multiply(running, k);
      if (!exclusive) result[products_.whole ? 0 : k] = rounded(running[parts() - 1]);
    }
  }

  // An element's gradient is the product before it, times the gradients of the results after it,
  // each weighted by the product in between.
  void gradient_of(int64_t index, const Tensor& grad, const Tensor& out) {
    const Line<T> weights = line_of(grad, index), result = line_of(out, index);
    const Scratch<Number> before(dims_.length * parts());
    Number* running = start(index, Wide{1});
    for (int64_t k = 0; k < dims_.length; ++k) {
      for (int64_t set = 0; set < parts(); ++set) before[k * parts() + set] = running[set];
      multiply(running, k);
    }
    const bool whole = products_.whole, exclusive = products_.options.exclusive;
    running = start(index, whole ? Wide{weights[0]} : Wide{});
    for (int64_t k = dims_.length - 1; k >= 0; --k) {
      if (!whole && !exclusive) running[0] = running[0] + Wide{weights[k]};
      Number sum = before[k * parts()] * running[parts() - 1];
      for (int64_t set = 1; set < parts(); ++set) {
        sum = sum + before[k * parts() + set] * running[parts() - 1 - set];
      }
      result[k] = rounded(sum);
      multiply(running, k);
      if (exclusive) running[0] = running[0] + Wide{weights[k]};
    }
  }

 private:
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  using Number = Unbounded<Wide>;

  // A product has a coefficient for each set of the t.
  int64_t parts() const { return int64_t{1} << (factors_.size() - 1); }

  static T rounded(Number x) { return static_cast<T>(x.value()); }

  Line<T> line_of(const Tensor& x, int64_t index) const {
    const int64_t length = node(x).shape[products_.axis], column = index % dims_.inner;
    T* first = mutable_data<T>(x) + (index - column) * length + column;
    if (!products_.options.reverse) return {first, dims_.inner};
    return {first + (length - 1) * dims_.inner, -dims_.inner};
  }

  Number* start(int64_t index, Wide value) {
    for (std::size_t i = 0; i < factors_.size(); ++i) lines_[i] = line_of(factors_[i], index);
    Number* running = running_.data();
    running[0] = value;
    for (int64_t set = 1; set < parts(); ++set) running[set] = Number();
    return running;
  }

  void multiply(Number* running, int64_t k) {
    for (int64_t set = parts() - 1; set >= 0; --set) {
      Number sum = running[set] * Wide{lines_[0][k]};
      for (int64_t bit = 1, i = 1; bit <= set; bit *= 2, ++i) {
        if ((set & bit) != 0) sum = sum + running[set - bit] * Wide{lines_[i][k]};
      }
      running[set] = sum;
    }
  }

  Products products_;
  AroundAxis dims_;
  const Tensors& factors_;
  SmallArray<Line<T>> lines_;
  Scratch<Number> running_;
};

DType derivative_dtype(DType dtype) {
  return is_complex(dtype) ? complex128 : working_dtype(dtype);
}

Tensor prepared(const Tensor& x) { return packed(converted(x, derivative_dtype(node(x).dtype))); }

// Calls `work(derivatives, index)` for each line.
template <class Work>
void for_each_line(const Products& products, const Tensors& factors, const Work& work) {
  const AroundAxis dims(node(factors[0]).shape, products.axis);
  const auto nanoseconds = static_cast<double>(dims.length << (factors.size() + 1));
  visit<wide_floats | set_of({complex128})>(node(factors[0]).dtype, [&](auto zero) {
    parallel_for(dims.outer * dims.inner, nanoseconds, [&](int64_t begin, int64_t end) {
      LineDerivatives<decltype(zero)> derivatives(products, factors);
      for (int64_t index = begin; index < end; ++index) work(derivatives, index);
    });
  });
}

// `LineDerivatives::gradient_of` with no directions, in plain doubles, for `width` lines in step
// that begin at line `index`. A line is `doubtful` if some run of its elements has a product so far
// from 1 that an overflow or underflow could show in the result.
template <class T, bool side_by_side>
void plain_gradient(const Products& products, AroundAxis dims, int64_t index, int64_t width,
                    const T* x, const T* grad, T* out, bool* doubtful) {
  const bool whole = products.whole, exclusive = products.options.exclusive;
  const int64_t length = dims.length, column = index % dims.inner;
  const int64_t step = products.options.reverse ? -dims.inner : dims.inner;
  const int64_t first = (index - column) * length + column + (step < 0 ? (1 - length) * step : 0);
  const int64_t gap = side_by_side ? 1 : length;
  const Scratch<double> before(length * width);
  double running[panel], rise[panel], fall[panel], extreme[panel];
  for (int64_t j = 0; j < width; ++j) running[j] = rise[j] = fall[j] = extreme[j] = 1;
  for (int64_t k = 0; k < length; ++k) {
    for (int64_t j = 0; j < width; ++j) {
      const double factor = x[first + k * step + j * gap];
      before[k * width + j] = running[j];
      running[j] *= factor;
      rise[j] = std::max(rise[j] * std::abs(factor), 1.0);
      extreme[j] = std::max(extreme[j], rise[j]);
      if constexpr (sizeof(T) == 8) {  // what underflows in double is far below the range of float
        fall[j] = std::max(fall[j] / std::abs(factor), 1.0);
        extreme[j] = std::max(extreme[j], fall[j]);
      }
    }
  }
  for (int64_t j = 0; j < width; ++j) running[j] = whole ? grad[index + j] : 0;
  const auto sweep_back = [&](const auto& advance) {
    for (int64_t k = length - 1; k >= 0; --k) {
      for (int64_t j = 0; j < width; ++j) {
        const int64_t at = first + k * step + j * gap;
        out[at] = static_cast<T>(before[k * width + j] * advance(running[j], at));
      }
    }
  };
  if (whole) {
    sweep_back([&](double& after, int64_t at) { return std::exchange(after, after * x[at]); });
  } else if (exclusive) {
    sweep_back(
        [&](double& after, int64_t at) { return std::exchange(after, after * x[at] + grad[at]); });
  } else {
    sweep_back([&](double& after, int64_t at) {
      after += grad[at];
      return std::exchange(after, after * x[at]);
    });
  }
  for (int64_t j = 0; j < width; ++j) {
    doubtful[index + j] = extreme[j] > 1e100 || !std::isfinite(running[j]);
  }
}

// The gradient of products of real numbers.
Tensor real_gradient(const Products& products, const Tensor& x, const Tensor& grad) {
  Tensor out = allocate_like(x);
  const AroundAxis dims(node(x).shape, products.axis);
  const int64_t lines = dims.outer * dims.inner;
  // Lines that lie side by side fill registers, and a few others hide each other's latency.
  const int64_t run = dims.inner == 1 ? lines : dims.inner, most = dims.inner == 1 ? 4 : panel;
  const int64_t groups = divide_up(run, most);
  const Scratch<bool> doubtful(lines);
  visit<wide_floats>(node(x).dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto work = dims.inner == 1 ? plain_gradient<T, false> : plain_gradient<T, true>;
    const auto nanoseconds = static_cast<double>(std::min(run, most) * dims.length);
    parallel_for(lines / run * groups, nanoseconds, [&](int64_t item, int64_t end) {
      for (; item < end; ++item) {
        const int64_t begin = item % groups * most;
        work(products, dims, item / groups * run + begin, std::min(most, run - begin),
             data_of<T>(x), data_of<T>(grad), mutable_data<T>(out), doubtful.data());
      }
    });
  });
  if (std::count(doubtful.data(), doubtful.data() + lines, true) == 0) return out;
  for_each_line(products, {x}, [&](auto& derivatives, int64_t index) {
    if (doubtful[index]) derivatives.gradient_of(index, grad, out);
  });
  return out;
}

// The same for whole products. Where one is in range, it is enough to divide it by each element.
Tensor gradient_by_division(const Products& products, const Tensor& x, const Tensor& grad) {
  const Tensor totals =
      fold("gradient", x, {AxisSet{1} << products.axis, true}, {Fold::product, float64});
  const Tensor numerators = allocate_like(grad), divides = allocate_like(grad, boolean);
  int64_t dividing = 0;
  visit<wide_floats>(node(x).dtype, [&](auto zero) {
    using T = decltype(zero);
    for (int64_t i = 0; i < node(grad).size; ++i) {
      const double total = data_of<double>(totals)[i], weight = data_of<T>(grad)[i];
      const T numerator = mutable_data<T>(numerators)[i] = static_cast<T>(total * weight);
      const bool fits = std::isnormal(total) && (std::isnormal(numerator) || weight == 0);
      mutable_data<bool>(divides)[i] = fits;
      dividing += fits ? 1 : 0;
    }
  });
  if (dividing == node(grad).size) return numerators / x;
  Tensor multiplied = real_gradient(products, x, grad);
  return dividing == 0 ? multiplied : where(divides, numerators / x, multiplied);
}

struct Differentiating : Unlisted {
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;
  Products products;

  void fields(Fields& field) {
    field("axis", products.axis);
    field("exclusive", products.options.exclusive);
    field("reverse", products.options.reverse);
    field("whole", products.whole);
  }

  Products products_of_rows() const {
    return {Batch::shifted(products.axis), products.options, products.whole};
  }

  // The conjugates of the inputs from `first` on, but for direction `skipped`. Input `first` is x.
  static Tensors factors_of(const Backward& step, int first, int skipped) {
    Tensors factors;
    for (int i = first; i < step.input_count(); ++i) {
      if (i == first || i != skipped) factors.push_back(conjugated(step.input(i)));
    }
    return factors;
  }
};

// Takes x and then the directions.
struct ProductsDerivative : Differentiating {
  static constexpr auto name = "ProductsDerivative";

  Tensor forward(const Tensors& inputs) const {
    Tensors factors(inputs.size());
    std::transform(inputs.begin(), inputs.end(), factors.begin(), prepared);
    Shape shape = inputs[0].shape();
    if (products.whole) shape[products.axis] = 1;
    const Tensor out = allocate_zeros(function, factors[0].dtype(), shape);
    if (inputs[0].size() > 0) {
      for_each_line(products, factors,
                    [&](auto& derivatives, int64_t index) { derivatives.products_of(index, out); });
    }
    return converted(out, inputs[0].dtype());
  }
  Tensor batch(Batch& rows) const {
    return run(ProductsDerivative{{{}, products_of_rows()}}, rows.all_mapped());
  }
  void backward(Backward& step) const;
};

// Takes the gradient of the products, x, and then any directions.
struct ProductsGradient : Differentiating {
  static constexpr auto name = "ProductsGradient";

  Tensor forward(const Tensors& inputs) const {
    const DType dtype = inputs[1].dtype();
    if (inputs[1].size() == 0) return allocate_like(inputs[1]);
    const Tensor grad = prepared(inputs[0]);
    Tensors factors(inputs.size() - 1);
    std::transform(inputs.begin() + 1, inputs.end(), factors.begin(), prepared);
    if (factors.size() == 1 && !is_complex(dtype)) {
      const auto gradient = products.whole ? gradient_by_division : real_gradient;
      return converted(gradient(products, factors[0], grad), dtype);
    }
    const Tensor out = allocate_like(factors[0]);
    for_each_line(products, factors, [&](auto& derivatives, int64_t index) {
      derivatives.gradient_of(index, grad, out);
    });
    return converted(out, dtype);
  }

  Tensor batch(Batch& rows) const {
    return run(ProductsGradient{{{}, products_of_rows()}}, rows.all_mapped());
  }

  void backward(Backward& step) const {
    for (int input = 0; input < step.input_count(); ++input) {
      if (!step.needs(input)) continue;
      Tensors inputs = factors_of(step, 1, input);
      inputs.push_back(step.grad());
      if (input > 0) inputs.insert(inputs.begin(), conjugated(step.input(0)));
      step.give(input,
                input > 0 ? run(*this, inputs) : run(ProductsDerivative{{{}, products}}, inputs));
    }
  }
};

void ProductsDerivative::backward(Backward& step) const {
  for (int input = 0; input < step.input_count(); ++input) {
    if (!step.needs(input)) continue;
    Tensors inputs = factors_of(step, 0, input);
    inputs.insert(inputs.begin(), step.grad());
    step.give(input, run(ProductsGradient{{{}, products}}, inputs));
  }
}

}  // namespace

Tensor gradient_of_products(const Products& products, const Tensor& x, const Tensor& grad) {
  return run(ProductsGradient{{{}, products}}, Tensors{grad, conjugated(x)});
}

}  // namespace xtape::detail
