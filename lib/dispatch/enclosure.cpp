#include "dispatch/enclosure.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "dispatch/replay_log.hpp"

namespace xtape::detail {
namespace {

std::vector<Recorder*> active_recorders() {
  const ThreadRecorders& thread = ThreadRecorders::mine();
  std::vector<Recorder*> active;
  for (Recorder* recorder : thread.recorders) {
    if (thread.is_active(*recorder)) active.push_back(recorder);
  }
  return active;
}

class Sealed final : public Enclosure {
 public:
  explicit Sealed(const char* op) : op_(op) {}

  bool note_read_out(const Tensor& x) override {
    if (tracks(x)) on_use(x);
    return false;
  }

 private:
  void on_use(const Tensor& x) override { refuse(text("tensor of shape ", x.shape())); }
  void on_read(const Variable& variable) override {
    refuse(text("Variable '", variable.name(), "'"));
  }

  [[noreturn]] void refuse(const std::string& what) const {
    fail<GradientError>(op_, "the body reads the watched ", what,
                        " from outside its inputs, so its gradient would be lost; pass it as an "
                        "input, or read it inside NoGrad");
  }

  const char* op_;
};

}  // namespace

Enclosure::Enclosure() : outer_(active_recorders()) {
  if (!outer_.empty()) join();
}

Tensors Enclosure::run(const char* name, const MultiFunction& f, const Tensors& inputs) {
  for (const Tensor& input : inputs) check_defined(name, input);
  const Tensors outputs = f(untracked_aliases(inputs));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined()) fail<ValueError>(name, "output ", i, " is undefined");
    if (tracks(outputs[i])) on_use(outputs[i]);
  }
  return untracked_aliases(outputs);
}

void Enclosure::record(const OpCall& call) {
  if (call.cuts) return;
  for (const Tensor* input : call.inputs) {
    if (tracks(*input)) on_use(*input);
  }
}

void Enclosure::record_read(const Variable& variable, const Tensor& /*value*/) {
  if (tracks(variable)) on_read(variable);
}

bool Enclosure::note_read_out(const Tensor& x) {
  return std::any_of(outer_.rbegin(), outer_.rend(),
                     [&](Recorder* recorder) { return recorder->note_read_out(x); });
}

bool Enclosure::tracks(const Tensor& x) const {
  return std::any_of(outer_.begin(), outer_.end(),
                     [&](const Recorder* recorder) { return recorder->tracks(x); });
}

bool Enclosure::tracks(const Variable& variable) const {
  const std::uint64_t first_id = Replay::first_id_inside();
  return std::any_of(outer_.begin(), outer_.end(), [&](const Recorder* recorder) {
    return recorder->id() > first_id && recorder->tracks(variable);
  });
}

int Enclosure::depth() const {
  int total = 0;
  for (const Recorder* recorder : outer_) total += recorder->depth();
  return total;
}

Tensors run_users_op(const OpDef& def, const void* state, const MultiFunction& body,
                     const Tensors& inputs, const SharedRule& rule) {
  Tensors outputs = Sealed(def.name).run(def.name, body, inputs);
  if (thread_is_observed) {
    record_rule(def, state, Addresses(inputs), outputs, rule ? rule : users_rule(def));
  }
  return outputs;
}

}  // namespace xtape::detail
