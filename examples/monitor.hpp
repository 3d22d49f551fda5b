// What goes on around an example's training loop: progress, TensorBoard's logs and checkpoints.
#pragma once

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <string>
#include <xtape/xtape.hpp>

#include "command_line.hpp"
#include "progress_bar.hpp"

namespace examples {

class Monitor {
 public:
  // Prints the model, and resumes from the checkpoint if there is one.
  Monitor(const Arguments& arguments, const xtape::nn::Module& model,
          xtape::optim::Optimizer& optimizer, int epochs, std::int64_t steps_per_epoch)
      : checkpoint_(arguments.checkpoint),
        model_(model),
        optimizer_(optimizer),
        epochs_(epochs),
        steps_per_epoch_(steps_per_epoch) {
    std::printf("%s\n\n", model.summarize().c_str());
    if (!arguments.logdir.empty()) log.emplace(arguments.logdir);
    if (checkpoint_.empty()) return;
    if (std::filesystem::exists(checkpoint_)) {
      const long long step = xtape::nn::load_checkpoint(checkpoint_, model_, optimizer_);
      std::printf("resumed from %s at step %lld\n", checkpoint_.c_str(), step);
    } else {
      save();  // a path that cannot be written should fail now, not after an epoch's work
    }
  }

  bool has_steps_left() const { return optimizer_.steps() < epochs_ * steps_per_epoch_; }
  bool is_end_of_epoch() const { return optimizer_.steps() % steps_per_epoch_ == 0; }

  void after_step(const xtape::GradientTape& tape, const xtape::Tensor& loss) {
    const std::int64_t step = optimizer_.steps();
    loss_sum_ += loss.item<double>();
    ++losses_;
    const auto done = static_cast<double>((step - 1) % steps_per_epoch_ + 1);
    bar_.show(epoch_name(), done / static_cast<double>(steps_per_epoch_), loss_sum_ / losses_);
    if (!log) return;
    if (step == 1) log->add_graph(tape);
    xtape::summary::scalar("train/loss", loss);
    if (step % 10 == 0) log->add_summary(xtape::summary::merge_all(), step);
  }

  // `score` is how the model does on data that it does not train on.
  void after_epoch(const std::string& measure, double score) {
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - started_;
    bar_.erase();
    std::printf("%s  loss %.4f  test %s %.4f  %.1f s\n", epoch_name().c_str(), loss_sum_ / losses_,
                measure.c_str(), score, time.count());
    std::fflush(stdout);
    if (log) {
      const std::int64_t step = optimizer_.steps();
      log->add_scalar("test/" + measure, score, step);
      for (const auto& [name, value] : model_.state()) log->add_histogram(name, value, step);
    }
    if (!checkpoint_.empty()) save();
    loss_sum_ = 0;
    losses_ = 0;
    started_ = std::chrono::steady_clock::now();
  }

  std::optional<xtape::summary::Writer> log;

 private:
  std::string epoch_name() const {
    const std::int64_t epoch = (optimizer_.steps() - 1) / steps_per_epoch_ + 1;
    return "epoch " + std::to_string(epoch) + "/" + std::to_string(epochs_);
  }
  void save() { xtape::nn::save_checkpoint(checkpoint_, model_, optimizer_, optimizer_.steps()); }

  std::string checkpoint_;
  xtape::nn::Module model_;
  xtape::optim::Optimizer& optimizer_;
  int epochs_;
  std::int64_t steps_per_epoch_;
  ProgressBar bar_;
  double loss_sum_ = 0;
  int losses_ = 0;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

}  // namespace examples
