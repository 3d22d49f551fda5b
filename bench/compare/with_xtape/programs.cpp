// The programs of several ops.
#include <memory>
#include <stdexcept>

#include "common/formulas.hpp"
#include "with_xtape/steps.hpp"
#include "xtape/array.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn.hpp"
#include "xtape/optim.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"

namespace bench {
namespace {

using namespace xtape;
using Loss = Tensor (*)(const Tensor& x, const Tensor& targets, const Variables& weights);

Tensor mlp_loss(const Tensor& x, const Tensor& labels, const Variables& w) {
  Tensor y = nn::dense(x, w[0], w[1]);
  for (std::size_t i = 2; i < w.size(); i += 2) y = nn::dense(nn::relu(y), w[i], w[i + 1]);
  return reduce_mean(nn::sparse_softmax_cross_entropy_with_logits(labels, y));
}

Tensor cnn_loss(const Tensor& x, const Tensor& labels, const Variables& w) {
  Tensor y = x;
  for (const int i : {0, 2}) {
    y = nn::max_pool2d(nn::relu(nn::conv2d(y, w[i], {1, nn::Padding::same}) + w[i + 1]), 2, 2);
  }
  y = nn::dense(reshape(y, {y.dim(0), -1}), w[4], w[5]);
  return reduce_mean(nn::sparse_softmax_cross_entropy_with_logits(labels, y));
}

template <class Weights>
Tensor transformer_loss(const Tensor& x, const Tensor& targets, const Weights& w) {
  const auto dense = [&](const Tensor& y, int i) { return nn::dense(y, w[i], w[i + 1]); };
  const auto heads = [](const Tensor& y) {
    return transpose(reshape(y, {y.dim(0), y.dim(1), attention_heads, -1}), {0, 2, 1, 3});
  };
  Tensor y = nn::layer_norm(x, w[0], w[1]);
  y = nn::attention(heads(dense(y, 2)), heads(dense(y, 4)), heads(dense(y, 6)), {/*causal=*/true});
  y = x + dense(reshape(transpose(y, {0, 2, 1, 3}), x.shape()), 8);
  y = y + dense(nn::gelu(dense(nn::layer_norm(y, w[10], w[11]), 12)), 14);
  return reduce_mean(squared_difference(y, targets));
}

Loss find_loss(const std::string& network) {
  if (network == "mlp") return mlp_loss;
  if (network == "cnn") return cnn_loss;
  if (network == "transformer") return transformer_loss<Variables>;
  throw std::runtime_error("xtape's worker has no work named " + network);
}

Tensor chain(const Tensors& x) { return tanh_chain(x[0], x[1]); }

Tensor chain_tangent(const Tensors& x) { return jvp(chain, x, x).tangent; }

Tensor chain_gradient(const Tensors& x) {
  GradientTape tape;
  for (const Tensor& input : x) tape.watch(input);
  return tape.gradients(reduce_sum(chain(x)), x)[0];
}

Tensor quadrotor_jacobians(const Tensors& x) {
  return concat(jacobian([](const Tensors& at) { return quadrotor_step(at[0], at[1]); }, x), 1);
}

// The loss as a function of all the weights in one vector, which is what `hvp` takes. The inputs
// are a batch, its targets and the weights.
Function transformer_loss_of_vector(const Tensors& x) {
  return [x](const Tensor& vector) {
    std::vector<std::int64_t> sizes;
    for (std::size_t i = 2; i < x.size(); ++i) sizes.push_back(x[i].size());
    Tensors w = split_sizes(vector, sizes);
    for (std::size_t i = 0; i < w.size(); ++i) w[i] = reshape(w[i], x[i + 2].shape());
    return transformer_loss(x[0], x[1], w);
  };
}

Tensor weight_vector(const Tensors& x) {
  Tensors parts;
  for (std::size_t i = 2; i < x.size(); ++i) parts.push_back(reshape(x[i], {-1}));
  return concat(parts, 0);
}

Tensor transformer_gradient(const Tensors& x) {
  return grad(transformer_loss_of_vector(x))(weight_vector(x));
}

Tensor transformer_hvp(const Tensors& x) {
  const Tensor weights = weight_vector(x);
  return hvp(transformer_loss_of_vector(x), weights, weights);
}

Tensor index_loop_gradient(const Tensors& x) {
  GradientTape tape;
  tape.watch(x[0]);
  Tensor total = square(x[0][0]);
  for (std::int64_t i = 1; i < x[0].size(); ++i) total += square(x[0][i]);
  return tape.gradient(total, x[0]);
}

Tensor einsum_chain(const Tensors& x) { return einsum("ij,jk,k->i", x); }

Tensor three_products(const Tensors& x) { return matmul(x[1], matmul(x[0], matmul(x[1], x[2]))); }

}  // namespace

Op find_formula(const std::string& name) {
  if (name == "chain") return chain;
  if (name == "chain_tangent") return chain_tangent;
  if (name == "chain_gradient") return chain_gradient;
  if (name == "quadrotor_jacobians") return quadrotor_jacobians;
  if (name == "transformer_gradient") return transformer_gradient;
  if (name == "transformer_hvp") return transformer_hvp;
  if (name == "index_loop_gradient") return index_loop_gradient;
  if (name == "einsum_chain") return einsum_chain;
  if (name == "three_products") return three_products;
  return nullptr;
}

ManyToOneFunction adam_step(const std::string& network, const Tensors& inputs) {
  const Variables weights(inputs.begin() + 2, inputs.end());
  return [loss_of = find_loss(network), weights,
          adam = std::make_shared<optim::Adam>(weights)](const Tensors& batch) {
    GradientTape tape;
    Tensor loss = loss_of(batch[0], batch[1], weights);
    adam->apply(tape.gradients(loss, weights));
    return loss;
  };
}

}  // namespace bench
