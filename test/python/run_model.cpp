// run_model NAME FOLDER: loads the model in FOLDER, and runs it on FOLDER/given.safetensors. It
// saves the result as FOLDER/result.npy, and the model again in shards in FOLDER/saved.
#include <iostream>

#include "llama.hpp"
#include "resnet18.hpp"

using namespace xtape;

namespace {

// Each layer that check_models.py builds too.
nn::Sequential layer_named(const std::string& name, const TensorMap& given) {
  using nn::Padding;
  const auto recurrent = [&](nn::Cell cell) {
    const nn::Recurrent stack(cell, 6, 5, {2, true});
    const auto run = [stack, lengths = given.at("lengths")](const Tensor& x) {
      const nn::LSTM::Result result = stack.run(x, {}, lengths);
      const Tensor last = result.state.cell.defined() ? result.state.cell : result.state.hidden;
      return concat({reshape(result.outputs, {-1}), reshape(last, {-1})}, 0);
    };
    return nn::Sequential{nn::Lambda({{"stack", stack}}, run)};
  };
  if (name == "stacked_lstm") return recurrent(nn::Cell::lstm);
  if (name == "stacked_gru") return recurrent(nn::Cell::gru);
  if (name == "lstm") return {nn::LSTM(6, 5)};
  if (name == "gru") return {nn::GRU(6, 5)};
  if (name == "attention") return {nn::MultiHeadAttention(6, 2)};
  if (name == "norms") return {nn::LayerNorm(6), nn::Dense(6, 4), nn::RMSNorm(4)};
  if (name == "conv1d") return {nn::Conv1D(6, 4, 3, {2, Padding::valid, 2, 2, 3, 3})};
  if (name != "images") throw std::invalid_argument("no model is named " + name);
  return {nn::Conv2DTranspose(6, 4, {3, 2}, {2, Padding::valid, 1, 2, {1, 0}, 1}),
          nn::GroupNorm(2, 4),
          [](const Tensor& x) {
            return nn::resize_bilinear(x, {13, 6});
          },
          nn::MaxPool2D(3, 2, Padding::valid, {1, 0}),
          [](const Tensor& x) {
            return nn::resize_nearest(x, {10, 7}, nn::PixelGrid::origin);
          }};
}

void run(const std::string& name, const std::string& folder) {
  const TensorMap given = io::load_safetensors(folder + "/given.safetensors");
  const auto finish = [&](const nn::Module& model, const Tensor& result) {
    io::save_npy(folder + "/result.npy", result);
    nn::save_pytorch(folder + "/saved/model.safetensors", model, {model.parameter_count()});
  };
  const auto load_and_run = [&](auto model) {
    nn::load_pytorch(folder, model);
    model.set_training(false);
    finish(model, model(given.at("x")));
  };
  if (name == "resnet18") return load_and_run(resnet::ResNet18());
  if (name != "llama") return load_and_run(layer_named(name, given));
  const llama::Model model = llama::load(folder);
  finish(model, stack(llama::greedy(model, given.at("x").to_vector<std::int64_t>(), 16).logits));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  run(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
