#include "driver/process.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>

namespace bench {

WorkerProcess::WorkerProcess(const std::string& program)
    : path_(std::filesystem::read_symlink("/proc/self/exe").replace_filename(program)) {}

bool WorkerProcess::is_built() const { return std::filesystem::exists(path_); }

void WorkerProcess::start() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // a suspended worker would never see its input end
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    setenv("OMP_NUM_THREADS", "2", 1);  // libtorch takes this as a ceiling
    execl(path_.c_str(), path_.c_str(), nullptr);
    _exit(EXIT_FAILURE);
  }
  close(ends[1]);
  pid_ = child;
  replies_ = fdopen(ends[0], "r");
}

void WorkerProcess::end() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  std::fclose(replies_);
  pid_ = 0;
}

std::string WorkerProcess::ask(const std::string& request) {
  if (pid_ == 0) start();
  kill(pid_, SIGCONT);
  const std::string line = request + '\n';
  send(fileno(replies_), line.data(), line.size(), MSG_NOSIGNAL);
  std::string reply;
  for (int c = std::fgetc(replies_); c != '\n'; c = std::fgetc(replies_)) {
    if (c == EOF) {
      end();
      throw std::runtime_error(std::filesystem::path(path_).filename().string() + " died");
    }
    reply += static_cast<char>(c);
  }
  kill(pid_, SIGSTOP);
  std::string rest = reply.substr(reply.find(' ') + 1);
  if (reply.rfind("ok ", 0) != 0) throw std::runtime_error(rest);
  return rest;
}

}  // namespace bench
