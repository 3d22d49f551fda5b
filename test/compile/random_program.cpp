#include "random_program.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "support/shorthands.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn/activations.hpp"
#include "xtape/nn/dense.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/vmap.hpp"

namespace xtape::testing {
namespace {

using std::int64_t;

int64_t size_of(const Shape& shape) {
  int64_t size = 1;
  for (const int64_t length : shape) size *= length;
  return size;
}

class Dice {
 public:
  explicit Dice(unsigned seed) : generator_(seed) {}

  int below(int64_t count) { return static_cast<int>(generator_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int64_t>(choices.size()))];
  }

  int64_t length() {
    return one_in(40) ? 0 : one_of({1, 2, 3, 3, 4, 5, 8, 9, 12, 13, 17, 33, 70, 300});
  }

  Shape shape(int64_t most) {
    for (;;) {
      Shape drawn;
      for (int rank = one_of({0, 1, 1, 2, 2, 2, 3, 3, 4}); rank > 0; --rank)
        drawn.push_back(length());
      if (size_of(drawn) <= most) return drawn;
    }
  }

  /// Of which one in `sparseness` is drawn, and the rest are 0.
  Tensor numbers(const Shape& shape, DType dtype, bool are_whole, int sparseness = 1) {
    std::vector<double> values(size_of(shape));
    for (double& x : values) {
      if (one_in(sparseness)) x = are_whole ? below(7) - 3 : below(4001) / 1000.0 - 2;
    }
    return reshape(constant(values, dtype), shape);
  }

 private:
  std::mt19937 generator_;
};

// Runs random ops. Its choices follow from the seed and the shapes alone.
class Improviser {
 public:
  Improviser(unsigned seed, bool is_exact, int64_t most, Tensors inputs)
      : dice_(seed), is_exact_(is_exact), most_(most), values_(std::move(inputs)) {}

  Tensors run() {
    for (int steps = dice_.one_of({1, 3, 6, 12, 24}); steps > 0; --steps) {
      const Tensor y = step(pick());
      if (y.size() <= most_ && y.rank() <= 5) values_.push_back(y);
    }
    return {values_.back(), pick(), pick()};
  }

 private:
  Tensor pick() {
    const auto count = static_cast<int64_t>(values_.size());
    return values_[count - 1 - dice_.below(dice_.one_in(3) ? count : std::min<int64_t>(count, 2))];
  }

  Tensor fixed(const Shape& shape) {
    const DType dtype = values_[0].dtype();
    if (dice_.one_in(4)) return cast(fill(shape, dice_.below(3)), dtype);
    return dice_.numbers(shape, dtype, is_exact_, dice_.one_of({1, 1, 12}));
  }

  // A value of that very shape, made of some earlier one.
  Tensor shaped(const Shape& shape) {
    const Tensor x = pick();
    const int64_t size = size_of(shape);
    if (x.shape() == shape) return x;
    if (x.size() == 0 || dice_.one_in(4)) return fixed(shape);
    const Tensor flat = reshape(x, {x.size()});
    return reshape((x.size() >= size ? flat : tile(flat, {size / x.size() + 1}))(Slice{0, size}),
                   shape);
  }

  // One that broadcasts to the shape.
  Tensor within(const Shape& shape) {
    Shape own;
    const bool is_whole = dice_.one_in(2);
    for (std::size_t axis = is_whole ? 0 : dice_.below(shape.size() + 1); axis < shape.size();
         ++axis) {
      own.push_back(!is_whole && dice_.one_in(2) ? 1 : shape[axis]);
    }
    return shaped(own);
  }

  Tensor tamed(const Tensor& x, int64_t terms = 1) const {
    return is_exact_ ? clip_by_value(x, -5, 5) : tanh(x / std::sqrt(std::max<double>(terms, 1)));
  }

  Slice slice(int64_t length) {
    if (dice_.one_in(3)) return {};
    const int64_t step = dice_.one_of({1, 1, 1, 2, -1, -3}), margin = dice_.below(3);
    if (step < 0) return {-1 - margin, none, step};
    return {margin, dice_.one_in(2) ? length - dice_.below(2) : dice_.below(length + 1) + 1, step};
  }

