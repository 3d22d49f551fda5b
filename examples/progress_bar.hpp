// A progress bar. Into a file or a pipe it writes a plain line now and then instead.
#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace examples {

class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  // Shows that the share `done` of `task` is done, unless it has drawn very lately.
  void show(const std::string& task, double done, double loss) {
    const auto now = Clock::now();
    if (now - drawn_ < std::chrono::milliseconds(redraws_ ? 100 : 10'000)) return;
    drawn_ = now;
    constexpr int width = 30;
    std::string bar(static_cast<std::size_t>(done * width), '=');
    bar.resize(width, ' ');
    char line[128];
    std::snprintf(line, sizeof line, "%s [%s] %3.0f%%  loss %.4f", task.c_str(), bar.c_str(),
                  100 * done, loss);
    if (redraws_) {
      std::printf("\r%.*s\033[K", columns() - 1, line);  // a line that wraps cannot be redrawn
    } else {
      std::puts(line);
    }
    std::fflush(stdout);
  }

  // Clears the line for other output.
  void erase() {
    if (redraws_) std::fputs("\r\033[K", stdout);
    drawn_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;

  static bool can_redraw() {
    const char* terminal = std::getenv("TERM");
    return isatty(STDOUT_FILENO) != 0 && terminal != nullptr && std::string(terminal) != "dumb";
  }
  static int columns() {
    winsize size{};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  }

  bool redraws_ = can_redraw();
  Clock::time_point drawn_ = Clock::now();
};

}  // namespace examples
