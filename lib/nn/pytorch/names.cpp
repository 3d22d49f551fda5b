#include "nn/pytorch/names.hpp"

#include <algorithm>
#include <string_view>

#include "nn/layers/module_access.hpp"

namespace xtape::detail {
namespace {

using Role = TorchEntry::Role;

// The variable `ours` of a layer of this kind. Its other variables have the same name in both.
struct Renaming {
  std::string_view kind, ours;
  const char* theirs;
  bool is_kernel;
};

constexpr Renaming renamings[] = {{"Dense", "kernel", "weight", true},
                                  {"Conv1D", "kernel", "weight", true},
                                  {"Conv2D", "kernel", "weight", true},
                                  {"Conv2DTranspose", "kernel", "weight", true},
                                  {"Embedding", "embeddings", "weight", false},
                                  {"LayerNorm", "scale", "weight", false},
                                  {"LayerNorm", "offset", "bias", false},
                                  {"RMSNorm", "scale", "weight", false},
                                  {"GroupNorm", "scale", "weight", false},
                                  {"GroupNorm", "offset", "bias", false},
                                  {"BatchNorm", "scale", "weight", false},
                                  {"BatchNorm", "offset", "bias", false},
                                  {"BatchNorm", "running_variance", "running_var", false},
                                  {"LSTM", "kernel", "weight_ih", true},
                                  {"LSTM", "recurrent_kernel", "weight_hh", true},
                                  {"LSTM", "bias", "bias_ih", false},
                                  {"GRU", "kernel", "weight_ih", true},
                                  {"GRU", "recurrent_kernel", "weight_hh", true},
                                  {"GRU", "bias", "bias_ih", false},
                                  {"GRU", "recurrent_bias", "bias_hh", false}};

class Walk {
 public:
  std::vector<TorchEntry> entries;

  // PyTorch puts a recurrent layer's place in its stack after the name: "weight_ih_l0_reverse".
  void add_module(const ModuleTree& tree, const std::string& prefix,
                  const std::string& place = "l0") {
    if (tree.kind == "MultiHeadAttention" && add_attention(tree, prefix)) return;
    for (const ModuleTree::Member& member : tree.members) {
      if (member.variable) {
        add_variable(tree.kind, member, prefix, place);
      } else if (tree.kind == "Recurrent" && is_recurrent(member.module->kind)) {
        add_module(*member.module, prefix, member.name);
      } else {
        add_module(*member.module, prefix + member.name + '.');
      }
    }
    if (tree.kind == "BatchNorm")
      entries.push_back({prefix + "num_batches_tracked", {}, false, Role::counter});
  }

 private:
  static bool is_recurrent(const std::string& kind) { return kind == "LSTM" || kind == "GRU"; }

  void add_variable(const std::string& kind, const ModuleTree::Member& member,
                    const std::string& prefix, const std::string& place) {
    const Variable& variable = *member.variable;
    const auto applies = [&](const Renaming& each) {
      return each.kind == kind && each.ours == member.name;
    };
    const Renaming* renaming = std::find_if(std::begin(renamings), std::end(renamings), applies);
    if (renaming == std::end(renamings))
      return entries.push_back({prefix + member.name, {variable}});
    const std::string suffix = is_recurrent(kind) ? '_' + place : "";
    entries.push_back({prefix + renaming->theirs + suffix, {variable}, renaming->is_kernel});
    if (kind == "LSTM" && member.name == "bias") {
      entries.push_back({prefix + "bias_hh" + suffix, {variable}, false, Role::addend});
    }
  }

  // False for a user's module that only has the name.
  bool add_attention(const ModuleTree& tree, const std::string& prefix) {
    Variables kernels, biases;
    for (const char* name : {"query", "key", "value", "output"}) {
      const ModuleTree::Member* part = tree.find(name);
      const ModuleTree* dense = part != nullptr ? part->module.get() : nullptr;
      if (dense == nullptr || dense->kind != "Dense" || dense->members.size() != 2 ||
          dense->find("kernel") == nullptr || dense->find("bias") == nullptr) {
        return false;
      }
      kernels.push_back(dense->find("kernel")->variable.value());
      biases.push_back(dense->find("bias")->variable.value());
    }
    const auto differs = [&](const Variable& kernel) {
      return kernel.shape() != kernels[0].shape();
    };
    if (tree.members.size() != 4 || std::any_of(kernels.begin(), kernels.end(), differs))
      return false;
    entries.push_back({prefix + "in_proj_weight", {kernels.begin(), kernels.end() - 1}, true});
    entries.push_back({prefix + "in_proj_bias", {biases.begin(), biases.end() - 1}});
    add_module(*tree.find("output")->module, prefix + "out_proj.");
    return true;
  }
};

}  // namespace

std::vector<TorchEntry> torch_entries(const nn::Module& module) {
  Walk walk;
  walk.add_module(*ModuleAccess::tree(module), "");
  return std::move(walk.entries);
}

}  // namespace xtape::detail
