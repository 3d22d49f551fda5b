// The worker that runs tasks on libtorch.
#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/version.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "common/worker.hpp"
#include "with_torch/steps.hpp"

namespace bench {
namespace {

// libtorch's own allocation, with a count of the bytes that are live.
class CountingAllocator : public c10::Allocator {
 public:
  static inline std::int64_t live = 0, peak = 0;

  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    const std::lock_guard lock(mutex_);
    live += sizes_[data] = static_cast<std::int64_t>(bytes);
    peak = std::max(peak, live);
    return {data, data, release, c10::DeviceType::CPU};
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static void release(void* data) {
    const std::lock_guard lock(mutex_);
    live -= sizes_[data];
    sizes_.erase(data);
    c10::free_cpu(data);
  }

  static inline std::mutex mutex_;
  static inline std::unordered_map<void*, std::int64_t> sizes_;
};

Tensors input_tensors(const Task& task) {
  constexpr at::ScalarType types[] = {at::kFloat, at::kDouble,       at::kLong,
                                      at::kBool,  at::kComplexFloat, at::kComplexDouble};
  Tensors tensors;
  for (HostArray& array : make_inputs(task)) {
    const at::TensorOptions type = types[static_cast<int>(array.element)];
    tensors.push_back(at::from_blob(array.bytes.data(), array.shape, type).clone());
  }
  return tensors;
}

class Torch : public Library {
 public:
  std::string about() const override { return "libtorch " TORCH_VERSION; }

  void use_threads(int count) override {
    if (count != threads_) at::set_num_threads(threads_ = count);
  }

  Work prepare(const Task& task) override {
    const Op op = find_op(task.work);
    // Inference mode skips autograd's layers of dispatch.
    const bool inference = op != nullptr && !task.backward;
    const bool images = task.work.ends_with("2d") || task.work.starts_with("resize");
    const c10::InferenceMode mode(inference);
    Tensors inputs = input_tensors(task);
    if (images) {
      // Channels-last, in which libtorch's convolution and pooling are fastest.
      inputs[0] = inputs[0].permute({0, 3, 1, 2});
      if (inputs.size() > 1) {
        inputs[1] = inputs[1].permute({3, 2, 0, 1}).clone(at::MemoryFormat::ChannelsLast);
      }
    }
    const Step step = inference       ? [op, inputs] { return op(inputs); }
                      : op != nullptr ? with_backward(op, inputs)
                                      : find_program(task, inputs);
    const auto run = [=](std::int64_t calls) {
      const c10::InferenceMode mode(inference);
      for (std::int64_t i = 0; i < calls; ++i) step();
    };
    const auto result = [=] {
      const c10::InferenceMode mode(inference);
      at::Tensor y = images ? step().permute({0, 2, 3, 1}) : step();
      if (y.is_complex()) y = y.abs();
      y = y.to(at::kDouble).contiguous();
      return std::vector<double>(y.data_ptr<double>(), y.data_ptr<double>() + y.numel());
    };
    return {run, result};
  }

  void count_memory() override {
    c10::SetCPUAllocator(&counter_);
    before_ = CountingAllocator::live;
  }
  void reset_peak() override { CountingAllocator::peak = CountingAllocator::live; }
  std::int64_t peak_bytes() override {
    c10::SetCPUAllocator(c10::GetDefaultCPUAllocator());
    return CountingAllocator::peak - before_;
  }

 private:
  int threads_ = 0;
  std::int64_t before_ = 0;
  CountingAllocator counter_;
};

}  // namespace
}  // namespace bench

int main() {
  bench::Torch library;
  bench::serve(library);
}
