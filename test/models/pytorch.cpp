// Names, layouts and files of a state_dict. `./dev check-python` checks them against PyTorch
// itself.
#include <filesystem>
#include <fstream>

#include "support/full_disk.hpp"
#include "support/shorthands.hpp"
#include "xtape/io.hpp"
#include "xtape/nn.hpp"

using namespace xtape;
using Names = std::vector<std::string>;

namespace {

nn::Sequential randomized(const nn::Sequential& model) {
  for (Variable variable : model.variables())
    variable.assign(cast(random::normal(variable.shape()), variable.dtype()));
  return model;
}

nn::Sequential assorted() {
  return randomized({nn::Conv2D(2, 3, {4, 5}), nn::BatchNorm(3), nn::MultiHeadAttention(4, 2),
                     nn::Recurrent(nn::Cell::lstm, 2, 3, {2, true}), nn::GRU(2, 3),
                     nn::Embedding(5, 2), nn::Conv1D(2, 3, 4)});
}

void check_same(const nn::Module& model, const TensorMap& state) {
  for (const auto& [path, value] : state) {
    INFO(path);
    CHECK_TENSOR(model.variable(path), value);
  }
}

}  // namespace

TEST_CASE("state_dict has PyTorch's names and layouts") {
  const nn::Sequential model = assorted();
  const TensorMap theirs = nn::state_dict(model);
  CHECK_TENSOR(theirs.at("0.weight")(2, 1, 3, 4), model.variable("0/kernel")(3, 4, 1, 2));
  CHECK_TENSOR(theirs.at("1.running_var"), model.variable("1/running_variance"));
  CHECK_TENSOR(theirs.at("1.num_batches_tracked"), zeros({}, int64));
  CHECK_TENSOR(theirs.at("2.in_proj_weight")(Slice{4, 8}),
               transpose(model.variable("2/key/kernel")));
  CHECK_TENSOR(theirs.at("2.out_proj.bias"), model.variable("2/output/bias"));
  CHECK(theirs.at("3.weight_ih_l1_reverse").shape() == Shape{12, 6});
  CHECK_TENSOR(theirs.at("4.bias_hh_l0"), model.variable("4/recurrent_bias"));
  CHECK(theirs.at("5.weight").shape() == Shape{5, 2});
  CHECK(theirs.at("6.weight").shape() == Shape{3, 2, 4});
}

TEST_CASE("a model comes back from one file or from shards, whichever was saved last") {
  const testing::TemporaryFolder folder;
  const std::string path = folder.file("model.safetensors");
  for (const nn::SaveOptions& options : {nn::SaveOptions{}, {500}, {900}, {}}) {
    const nn::Sequential saved = assorted();
    nn::save_pytorch(path, saved, options);
    CHECK(std::filesystem::exists(path + ".index.json") == options.shard_bytes.has_value());
    for (const std::string& where : {folder.path(), path}) {
      nn::Sequential loaded = assorted();
      const nn::LoadReport report = nn::load_pytorch(where, loaded);
      CHECK(report.untouched.size() + report.unused.size() == 0);
      check_same(loaded, saved.state());
    }
  }
}

TEST_CASE("a load casts, adds an LSTM's two biases, and can leave a part") {
  nn::Sequential model{nn::LSTM(1, 1), nn::Dense(1, 2)};
  TensorMap file = {{"net.0.weight_ih_l0", ones({4, 1}, bfloat16)},
                    {"net.0.weight_hh_l0", ones({4, 1}, float64)},
                    {"net.0.bias_ih_l0", ones({4})},
                    {"net.0.bias_hh_l0", ones({4}) * 2},
                    {"net.1.weight", ones({9, 1})}};
  nn::LoadOptions options = {{"1"}, true, [](const std::string& name) { return name.substr(4); }};
  const nn::LoadReport report = nn::load_state_dict(file, model, options);
  CHECK(report.untouched == Names{"1/kernel", "1/bias"});
  CHECK(report.unused == Names{"net.1.weight"});
  CHECK_TENSOR(model.variable("0/kernel"), ones({1, 4}));
  CHECK_VALUES(model.variable("0/bias"), {3, 3, 3, 3});

  options.strict = false;
  file.erase("net.0.weight_hh_l0");
  CHECK(nn::load_state_dict(file, model, options).untouched.size() == 3);
  file.erase("net.0.bias_hh_l0");
  CHECK_ERROR(ValueError, "missing: 0.bias_hh_l0", nn::load_state_dict(file, model, options));
}

