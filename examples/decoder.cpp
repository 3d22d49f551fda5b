// Continues a prompt with a Llama model from Hugging Face, a token at a time.
//
//   example_decoder FOLDER ID...   prints the next 16 greedy ids; `save_pretrained` wrote FOLDER
//   example_decoder                checks itself on weights that it makes
#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "llama.hpp"

using namespace xtape;

constexpr int count = 16;

static void print(const std::vector<std::int64_t>& ids) {
  for (std::size_t i = 0; i < ids.size(); ++i) std::cout << (i == 0 ? "" : " ") << ids[i];
  std::cout << '\n';
}

static std::int64_t parse_id(const std::string& word) {
  std::int64_t id = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), id);
  if (error != std::errc() || *end != '\0') {
    throw std::invalid_argument("an id is a whole number, not '" + word + "'");
  }
  return id;
}

// Saves a small model in shards. Once loaded, it must give with its cache what it gave without one.
static void check_itself() {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("xtape-decoder-" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "config.json") << R"({"model_type": "llama", "vocab_size": 100,
      "hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2,
      "num_attention_heads": 6, "num_key_value_heads": 2})";
  llama::Settings settings = llama::read_settings(nn::Config(folder / "config.json"));
  settings.dtype = bfloat16;
  settings.initializer = nn::he_normal;
  random::set_seed(0);
  const llama::Model made(settings);
  nn::save_pytorch(folder, made, {20'000});
  const llama::Model loaded = llama::load(folder);
  std::filesystem::remove_all(folder);

  std::vector<std::int64_t> text = {3, 14, 15, 92, 65};
  const llama::Continuation next = llama::greedy(loaded, text, count);
  for (int i = 0; i < count; ++i) {
    if (!allclose(next.logits[i], llama::greedy(made, text, 1).logits[0], 1e-4, 1e-4)) {
      throw std::runtime_error("the cache changed the logits of token " + std::to_string(i));
    }
    text.push_back(next.ids[i]);
  }
  print(next.ids);
}

int main(int argc, char** argv) try {
  if (argc == 1) {
    check_itself();
    return 0;
  }
  if (argc == 2) {
    std::cerr << "usage: " << argv[0] << " [FOLDER ID...]\n";
    return 2;
  }
  std::vector<std::int64_t> prompt;
  for (int i = 2; i < argc; ++i) prompt.push_back(parse_id(argv[i]));
  print(llama::greedy(llama::load(argv[1]), prompt, count).ids);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
