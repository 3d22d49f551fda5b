// A Llama decoder, whose parts have the names that transformers gives them.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>
#include <xtape/xtape.hpp>

namespace llama {

using namespace xtape;
using std::int64_t;

struct Settings {
  int64_t vocabulary, width, inner_width, layers, heads, key_heads, depth;
  bool tied = true;       // whether the embeddings are the head too
  DType dtype = float32;  // of the matrices; all arithmetic is in float32
  double epsilon = 1e-6;
  bool attention_bias = false, mlp_bias = false;
  nn::RotaryOptions rotary = {};
  nn::Initializer initializer = zeros;

  nn::Dense dense(int64_t inputs, int64_t outputs, bool bias) const {
    return {inputs, outputs, {dtype, bias, initializer}};
  }
  nn::RMSNorm norm() const { return nn::RMSNorm(width, {float32, epsilon}); }
};

// One layer's keys and values so far, with room for more.
struct Cache {
  Tensor keys, values;  // [key heads, capacity, depth]
  int64_t length = 0;
};

struct Attention : nn::Module {
  explicit Attention(const Settings& s)
      : depth(s.depth),
        rotary(s.rotary),
        query(add_module("q_proj", s.dense(s.width, s.heads * depth, s.attention_bias))),
        key(add_module("k_proj", s.dense(s.width, s.key_heads * depth, s.attention_bias))),
        value(add_module("v_proj", s.dense(s.width, s.key_heads * depth, s.attention_bias))),
        output(add_module("o_proj", s.dense(s.heads * depth, s.width, s.attention_bias))) {}

  // `x` is [time, width], and follows what is in the cache.
  Tensor operator()(const Tensor& x, Cache& cache) const {
    const int64_t time = x.dim(0), start = cache.length;
    const Tensor positions = range(start, start + time);
    const auto heads = [&](const Tensor& y) {
      return transpose(reshape(y, {time, -1, depth}), {1, 0, 2});
    };
    const auto turned = [&](const Tensor& y) {
      return nn::rotary_embedding(heads(y), positions, rotary);
    };
    const Slice fresh = {start, start + time}, known = {0, start + time};
    cache.keys.at(all, fresh) = turned(key(x));
    cache.values.at(all, fresh) = heads(value(x));
    cache.length += time;

    nn::AttentionOptions options;
    options.causal = options.grouped = true;
    options.offset = start;
    const Tensor mixed =
        nn::attention(turned(query(x)), cache.keys(all, known), cache.values(all, known), options);
    return output(reshape(transpose(mixed, {1, 0, 2}), {time, -1}));
  }

  int64_t depth;
  nn::RotaryOptions rotary;
  nn::Dense query, key, value, output;
};

struct Mlp : nn::Module {
  explicit Mlp(const Settings& s)
      : gate(add_module("gate_proj", s.dense(s.width, s.inner_width, s.mlp_bias))),
        up(add_module("up_proj", s.dense(s.width, s.inner_width, s.mlp_bias))),
        down(add_module("down_proj", s.dense(s.inner_width, s.width, s.mlp_bias))) {}

  Tensor operator()(const Tensor& x) const { return down(nn::silu(gate(x)) * up(x)); }

  nn::Dense gate, up, down;
};

struct Block : nn::Module {
  explicit Block(const Settings& s)
      : first_norm(add_module("input_layernorm", s.norm())),
        attention(add_module("self_attn", Attention(s))),
        second_norm(add_module("post_attention_layernorm", s.norm())),
        mlp(add_module("mlp", Mlp(s))) {}

  Tensor operator()(const Tensor& x, Cache& cache) const {
    const Tensor y = x + attention(first_norm(x), cache);
    return y + mlp(second_norm(y));
  }

  nn::RMSNorm first_norm;
  Attention attention;
  nn::RMSNorm second_norm;
  Mlp mlp;
};

struct Body : nn::Module {
  explicit Body(const Settings& s)
      : embedding(add_module("embed_tokens",
                             nn::Embedding(s.vocabulary, s.width, {s.dtype, s.initializer}))),
        blocks(add_module("layers", nn::ModuleList<Block>::of(s.layers, s))),
        norm(add_module("norm", s.norm())) {}

  nn::Embedding embedding;
  nn::ModuleList<Block> blocks;
  nn::RMSNorm norm;
};

struct Model : nn::Module {
  explicit Model(const Settings& s)
      : Module("Llama"), settings(s), body(add_module("model", Body(s))) {
    if (!s.tied) head = add_module("lm_head", s.dense(s.width, s.vocabulary, false));
  }

  std::vector<Cache> empty_caches(int64_t capacity) const {
    const Tensor room = zeros({settings.key_heads, capacity, settings.depth});
    return std::vector<Cache>(body.blocks.size(), {room, room});
  }

