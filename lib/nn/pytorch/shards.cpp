// A state_dict in one safetensors file, or in several that "NAME.index.json" lists.
#include <algorithm>
#include <filesystem>
#include <system_error>

#include "io/fault.hpp"
#include "io/file.hpp"
#include "io/json.hpp"
#include "optim/settings.hpp"
#include "xtape/io.hpp"
#include "xtape/nn/pytorch.hpp"

namespace xtape::detail {
namespace {

namespace fs = std::filesystem;

constexpr auto index_ending = ".index.json";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// A folder stands for the file in it that transformers would write.
std::string file_at(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? (fs::path(path) / "model.safetensors").string() : path;
}

// Links are followed, as Hugging Face's cache is made of them.
void check_stays_in_folder(const std::string& name) {
  const fs::path path(name);
  if (name.empty() || name.find('\0') != std::string::npos || path.is_absolute() ||
      std::find(path.begin(), path.end(), "..") != path.end()) {
    refuse("the shard ", excerpt(name), " is not a file in the index's folder");
  }
}

TensorMap read_shards(const std::string& index) {
  constexpr std::string_view list = "weight_map/";
  std::map<std::string, std::vector<std::string>> names_by_shard;
  for (const auto& [key, value] : read_json_values(index)) {
    if (!starts_with(key, list)) continue;
    const auto* shard = std::get_if<std::string>(&value);
    if (shard == nullptr) refuse(excerpt(key), " is not a file's name");
    names_by_shard[*shard].push_back(key.substr(list.size()));
  }
  if (names_by_shard.empty()) refuse("it is not an index of shards: it has no weight_map");
  const fs::path folder = fs::path(index).parent_path();
  for (const auto& entry : names_by_shard) {
    check_stays_in_folder(entry.first);
    if (!is_there(folder / entry.first)) refuse("the shard ", excerpt(entry.first), " is missing");
  }
  TensorMap all;
  for (const auto& [shard, names] : names_by_shard) {
    TensorMap tensors = io::load_safetensors(folder / shard);
    for (const std::string& name : names) {
      if (tensors.count(name) == 0) refuse("the shard ", excerpt(shard), " lacks ", excerpt(name));
      all.insert(tensors.extract(name));
    }
  }
  return all;
}

std::int64_t bytes_in(const Tensor& x) {
  return x.size() * static_cast<std::int64_t>(dtype_size(x.dtype()));
}

std::vector<TensorMap> cut_into_shards(const TensorMap& tensors, std::int64_t most_bytes) {
  std::vector<TensorMap> shards(1);
  std::int64_t bytes = 0;
  for (const auto& [name, x] : tensors) {
    if (!shards.back().empty() && bytes + bytes_in(x) > most_bytes) {
      shards.emplace_back();
      bytes = 0;
    }
    shards.back().emplace(name, x);
    bytes += bytes_in(x);
  }
  return shards;
}

std::string five_digits(std::size_t number) {
  const std::string digits = text(number);
  return std::string(5 - std::min<std::size_t>(digits.size(), 5), '0') + digits;
}

// transformers refuses a file that does not say whose it is.
void save_shard(const std::string& path, const TensorMap& tensors) {
  io::save_safetensors(path, tensors, {{"format", "pt"}});
}

void remove_if_there(const std::string& path) {
  std::error_code error;
  if (!fs::remove(path, error) && error) refuse("cannot remove ", path, ": ", error.message());
}

// Shards that are written, and wait beside their places. Any that are left are removed.
class WaitingShards {
 public:
  WaitingShards() = default;
  WaitingShards(const WaitingShards&) = delete;
  WaitingShards& operator=(const WaitingShards&) = delete;
  ~WaitingShards() {
    std::error_code ignored;
    for (const std::string& place : places_) fs::remove(place + ending, ignored);
  }

  void write(const std::string& place, const TensorMap& tensors) {
    save_shard(places_.emplace_back(place) + ending, tensors);
  }

  void move_into_place() const {
    for (const std::string& place : places_) {
      std::error_code error;
      fs::rename(place + ending, place, error);
      if (error) refuse("cannot replace ", place, ": ", error.message());
    }
  }

 private:
  static constexpr auto ending = ".new";
  std::vector<std::string> places_;
};

// All is written before anything old goes, and the old index goes before any of its shards.
void save_shards(const fs::path& path, const std::vector<TensorMap>& shards) {
  WaitingShards waiting;
  std::string entries;
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const std::string file = text(path.stem().string(), '-', five_digits(i + 1), "-of-",
                                  five_digits(shards.size()), path.extension().string());
    const std::optional<std::string> quoted = json_string(file);
    if (!quoted) refuse("an index can hold only a name that is UTF-8");
    waiting.write(path.parent_path() / file, shards[i]);
    for (const auto& [name, x] : shards[i]) {
      entries +=
          text(entries.empty() ? "" : ",", "\n    ", json_string(name).value(), ": ", *quoted);
      bytes += bytes_in(x);
    }
  }
  AtomicFile index(path.string() + index_ending);
  index.write(text("{\n  \"metadata\": {\"total_size\": ", bytes, "},\n  \"weight_map\": {",
                   entries, "\n  }\n}\n"));
  remove_if_there(path.string() + index_ending);
  waiting.move_into_place();
  index.commit();
  remove_if_there(path);  // which readers would prefer
}

}  // namespace
}  // namespace xtape::detail

namespace xtape::nn {

using namespace detail;

TensorMap read_state_dict(const std::string& path) {
  std::string file = file_at(path);
  if (!is_there(file) && is_there(file + index_ending)) file += index_ending;
  if (fs::path(file).extension() != ".json") return io::load_safetensors(file);
  return naming_file("load_pytorch", file, [&] { return read_shards(file); });
}

void save_pytorch(const std::string& path, const Module& model, SaveOptions options) {
  constexpr auto function = "save_pytorch";
  const std::int64_t most =
      at_least(1, function, "shard_bytes", options.shard_bytes.value_or(INT64_MAX));
  const std::vector<TensorMap> shards = cut_into_shards(state_dict(model), most);
  const std::string file = file_at(path);
  naming_file(function, file, [&] {
    if (shards.size() > 1) return save_shards(file, shards);
    save_shard(file, shards[0]);
    remove_if_there(file + index_ending);
  });
}

}  // namespace xtape::nn
