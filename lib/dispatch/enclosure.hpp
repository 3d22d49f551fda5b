// Runs a user's function as one opaque step.
#pragma once

#include <vector>

#include "dispatch/recorder.hpp"

namespace xtape::detail {

/// Pauses the active recorders, and notices when the code inside uses a value that they track.
class Enclosure : public Recorder {
 public:
  Enclosure();

  /// Calls `f` on aliases of the inputs, which no recorder knows, and gives aliases of its outputs.
  Tensors run(const char* name, const MultiFunction& f, const Tensors& inputs);

  void record(const OpCall& call) final;
  void record_read(const Variable& variable, const Tensor& value) final;
  bool note_read_out(const Tensor& x) override;
  bool tracks(const Tensor& x) const final;
  bool tracks(const Variable& variable) const final;
  int depth() const final;

 protected:
  virtual void on_use(const Tensor& x) = 0;
  virtual void on_read(const Variable& variable) = 0;

 private:
  std::vector<Recorder*> outer_;
  Pause pause_;
};

/// Runs the body of a user's op, and shows the op to the recorders. `rule` may be null, and is then
/// looked up. A body that uses a tracked value other than through its inputs is a GradientError.
Tensors run_users_op(const OpDef& def, const void* state, const MultiFunction& body,
                     const Tensors& inputs, const SharedRule& rule);

}  // namespace xtape::detail