TEST_CASE("a shared variable loads from any of its names, which must agree") {
  const nn::Dense layer(1, 1, {float16, false});
  nn::Sequential model{layer, layer};
  const Tensor one = ones({1, 1});
  CHECK(nn::state_dict(model).size() == 2);
  nn::load_state_dict({{"1.weight", one * 5}}, model);
  CHECK_ERROR(ValueError, "0.weight and 1.weight differ",
              nn::load_state_dict({{"0.weight", one}, {"1.weight", -one}}, model));
  CHECK_ERROR(ValueError, "float16 cannot hold",
              nn::load_state_dict({{"0.weight", one * 1e6}}, model));
  CHECK_VALUES(layer.variable("kernel"), {5});
}

TEST_CASE("a load that fails names each cause, and changes nothing") {
  nn::Sequential model{nn::Dense(2, 3), nn::Dense(3, 1)};
  const TensorMap before = model.state();
  const TensorMap faulty = {{"0.weight", ones({2, 3})},
                            {"0.bias", ones({3})},
                            {"1.bias", ones({1}, int32)},
                            {"2.bias", ones({1})}};
  CHECK(testing::message_of<ValueError>([&] { nn::load_state_dict(faulty, model); }) ==
        "load_state_dict: the state does not fit Sequential:\n"
        "  misshapen: 0.weight should be [3, 2], got [2, 3]\n"
        "  another dtype: 1.bias should be float32, got int32\n"
        "  missing: 1.weight\n"
        "  extra: '2.bias'");

  const testing::TemporaryFolder folder;
  io::save_safetensors(folder.file("a"), faulty);
  const auto load_with_index = [&](const std::string& json) {
    std::ofstream(folder.file("model.safetensors.index.json")) << json;
    nn::load_pytorch(folder.path(), model);
  };
  CHECK_ERROR(IoError, "'b' is missing",
              load_with_index(R"({"weight_map": {"0.bias": "a", "x": "b"}})"));
  CHECK_ERROR(IoError, "lacks 'x'", load_with_index(R"({"weight_map": {"x": "a"}})"));
  CHECK_ERROR(IoError, "index's folder", load_with_index(R"({"weight_map": {"x": "../a"}})"));
  CHECK_ERROR(IoError, "index's folder",
              load_with_index(R"({"weight_map": {"x": ")" + folder.file("a") + "\"}}"));
  CHECK_ERROR(IoError, "not a file's name", load_with_index(R"({"weight_map": {"x": 1}})"));
  CHECK_ERROR(IoError, "no weight_map", load_with_index("{}"));
  CHECK_ERROR(IoError, "not valid JSON", load_with_index("{"));
  CHECK_ERROR(IoError, "longer than", load_with_index("{\"a\":" + std::string(100'000, '[')));
  check_same(model, before);
}

TEST_CASE("a sharded save that fails leaves the old shards, and nothing else") {
  const testing::TemporaryFolder folder;
  const std::string path = folder.file("model.safetensors");
  const auto make = [] { return randomized({nn::Dense(2, 2), nn::Dense(40, 40)}); };
  const nn::Sequential first = make();
  nn::save_pytorch(path, first, {1000});
  {
    const testing::FullDisk full;
    CHECK_ERROR(IoError, "00002-of-00002", nn::save_pytorch(path, make(), {1000}));
  }
  nn::Sequential loaded = make();
  nn::load_pytorch(path, loaded);
  check_same(loaded, first.state());
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 3);
}

TEST_CASE("Config reads settings by path") {
  const testing::TemporaryFolder folder;
  std::ofstream(folder.file("config.json"))
      << R"({"a": [null, "x", {"b": 1e3}], "on": true, "none": null, "half": 0.5})";
  const nn::Config config(folder.file("config.json"));
  CHECK(config.text("a/1") == "x");
  CHECK(config.integer("a/2/b") == 1000);
  CHECK(config.flag("on"));
  CHECK(config.number("none", 2) == 2);
  CHECK(config.has("a"));
  CHECK_ERROR(IoError, "has no \"size\"", config.integer("size"));
  CHECK_ERROR(IoError, "whole number", config.integer("half", 1));
  CHECK_ERROR(IoError, "must be a string", config.text("a", "fallback"));
  CHECK_ERROR(IoError, "absent.json", nn::Config(folder.file("absent.json")));
}
