#pragma once

#include <sys/types.h>

#include <cstdio>
#include <string>

namespace bench {

/// A worker (see common/worker.hpp). It is suspended between requests, so that its idle threads
/// cannot spin on the cores that the other worker is timed on.
class WorkerProcess {
 public:
  /// `program` lies beside the running one. It starts at the first request.
  explicit WorkerProcess(const std::string& program);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { end(); }

  bool is_built() const;

  /// What follows "ok" in the reply. Throws if the worker reports an error or dies.
  std::string ask(const std::string& request);

  /// The next request goes to a new process.
  void end();

 private:
  void start();

  std::string path_;
  pid_t pid_ = 0;
  std::FILE* replies_ = nullptr;
};

}  // namespace bench
