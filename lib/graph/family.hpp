// What the files of ops that only TensorFlow's graphs use have in common.
#pragma once

#include "dispatch/op.hpp"

namespace xtape::detail {

struct Composite : Op {
  static constexpr auto calculus = Calculus::composite;
};

void list_block_ops(OpList& ops);
void list_checking_ops(OpList& ops);

}  // namespace xtape::detail
