#include "support/exported.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "support/testing.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::testing {

ExportedC::~ExportedC() {
  if (library_ != nullptr) dlclose(library_);
}

std::size_t ExportedC::add(const detail::CompiledBase& f, const Tensors& inputs,
                           const Tensors& results) {
  const std::string name = "f" + std::to_string(results_.size());
  source_ += f.to_c(name);
  const std::size_t count = inputs.size() + std::count_if(results.begin(), results.end(),
                                                          [](auto& y) { return y.defined(); });
  source_ += "int call_" + name + "(void* const* p) { return " + name + "(";
  for (std::size_t i = 0; i < count; ++i)
    source_ += (i > 0 ? ", p[" : "p[") + std::to_string(i) + "]";
  source_ += "); }\n";
  results_.push_back(results);
  return results_.size() - 1;
}

void ExportedC::build() {
  const TemporaryFolder folder;
  std::ofstream(folder.file("all.c")) << source_;
  const std::string command = "cd '" + folder.path() +
                              "' && '" XTAPE_COMPILER
                              "' -x c -std=c99 -pedantic -Wall -Werror -Wno-tautological-compare "
                              "-shared -fPIC all.c -o all.so -lm";
  if (std::system(command.c_str()) == 0) library_ = dlopen(folder.file("all.so").c_str(), RTLD_NOW);
  if (library_ == nullptr) throw std::runtime_error("failed: " + command);
}

ExportedC::Outcome ExportedC::run(std::size_t function, const Tensors& inputs) {
  if (library_ == nullptr) build();
  Tensors packed;
  std::vector<const void*> pointers;
  for (const Tensor& x : inputs) pointers.push_back(packed.emplace_back(contiguous(x)).raw_data());
  Outcome outcome;
  for (const Tensor& like : results_[function]) {
    // An element that is never written keeps a value that shows.
    outcome.results.push_back(like.defined() ? cast(fill(like.shape(), 77), like.dtype()) : like);
    if (like.defined()) pointers.push_back(outcome.results.back().raw_data());
  }
  void* const entry = dlsym(library_, ("call_f" + std::to_string(function)).c_str());
  outcome.code = reinterpret_cast<int (*)(const void* const*)>(entry)(pointers.data());
  return outcome;
}

}  // namespace xtape::testing
