// Not OpenMP: its barrier waits for every thread of the team, so that one other busy process on the
// machine makes each op wait out a time slice, and a 0.4 ms product takes 8 ms.
#include "core/workers.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>
#include <new>
#include <thread>

namespace xtape::detail {
namespace {

struct Job {
  FunctionRef<void(int)> task;
  std::atomic<int> unfinished;  // of the parts offered to workers
};

// Polls `done` for about a microsecond, then lets any other thread have the core.
template <class Done>
bool poll_briefly(const Done& done) {
  for (int round = 0; round < 64; ++round) {
    if (done()) return true;
#ifdef __SSE2__
    __builtin_ia32_pause();
#endif
  }
  std::this_thread::yield();
  return false;
}

class alignas(64) Worker {
 public:
  /// Null if the system has no more threads to give. A worker lives as long as the process.
  static Worker* start(int part) {
    std::unique_ptr<Worker> worker(new (std::nothrow) Worker(part));
    if (!worker) return nullptr;
    // A thread inherits its signal mask, and the program's signals are not for workers.
    sigset_t every, before;
    sigfillset(&every);
    pthread_sigmask(SIG_SETMASK, &every, &before);
    pthread_t thread{};
    const int error = pthread_create(&thread, nullptr, serve, worker.get());
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (error != 0) return nullptr;
    pthread_detach(thread);
    return worker.release();
  }

  void offer(Job& job) {
    offered_ = &job;
    if (asleep_) {
      const std::lock_guard lock(mutex_);
      wake_.notify_one();
    }
  }

  /// Does the offered part, unless another thread has taken it.
  void do_offered() {
    if (offered_.load(std::memory_order_relaxed) == nullptr) return;
    if (Job* job = offered_.exchange(nullptr)) {
      job->task(part_);
      job->unfinished.fetch_sub(1, std::memory_order_release);
    }
  }

 private:
  explicit Worker(int part) : part_(part) {}

  static void* serve(void* self) {
    for (auto* worker = static_cast<Worker*>(self);; worker->do_offered()) worker->await_offer();
  }

  // Ops come in bursts, and waking from sleep takes longer than many of them.
  void await_offer() {
    using Clock = std::chrono::steady_clock;
    const auto has_offer = [&] { return offered_ != nullptr; };
    const auto bedtime = Clock::now() + std::chrono::microseconds(500);
    while (Clock::now() < bedtime) {
      if (poll_briefly(has_offer)) return;
    }
    std::unique_lock lock(mutex_);
    asleep_ = true;
    // No loop: an offer may be gone before this wakes, but more are likely to follow it.
    if (!has_offer()) wake_.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
    asleep_ = false;
  }

  std::atomic<Job*> offered_{nullptr};
  std::atomic<bool> asleep_{false};
  int part_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

// One op at a time has the workers, so that a program's own threads do not each start a team.
std::atomic<bool> taken{false};

// Fewer if the system has no more. It never throws, so a change made in parts is never cut short.
Span<Worker* const> hire(std::size_t count) {
  static Worker* workers[most_threads];
  static std::size_t hired = 0;
  for (; hired < count; ++hired) {
    workers[hired] = Worker::start(static_cast<int>(hired) + 1);
    if (workers[hired] == nullptr) return {workers, hired};
  }
  return {workers, count};
}

}  // namespace

void run_parts(int parts, FunctionRef<void(int part)> task) {
  const bool has_workers = !taken.exchange(true, std::memory_order_acquire);
  const Span<Worker* const> workers = has_workers ? hire(parts - 1) : Span<Worker* const>();
  const auto offers = static_cast<int>(workers.size());
  Job job{task, {offers}};
  for (Worker* worker : workers) worker->offer(job);
  task(0);
  for (int part = offers + 1; part < parts; ++part) task(part);
  for (Worker* worker : workers) worker->do_offered();
  while (!poll_briefly([&] { return job.unfinished.load(std::memory_order_acquire) == 0; })) {
  }
  if (has_workers) taken.store(false, std::memory_order_release);
}

}  // namespace xtape::detail
