// How a distribution is defined: as a struct of its parameters, with its formulas in ops.
//
//   struct Laplace {
//     static constexpr auto name = "Laplace";
//     static constexpr Parameter parameters[] = {{"loc", Range::finite}, {"scale",
//     Range::positive}}; Tensor loc, scale;
//
//     Tensor log_prob(const Tensor& x) const;
//     Tensor tail(const Tensor& x, Tail which) const;  // if it is scalar
//     Tensor sample(const Draws& draws) const;
//   };
//
// The formulas get checked parameters, all in float32 or all in float64. Where one computes a NaN
// or an infinity that `where` then drops, the gradients are safe too, since a zero gradient stays
// zero.
#pragma once

#include <iterator>
#include <limits>
#include <type_traits>
#include <utility>

#include "ops/probability/probability.hpp"
#include "ops/probability/require.hpp"
#include "xtape/distributions.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/special.hpp"

namespace xtape::detail {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

struct Parameter {
  const char* name;
  Range range;
};

/// The random numbers of one call of `sample`.
struct Draws {
  random::Generator& generator;
  Shape shape;  // of the whole result
  DType dtype;  // of the parameters

  Tensor normal() const { return generator.normal(shape, dtype); }
  /// In [0, 1), and in float64, so that even a float32's tails are reached.
  Tensor uniform() const { return generator.uniform(shape, float64); }
  Tensor exponential() const;
  Tensor seeds() const;
  /// The logarithms of gamma variates with rate 1, in float64.
  Tensor log_gamma(const Tensor& concentration) const;
  /// `x` in the parameters' dtype.
  Tensor narrowed(const Tensor& x) const;
  /// The same, kept off 0 and, if `below_one`, off 1, where a log-density might be infinite.
  Tensor interior(const Tensor& x, bool below_one) const;
};

struct DistributionFamily {
  const char* name;
  const Parameter* parameters;
  /// That of one draw for all the parameters. It checks their shapes, and how they bear on each
  /// other.
  Shape (*draw_shape)(const Tensors& parameters);
  Tensor (*log_prob)(const Tensors& parameters, const Tensor& x);
  Tensor (*tail)(const Tensors& parameters, const Tensor& x, Tail which);
  Tensor (*sample)(const Tensors& parameters, const Draws& draws);
};

/// The shape that the parameters broadcast to.
Shape common_shape(const char* function, const Tensors& parameters);

/// `log_prob`, but minus infinity where `outside`.
inline Tensor impossible_where(const Tensor& outside, const Tensor& log_prob) {
  return where(outside, -infinity, log_prob);
}

/// `tail`, but with all the mass on one side where the point is `below` the support, or `above` it.
Tensor beyond_support(const Tensor& below, const Tensor& tail, Tail which);
Tensor beyond_support(const Tensor& below, const Tensor& above, const Tensor& tail, Tail which);

namespace family_traits {

template <class F, class = void>
inline constexpr bool is_scalar = false;
template <class F>
inline constexpr bool is_scalar<F, std::void_t<decltype(&F::tail)>> = true;

template <class F, std::size_t... i>
F made_of(const Tensors& parameters, std::index_sequence<i...> /*unused*/) {
  return {parameters[i]...};
}

template <class F>
F made_of(const Tensors& parameters) {
  return made_of<F>(parameters, std::make_index_sequence<std::size(F::parameters)>());
}

template <class F>
Shape draw_shape(const Tensors& parameters) {
  if constexpr (is_scalar<F>) {
    Shape shape = common_shape(F::name, parameters);
    made_of<F>(parameters);
    return shape;
  } else {
    return made_of<F>(parameters).draw_shape();
  }
}

template <class F>
Tensor log_prob(const Tensors& parameters, const Tensor& x) {
  return made_of<F>(parameters).log_prob(x);
}

template <class F>
Tensor tail(const Tensors& parameters, const Tensor& x, Tail which) {
  if constexpr (is_scalar<F>) return made_of<F>(parameters).tail(x, which);
  return {};
}

template <class F>
Tensor sample(const Tensors& parameters, const Draws& draws) {
  return made_of<F>(parameters).sample(draws);
}

}  // namespace family_traits

/// The family that a struct defines. One that is not scalar has `Shape draw_shape() const`.
template <class F>
inline constexpr DistributionFamily family_of = {F::name,
                                                 F::parameters,
                                                 &family_traits::draw_shape<F>,
                                                 &family_traits::log_prob<F>,
                                                 &family_traits::tail<F>,
                                                 &family_traits::sample<F>};

}  // namespace xtape::detail
