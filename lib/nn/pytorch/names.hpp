// Where each variable of a module is in PyTorch's state_dict for the same structure.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "xtape/nn/module.hpp"

namespace xtape::detail {

/// One entry of a state_dict. A variable that is shared appears in several.
struct TorchEntry {
  enum class Role : std::uint8_t {
    value,   // its variables, one after another along its first axis
    addend,  // a second term of its variable, which is zeros when saved
    counter  // a BatchNorm's count of batches, which has no variable
  };

  std::string name;
  Variables variables;
  bool is_kernel =
      false;  // whose axes are [out, in, window...], and a variable's [window..., in, out]
  Role role = Role::value;
};

/// An addend comes after the value that it is added to.
std::vector<TorchEntry> torch_entries(const nn::Module& module);

}  // namespace xtape::detail
