// Whole models, two of which are the examples' own.
#include <memory>

#include "llama.hpp"
#include "resnet18.hpp"
#include "with_xtape/steps.hpp"

namespace bench {
namespace {

using namespace xtape;

// The model, with the last of the inputs for its variables.
template <class Model>
Model with_weights(Model model, const Tensors& inputs) {
  Variables variables = model.variables();
  auto next = inputs.end() - static_cast<std::ptrdiff_t>(variables.size());
  for (Variable& variable : variables) variable.assign(cast(*next++, variable.dtype()));
  return model;
}

Step decoder(const Tensors& inputs, DType dtype) {
  const Tensor &id = inputs[0], &past = inputs[1], &table = inputs[2];
  const std::int64_t depth = past.dim(2), layers = static_cast<std::int64_t>(inputs.size()) / 9;
  const llama::Settings settings = {table.dim(0),
                                    table.dim(1),
                                    inputs[9].dim(1),
                                    layers,
                                    table.dim(1) / depth,
                                    past.dim(0),
                                    depth,
                                    true,
                                    dtype};
  const auto caches = std::make_shared<std::vector<llama::Cache>>(layers, llama::Cache{past, past});
  return [model = with_weights(llama::Model(settings), inputs), caches, id] {
    for (llama::Cache& cache : *caches) cache.length = cache.keys.dim(1) - 1;
    return model(id, *caches);
  };
}

Step resnet18(const Tensors& inputs) {
  resnet::ResNet18 model = with_weights(resnet::ResNet18(), inputs);
  model.set_training(false);
  return [model, x = inputs[0]] { return model(x); };
}

Step bilstm(const Tensors& inputs) {
  const std::int64_t units = inputs[0].dim(2);
  const auto model = with_weights(nn::Recurrent(nn::Cell::lstm, units, units, {2, true}), inputs);
  return [model, x = inputs[0], targets = inputs[1],
          adam = std::make_shared<optim::Adam>(model.trainable_variables())] {
    GradientTape tape;
    Tensor loss = reduce_mean(squared_difference(model(x), targets));
    adam->minimize(tape, loss);
    return loss;
  };
}

Step embedding(const Tensors& inputs) {
  const auto table =
      with_weights(nn::Embedding(inputs[2].dim(0), inputs[2].dim(1), {float32, zeros}), inputs);
  optim::AdamOptions options;
  options.lazy = true;
  return [table, ids = inputs[0], targets = inputs[1],
          adam = std::make_shared<optim::Adam>(table.trainable_variables(), options)] {
    GradientTape tape;
    Tensor loss = reduce_mean(squared_difference(table(ids[adam->steps() % ids.dim(0)]), targets));
    adam->minimize(tape, loss);
    return loss;
  };
}

}  // namespace

Step model_step(const std::string& work, const Tensors& inputs) {
  if (work == "decoder") return decoder(inputs, float32);
  if (work == "decoder_bfloat16") return decoder(inputs, bfloat16);
  if (work == "resnet18") return resnet18(inputs);
  if (work == "bilstm") return bilstm(inputs);
  if (work == "embedding") return embedding(inputs);
  return nullptr;
}

}  // namespace bench
