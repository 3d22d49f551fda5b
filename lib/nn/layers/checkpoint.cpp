// docs/training.md describes the format.
#include "xtape/nn/checkpoint.hpp"

#include "core/check.hpp"
#include "core/storage.hpp"
#include "optim/misfits.hpp"
#include "xtape/io.hpp"
#include "xtape/random.hpp"

namespace xtape::nn {

using namespace detail;

namespace {

constexpr const char* version_key = "xtape_checkpoint_version";
constexpr const char* version = "1";
constexpr std::string_view model_part = "model/", optimizer_part = "optimizer/";

void add_part(TensorMap& contents, std::string_view prefix, const TensorMap& part) {
  for (const auto& [name, value] : part) contents[text(prefix, name)] = value;
}

// Removes the entries that start with `prefix`, and returns them without it.
TensorMap take_part(TensorMap& contents, std::string_view prefix) {
  TensorMap part;
  auto entry = contents.lower_bound(std::string(prefix));
  while (entry != contents.end() && entry->first.compare(0, prefix.size(), prefix) == 0) {
    part[entry->first.substr(prefix.size())] = entry->second;
    entry = contents.erase(entry);
  }
  return part;
}

TensorMap contents_of(const Module& model, const optim::Optimizer* optimizer, std::int64_t step) {
  TensorMap contents = {{"step", scalar_tensor("save_checkpoint", step, int64)},
                        {"generator", random::state()}};
  add_part(contents, model_part, model.state());
  if (optimizer != nullptr) add_part(contents, optimizer_part, optimizer->state());
  return contents;
}

TensorMap read_checkpoint(const std::string& path) {
  io::Metadata metadata;
  TensorMap contents = io::load_safetensors(path, metadata);
  const auto found = metadata.find(version_key);
  if (found == metadata.end()) {
    fail<IoError>("load_checkpoint", path, " is not a checkpoint: its metadata has no ",
                  version_key, "; for bare weights, give load_safetensors' result to load_state");
  }
  if (found->second != version) {
    fail<IoError>("load_checkpoint", path, " has format version ", found->second,
                  ", and this xtape reads version ", version);
  }
  return contents;
}

std::int64_t restore(const std::string& path, Module& model, optim::Optimizer* optimizer) {
  TensorMap contents = read_checkpoint(path);
  if (optimizer == nullptr) take_part(contents, optimizer_part);
  if (const std::string lines = misfits(contents_of(model, optimizer, 0), contents);
      !lines.empty()) {
    fail<IoError>("load_checkpoint", path, " does not fit:", lines);
  }
  // The optimizer goes first, since it alone can still refuse: it checks its counts and its rate.
  if (optimizer != nullptr) {
    try {
      optimizer->load_state(take_part(contents, optimizer_part));
    } catch (const ValueError& error) {
      fail<IoError>("load_checkpoint", path, ": ", error.what());
    }
    random::set_state(contents.at("generator"));
  }
  model.load_state(take_part(contents, model_part));
  return contents.at("step").item<std::int64_t>();
}

}  // namespace

void save_checkpoint(const std::string& path, const Module& model,
                     const optim::Optimizer& optimizer, std::int64_t step) {
  io::save_safetensors(path, contents_of(model, &optimizer, step), {{version_key, version}});
}

std::int64_t load_checkpoint(const std::string& path, Module& model, optim::Optimizer& optimizer) {
  return restore(path, model, &optimizer);
}

std::int64_t load_checkpoint(const std::string& path, Module& model) {
  return restore(path, model, nullptr);
}

}  // namespace xtape::nn
