// The distributions whose parameters lie along the last axis.
#include "core/check.hpp"
#include "distributions/event_axes.hpp"
#include "distributions/family.hpp"
#include "kernels/probability.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/reduction.hpp"

namespace xtape {
namespace detail {
namespace {

void check_length(const char* function, const char* what, const Tensor& x, std::int64_t length) {
  if (x.rank() == 0 || x.shape().back() != length)
    fail<ShapeError>(function, what, " needs a last axis of length ", length, ", got ", x.shape());
}

template <bool from_probs>
struct Categorical {
  static constexpr auto name = "Categorical";
  static constexpr Parameter parameters[] = {from_probs
                                                 ? Parameter{"probs", Range::fraction}
                                                 : Parameter{"logits", Range::below_infinity}};
  Tensor given;
  std::int64_t classes = last_length(name, parameters[0].name, given);
  /// What `given` is measured from.
  Tensor level =
      from_probs ? require(name, "the sum of probs", Range::about_one, reduce_sum(given, -1, true))
                 : require(name, "the greatest of the logits", Range::finite,
                           stop_gradient(reduce_max(given, -1, true)));

  Shape draw_shape() const { return batch_of(given, 1); }

  Tensor log_prob(const Tensor& x) const {
    const Tensor table = from_probs ? log(given / level) : nn::log_softmax(given - level);
    const auto last = static_cast<double>(classes - 1);
    const Tensor index = cast(clip_by_value(x, 0, last), int64);
    const Tensor starts = reshape(range(std::int64_t{0}, table.size(), classes), draw_shape());
    const Tensor picked = gather(reshape(table, {table.size()}), starts + index);
    return impossible_where(x < 0 || x > last || floor(x) < x, where(is_nan(x), x, picked));
  }

  Tensor sample(const Draws& draws) const {
    const Tensor weights =
        from_probs ? cast(given / level, float64) : exp(cast(given - level, float64));
    const std::int64_t rows = given.size() / classes;
    const std::int64_t each = product(draws.shape, 0, draws.shape.size() - (given.rank() - 1));
    const Tensor totals = cumsum(reshape(weights, {rows, classes}), 1);
    const Tensor marks = transpose(reshape(draws.uniform(), {each, rows})) *
                         totals(Slice{}, Slice{classes - 1, classes});
    return reshape(transpose(searchsorted(totals, marks, true)), draws.shape);
  }
};

struct Dirichlet {
  static constexpr auto name = "Dirichlet";
  static constexpr Parameter parameters[] = {{"concentration", Range::positive}};
  Tensor concentration;
  std::int64_t length = last_length(name, parameters[0].name, concentration);

  Shape draw_shape() const { return concentration.shape(); }

  // That of gamma variables, given that their sum is 1.
  Tensor log_prob(const Tensor& x) const {
    check_length(name, "x", x, length);
    const Tensor rate = reduce_sum(concentration, -1, true), total = squeeze(rate, -1);
    const Tensor surplus = reduce_sum(x, -1) - 1;
    const Tensor inside = reduce_sum(gamma_log_density(concentration, rate, x), -1) -
                          gamma_log_density(total, total, constant(1, x.dtype())) + total * surplus;
    return impossible_where(reduce_any(x < 0, -1) || abs(surplus) > sum_tolerance(x.dtype()),
                            inside);
  }

  Tensor sample(const Draws& draws) const {
    return draws.interior(nn::softmax(draws.log_gamma(concentration)), true);
  }
};

struct MultivariateNormalTriL {
  static constexpr auto name = "MultivariateNormalTriL";
  static constexpr Parameter parameters[] = {{"loc", Range::finite}, {"scale_tril", Range::finite}};
  Tensor loc, given;
  std::int64_t length = square_side(name, "scale_tril", given);
  Tensor diagonal =
      require(name, "the diagonal of scale_tril", Range::positive, linalg::diag_part(given));
  Tensor factor = lower_triangle(given, diagonal);

  Shape draw_shape() const {
    if (loc.rank() > 0) check_length(name, "loc", loc, length);
    return broadcast_shapes(name, loc.shape(), diagonal.shape());
  }

  // Applies `f` to vectors as columns. If they all share one factor, they make one matrix.
  template <class F>
  Tensor on_columns(const Tensor& vectors, const F& f) const {
    if (factor.rank() > 2) return squeeze(f(expand_dims(vectors, -1)), -1);
    const Tensor rows = reshape(vectors, {vectors.size() / length, length});
    return reshape(transpose(f(transpose(rows))), vectors.shape());
  }

  // The solver would make NaN of an infinite element.
  Tensor log_prob(const Tensor& x) const {
    check_length(name, "x", x, length);
    const Tensor z =
        on_columns(x - loc, [&](const Tensor& b) { return linalg::triangular_solve(factor, b); });
    const Tensor log_volume = reduce_sum(log(diagonal) + kernels::log_root_two_pi, -1);
    return impossible_where(reduce_any(is_inf(x), -1),
                            reduce_sum(square(z), -1) * -0.5 - log_volume);
  }

  Tensor sample(const Draws& draws) const {
    return on_columns(draws.normal(), [&](const Tensor& z) { return matmul(factor, z); }) + loc;
  }
};

}  // namespace
}  // namespace detail

namespace distributions {

using detail::family_of;

Categorical::Categorical(const Operand& logits)
    : Distribution(family_of<detail::Categorical<false>>, {logits}) {}

Categorical Categorical::from_probs(const Operand& probs) {
  return {family_of<detail::Categorical<true>>, {probs}};
}

Dirichlet::Dirichlet(const Operand& concentration)
    : Distribution(family_of<detail::Dirichlet>, {concentration}) {}

MultivariateNormalTriL::MultivariateNormalTriL(const Operand& loc, const Operand& scale_tril)
    : Distribution(family_of<detail::MultivariateNormalTriL>, {loc, scale_tril}) {}

}  // namespace distributions
}  // namespace xtape
