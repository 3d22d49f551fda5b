// Loads torchvision's ResNet-18, and fine-tunes a new head on it.
//
//   example_resnet18 WEIGHTS [IMAGES [OUTPUT]]
//
// WEIGHTS is from `safetensors.torch.save_file(model.state_dict(), path)`. IMAGES is an npz file of
// "images", uint8 [count, height, width, 3], and "labels" from 0 up. OUTPUT gets the new
// state_dict. With no argument, it checks itself on weights and images that it makes.
#include "resnet18.hpp"

#include <iostream>
#include <stdexcept>

using namespace xtape;

// Noise, with more of the colour that the label names.
static TensorMap made_images() {
  const Tensor labels = range(120) % 3;
  const Tensor tint = reshape(one_hot(labels, 3), {-1, 1, 1, 3}) * 180;
  return {{"images", cast(random::uniform({120, 32, 32, 3}) * 70 + tint, uint8)},
          {"labels", labels}};
}

static TensorMap read_images(const std::string& path) {
  TensorMap data = io::load_npz(path);
  const Tensor &images = data["images"], &labels = data["labels"];
  if (!images.defined() || !labels.defined() || images.dtype() != uint8 || images.rank() != 4 ||
      images.dim(0) < 5 || images.dim(3) != 3 || labels.shape() != Shape{images.dim(0)}) {
    throw std::runtime_error(
        path + " needs 5 or more uint8 images [count, height, width, 3], and labels [count]");
  }
  return data;
}

// The body is frozen, so each image goes through it once.
static Tensor features_of(const resnet::ResNet18& model, const Tensor& images) {
  const Tensor mean = constant({0.485F, 0.456F, 0.406F}),
               spread = constant({0.229F, 0.224F, 0.225F});
  Tensors features;
  for (std::int64_t first = 0; first < images.dim(0); first += 32) {
    const Tensor pixels = cast(images(Slice{first, first + 32}), float32) / 255;
    features.push_back(model.features((pixels - mean) / spread));
  }
  return concat(features, 0);
}

// Gives the accuracy on a fifth of the examples, which it does not train on.
static float train_head(const nn::Dense& head, const Tensor& features, const Tensor& labels) {
  const Tensor order = argsort(random::uniform(labels.shape()));
  const Tensor tested = order(Slice{0, order.size() / 5}), trained = order(Slice{order.size() / 5});
  nn::Batches batches({gather(features, trained), gather(labels, trained)}, 32);
  optim::Adam optimizer(head.trainable_variables());
  for (std::int64_t step = 0; step < 50 * batches.per_epoch(); ++step) {
    const Tensors batch = batches[step];
    GradientTape tape;
    optimizer.minimize(tape, nn::cross_entropy(batch[1], head(batch[0])));
  }
  const Tensor right =
      argmax(head(gather(features, tested)), 1) == cast(gather(labels, tested), int64);
  return reduce_mean(cast(right, float32)).item<float>();
}

int main(int argc, char** argv) try {
  if (argc > 4 || (argc > 1 && argv[1][0] == '-')) {
    std::cerr << "usage: " << argv[0] << " [WEIGHTS [IMAGES [OUTPUT]]]\n";
    return 2;
  }
  random::set_seed(0);
  const TensorMap weights =
      argc > 1 ? nn::read_state_dict(argv[1]) : nn::state_dict(resnet::ResNet18());
  const TensorMap data = argc > 2 ? read_images(argv[2]) : made_images();

  resnet::ResNet18 model(reduce_max(data.at("labels")).item<std::int64_t>() + 1);
  const nn::LoadReport report = nn::load_state_dict(weights, model, {{"fc"}});
  for (const std::string& path : report.untouched) std::cout << "new: " << path << '\n';
  model.set_training(false);

  const float accuracy =
      train_head(model.fc, features_of(model, data.at("images")), data.at("labels"));
  std::cout << "accuracy on held-out images: " << accuracy << '\n';
  if (argc > 3) nn::save_pytorch(argv[3], model);
  if (argc == 1 && accuracy < 0.9) throw std::runtime_error("the head did not learn");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
