#include "dispatch/replay_log.hpp"

#include "core/check.hpp"
#include "core/pool.hpp"
#include "dispatch/tracer.hpp"

namespace xtape::detail {
namespace {

[[noreturn]] void throw_diverged() {
  fail<GradientError>("recompute_grad",
                      "the function must read the same Variables and draw the same random numbers "
                      "each time that it runs, but the second run differs from the first");
}

}  // namespace

Replay::Replay(ReplayLog& log, Run run)
    : thread_(ThreadRecorders::mine()),
      outer_(thread_.replay),
      log_(log),
      run_(run),
      first_id_inside_(run == Run::second ? next_id() : first_id_inside()) {
  thread_.replay = this;
}

Tensor Replay::next(Tensors ReplayLog::*list, std::size_t Replay::*cursor,
                    FunctionRef<Tensor()> fresh) {
  Tensors& items = log_.*list;
  if (run_ == Run::first) {
    return items.emplace_back(outer_ != nullptr ? outer_->next(list, cursor, fresh) : fresh());
  }
  if (this->*cursor == items.size()) throw_diverged();
  return items[(this->*cursor)++];
}

Tensor Replay::read(const Variable& variable, FunctionRef<Tensor()> current) {
  Tensor value =
      ThreadRecorders::mine().replay->next(&ReplayLog::reads, &Replay::reads_done_, current);
  if (value.dtype() != variable.dtype() || value.shape() != variable.shape()) throw_diverged();
  return value;
}

Tensor Replay::draw(FunctionRef<Tensor()> advance_generator) {
  Replay* replay = ThreadRecorders::mine().replay;
  if (replay == nullptr) return advance_generator();
  return replay->next(&ReplayLog::draws, &Replay::draws_done_, advance_generator);
}

std::uint64_t Replay::first_id_inside() {
  const Replay* replay = ThreadRecorders::mine().replay;
  return replay != nullptr ? replay->first_id_inside_ : 0;
}

// The caller is about to skip an effect. In the first run that made any `vmap` around it loop, and
// it must again, or the reads would not be those of the log.
bool is_replaying() {
  const std::uint64_t first_id = Replay::first_id_inside();
  if (first_id != 0 && is_tracing()) {
    for (Tracer* tracer : ThreadRecorders::mine().tracers) {
      if (tracer->id() > first_id) tracer->give_up("it has an effect");
    }
  }
  return first_id != 0;
}

}  // namespace xtape::detail