  Tensor step(const Tensor& x) {
    const int kind = dice_.below(x.rank() == 0 ? 5 : 14);
    if (kind < 3)
      return is_exact_ ? exact_map(x, within(x.shape())) : smooth_map(x, within(x.shape()));
    if (kind == 3) return viewed(x);
    if (kind == 4) return stack(Tensors{x, shaped(x.shape()), x * 2}, dice_.below(x.rank() + 1));
    const int axis = dice_.below(x.rank());
    if (kind < 7) return sliced(x, axis);
    if (kind < 9) return assembled(x, axis);
    if (kind < 11) return reduced(x, axis);
    return kind == 11 ? patched(x) : kind == 12 ? multiplied(x) : viewed(x);
  }

  Tensor exact_map(const Tensor& x, const Tensor& y) {
    switch (dice_.below(13)) {
      case 0:
        return tamed(x + y);
      case 1:
        return tamed(y - x);
      case 2:
        return tamed(x * y);
      case 3:
        return maximum(x, y);
      case 4:
        return where(x < y, -x, y);
      case 5:
        return where(is_nan(x) || x == y, 1, abs(x));
      case 6:
        return floor(x / 2) + sign(y);
      case 7:
        return tamed(mul_no_nan(x, y));
      case 8:
        return cast(cast(tamed(x), int32) * 2 - 1, x.dtype());
      case 9:
        return tamed(nn::relu(x) + 0 * y);
      case 10:
        return tamed(square(x) - pow(y, 3));
      case 11:
        return cast(minimum(cast(x, float64), cast(y, float64)), x.dtype());
      default:
        return reduce_any(x > 2) ? x - 1 : -x;
    }
  }

  Tensor smooth_map(const Tensor& x, const Tensor& y) {
    switch (dice_.below(10)) {
      case 0:
        return x + y;
      case 1:
        return 0.5 * (y - x);
      case 2:
        return tamed(x * y);
      case 3:
        return x / (2 + square(y));
      case 4:
        return sin(x) * cos(y);
      case 5:
        return exp(-square(x)) - y;
      case 6:
        return log1p(square(x)) * sigmoid(y);
      case 7:
        return sqrt(1 + squared_difference(x, y));
      case 8:
        return pow(1 + square(x), dice_.one_of({-1.5, -2.0, 0.5, 0.3}));
      default:
        return add_n({nn::softplus(x), nn::silu(x), erf(x)});
    }
  }

  Tensor viewed(const Tensor& x) {
    switch (dice_.below(5)) {
      case 0:
        return transpose(x);
      case 1:
        return x.rank() < 2 ? expand_dims(x, 0) : linalg::matrix_transpose(x);
      case 2: {
        const int64_t factor = dice_.one_of({1, 2, 3, 4});
        return x.size() % factor == 0 ? reshape(x, {x.size() / factor, factor})
                                      : reshape(x, {x.size()});
      }
      case 3: {
        Shape shape = x.shape();
        shape.push_back(dice_.length());
        return size_of(shape) > most_ ? x : broadcast_to(expand_dims(x, -1), shape);
      }
      default:  // each pair of rows
        return x.rank() == 0 || x.size() * x.dim(0) > most_ ? x : tamed(expand_dims(x, 1) - x);
    }
  }

  Tensor sliced(const Tensor& x, int axis) {
    const int64_t length = x.dim(axis);
    switch (length == 0 ? 0 : dice_.below(7)) {
      case 0:
        return x(slice(x.dim(0)));
      case 1:
        return x(ellipsis, slice(x.dim(-1)));
      case 2:
        return unstack(x, axis)[dice_.below(length)];
      case 3:
        return split_sizes(x, {dice_.below(length), -1}, axis)[dice_.below(2)];
      case 4:
        return reverse(x, axis);
      case 5:
        return gather(x, constant({length - 1, int64_t{0}, length - 1}), axis);
      default:
        return x.rank() < 2 ? x[length - 1] : linalg::diag_part(x);
    }
  }

