// A stage as kernels.
#pragma once

#include "compile/loops/schedule.hpp"
#include "compile/loops/script.hpp"

namespace xtape::detail::loops {

class Emitter {
 public:
  /// `addresses` has those of a stage's buffers by the time that it is emitted.
  Emitter(const Dataflow& flow, const std::vector<Address>& addresses)
      : flow_(flow), addresses_(addresses), copies_(flow.terms().size()) {}

  /// One for each box of the stage, in which every read is one patch.
  std::vector<scalar::Kernel> kernels_of(const Stage& stage);

 private:
  /// A term in a kernel.
  struct Copy {
    std::uint32_t kernel = 0;
    scalar::Value value = scalar::no_value;
  };

  scalar::Kernel kernel_of(const Stage& stage, const Box& box);
  scalar::Value fetch(scalar::Builder& builder, const Stage& stage, const Box& box, Term term);
  scalar::Index index_in(BufferId buffer, scalar::Index index, const Box& box) const;

  const Dataflow& flow_;
  const std::vector<Address>& addresses_;
  std::vector<Copy> copies_;
  std::uint32_t kernel_count_ = 0;
};

}  // namespace xtape::detail::loops