  // The logits of the id that follows `ids`, which follow what is in the caches.
  Tensor operator()(const Tensor& ids, std::vector<Cache>& caches) const {
    Tensor x = cast(body.embedding(ids), float32);
    for (std::size_t i = 0; i < caches.size(); ++i) x = body.blocks[i](x, caches[i]);
    x = body.norm(x[-1]);
    return head ? (*head)(x) : body.embedding.logits(x);
  }

  Settings settings;
  Body body;
  std::optional<nn::Dense> head;
};

// transformers 5 keeps these under "rope_parameters", and earlier ones under "rope_scaling".
inline Tensor rotary_frequencies(const nn::Config& config, int64_t depth) {
  const std::string rope = config.has("rope_parameters") ? "rope_parameters/" : "rope_scaling/";
  const double base = config.number(rope + "rope_theta", config.number("rope_theta", 10000));
  const std::string kind = config.text(rope + "rope_type", config.text(rope + "type", "default"));
  Tensor plain = pow(base, cast(range(0, depth, 2), float64) / -depth);
  if (kind == "default") return plain;
  if (kind != "linear" && kind != "llama3")
    throw std::runtime_error("the rope_type " + kind + " is not supported");
  Tensor slowed = plain / config.number(rope + "factor");
  if (kind == "linear") return slowed;
  // A pair is slowed by as much as it turned too few times in the original context.
  constexpr double turn = 6.283185307179586;
  const Tensor turns = plain * config.number(rope + "original_max_position_embeddings") / turn;
  const double low = config.number(rope + "low_freq_factor"),
               high = config.number(rope + "high_freq_factor");
  return slowed + (plain - slowed) * clip_by_value((turns - low) / (high - low), 0, 1);
}

inline Settings read_settings(const nn::Config& config) {
  const auto expect = [&](const std::string& key, const std::string& known,
                          const std::string& got) {
    if (got != known)
      throw std::runtime_error("the " + key + " " + got + " is not supported, only " + known);
  };
  const auto size = [&](const std::string& key, std::optional<int64_t> fallback = none) {
    const int64_t value = config.integer(key, fallback);
    if (value < 1 || value > 1 << 24)
      throw std::runtime_error(key + " cannot be " + std::to_string(value));
    return value;
  };
  expect("architecture", "LlamaForCausalLM", config.text("architectures/0", "LlamaForCausalLM"));
  expect("model_type", "llama", config.text("model_type"));
  expect("hidden_act", "silu", config.text("hidden_act", "silu"));
  const int64_t width = size("hidden_size"), heads = size("num_attention_heads");
  Settings settings = {size("vocab_size"),
                       width,
                       size("intermediate_size"),
                       size("num_hidden_layers"),
                       heads,
                       size("num_key_value_heads", heads),
                       size("head_dim", width / heads)};
  settings.tied = config.flag("tie_word_embeddings", false);
  settings.epsilon = config.number("rms_norm_eps", 1e-6);
  settings.attention_bias = config.flag("attention_bias", false);
  settings.mlp_bias = config.flag("mlp_bias", false);
  settings.rotary.frequencies = rotary_frequencies(config, settings.depth);
  return settings;
}

// The kind of half that all the matrices are stored as, or else float32, so that none is rounded.
inline DType matrix_dtype(const TensorMap& weights) {
  std::optional<DType> shared;
  for (const auto& [name, x] : weights) {
    if (x.rank() != 2) continue;
    if (x.dtype() != shared.value_or(x.dtype())) return float32;
    shared = x.dtype();
  }
  return shared == bfloat16 || shared == float16 ? *shared : float32;
}

// From a folder that `save_pretrained` wrote.
inline Model load(const std::string& folder) {
  Settings settings = read_settings(nn::Config(folder + "/config.json"));
  const TensorMap weights = nn::read_state_dict(folder);
  settings.tied = settings.tied && weights.count("lm_head.weight") == 0;
  settings.dtype = matrix_dtype(weights);
  Model model(settings);
  nn::LoadOptions options;
  options.rename = [](const std::string& name) {  // older files hold the rotary frequencies too
    return name.find("rotary_emb.inv_freq") == std::string::npos ? name : "";
  };
  nn::load_state_dict(weights, model, options);
  return model;
}

struct Continuation {
  std::vector<int64_t> ids;
  Tensors logits;  // that each was chosen by
};

inline Continuation greedy(const Model& model, const std::vector<int64_t>& prompt, int64_t count) {
  std::vector<Cache> caches = model.empty_caches(static_cast<int64_t>(prompt.size()) + count);
  Continuation next;
  for (Tensor ids = constant(prompt); count > 0; --count) {
    next.logits.push_back(model(ids, caches));
    ids = expand_dims(argmax(next.logits.back(), 0), 0);
    next.ids.push_back(ids.item<int64_t>());
  }
  return next;
}

}  // namespace llama