  Tensor assembled(const Tensor& x, int axis) {
    switch (dice_.below(4)) {
      case 0: {
        Tensors parts{x};
        for (int count = dice_.one_of({1, 2, 14}); count > 0; --count) {
          Shape shape = x.shape();
          shape[axis] = dice_.one_of({0, 1, 2, 7});
          parts.push_back(shaped(shape));
        }
        std::swap(parts[0], parts[dice_.below(2)]);
        return concat(parts, axis);
      }
      case 1: {
        std::vector<PadWidth> widths(x.rank());
        for (PadWidth& width : widths) width = {dice_.below(2), dice_.below(3)};
        return pad(x, widths, {PadMode::constant, dice_.below(2)});
      }
      case 2:
        return roll(x, dice_.below(9) - 4, axis);
      default: {  // a stencil
        Tensor sum = x;
        for (int i = dice_.one_of({2, 4, 12}); i > 0; --i)
          sum = sum - roll(x, dice_.below(9) - 4, i % x.rank());
        return tamed(sum, 4);
      }
    }
  }

  Tensor reduced(const Tensor& x, int axis) {
    const Axes axes = dice_.one_in(4)                   ? Axes(all)
                      : x.rank() > 2 && dice_.one_in(3) ? Axes{0, -1}
                                                        : axis;
    const bool keeps = dice_.one_in(2);
    switch (dice_.below(5)) {
      case 0:
        return tamed(cumsum(x, axis, {dice_.one_in(2), keeps}), x.size());
      case 1:
        return is_exact_ ? reduce_max(x, axes, keeps) : reduce_mean(x, axes, keeps);
      case 2:
        return is_exact_ ? tamed(x - reduce_min(x, axes, true)) : nn::softmax(x, axis);
      case 3:
        if (is_exact_) return cast(reduce_all(x > -3, axes, keeps), x.dtype());
        return keeps ? reduce_logsumexp(x, axes) : tamed(norm(2 + sin(x), axes), x.size());
      default:
        return tamed(reduce_sum(x, axes, keeps), x.size());
    }
  }

  Tensor patched(Tensor x) {
    if (x.size() == 0) return x;
    const int way = dice_.below(4);
    for (int count = dice_.one_of({1, 2, 5, 20}); count > 0; --count) {
      const int64_t row = dice_.below(x.dim(0)), column = dice_.below(x.dim(-1));
      const Slice rows = slice(x.dim(0));
      if (way == 0) x.at(row) = -x[dice_.below(x.dim(0))];
      if (way == 1) x.at(ellipsis, column) += within(x(ellipsis, column).shape());
      if (way == 2) x.at(rows) = within(x(rows).shape());
      if (way == 3 && x.rank() > 1)
        x.at(rows, ellipsis, column) += within(x(rows, ellipsis, column).shape());
    }
    return tamed(x);
  }

  Tensor multiplied(const Tensor& x) {
    const int64_t depth = x.dim(-1), width = dice_.length();
    if (depth * width > most_ || x.size() * width > 8 * most_) return x;
    switch (dice_.below(is_exact_ ? 4 : 6)) {
      case 0:
        return tamed(matmul(x, shaped({depth})), depth);
      case 1:
        return tamed(matmul(shaped({width, depth}), x, {false, x.rank() > 1}), depth);
      case 2:
        return tamed(nn::dense(x, shaped({depth, width}), shaped({width})), depth);
      case 3:
        return x.size() * depth > most_ ? x : tamed(matmul(x, x, {true, false}), x.size());
      default:
        return depth > 9 || depth == 0 ? x : solved(x);
    }
  }

