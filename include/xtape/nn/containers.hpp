/// \file
/// Modules that hold others: a list of them, and a function with those that it captures.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "xtape/nn/module.hpp"

namespace xtape::detail {
XTAPE_API void check_list_position(std::size_t position, std::size_t size);
}

namespace xtape::nn {

/// Modules of one type, each named after its position: "layers/0/kernel".
template <class Item>
class ModuleList : public Module {
 public:
  /// An empty list.
  ModuleList() : Module("ModuleList") {}
  /// A list of these.
  ModuleList(std::initializer_list<Item> items) : ModuleList() {
    for (const Item& item : items) push_back(item);
  }
  /// `count` modules with weights of their own, each `Item(arguments...)`.
  template <class... Arguments>
  static ModuleList of(std::int64_t count, const Arguments&... arguments) {
    ModuleList list;
    for (std::int64_t i = 0; i < count; ++i) list.push_back(Item(arguments...));
    return list;
  }
  // No move: like any Module, it stays whole.
  ModuleList(const ModuleList&) = default;
  ModuleList& operator=(const ModuleList&) = default;
  ~ModuleList() = default;

  /// Adds a module at the end.
  void push_back(const Item& item) { items_->push_back(add_module(std::to_string(size()), item)); }
  /// How many it holds.
  std::size_t size() const { return items_->size(); }
  /// One of them, or a ValueError.
  Item& operator[](std::size_t position) const {
    detail::check_list_position(position, size());
    return (*items_)[position];
  }
  /// For a range `for`.
  auto begin() const { return items_->begin(); }
  /// For a range `for`.
  auto end() const { return items_->end(); }

 private:
  std::shared_ptr<std::vector<Item>> items_ = std::make_shared<std::vector<Item>>();
};

/// A function as a module, which holds what the function captures so that it is saved and trained:
/// `Lambda({{"inner", inner}}, [=](const Tensor& x) { return x + inner(x); })`.
class XTAPE_API Lambda : public Module {
 public:
  /// A module or a parameter, and its name.
  class Capture {
   public:
    /// A module.
    Capture(std::string name, const Module& module) : name_(std::move(name)), module_(module) {}
    /// A parameter.
    Capture(std::string name, const Variable& variable)
        : name_(std::move(name)), variable_(variable) {}

   private:
    friend class Lambda;
    std::string name_;
    std::optional<Module> module_;
    std::optional<Variable> variable_;
  };

  /// Holds the captures under their names.
  Lambda(const std::vector<Capture>& captures, std::function<Tensor(const Tensor&)> function);
  /// The function's result.
  Tensor operator()(const Tensor& x) const;

 private:
  std::function<Tensor(const Tensor&)> function_;
};

}  // namespace xtape::nn
