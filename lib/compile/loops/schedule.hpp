// Cuts a Dataflow into stages, leaving out what no result needs.
#pragma once

#include "compile/loops/dataflow.hpp"

namespace xtape::detail::loops {

inline constexpr std::uint32_t no_effect = ~std::uint32_t{0};

/// One loop nest, or one call.
struct Stage {
  /// A term to compute or, with an effect, to store or check.
  struct Item {
    Term term;
    std::uint32_t effect;
  };

  Domain domain = no_loops;
  std::uint32_t call = no_effect;
  std::vector<Item> items = {};
  /// Where to load terms that earlier stages computed.
  std::unordered_map<Term, BufferId> loaded = {};
  /// For each loop, the positions at which some read changes from one patch to another, with the
  /// two ends. They part the domain into boxes, each of which is a kernel.
  std::vector<std::vector<std::int64_t>> cuts = {};
  std::vector<BufferId> reads = {}, writes = {};  // with repeats
};

/// In the order in which they run. It adds the buffers and stores that they need to meet.
std::vector<Stage> schedule(Dataflow& flow);

}  // namespace xtape::detail::loops
