// The normalizations, losses and embedding that are a few plainer ops each.
#include <cmath>
#include <vector>

#include "nn/rows/rows.hpp"
#include "ops/casts.hpp"
#include "ops/reduction/dispersion.hpp"
#include "optim/settings.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/nn/losses.hpp"
#include "xtape/nn/normalization.hpp"
#include "xtape/nn/rotary.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

struct Composed : Op {
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = floats;
};

// `part`, which the user knows as `name`, has an element for each place along the last axis of `x`.
void check_is_row(const char* function, const Tensor& x, const char* name, const Tensor& part) {
  if (x.dtype() != part.dtype()) {
    throw_mixed_dtypes(function, x.dtype(), part.dtype(), text("x and ", name).c_str());
  }
  check_has_rows(function, x, "x");
  if (part.shape() != Shape{x.dim(-1)}) {
    fail<ShapeError>(function, "expected ", name, " of shape [", x.dim(-1), "] for x of shape ",
                     x.shape(), ", got ", part.shape());
  }
}

struct RmsNorm : Composed {
  static constexpr auto name = "RmsNorm", function = "nn::rms_norm";
  double epsilon = 1e-6;

  void fields(Fields& field) { field("epsilon", epsilon, Fields::optional); }
  Tensor forward(const Tensor& x, const Tensor& scale) const {
    check_is_row(function, x, "scale", scale);
    not_negative(function, "epsilon", epsilon);
    const Tensor wide = widened(x);
    const Tensor inverse = rsqrt(reduce_mean(square(wide), -1, true) + epsilon);
    return in_dtype(wide * inverse * widened(scale), x.dtype());
  }
};

struct GroupNorm : Composed {
  static constexpr auto name = "GroupNorm", function = "nn::group_norm";
  std::int64_t groups = 1;
  double epsilon = 1e-5;

  void fields(Fields& field) {
    field("groups", groups);
    field("epsilon", epsilon, Fields::optional);
  }
  Tensor forward(const Tensor& x, const Tensor& scale, const Tensor& offset) const {
    check_is_row(function, x, "scale", scale);
    check_is_row(function, x, "offset", offset);
    not_negative(function, "epsilon", epsilon);
    if (x.rank() < 2 || x.dim(-1) % at_least(1, function, "groups", groups) != 0) {
      fail<ShapeError>(function, "expected [batch, ..., channels] whose channels make ", groups,
                       " groups, got ", x.shape());
    }
    const std::int64_t places = product(x.shape(), 1, x.shape().size() - 1);
    const Tensor apart = reshape(widened(x), {x.dim(0), places, groups, x.dim(-1) / groups});
    const Tensor unit = standardize(apart, axis_set(function, {1, 3}, 4), epsilon).unit;
    return in_dtype(reshape(unit, x.shape()) * widened(scale) + widened(offset), x.dtype());
  }
};

struct RotaryEmbedding : Composed {
  static constexpr auto name = "RotaryEmbedding", function = "nn::rotary_embedding";
  bool interleaved = false;

  void fields(Fields& field) { field("interleaved", interleaved, Fields::optional); }
  Tensor forward(const Tensor& x, const Tensor& positions, const Tensor& frequencies) const {
    check_dtype(function, positions.dtype(), reals, "the positions' dtype");
    check_dtype(function, frequencies.dtype(), floats, "the frequencies' dtype");
    check_has_rows(function, x, "x");
    const Shape places = subshape(x.shape(), 0, x.shape().size() - 1);
    const std::int64_t pairs = frequencies.size();
    if (!broadcasts_to(positions.shape(), places) || frequencies.rank() != 1 ||
        2 * pairs > x.dim(-1)) {
      fail<ShapeError>(function, "x of shape ", x.shape(), " takes positions that broadcast to ",
                       places, " and a vector of at most ", x.dim(-1) / 2, " frequencies, got ",
                       positions.shape(), " and ", frequencies.shape());
    }
    const Tensor wide = widened(x);
    const Tensor angles =
        expand_dims(in_dtype(positions, float64), -1) * in_dtype(frequencies, float64);
    const Tensor cosines = in_dtype(cos(angles), wide.dtype()),
                 sines = in_dtype(sin(angles), wide.dtype());
    const Tensor a = wide(ellipsis, interleaved ? Slice{0, 2 * pairs, 2} : Slice{0, pairs});
    const Tensor b = wide(ellipsis, interleaved ? Slice{1, 2 * pairs, 2} : Slice{pairs, 2 * pairs});
    Tensors pieces = {a * cosines - b * sines, b * cosines + a * sines};
    if (interleaved) pieces = {reshape(stack(pieces, -1), joined(places, {2 * pairs}))};
    if (2 * pairs < x.dim(-1)) pieces.push_back(wide(ellipsis, Slice{2 * pairs}));
    return in_dtype(concat(pieces, -1), x.dtype());
  }
};

