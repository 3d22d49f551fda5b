#include "compile/program_cache.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/check.hpp"
#include "dispatch/recorder.hpp"
#include "dispatch/stand_ins.hpp"
#include "program/steps.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "compile";
// A first call may build what later ones use, so one obstacle is not yet the rule.
constexpr std::size_t most_obstacles = 2;

double largest_finite(const Tensor& x) {
  if (!x.defined() || x.size() == 0 || !is_differentiable(x.dtype())) return 0;
  return reduce_max(abs(where(is_finite(x), x, 0))).item<double>();
}

// Whether they differ by no more than rounding could. A small result may be what is left of large
// terms, so it is also allowed a little of the `scale` of all the results.
bool agree(const Tensor& got, const Tensor& expected, double scale) {
  if (!got.defined() || !expected.defined()) return got.defined() == expected.defined();
  if (got.dtype() != expected.dtype() || got.shape() != expected.shape()) return false;
  if (!is_differentiable(got.dtype())) return allclose(got, expected, 0, 0);
  const DType part = real_dtype(got.dtype()), wide = is_complex(got.dtype()) ? complex128 : float64;
  const double share = part == float64 ? 1e-9 : part == float32 ? 1e-4 : 2e-2;
  const Tensor a = cast(got, wide), b = cast(expected, wide);
  const double tolerance = share * (largest_finite(b) + 0.01 * scale);
  return static_cast<bool>(
      reduce_all(a == b || (is_nan(a) && is_nan(b)) || abs(a - b) <= tolerance));
}

// What is open on this thread that no program honours, or null.
const char* obstructing_scope(const ThreadRecorders& thread) {
  if (thread.numerics_checks > 0) return "a CheckNumerics is open";
  if (!thread.overrides.empty()) return "a GradientOverride is open";
  return StandInScope::is_open() ? "it is called inside a clone or call_with" : nullptr;
}

}  // namespace

class ProgramCache::Reading {
 public:
  explicit Reading(ProgramCache& cache) : readers_(cache.readers_) {
    count(1);
    list_ = cache.latest_;
  }
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading() { count(-1); }

  const List& list() const { return *list_; }

