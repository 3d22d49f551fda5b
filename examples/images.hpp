// Labelled 28x28 images in ten classes: MNIST's or Fashion-MNIST's files, or generated ones.
#pragma once

#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <xtape/xtape.hpp>

namespace examples {

struct Images {
  xtape::Tensor pixels;  // [count, 28, 28, 1], in [0, 1]
  xtape::Tensor labels;  // [count]
};

struct Dataset {
  Images train, test;
  bool is_generated;
};

inline Images read_images(const std::string& folder, const std::string& part) {
  const auto read = [&](const char* name) {
    const std::string path = folder + "/" + part + name;
    return xtape::io::load_idx(std::filesystem::exists(path + ".gz") ? path + ".gz" : path);
  };
  return {expand_dims(cast(read("-images-idx3-ubyte"), xtape::float32) / 255, -1),
          cast(read("-labels-idx1-ubyte"), xtape::int64)};
}

// Each class is a faint pattern of 7x7 squares, under heavy noise.
inline Dataset generate_images() {
  xtape::random::Generator generator(1);
  const xtape::Tensor squares = generator.uniform({10, 7, 1, 7, 1});
  const xtape::Tensor patterns = reshape(broadcast_to(squares, {10, 7, 4, 7, 4}), {10, 28, 28, 1});
  const auto draw = [&](int count) {
    const xtape::Tensor labels = generator.integers({count}, 0, 10);
    const xtape::Tensor noise = generator.normal({count, 28, 28, 1});
    return Images{clip_by_value(0.5 * gather(patterns, labels) + 0.4 * noise, 0, 1), labels};
  };
  return {draw(3200), draw(500), true};
}

// The IDX files in `folder`, gzipped or plain, or generated images if it is empty.
inline Dataset load_images(const std::string& folder) {
  if (folder.empty()) return generate_images();
  return {read_images(folder, "train"), read_images(folder, "t10k"), false};
}

// The share of the images that `model` labels rightly.
inline double accuracy(xtape::nn::Sequential& model, const Images& images) {
  model.set_training(false);
  xtape::nn::Batches batches({images.pixels, images.labels}, 250, {/*shuffle=*/false});
  double right = 0;
  for (std::int64_t i = 0; i < batches.per_epoch(); ++i) {
    const xtape::Tensors batch = batches[i];
    right += reduce_sum(cast(argmax(model(batch[0]), 1) == batch[1], xtape::int32)).item<double>();
  }
  model.set_training(true);
  return right / static_cast<double>(images.labels.size());
}

// Prints the test accuracy. Generated images are easy, so there a low one is a failure.
inline void report_accuracy(xtape::nn::Sequential& model, const Dataset& data) {
  const double share = accuracy(model, data.test);
  std::printf("\ntest accuracy: %.2f%% on %s images\n", 100 * share,
              data.is_generated ? "generated" : "the given");
  if (data.is_generated && share < 0.85) throw std::runtime_error("the model did not learn");
}

// The first sixteen images side by side, as one picture.
inline xtape::Tensor contact_sheet(const Images& images) {
  return concat(unstack(images.pixels(xtape::Slice{0, 16})), 1);
}

}  // namespace examples
