// docs/training.md describes the format.
#include "xtape/nn/checkpoint.hpp"

#include <map>
#include <unordered_map>

#include "core/check.hpp"
#include "core/storage.hpp"
#include "dispatch/variable_slot.hpp"
#include "nn/layers/module_access.hpp"
#include "optim/misfits.hpp"
#include "xtape/io.hpp"
#include "xtape/random.hpp"

namespace xtape::nn {

using namespace detail;

namespace {

constexpr const char* version_key = "xtape_checkpoint_version";
constexpr const char* version = "1";
constexpr std::string_view model_part = "model/", optimizer_part = "optimizer/",
                           outside = "outside/";

// Which variable each position of an optimizer stands for: "model/PATH", or else "outside/NAME".
using Owners = std::vector<std::string>;

bool starts_with(const std::string& name, std::string_view prefix) {
  return name.compare(0, prefix.size(), prefix) == 0;
}

void add_part(TensorMap& contents, std::string_view prefix, const TensorMap& part) {
  for (const auto& [name, value] : part) contents[text(prefix, name)] = value;
}

// Removes the entries that start with `prefix`, and returns them without it.
TensorMap take_part(TensorMap& contents, std::string_view prefix) {
  TensorMap part;
  auto entry = contents.lower_bound(std::string(prefix));
  while (entry != contents.end() && starts_with(entry->first, prefix)) {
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

Owners owners_in(const Module& model, const optim::Optimizer& optimizer) {
  const Variables variables = model.variables();
  const std::vector<std::string> paths = ModuleAccess::paths(model);
  std::unordered_map<const VariableSlot*, std::size_t> positions;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    positions.emplace(&VariableAccess::slot(variables[i]), i);
  }
  Owners owners;
  for (const Variable& variable : optimizer.variables()) {
    const auto found = positions.find(&VariableAccess::slot(variable));
    owners.push_back(found != positions.end() ? text(model_part, paths[found->second])
                                              : text(outside, variable.name()));
  }
  return owners;
}

// Empty for a file that names none, whose state goes by position.
Owners owners_in(const io::Metadata& metadata) {
  Owners owners;
  for (;;) {
    const auto found = metadata.find(text(optimizer_part, owners.size()));
    if (found == metadata.end()) return owners;
    owners.push_back(found->second);
  }
}

struct Match {
  std::vector<std::size_t> sources;  // for each wanted owner, its position among the saved ones
  std::string misfits;               // a line for each owner that has no partner
};

// Variables outside the model need not have names of their own, so those that a name does not pair
// are paired in order.
Match match(const Owners& saved, const Owners& wanted) {
  const std::size_t unmatched = saved.size();
  std::vector<std::size_t> sources(wanted.size(), unmatched);
  std::vector<bool> taken(saved.size());
  const auto pair_by = [&](const auto& key_of) {
    std::multimap<std::string_view, std::size_t> left;
    for (std::size_t i = 0; i < saved.size(); ++i) {
      if (!taken[i]) left.emplace(key_of(saved[i]), i);
    }
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const auto first = left.lower_bound(key_of(wanted[i]));
      if (sources[i] != unmatched || first == left.end() || first->first != key_of(wanted[i]))
        continue;
      sources[i] = first->second;
      taken[first->second] = true;
      left.erase(first);
    }
  };
  pair_by([](const std::string& owner) { return std::string_view(owner); });
  pair_by([](const std::string& owner) { return starts_with(owner, outside) ? outside : owner; });

  std::string lines;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (sources[i] == unmatched)
      lines += text("\n  missing: the optimizer's state for ", wanted[i]);
  }
  for (std::size_t i = 0; i < saved.size(); ++i) {
    if (!taken[i]) lines += text("\n  extra: the optimizer's state for ", saved[i]);
  }
  return {std::move(sources), std::move(lines)};
}

// Gives each position of the optimizer the entries that were saved at its source.
void renumber(TensorMap& contents, const std::vector<std::size_t>& sources) {
  TensorMap renumbered;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    add_part(renumbered, text(optimizer_part, i, '/'),
             take_part(contents, text(optimizer_part, sources[i], '/')));
  }
  contents.merge(renumbered);
}

void check_version(const std::string& path, const io::Metadata& metadata) {
  const auto found = metadata.find(version_key);
  if (found == metadata.end()) {
    fail<IoError>("load_checkpoint", path, " is not a checkpoint: its metadata has no ",
                  version_key, "; for bare weights, give load_safetensors' result to load_state");
  }
  if (found->second != version) {
    fail<IoError>("load_checkpoint", path, " has format version ", found->second,
                  ", and this xtape reads version ", version);
  }
}

std::int64_t restore(const std::string& path, Module& model, optim::Optimizer* optimizer) {
  io::Metadata metadata;
  TensorMap contents = io::load_safetensors(path, metadata);
  check_version(path, metadata);
  std::string lines;
  if (optimizer == nullptr) {
    take_part(contents, optimizer_part);
  } else if (const Owners saved = owners_in(metadata); !saved.empty()) {
    const Match matched = match(saved, owners_in(model, *optimizer));
    renumber(contents, matched.sources);
    lines = matched.misfits;
  }
  lines += misfits(contents_of(model, optimizer, 0), contents);
  if (!lines.empty()) fail<IoError>("load_checkpoint", path, " does not fit:", lines);

  const auto step = contents.at("step").item<std::int64_t>();
  const Tensor generator = contents.at("generator");
  undo_on_failure(model, [&] {
    model.load_state(take_part(contents, model_part));
    try {
      if (optimizer != nullptr) optimizer->load_state(take_part(contents, optimizer_part));
    } catch (const ValueError& error) {
      fail<IoError>("load_checkpoint", path, ": ", error.what());
    }
  });
  if (optimizer != nullptr) random::set_state(generator);
  return step;
}

}  // namespace

void save_checkpoint(const std::string& path, const Module& model,
                     const optim::Optimizer& optimizer, std::int64_t step) {
  io::Metadata metadata = {{version_key, version}};
  const Owners owners = owners_in(model, optimizer);
  for (std::size_t i = 0; i < owners.size(); ++i) metadata[text(optimizer_part, i)] = owners[i];
  io::save_safetensors(path, contents_of(model, &optimizer, step), metadata);
}

std::int64_t load_checkpoint(const std::string& path, Module& model, optim::Optimizer& optimizer) {
  return restore(path, model, &optimizer);
}

std::int64_t load_checkpoint(const std::string& path, Module& model) {
  return restore(path, model, nullptr);
}

}  // namespace xtape::nn
