// The log of what a function read and drew, so that a second run sees the same.
#pragma once

#include <cstdint>
#include <vector>

#include "dispatch/recorder.hpp"
#include "dispatch/state.hpp"

namespace xtape::detail {

struct ReplayLog {
  Tensors reads;  // of Variables
  Tensors draws;  // the keys of random ops
};

/// A first run, which writes a log, or a second, which follows one. They nest.
class Replay {
 public:
  enum class Run : std::uint8_t { first, second };

  Replay(ReplayLog& log, Run run);
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay() { thread_.replay = outer_; }

  /// What a read gives: the log's value in a second run, or else `current()`.
  static Tensor read(const Variable& variable, FunctionRef<Tensor()> current);
  static Tensor draw(FunctionRef<Tensor()> advance_generator);

  /// Recorders with a lower id were there before the innermost second run, and must not take its
  /// reads for new ones. It is 0 outside any.
  static std::uint64_t first_id_inside();

 private:
  Tensor next(Tensors ReplayLog::*list, std::size_t Replay::*cursor, FunctionRef<Tensor()> fresh);

  ThreadRecorders& thread_;
  Replay* outer_;
  ReplayLog& log_;
  Run run_;
  std::uint64_t first_id_inside_;
  std::size_t reads_done_ = 0, draws_done_ = 0;
};

/// A new tensor holding `value`, shown to the recorders as a read of `variable`.
Tensor present_read(const Variable& variable, Tensor&& value);

}  // namespace xtape::detail
