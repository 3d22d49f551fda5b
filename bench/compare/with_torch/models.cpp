// libtorch's way of running whole models, with its weights in its own layouts.
#include <ATen/ATen.h>
#include <c10/core/InferenceMode.h>
#include <torch/optim/adam.h>

#include <cmath>
#include <memory>

#include "with_torch/steps.hpp"

namespace bench {
namespace {

using at::Tensor;
using std::int64_t;

Tensor as_linear(const Tensor& x) { return x.dim() == 2 ? x.t().contiguous() : x; }

Step decoder(Tensors in) {
  for (std::size_t i = 3; i < in.size(); ++i) in[i] = as_linear(in[i]);
  Tensors caches;
  for (std::size_t i = 0; i < 2 * (in.size() / 9); ++i)
    caches.push_back(in[1].unsqueeze(0).clone());
  return [in, caches] {
    const c10::InferenceMode inference;
    const int64_t position = in[1].size(1) - 1, depth = in[1].size(2);
    const Tensor angles =
        (at::pow(1e4, at::arange(0, depth, 2, at::kDouble) / -depth) * position).repeat(2);
    const Tensor cosines = angles.cos().to(at::kFloat), sines = angles.sin().to(at::kFloat);
    const auto turned = [&](const Tensor& y) {
      const Tensors halves = y.chunk(2, -1);
      return y * cosines + at::cat({-halves[1], halves[0]}, -1) * sines;
    };
    const auto normalized = [](const Tensor& y, const Tensor& scale) {
      return at::rms_norm(y, scale.sizes(), scale, 1e-6);
    };
    Tensor x = at::embedding(in[2], in[0]);
    for (std::size_t layer = 0; layer < caches.size() / 2; ++layer) {
      const Tensor *w = &in[3 + 9 * layer], &keys = caches[2 * layer],
                   &values = caches[2 * layer + 1];
      Tensor y = normalized(x, w[0]);
      const auto heads = [&](int i) { return at::linear(y, w[i]).view({1, -1, 1, depth}); };
      keys.narrow(2, position, 1).copy_(turned(heads(2)));
      values.narrow(2, position, 1).copy_(heads(3));
      y = at::scaled_dot_product_attention(turned(heads(1)), keys, values, {}, 0, false, {},
                                           /*enable_gqa=*/true);
      x = x + at::linear(y.reshape({1, -1}), w[4]);
      y = normalized(x, w[5]);
      x = x + at::linear(at::silu(at::linear(y, w[6])) * at::linear(y, w[7]), w[8]);
    }
    return at::linear(normalized(x, in.back()), in[2]);
  };
}

Step resnet18(Tensors in, at::MemoryFormat format) {
  in[0] = in[0].permute({0, 3, 1, 2}).clone(format);
  for (std::size_t i = 1; i < in.size(); ++i) {
    in[i] = in[i].dim() == 4 ? in[i].permute({3, 2, 0, 1}).clone(format) : as_linear(in[i]);
  }
  return [in] {
    const c10::InferenceMode inference;
    const Tensor* next = &in[1];
    const auto convolve = [&](const Tensor& y, int64_t stride) {
      const Tensor* w = std::exchange(next, next + 5);
      return at::batch_norm(at::conv2d(y, w[0], {}, stride, w[0].size(2) / 2), w[1], w[2], w[3],
                            w[4], /*training=*/false, 0.1, 1e-5, false);
    };
    Tensor x = at::max_pool2d(convolve(in[0], 2).relu_(), 3, 2, 1);
    for (const int64_t stride : {1, 1, 2, 1, 2, 1, 2, 1}) {
      const Tensor y = convolve(convolve(x, stride).relu_(), 1);
      x = y.add_(stride == 1 ? x : convolve(x, stride)).relu_();
    }
    return at::linear(at::adaptive_avg_pool2d(x, {1, 1}).flatten(1), next[0], next[1]);
  };
}

// The second bias of each layer stays 0, as xtape has just one.
Step bilstm(const Tensors& in) {
  Tensors trained, all;
  for (std::size_t i = 2; i < in.size(); ++i) {
    all.push_back(trained.emplace_back(as_linear(in[i]).requires_grad_()));
    if (in[i].dim() == 1) all.push_back(at::zeros_like(in[i]));
  }
  const Tensor start = at::zeros({4, in[0].size(0), in[0].size(2)});
  return [x = in[0], targets = in[1], all, start,
          adam = std::make_shared<torch::optim::Adam>(trained)] {
    const auto result = at::lstm(x, {start, start}, all, /*has_biases=*/true, 2, 0, /*train=*/true,
                                 /*bidirectional=*/true, /*batch_first=*/true);
    const Tensor loss = at::mse_loss(std::get<0>(result), targets);
    loss.backward();
    adam->step();
    adam->zero_grad();
    return loss.detach();
  };
}

// The C++ API has no SparseAdam, so this is that rule on the rows of the sparse gradient.
Step embedding(const Tensors& in) {
  return [ids = in[0], targets = in[1], table = in[2].requires_grad_(),
          means = at::zeros_like(in[2]), squares = at::zeros_like(in[2]),
          steps = std::make_shared<int64_t>(0)] {
    const Tensor found =
        at::embedding(table, ids[(*steps)++ % ids.size(0)], -1, false, /*sparse=*/true);
    const Tensor loss = at::mse_loss(found, targets);
    loss.backward();
    const at::NoGradGuard no_grad;
    const Tensor grad = std::exchange(table.mutable_grad(), {}).coalesce();
    const Tensor rows = grad.indices()[0], values = grad.values();
    const Tensor mean = means.index_select(0, rows).lerp_(values, 0.1);
    const Tensor square = squares.index_select(0, rows).lerp_(values.square(), 0.001);
    means.index_copy_(0, rows, mean);
    squares.index_copy_(0, rows, square);
    const double rate = 1e-3 * std::sqrt(1 - std::pow(0.999, *steps)) / (1 - std::pow(0.9, *steps));
    table.index_add_(0, rows, mean.div_(square.sqrt_().add_(1e-8)), -rate);
    return loss.detach();
  };
}

}  // namespace

Step model_step(const Task& task, const Tensors& inputs) {
  if (task.work == "decoder") return decoder(inputs);
  if (task.work == "resnet18") {
    return resnet18(
        inputs, task.tuned_peer ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
  }
  if (task.work == "bilstm") return bilstm(inputs);
  if (task.work == "embedding") return embedding(inputs);
  return nullptr;
}

}  // namespace bench
