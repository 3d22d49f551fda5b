// Trains a transformer to predict a text's next character, and then lets it write.
//
//   example_char_transformer            on generated sentences
//   example_char_transformer book.txt   on any text file
#include <algorithm>
#include <iostream>
#include <xtape/xtape.hpp>

#include "monitor.hpp"
#include "text.hpp"

using namespace xtape;

namespace {

constexpr std::int64_t context = 64, width = 128, heads = 4;

struct Block : nn::Module {
  Block() : Module("Block") {}

  nn::LayerNorm norm1 = add_module("norm1", nn::LayerNorm(width));
  nn::MultiHeadAttention attend =
      add_module("attend", nn::MultiHeadAttention(width, heads, {/*causal=*/true}));
  nn::LayerNorm norm2 = add_module("norm2", nn::LayerNorm(width));
  nn::Dense expand = add_module("expand", nn::Dense(width, 4 * width));
  nn::Dense contract = add_module("contract", nn::Dense(4 * width, width));

  Tensor operator()(const Tensor& x) const {
    const Tensor mixed = x + attend(norm1(x));
    return mixed + contract(nn::gelu(expand(norm2(mixed))));
  }
};

struct Transformer : nn::Module {
  explicit Transformer(std::int64_t characters)
      : Module("Transformer"),
        embed(add_module("embed", nn::Embedding(characters, width))),
        positions(add_parameter("positions", nn::glorot_normal({context, width}))),
        layers(add_module("layers", nn::Sequential{Block(), Block(), nn::LayerNorm(width),
                                                   nn::Dense(width, characters)})) {}

  nn::Embedding embed;
  Variable positions;
  nn::Sequential layers;

  // From ids [batch, time] to the logits of each one's successor, [batch, time, characters].
  Tensor operator()(const Tensor& ids) const {
    return layers(embed(ids) + positions(Slice{0, ids.dim(1)}));
  }
};

// The loss, in nats a character, on some stretches of `ids` from places that `draw` picks.
template <class Draw>
Tensor loss_on(const Transformer& model, const Tensor& ids, std::int64_t count, Draw draw) {
  const std::int64_t length = std::min(context, ids.size() - 1);
  const Tensor places = draw({count, 1}, 0, ids.size() - length) + range(length);
  const Tensor logits = model(gather(ids, places));
  return reduce_mean(nn::sparse_softmax_cross_entropy_with_logits(gather(ids, places + 1), logits));
}

double test_loss(const Transformer& model, const Tensor& ids) {
  const auto same_each_time = [](const Shape& shape, std::int64_t low, std::int64_t high) {
    return random::Generator(0).integers(shape, low, high);
  };
  return loss_on(model, ids, 32, same_each_time).item<double>();
}

// Goes on from the text's first character.
std::string sample(const Transformer& model, const examples::Text& text, int length) {
  constexpr double temperature = 0.7;
  Tensor recent = zeros({1, 1}, int64);
  std::string written = text.alphabet[0];
  for (int i = 1; i < length; ++i) {
    const Tensor next = random::categorical(model(recent)(all, Slice{-1}) / temperature);
    written += text.alphabet[next.item<std::size_t>()];
    recent = concat({recent, next}, 1)(all, Slice{-context});
  }
  return written;
}

void train(const examples::Arguments& arguments) {
  const bool is_generated = arguments.data.empty();
  const examples::Text text = examples::load_text(arguments.data);
  const std::int64_t cut = text.ids.size() * 9 / 10;
  const Tensor train_ids = text.ids(Slice{0, cut}), test_ids = text.ids(Slice{cut});
  // Batches come from random places, so an epoch is just a number of them.
  const std::int64_t per_epoch = is_generated ? 80 : 200, warm_steps = per_epoch / 2;
  const std::int64_t batch_size = is_generated ? 2 : 16;
  const int epochs = arguments.epochs_or(is_generated ? 3 : 10);

  random::set_seed(0);
  const Transformer model(static_cast<std::int64_t>(text.alphabet.size()));
  optim::AdamW optimizer(model.trainable_variables());
  optimizer.set_schedule(
      optim::warm_up(warm_steps, optim::cosine_decay(3e-3, epochs * per_epoch, 3e-4)));

  examples::Monitor monitor(arguments, model, optimizer, epochs, per_epoch);
  while (monitor.has_steps_left()) {
    GradientTape tape;
    const Tensor loss = loss_on(model, train_ids, batch_size, random::integers);
    optimizer.apply(optim::clip_by_global_norm(tape.gradients(loss, optimizer.variables()), 1));

    monitor.after_step(tape, loss);
    if (monitor.is_end_of_epoch()) monitor.after_epoch("loss", test_loss(model, test_ids));
  }

  const std::string written = sample(model, text, 300);
  std::cout << '\n' << written << '\n';
  if (monitor.log) monitor.log->add_text("sample", written, optimizer.steps());
  // Knowing how common each character is would give a loss of about 3.
  if (is_generated && !(test_loss(model, test_ids) < 1.5)) {
    throw std::runtime_error("the model did not learn");
  }
}

}  // namespace

int main(int argc, char** argv) { return examples::run(argc, argv, "TEXT_FILE", train); }