  // Each row of `x` makes a matrix that is far from singular.
  Tensor solved(const Tensor& x) {
    const int64_t n = x.dim(-1);
    const Tensor column = expand_dims(sin(x), -1), row = expand_dims(cos(x), -2);
    const Tensor identity = eye(n, x.dtype()),
                 general = roll(identity, dice_.below(n), 0) + column * row / (2 * n);
    const Tensor definite = identity + matmul(column, column, {false, true});
    switch (dice_.below(6)) {
      case 0:
        return linalg::solve(general, shaped({n, dice_.one_of({1, 3, 20})}));
      case 1:
        return linalg::inv(general);
      case 2:
        return linalg::det(general);
      case 3:
        return linalg::slogdet(general).log_abs_det;
      case 4:
        return linalg::cholesky(definite);
      default:
        return linalg::cholesky_solve(linalg::cholesky(definite), column);
    }
  }

  Dice dice_;
  bool is_exact_;
  int64_t most_;
  Tensors values_;
};

}  // namespace

RandomProgram::RandomProgram(unsigned seed) : seed_(seed), is_exact_(seed % 2 == 0) {
  Dice dice(~seed);
  dtype_ = dice.one_in(3) ? float32 : float64;
  transform_ =
      dice.one_of({Transform::plain, Transform::plain, Transform::gradient, Transform::gradient,
                   Transform::tangent, Transform::jacobian, Transform::hessian});
  if (dice.one_in(4)) rows_ = dice.one_of({1, 3, 10, 21});
  const int64_t most = transform_ >= Transform::jacobian ? 40 : rows_ > 0 ? 300 : 25'000;
  for (int count = dice.below(3); count >= 0; --count) shapes_.push_back(dice.shape(most));
}

Tensors RandomProgram::inputs(unsigned draw) const {
  Dice dice(seed_ * 16 + draw);
  Tensors all;
  for (const Shape& row : shapes_) {
    std::vector<int64_t> shape(row.begin(), row.end());
    if (rows_ > 0) shape.insert(shape.begin(), rows_);
    Tensor x = reshape(dice.numbers(shape, dtype_, is_exact_), {size_of(shape)});
    for (int i = dice.below(3); draw >= 2 && x.size() > 0 && i > 0; --i) {
      x.at(dice.below(x.size())) = dice.one_of({not_a_number, infinity, -infinity});
    }
    x = reshape(x, shape);
    all.push_back(draw >= 1 && dice.one_in(2) ? in_layout(x, layouts[dice.below(layouts.size())])
                                              : x);
  }
  return all;
}

Tensors RandomProgram::run_row(const Tensors& inputs) const {
  const int64_t most = transform_ >= Transform::jacobian ? 300 : rows_ > 0 ? 2000 : 50'000;
  const auto plain = [&](const Tensors& at) {
    return Improviser(seed_, is_exact_, most, at).run();
  };
  const ManyToOneFunction first = [&](const Tensors& at) { return plain(at)[0]; };
  // It depends on each input, so that none is unconnected.
  const ManyToOneFunction total = [&](const Tensors& at) {
    Tensor sum = zeros({}, dtype_);
    for (const Tensor& x : at) sum = sum + reduce_sum(square(x)) / 64;
    for (const Tensor& y : plain(at))
      sum = sum + reduce_sum(y * roll(expand_dims(y, 0), 1, -1)) / 64;
    return sum;
  };
  const ManyToOneFunction each = [&](const Tensors& at) {
    Tensors parts{reshape(first(at), {-1})};
    for (const Tensor& x : at) parts.push_back(reshape(x, {x.size()})(Slice{0, 1}));
    return concat(parts, 0);
  };
  switch (transform_) {
    case Transform::plain:
      return plain(inputs);
    case Transform::gradient:
      return value_and_grads(total, inputs).grads;
    case Transform::tangent:
      return {jvp(each, inputs, inputs).tangent};
    case Transform::jacobian:
      return jacobian(each, inputs);
    default:
      return hessian(total, inputs)[0];
  }
}

Tensors RandomProgram::operator()(const Tensors& inputs) const {
  if (rows_ == 0) return run_row(inputs);
  return vmap([this](const Tensors& row) { return run_row(row); })(inputs);
}

}  // namespace xtape::testing
