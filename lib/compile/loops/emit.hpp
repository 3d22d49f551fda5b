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

  struct Bound {
    scalar::Kernel kernel;
    std::vector<Binding> bindings;  // its buffers
  };

  /// One for each box of the stage, in which every read is one patch.
  std::vector<Bound> kernels_of(const Stage& stage);

 private:
  /// A term in a kernel.
  struct Copy {
    std::uint32_t kernel = 0;
    scalar::Value value = scalar::no_value;
  };

  scalar::Kernel kernel_of(const Stage& stage, const Box& box);
  scalar::Value fetch(scalar::Builder& builder, const Stage& stage, const Box& box, Term term);
  std::pair<std::uint32_t, scalar::Index> bind(BufferId buffer, scalar::Index index,
                                               const Box& box);

  const Dataflow& flow_;
  const std::vector<Address>& addresses_;
  std::vector<Copy> copies_;
  std::uint32_t kernel_count_ = 0;
  // Of the kernel in hand:
  bool binds_arenas_ = false;  // whole, and not each array in them
  std::vector<Binding> bindings_;
  std::unordered_map<std::uint32_t, std::uint32_t> binding_numbers_;
};

}  // namespace xtape::detail::loops
