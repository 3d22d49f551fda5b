/// \file
/// Name scopes and collections. Both belong to the calling thread.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape {

/// While it lives, names made on this thread start with `name/`.
class XTAPE_API NameScope {
 public:
  /// Opens the scope, inside any that is open.
  XTAPE_NODISCARD_CONSTRUCTOR explicit NameScope(const std::string& name);
  NameScope(const NameScope&) = delete;
  NameScope& operator=(const NameScope&) = delete;
  ~NameScope();

 private:
  std::size_t outer_length_;
};

/// A member of a collection.
struct NamedTensor {
  std::string name;  ///< Qualified by its scope, and unique in the collection.
  Tensor value;      ///< The value when it was added.
};

/// Appends a value. Its name is qualified by the open scopes, and gets `_1`, `_2`, ... on repeats.
XTAPE_API void add_to_collection(const std::string& collection, const Tensor& value,
                                 const std::string& name = "");

/// The members of a collection, oldest first. An unknown collection is empty.
XTAPE_API std::vector<NamedTensor> get_collection(const std::string& collection);

/// Empties a collection, and forgets the names that it used.
XTAPE_API void clear_collection(const std::string& collection);

}  // namespace xtape
