// libtorch's way of doing each program of several ops.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/optim/adam.h>

#include <memory>

#include "common/formulas.hpp"
#include "with_torch/steps.hpp"

namespace bench {
namespace {

using at::Tensor;
using Loss = Tensor (*)(const Tensor& x, const Tensor& targets, const Tensors& weights);

Tensor mlp_loss(const Tensor& x, const Tensor& labels, const Tensors& w) {
  Tensor y = at::linear(x, w[0], w[1]);
  for (std::size_t i = 2; i < w.size(); i += 2) y = at::linear(y.relu_(), w[i], w[i + 1]);
  return at::cross_entropy_loss(y, labels);
}

Tensor cnn_loss(const Tensor& x, const Tensor& labels, const Tensors& w) {
  Tensor y = x;
  for (const int i : {0, 2}) {
    y = at::max_pool2d(at::conv2d(y, w[i], w[i + 1], /*stride=*/1, /*padding=*/1).relu_(), 2);
  }
  return at::cross_entropy_loss(at::linear(y.flatten(1), w[4], w[5]), labels);
}

Tensor transformer_loss(const Tensor& x, const Tensor& targets, const Tensors& w) {
  const auto dense = [&](const Tensor& y, int i) { return at::linear(y, w[i], w[i + 1]); };
  const auto normalize = [&](const Tensor& y, int i) {
    return at::layer_norm(y, w[i].sizes(), w[i], w[i + 1]);
  };
  const auto heads = [](const Tensor& y) {
    return y.view({y.size(0), y.size(1), attention_heads, -1}).transpose(1, 2);
  };
  Tensor y = normalize(x, 0);
  y = at::scaled_dot_product_attention(heads(dense(y, 2)), heads(dense(y, 4)), heads(dense(y, 6)),
                                       {}, /*dropout_p=*/0, /*is_causal=*/true);
  y = x + dense(y.transpose(1, 2).reshape(x.sizes()), 8);
  y = y + dense(at::gelu(dense(normalize(y, 10), 12)), 14);
  return at::mse_loss(y, targets);
}

// The Adam of the C++ API, which updates one tensor at a time.
std::function<void()> public_adam(const Tensors& weights) {
  return [adam = std::make_shared<torch::optim::Adam>(weights)] {
    adam->step();
    adam->zero_grad();
  };
}

// The private op behind Python's `fused=True`.
std::function<void()> fused_adam(const Tensors& weights) {
  Tensors means, squares;
  for (const Tensor& weight : weights) {
    means.push_back(at::zeros_like(weight));
    squares.push_back(at::zeros_like(weight));
  }
  return [weights, means, squares, steps = Tensors(weights.size(), at::zeros({}))] {
    const at::NoGradGuard no_grad;
    Tensors grads;
    for (const Tensor& weight : weights) grads.push_back(std::move(weight.mutable_grad()));
    steps[0].add_(1);
    at::_fused_adam_(weights, grads, means, squares, {}, steps, /*lr=*/1e-3, /*beta1=*/0.9,
                     /*beta2=*/0.999, /*weight_decay=*/0, /*eps=*/1e-8, /*amsgrad=*/false,
                     /*maximize=*/false);
  };
}

// The inputs are a batch, its targets and the weights, whose matrices libtorch keeps as [out, in].
Step adam_step(Loss loss_of, const Tensors& inputs, bool fused) {
  Tensors weights(inputs.begin() + 2, inputs.end());
  for (Tensor& weight : weights) {
    if (weight.dim() == 2) weight = weight.t().contiguous();
    weight.requires_grad_();
  }
  const std::function<void()> update = fused ? fused_adam(weights) : public_adam(weights);
  return [loss_of, x = inputs[0], targets = inputs[1], weights, update] {
    const Tensor loss = loss_of(x, targets, weights);
    loss.backward();
    update();
    return loss.detach();
  };
}

// From NHWC images and HWIO filters, with the last layer's rows in the order that they flatten to.
Tensors in_torch_layout(Tensors cnn, at::MemoryFormat format) {
  const std::int64_t channels = cnn[4].size(3);
  cnn[0] = cnn[0].permute({0, 3, 1, 2}).clone(format);
  for (const int i : {2, 4}) cnn[i] = cnn[i].permute({3, 2, 0, 1}).clone(format);
  cnn[6] = cnn[6].view({-1, channels, cnn[6].size(1)}).transpose(0, 1).flatten(0, 1);
  return cnn;
}

Tensor chain_gradient(const Tensors& x) {
  return torch::autograd::grad({tanh_chain(x[0], x[1]).sum()}, x)[0];
}

// libtorch's C++ API has no Jacobian, so it takes a backward pass for each output.
Tensor quadrotor_jacobians(const Tensors& x) {
  const Tensor next = quadrotor_step(x[0], x[1]);
  Tensors by_state, by_control;
  for (const Tensor& seed : at::eye(next.size(0), next.options()).unbind()) {
    const Tensors rows = torch::autograd::grad({next}, x, {seed}, /*retain_graph=*/true);
    by_state.push_back(rows[0]);
    by_control.push_back(rows[1]);
  }
  return at::cat({at::stack(by_state), at::stack(by_control)}, 1);
}

Step differentiating(Op op, const Tensors& inputs) {
  for (const Tensor& input : inputs) input.requires_grad_();
  return [op, inputs] { return op(inputs); };
}

// Compressed rows with 32-bit indices, which MKL takes as they are.
Step sparse_product(const Tensors& x) {
  const std::int64_t size = x[2].size(0);
  const Tensor rows = at::arange(size, at::kLong).unsqueeze(1).expand_as(x[1]);
  const Tensor places = at::stack({rows.flatten(), ((rows + x[1]) % size).flatten()});
  const Tensor wide = at::sparse_coo_tensor(places, x[0].flatten(), {size, size}).to_sparse_csr();
  const Tensor a =
      at::sparse_csr_tensor(wide.crow_indices().to(at::kInt), wide.col_indices().to(at::kInt),
                            wide.values(), {size, size}, wide.options());
  return [a, b = x[2]] { return at::mv(a, b); };
}

}  // namespace

Step find_program(const Task& task, const Tensors& inputs) {
  if (Step step = model_step(task, inputs)) return step;
  const bool tuned = task.tuned_peer;
  if (task.work == "chain_gradient") return differentiating(chain_gradient, inputs);
  if (task.work == "quadrotor_jacobians") return differentiating(quadrotor_jacobians, inputs);
  if (task.work == "sparse_matvec") return sparse_product(inputs);
  if (task.work == "mlp") return adam_step(mlp_loss, inputs, tuned);
  if (task.work == "transformer") return adam_step(transformer_loss, inputs, tuned);
  if (task.work == "cnn") {
    const auto format = tuned ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
    return adam_step(cnn_loss, in_torch_layout(inputs, format), tuned);
  }
  throw std::runtime_error("libtorch's worker has no work named " + task.work);
}

Step with_backward(Op op, const Tensors& inputs) {
  const Tensors cotangent = {op(inputs).clone()};
  Tensors sources;
  for (const Tensor& input : inputs) {
    if (input.is_floating_point()) sources.push_back(input.requires_grad_());
  }
  return [=] { return torch::autograd::grad({op(inputs)}, sources, cotangent)[0]; };
}

}  // namespace bench