 private:
  void count(int change) {
    if (is_single_threaded()) {
      readers_.store(readers_.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
    } else {
      readers_ += change;
    }
  }

  std::atomic<int>& readers_;
  const List* list_;
};

bool ProgramCache::Kept::fits(Inputs given) const {
  const auto is_alike = [](const std::pair<Shape, DType>& expected, const Tensor* x) {
    return node(*x).dtype == expected.second && node(*x).shape == expected.first;
  };
  return std::equal(arguments.begin(), arguments.end(), given.begin(), given.end(), is_alike);
}

ProgramCache::Mode ProgramCache::mode_from_environment() {
  const char* set = std::getenv("XTAPE_COMPILE");
  const std::string value = set != nullptr ? set : "";
  if (value.empty() || value == "on") return Mode::on;
  if (value == "off") return Mode::off;
  if (value == "check") return Mode::check;
  fail<ValueError>(function, "XTAPE_COMPILE must be on, off or check, got '", value, "'");
}

ProgramCache::ProgramCache(FlatFunction f, CompileOptions options)
    : f_(std::move(f)), options_(options), mode_(mode_from_environment()) {
  if (!f_) fail<ValueError>(function, "expected a function, got an empty one");
  latest_ = lists_.emplace_back(std::make_unique<const List>()).get();
}

void ProgramCache::call(Inputs arguments, FlatResult& result) {
  for (const Tensor* argument : arguments) check_defined(function, *argument);
  const ThreadRecorders& thread = ThreadRecorders::mine();
  // What is being recorded, or logged to be run again, takes in the function's own ops.
  if (XTAPE_UNLIKELY(mode_ == Mode::off || thread_has_tracer || thread.replay != nullptr)) {
    result = call_f(arguments);
    return;
  }
  if (const char* scope = obstructing_scope(thread); XTAPE_UNLIKELY(scope != nullptr)) {
    result = call_plainly(arguments, scope);
    return;
  }
  std::string why;
  List tried;
  {
    const Reading reading(*this);
    if (try_programs(reading.list(), tried, arguments, result, why)) return;
    tried = reading.list();
  }
  result = after_miss(tried, arguments, std::move(why));
}

void ProgramCache::touch(const Kept& kept) {
  const std::uint64_t now = clock_.load(std::memory_order_relaxed);
  if (now == 0 || kept.last_used.load(std::memory_order_relaxed) != now) {
    kept.last_used.store(clock_.fetch_add(1, std::memory_order_relaxed) + 1,
                         std::memory_order_relaxed);
  }
}

bool ProgramCache::try_programs(const List& list, const List& tried, Inputs arguments,
                                FlatResult& result, std::string& why) {
  for (const std::shared_ptr<const Kept>& kept : list) {
    if (!kept->fits(arguments) || kept->call == nullptr ||
        std::count(tried.begin(), tried.end(), kept) != 0) {
      continue;
    }
    const RecordedCall& call = *kept->call;
    // Such a program gives the function's very bits, so it is safe to stop trying it.
    if (call.routine->optimized() == nullptr && kept->misses > 2 * most_branches) {
      why = "it reads a float on the host that keeps changing";
      continue;
    }
    if (const RecordedCall::Assumption* broken = call.broken_assumption()) {
      if (why.empty()) why = broken->what;
      continue;
    }
    if (call.not_differentiable != nullptr && is_recording()) {
      result = call_plainly(arguments, text("a tape is recording, and ", call.not_differentiable));
      return true;
    }
    if (XTAPE_UNLIKELY(mode_ == Mode::check)) check_against_f(arguments, call);
    try {
      call.compute(arguments, result.tensors);
    } catch (const Diverged& diverged) {
      why = diverged.why;
      ++kept->misses;
      continue;
    } catch (const ValueError&) {
      if (options_.strict) throw;
      result = after_error(arguments);
      return true;
    }
    touch(*kept);
    if (kept->misses.load(std::memory_order_relaxed) != 0) kept->misses = 0;
    call.commit(result);
    return true;
  }
  return false;
}

// Only the function knows whether it catches an error. It is run as if to be recorded, so that
// nothing has changed if it does not.
FlatResult ProgramCache::after_error(Inputs arguments) {
  ++calls_of_f_;
  RecordingOutcome outcome = record_call(f_, arguments, false);
  if (outcome.call != nullptr) return call_plainly(arguments, "an op refused the program's values");
  const std::lock_guard lock(mutex_);
  ++reasons_[outcome.obstacle];
  return std::move(outcome.outputs);
}

FlatResult ProgramCache::after_miss(const List& tried, Inputs arguments, std::string why) {
  std::unique_lock recording(recording_);
  const List list = Reading(*this).list();
  if (list != tried) {  // another thread has recorded meanwhile
    recording.unlock();
    FlatResult result;
    if (try_programs(list, tried, arguments, result, why)) return result;
    return after_miss(list, arguments, std::move(why));
  }

  std::size_t branches = 0, obstacles = 0;
  const Kept* outdated = nullptr;
  for (const std::shared_ptr<const Kept>& kept : list) {
    if (!kept->fits(arguments)) continue;
    ++(kept->call != nullptr ? branches : obstacles);
    if (kept->call == nullptr) {
      why = kept->obstacle;
      touch(*kept);
    } else if (kept->call->broken_assumption() != nullptr) {
      outdated = kept.get();
    }
  }
  if (why.empty() && !list.empty()) why = "the arguments have other shapes or dtypes";
  const bool is_full = branches >= most_branches;
  if ((options_.strict && !list.empty()) || obstacles >= most_obstacles ||
      (is_full && outdated == nullptr)) {
    recording.unlock();
    return call_plainly(arguments, why);
  }

  ++calls_of_f_;
  RecordingOutcome outcome = record_call(f_, arguments, options_.strict);
  if (outcome.call == nullptr && options_.strict) return call_plainly(arguments, outcome.obstacle);
  const auto kept = std::make_shared<Kept>();
  for (const Tensor* x : arguments) kept->arguments.emplace_back(x->shape(), x->dtype());
  kept->call = std::move(outcome.call);
  kept->obstacle = outcome.obstacle;
  if (kept->call != nullptr) {
    outcome.outputs = {};
    kept->call->routine = std::make_shared<const Routine>(kept->call->program);
  }
  keep(kept, is_full ? outdated : nullptr);
  recording.unlock();
  if (kept->call == nullptr) why = outcome.obstacle;
  if (!why.empty()) {
    const std::lock_guard lock(mutex_);
    ++reasons_[why];
  }
  if (kept->call == nullptr) return std::move(outcome.outputs);

  // The program runs the first call too, so that every call gives the same bits.
  FlatResult result;
  if (try_programs({kept}, {}, arguments, result, why)) return result;
  try {
    // Its rounding has tipped a comparison that was as good as a tie.
    kept->call->compute(arguments, result.tensors, true);
    kept->call->commit(result);
    return result;
  } catch (const Diverged& diverged) {
    return call_plainly(arguments, diverged.why);
  }
}

void ProgramCache::keep(std::shared_ptr<const Kept> kept, const Kept* replaced) {
  touch(*kept);
  const std::lock_guard lock(mutex_);
  List list = *latest_;
  if (replaced == nullptr && list.size() == most_programs) {
    const auto is_older = [](const auto& a, const auto& b) { return a->last_used < b->last_used; };
    replaced = std::min_element(list.begin(), list.end(), is_older)->get();
  }
  const auto is_replaced = [&](const auto& each) { return each.get() == replaced; };
  list.erase(std::remove_if(list.begin(), list.end(), is_replaced), list.end());
  list.push_back(std::move(kept));
  latest_ = lists_.emplace_back(std::make_unique<const List>(std::move(list))).get();
  if (readers_ == 0) lists_.erase(lists_.begin(), lists_.end() - 1);
}

FlatResult ProgramCache::call_f(Inputs arguments) {
  ++calls_of_f_;
  return f_(copies_of(arguments));
}

FlatResult ProgramCache::call_plainly(Inputs arguments, const std::string& why) {
  if (options_.strict) {
    fail<ValueError>(function, "strict allows one recording and no plain call, but ", why);
  }
  {
    const std::lock_guard lock(mutex_);
    ++reasons_[why];
  }
  return call_f(arguments);
}

// Neither run leaves a trace. There is nothing to compare if the program does not serve the call.
void ProgramCache::check_against_f(Inputs arguments, const RecordedCall& call) {
  const Isolated isolated;
  const Tensor state = random::state();
  Tensors got;
  try {
    call.compute(arguments, got);
  } catch (const Diverged&) {
    return;
  } catch (const ValueError&) {
    return;
  }
  if (call.draws) random::set_state(state);
  ++calls_of_f_;
  const RecordingOutcome plain = record_call(f_, arguments, true);
  const Tensors& expected = plain.outputs.tensors;
  double scale = 0;
  for (const Tensor& x : expected) scale = std::max(scale, largest_finite(x));
  const auto first =
      std::mismatch(got.begin(), got.end(), expected.begin(), expected.end(),
                    [&](const Tensor& a, const Tensor& b) { return agree(a, b, scale); });
  const bool same_rest = !call.rest || !plain.outputs.rest || *call.rest == *plain.outputs.rest;
  if (first.first == got.end() && first.second == expected.end() && same_rest) return;
  const auto index = static_cast<std::size_t>(first.first - got.begin());
  fail<ValueError>(function,
                   "XTAPE_COMPILE=check found that the program and the function differ in ",
                   index < call.result_count ? text("result ", index) : "what they change or count",
                   "; a captured C++ number or Tensor may have changed since the recording");
}

std::string ProgramCache::summarize() const {
  const std::lock_guard lock(mutex_);
  std::string lines;
  int count = 0;
  for (const std::shared_ptr<const Kept>& kept : *latest_.load()) {
    if (kept->call == nullptr) continue;
    const RecordedCall& call = *kept->call;
    std::string signature;
    for (const auto& [shape, dtype] : kept->arguments) {
      signature += text(signature.empty() ? "" : ", ", dtype, shape);
    }
    const std::vector<const Guard*> guards = guards_of(*call.program);
    lines += text("  program ", ++count, " for (", signature,
                  "): ", call.program->steps.size() - guards.size(), " ops recorded, ",
                  guards.size(), guards.size() == 1 ? " guard\n" : " guards\n");
    constexpr std::size_t most_listed = 8;
    for (std::size_t i = 0; i < std::min(guards.size(), most_listed); ++i) {
      lines += text("    guard ", i + 1, ": ", guards[i]->describe(), '\n');
    }
    const Optimized* optimized = call.routine->optimized();
    lines += optimized != nullptr ? optimized->summarize()
                                  : "    it runs op by op, since it guards the bits of a float\n";
    for (const Effect& effect : call.effects) lines += text("    then ", effect.name, '\n');
  }
  for (const auto& [why, times] : reasons_) {
    lines +=
        text("  ", times, times == 1 ? " call" : " calls", " not served by a program: ", why, '\n');
  }
  return text("Compiled: ", count, count == 1 ? " program" : " programs", "; the function has run ",
              calls_of_f_.load(), calls_of_f_ == 1 ? " time\n" : " times\n", lines);
}

std::string ProgramCache::to_c(const std::string& name) const {
  std::shared_ptr<const Kept> last;
  {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<const Kept>& kept : *latest_.load()) {
      if (last == nullptr || kept->last_used > last->last_used) last = kept;
    }
  }
  if (last == nullptr) fail<ValueError>("to_c", "there is no program yet; call the function first");
  if (last->call == nullptr)
    fail<ValueError>("to_c", "the function has no program, since ", last->obstacle);
  const RecordedCall& call = *last->call;
  if (call.draws) fail<ValueError>("to_c", "a random draw cannot be exported");
  if (!call.effects.empty()) fail<ValueError>("to_c", call.effects[0].name, " cannot be exported");
  const Isolated isolated;
  const std::shared_ptr<Program> program = Program::copy_of(call.program);
  const std::size_t count = last->arguments.size();
  for (std::size_t i = 0; i < call.sources.size(); ++i) {
    program->slots[program->inputs[count + i]].constant = call.sources[i].variable->value();
  }
  program->inputs.resize(count);
  return c_source_of(program, name);
}

CompiledBase::CompiledBase(FlatFunction f, CompileOptions options)
    : programs_(std::make_shared<ProgramCache>(std::move(f), options)) {}

FlatResult CompiledBase::call(const Tensor* const* arguments, std::size_t count) const {
  FlatResult result;
  programs_->call({arguments, count}, result);
  return result;
}

FlatResult CompiledBase::call(const Tensors& arguments) const {
  FlatResult result;
  programs_->call(Addresses(arguments), result);
  return result;
}

std::int64_t CompiledBase::recordings() const { return programs_->calls_of_f(); }
std::string CompiledBase::summarize() const { return programs_->summarize(); }
std::string CompiledBase::to_c(const std::string& name) const { return programs_->to_c(name); }

}  // namespace xtape::detail
