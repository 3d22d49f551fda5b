// Why a source has no gradient.
#include <algorithm>
#include <string>
#include <vector>

#include "autodiff/gradient.hpp"
#include "autodiff/sweep.hpp"
#include "core/check.hpp"

namespace xtape::detail {
namespace {

std::string why_unwatched(const Tape& tape, const Source& source) {
  if (source.variable == nullptr) {
    return "it was never watched, nor computed from a watched value while the tape was recording; "
           "call watch() on it before using it";
  }
  if (!source.variable->trainable()) {
    return "it was never watched, as it is not trainable; call watch() on it before reading it";
  }
  if (!tape.options().watch_variables) {
    return "it was never watched, as watch_variables is off; call watch() on it before reading it";
  }
  return "it was never watched, as it was not read while the tape was recording";
}

// What became of the values that the source leads to, where that ended a path.
std::string where_paths_end(Tape& tape, Value* source, Span<const Tensor> stops) {
  const Sweep sweep(tape, {&source, 1});
  bool read_out = source->read_out;
  std::vector<std::string> cuts;
  const auto note = [&](const Value& value) {
    read_out = read_out || value.read_out;
    if (value.cut_by == nullptr || std::count(cuts.begin(), cuts.end(), value.cut_by->name) != 0) {
      return;
    }
    cuts.emplace_back(value.cut_by->name);
  };
  note(*source);
  for (const Entry* entry : tape.entries()) {
    for (const Edge& output : entry->outputs()) {
      if (sweep.reaches(output.value)) note(*output.value);
    }
  }
  if (std::any_of(stops.begin(), stops.end(),
                  [&](const Tensor& stop) { return sweep.reaches(tape.find(stop)); })) {
    cuts.emplace_back("a value in stop_gradients");
  }

  std::string reason;
  for (const std::string& cut : cuts)
    reason += (reason.empty() ? "the path is cut at " : ", ") + cut;
  if (read_out) {
    reason += reason.empty() ? "" : ", and ";
    reason +=
        "a value on the way was read out with item(), to_vector() or data(), which no tape "
        "can follow";
  }
  return reason;
}

std::string why_unconnected(Tape& tape, Span<const Tensor> targets, const Source& source,
                            Span<const Tensor> stops) {
  if (!is_differentiable(source.dtype)) return text("its dtype ", source.dtype, " has no gradient");
  const auto all_targets = [&](auto predicate) {
    return std::all_of(targets.begin(), targets.end(), predicate);
  };
  const bool outside =
      all_targets([&](const Tensor& x) { return !tape.tracks(x) && tape.is_from_outside(x); });
  const bool watched =
      source.value != nullptr || (source.variable != nullptr && tape.tracks(*source.variable));
  if (outside && watched) {
    return "the target was computed outside the tape, while it was not recording";
  }
  if (source.value == nullptr) return why_unwatched(tape, source);
  std::string reason = where_paths_end(tape, source.value, stops);
  if (!reason.empty()) return reason;
  if (all_targets([&](const Tensor& x) { return tape.tracks(x); })) {
    return "the target does not depend on it";
  }
  return "the target does not depend on it, or was computed outside the tape, where it was not "
         "recording: inside NoGrad, on another thread, or before watch()";
}

}  // namespace

void throw_unconnected(const char* function, Tape& tape, Span<const Tensor> targets,
                       Span<const Operand> sources, std::size_t index, Span<const Tensor> stops) {
  const Source source(function, tape, sources[index]);
  const std::string name = source.variable != nullptr ? text("'", source.variable->name(), "'")
                           : sources.size() == 1      ? "the source"
                                                      : text("source ", index);
  fail<GradientError>(function, name, " of shape ", *source.shape,
                      " is unconnected: ", why_unconnected(tape, targets, source, stops));
}

}  // namespace xtape::detail
