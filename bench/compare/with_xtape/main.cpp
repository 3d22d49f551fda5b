// The worker that runs tasks on xtape.
#include <algorithm>

#include "common/worker.hpp"
#include "with_xtape/steps.hpp"
#include "xtape/compile.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/runtime.hpp"
#include "xtape/tape.hpp"

namespace bench {
namespace {

using namespace xtape;

Tensors input_tensors(const Task& task) {
  constexpr DType dtypes[] = {float32, float64, int64, boolean, complex64, complex128};
  Tensors tensors;
  for (const HostArray& array : make_inputs(task)) {
    const Tensor borrowed =
        from_buffer(array.bytes.data(), dtypes[static_cast<int>(array.element)], array.shape);
    // An op's result is in xtape's own memory, as most tensors are.
    tensors.push_back(borrowed.dtype() == boolean ? borrowed && true : borrowed + 0);
  }
  return tensors;
}

// The incoming gradient is the op's own value.
Step with_backward(Op op, const Tensors& inputs) {
  const GradientOptions options{{contiguous(op(inputs))}};
  Tensors sources;
  std::copy_if(inputs.begin(), inputs.end(), std::back_inserter(sources),
               [](const Tensor& x) { return x.dtype() == float32 || x.dtype() == float64; });
  return [=] {
    GradientTape tape;
    for (const Tensor& source : sources) tape.watch(source);
    return tape.gradients(op(inputs), sources, options)[0];
  };
}

// The inputs stay arguments, since `compile` may work out in advance what depends on constants.
template <class F>
Step calling(const F& f, const Tensors& inputs, bool compiled) {
  if (compiled) return [f = compile(f), inputs] { return f(inputs); };
  return [f, inputs] { return f(inputs); };
}

Step make_step(const Task& task) {
  const Tensors inputs = input_tensors(task);
  if (Step step = sparse_step(task.work, inputs)) return step;
  if (Step step = model_step(task.work, inputs)) return step;
  Op op = find_op(task.work);
  if (op == nullptr) op = find_formula(task.work);
  if (op == nullptr) {
    return calling(adam_step(task.work, inputs), {inputs[0], inputs[1]}, task.compiled);
  }
  if (task.backward) return with_backward(op, inputs);
  return calling(op, inputs, task.compiled);
}

class Xtape : public Library {
 public:
  std::string about() const override { return "xtape on " + simd_level(); }

  void use_threads(int count) override { set_num_threads(count); }

  Work prepare(const Task& task) override {
    const Step step = make_step(task);
    const auto run = [step](std::int64_t calls) {
      for (std::int64_t i = 0; i < calls; ++i) step();
    };
    const auto result = [step] {
      const Tensor y = step();
      return (y.dtype() == complex64 || y.dtype() == complex128 ? abs(y) : y).to_vector<double>();
    };
    return {run, result};
  }

  void count_memory() override { before_ = memory_stats().live_bytes; }
  void reset_peak() override { reset_peak_memory(); }
  std::int64_t peak_bytes() override { return memory_stats().peak_bytes - before_; }

 private:
  std::int64_t before_ = 0;
};

}  // namespace
}  // namespace bench

int main() {
  bench::Xtape library;
  bench::serve(library);
}
