/// \file
/// Weights to and from PyTorch and Hugging Face: a `state_dict` in safetensors, whole or in shards.
///
/// A module's path "layers/0/q_proj/kernel" is PyTorch's "layers.0.q_proj.weight". The variables of
/// the built-in layers are renamed, transposed, split and joined as need be; any other keeps its
/// name and layout.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "xtape/nn/module.hpp"

namespace xtape::nn {

/// Which part of a `state_dict` is loaded.
struct LoadOptions {
  /// Names to leave out of the file and the model alike, with all below them: "fc", "layer4.1".
  std::vector<std::string> skip = {};
  /// Whether any other variable that the file lacks, or entry that the model lacks, is an error.
  bool strict = true;
  /// Gives the model's name for each of the file's, still with dots, or "" to leave it out.
  std::function<std::string(const std::string&)> rename = {};
};

/// What a load left.
struct LoadReport {
  std::vector<std::string> untouched;  ///< The paths of the variables that keep their values.
  std::vector<std::string> unused;     ///< The file's names that went nowhere.
};

/// Loads a file, an index of shards, or a folder with "model.safetensors" or its index. Floats are
/// cast to the variables' dtypes. An IoError lists all that does not fit, and then nothing changes.
XTAPE_API LoadReport load_pytorch(const std::string& path, Module& model,
                                  const LoadOptions& options = {});

/// The same from memory, with a ValueError.
XTAPE_API LoadReport load_state_dict(const TensorMap& state_dict, Module& model,
                                     const LoadOptions& options = {});

/// The model's variables as PyTorch names them and lays them out.
XTAPE_API TensorMap state_dict(const Module& model);

/// How `save_pytorch` writes.
struct SaveOptions {
  /// A larger model is cut into shards of at most this size, or of one tensor, which are listed in
  /// `path + ".index.json"`.
  std::optional<std::int64_t> shard_bytes = none;
};

/// Saves `state_dict(model)`. A reader never finds a mixture of old and new shards.
XTAPE_API void save_pytorch(const std::string& path, const Module& model, SaveOptions options = {});

/// The entries at any path that `load_pytorch` takes, as they are stored.
XTAPE_API TensorMap read_state_dict(const std::string& path);

/// A JSON file of settings, such as a model's "config.json". A key is a path: "architectures/0".
/// A value of another type, or one that is absent or null and has no fallback, is an IoError.
class XTAPE_API Config {
 public:
  /// Reads the file.
  explicit Config(std::string path);

  /// Whether the key has a value that is not null, or has any below it.
  bool has(const std::string& key) const;
  /// A string.
  std::string text(const std::string& key, std::optional<std::string> fallback = none) const;
  /// A whole number.
  std::int64_t integer(const std::string& key, std::optional<std::int64_t> fallback = none) const;
  /// Any number.
  double number(const std::string& key, std::optional<double> fallback = none) const;
  /// `true` or `false`.
  bool flag(const std::string& key, std::optional<bool> fallback = none) const;

 private:
  std::string path_;
  std::map<std::string, std::variant<bool, double, std::string>> values_;
};

}  // namespace xtape::nn
