// For rules that differentiate a function in only some of its inputs. A mask says which, and any
// inputs past its end are left out.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "transforms/modes.hpp"

namespace xtape::detail {

inline bool any_defined(const Tensors& list) {
  return std::any_of(list.begin(), list.end(), [](const Tensor& x) { return x.defined(); });
}

inline std::vector<bool> which_are_defined(const Tensors& list) {
  std::vector<bool> mask;
  for (const Tensor& x : list) mask.push_back(x.defined());
  return mask;
}

/// The mask as text, for `PureFunction::derived`.
inline std::string key_for(const std::vector<bool>& mask) {
  std::string key;
  for (const bool is_set : mask) key += is_set ? '1' : '0';
  return key;
}

inline Tensors only(const Tensors& list, const std::vector<bool>& mask) {
  Tensors some;
  for (std::size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) some.push_back(list[i]);
  }
  return some;
}

/// Undoes `only`. The places between are those of `others`, or undefined.
inline Tensors spread(const Tensors& some, const std::vector<bool>& mask, Tensors others = {}) {
  others.resize(std::max(others.size(), mask.size()));
  auto next = some.begin();
  for (std::size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) others[i] = *next++;
  }
  return others;
}

/// The gradients of those inputs, in their places, given those of the outputs, or ones if none.
inline Tensors pull_back_some(const char* function, FunctionRef<Tensors(const Tensors&)> f,
                              const Tensors& inputs, const std::vector<bool>& mask,
                              Tensors cotangents) {
  const auto of_some = [&](const Tensors& some) { return f(spread(some, mask, inputs)); };
  return spread(Trace(function, of_some, only(inputs, mask)).pull_back(std::move(cotangents)),
                mask);
}

}  // namespace xtape::detail
