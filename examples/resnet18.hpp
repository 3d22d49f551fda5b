// ResNet-18, whose parts have the names that torchvision gives them.
#pragma once

#include <optional>
#include <xtape/xtape.hpp>

namespace resnet {

using namespace xtape;

inline nn::Conv2D convolution(int channels, int filters, int window, int stride) {
  return {channels,
          filters,
          window,
          {stride, nn::Padding::centered, 1, 1, float32, false, nn::he_normal}};
}

struct Block : nn::Module {
  Block(int channels, int filters, int stride)
      : conv1(add_module("conv1", convolution(channels, filters, 3, stride))),
        bn1(add_module("bn1", nn::BatchNorm(filters))),
        conv2(add_module("conv2", convolution(filters, filters, 3, 1))),
        bn2(add_module("bn2", nn::BatchNorm(filters))) {
    if (stride == 1) return;
    downsample = add_module("downsample", nn::Sequential{convolution(channels, filters, 1, stride),
                                                         nn::BatchNorm(filters)});
  }

  Tensor operator()(const Tensor& x) const {
    return nn::relu(bn2(conv2(nn::relu(bn1(conv1(x))))) + (downsample ? (*downsample)(x) : x));
  }

  nn::Conv2D conv1;
  nn::BatchNorm bn1;
  nn::Conv2D conv2;
  nn::BatchNorm bn2;
  std::optional<nn::Sequential> downsample;
};

inline nn::Sequential stage(int channels, int filters, int stride) {
  return {Block(channels, filters, stride), Block(filters, filters, 1)};
}

struct ResNet18 : nn::Module {
  explicit ResNet18(std::int64_t classes = 1000)
      : Module("ResNet18"), fc(add_module("fc", nn::Dense(512, classes))) {}

  // From [batch, height, width, 3] to [batch, 512].
  Tensor features(const Tensor& images) const {
    const Tensor x = nn::relu(nn::max_pool2d(bn1(conv1(images)), 3, 2, nn::Padding::centered));
    return reduce_mean(layer4(layer3(layer2(layer1(x)))), {1, 2});
  }
  Tensor operator()(const Tensor& images) const { return fc(features(images)); }

  nn::Conv2D conv1 = add_module("conv1", convolution(3, 64, 7, 2));
  nn::BatchNorm bn1 = add_module("bn1", nn::BatchNorm(64));
  nn::Sequential layer1 = add_module("layer1", stage(64, 64, 1));
  nn::Sequential layer2 = add_module("layer2", stage(64, 128, 2));
  nn::Sequential layer3 = add_module("layer3", stage(128, 256, 2));
  nn::Sequential layer4 = add_module("layer4", stage(256, 512, 2));
  nn::Dense fc;
};

}  // namespace resnet
