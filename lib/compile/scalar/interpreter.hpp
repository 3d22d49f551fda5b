// Runs a plan's segments on any processor.
#pragma once

#include <vector>

#include "compile/scalar/plan.hpp"

namespace xtape::detail::scalar {

/// In loops each instruction is one call of its eager kernel, on a block of columns.
class Interpreter {
 public:
  explicit Interpreter(const Plan& plan);

  /// Gives 0, or the code of a check that failed.
  int run(const Plan& plan, const Segment& segment, const Tile& tile) const;

  /// The working space that it needs past a tile's `frame`.
  std::int64_t frame_bytes() const { return frame_bytes_; }

 private:
  struct Prepared {
    kernels::MapKernel kernel = nullptr;
    std::uint32_t slot = 0, operand_slots[3] = {};
    std::uint8_t scalars = 0;  // which operands are the same in each column
    bool is_uniform = false;   // whether its result is
  };

  std::uint32_t assign_slots(const Plan& plan, const Segment& segment);
  int run_straight(const Plan& plan, const Segment& segment, const Tile& tile) const;
  int run_block(const Plan& plan, const Segment& segment, const Tile& tile, std::int64_t row,
                std::int64_t column) const;

  std::vector<Prepared> prepared_;  // for each instruction of the plan
  std::int64_t block_ = 1, slot_bytes_ = 0, frame_bytes_ = 0;
};

}  // namespace xtape::detail::scalar
