// All that decides the pattern of a function's Jacobian: its ops, their shapes, and their indices.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "program/program.hpp"
#include "sparse/compressed.hpp"
#include "xtape/derivatives.hpp"

namespace xtape::detail {

/// What tells one structure from another. It keeps none of the function's values.
struct StructureKey {
  std::string steps;
  Tensors indices;  // contiguous

  bool operator==(const StructureKey& other) const;
};

/// One run of a function, recorded. A branch that goes another way, or an index with another value,
/// gives another key; other values of floats, captured ones too, do not.
class Structure {
 public:
  /// Calls `f` on `x`, which has an identity of its own. `function` is for errors.
  Structure(const char* function, const Function& f, const Tensor& x);

  const Tensor& result() const { return result_; }
  const StructureKey& key() const { return key_; }
  /// The size of the largest tensor that depends on `x`.
  std::int64_t widest() const { return widest_; }

  /// For each element of the result, those of `x` that a derivative can come from. Nothing may be
  /// recording.
  CompressedRows find_pattern() const;

 private:
  bool passes_derivatives(const Step& step) const;
  void make_key();

  const char* function_;
  std::shared_ptr<const Program> program_;
  std::map<Slot, Tensor> indices_;
  bool is_opaque_ = false;  // the program is not the whole function
  Tensor result_;
  StructureKey key_;
  std::int64_t widest_ = 0;
};

}  // namespace xtape::detail