struct HuberLoss : Composed {
  static constexpr auto name = "HuberLoss", function = "nn::huber_loss";
  double delta = 1;

  void fields(Fields& field) { field("delta", delta, Fields::optional); }
  Tensor forward(const Tensor& labels, const Tensor& predictions) const {
    check_same_dtype(function, labels, predictions, "labels and predictions");
    broadcast_shapes(function, labels.shape(), predictions.shape());
    if (!(delta > 0)) fail<ValueError>(function, "delta must be positive, got ", delta);
    const Tensor error = widened(predictions) - widened(labels);
    const Tensor slope = clip_by_value(error, -delta, delta);
    return in_dtype((error - slope * 0.5) * slope, labels.dtype());
  }
};

Tensor geometric_frequencies(const Tensor& x, double base) {
  constexpr auto function = RotaryEmbedding::function;
  check_defined(function, x);
  if (x.rank() == 0 || x.dim(-1) % 2 != 0) {
    fail<ShapeError>(function, "expected x with a last axis of even length, got ", x.shape());
  }
  if (!(base > 0)) fail<ValueError>(function, "the base must be positive, got ", base);
  std::vector<double> rates(x.dim(-1) / 2);
  for (std::size_t i = 0; i < rates.size(); ++i) {
    rates[i] = std::pow(base, -static_cast<double>(i) / static_cast<double>(rates.size()));
  }
  return constant(rates, float64);
}

}  // namespace

void list_composed_row_ops(OpList& ops) {
  ops.add<RmsNorm, GroupNorm, RotaryEmbedding, HuberLoss>();
}

}  // namespace xtape::detail

namespace xtape::nn {

using namespace detail;

Tensor rms_norm(const Tensor& x, const Tensor& scale, double epsilon) {
  return run(detail::RmsNorm{{}, epsilon}, x, scale);
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& scale, const Tensor& offset,
                  double epsilon) {
  return run(detail::GroupNorm{{}, groups, epsilon}, x, scale, offset);
}

Tensor rotary_embedding(const Tensor& x, const Tensor& positions, const RotaryOptions& options) {
  const Tensor& given = options.frequencies;
  return run(RotaryEmbedding{{}, options.interleaved}, x, positions,
             given.defined() ? given : geometric_frequencies(x, options.base));
}

Tensor huber_loss(const Tensor& labels, const Tensor& predictions, double delta) {
  return run(HuberLoss{{}, delta}, labels, predictions);
}

Tensor cross_entropy(const Tensor& labels, const Tensor& logits, CrossEntropyOptions options) {
  constexpr auto function = "nn::cross_entropy";
  check_defined(function, labels);
  check_dtype(function, labels.dtype(), integers, "the labels' dtype");
  const Tensor counts = in_dtype(labels, int64) != options.ignored_label;
  Tensor losses =
      where(counts, sparse_softmax_cross_entropy_with_logits(where(counts, labels, 0), logits), 0);
  if (!options.average) return losses;
  const Tensor total = reduce_sum(widened(losses));
  return in_dtype(total / maximum(reduce_sum(cast(counts, total.dtype())), 1), losses.dtype());
}

}  // namespace xtape::nn
